//! Reading X12, and what a guide adds to its time.

use std::hint::black_box;

use message_transform::testing::Harness;

use crate::measure::{compare, rate};

const ORDERS: usize = 2000;
const LINES: usize = 10;
const GUIDE: &str = include_str!("../../examples/wholesaler/resources/guides/850.guide");

fn interchange() -> String {
    let line = |line| format!("PO1*{line}*{}*EA*12.50**VP*00731~PID*F****SISAL TWINE 3 MM~", line * 3);
    let lines: String = (1..=LINES).map(line).collect();
    let order = |number| {
        format!(
            "ST*850*{number:04}~BEG*00*SA*PO{number}**20250303~DTM*002*20250310~N1*ST*HARBOUR SHOP*92*0042~N3*1 QUAY~\
             N4*BOSTON*MA*02110*US~{lines}CTT*{LINES}~SE*{}*{number:04}~",
            2 * LINES + 8
        )
    };
    let orders: String = (1..=ORDERS).map(order).collect();
    format!(
        "ISA*00*          *00*          *ZZ*SHOP           *ZZ*MILL           *250303*0815*U*00401*000000001*0*T*>~\
         GS*PO*SHOP*MILL*20250303*0815*1*X*004010~{orders}GE*{ORDERS}*1~IEA*1*000000001~"
    )
}

/// One round, in orders a second. `price` is how the JSON has each line's price.
fn side(config: &str, price: &str) -> impl FnMut() -> f64 + use<> {
    let harness = Harness::new().link(message_transform_standard::library()).resource("850", GUIDE);
    let (harness, file) = (harness.rule("std.X12ToJson", config), interchange());
    assert_eq!(harness.run(&*file).unwrap().texts().concat().matches(price).count(), ORDERS * LINES);
    move || rate(ORDERS, || drop(black_box(harness.run(&*file).unwrap())))
}

/// One round of reading the same lines as CSV into one array, in bytes a second.
fn csv_side() -> impl FnMut() -> f64 {
    let harness = Harness::new().link(message_transform_standard::library()).rule("std.CsvToJson", "{}");
    let row = |at| {
        format!("PO{},20250303,HARBOUR SHOP,{},{},EA,12.50,00731,SISAL TWINE 3 MM\n", at / LINES, at % LINES, at % 30)
    };
    let file = format!(
        "order,date,shop,line,quantity,unit,price,sku,text\n{}",
        (0..ORDERS * LINES).map(row).collect::<String>()
    );
    assert_eq!(harness.run(&*file).unwrap().texts()[0].matches("12.50").count(), ORDERS * LINES);
    move || rate(file.len(), || drop(black_box(harness.run(&*file).unwrap())))
}

pub fn run() {
    let guided = side("{split: true, guide: '850'}", r#""price":12.50"#);
    let mut plain = side("{split: true}", r#""12.50""#);
    compare("`std.X12ToJson` with a guide, on orders of ten lines", "The same with no guide", 0.5, guided, &mut plain);
    let bytes_each = interchange().len() as f64 / ORDERS as f64;
    compare(
        "Bytes of X12, split with no guide",
        "Bytes of CSV, into one array",
        0.5,
        || plain() * bytes_each,
        csv_side(),
    );
}

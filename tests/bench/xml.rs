//! How the memory and time of the XML classes and of validation grow with a document.

use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use message_transform_tests::Site;

use crate::measure::{memory_of, report, spread, timed};

const ORDERS: usize = 80_000;

const SCHEMA: &str = "{schema: {properties: {all: {properties: {po: {items: {required: ['line'], properties: {line: \
                      {items: {required: ['sku'], properties: {price: {multipleOf: 0.01, minimum: 0}}}}}}}}}}}}";

fn xml(orders: usize) -> String {
    let lines = "<line><sku>SKU123</sku><qty>3</qty><price>12.50</price></line>".repeat(8);
    let orders: String = (0..orders).map(|number| format!("<po no='{number}'>{lines}</po>")).collect();
    format!("<all>{orders}</all>")
}

fn json(orders: usize) -> String {
    let lines = [r#"{"sku":"SKU123","qty":3,"price":12.50}"#; 8].join(",");
    let orders: Vec<String> = (0..orders).map(|number| format!(r#"{{"@no":"{number}","line":[{lines}]}}"#)).collect();
    format!(r#"{{"all":{{"po":[{}]}}}}"#, orders.join(","))
}

/// Gives the seconds, and the peak memory as a multiple of the larger of input and output.
fn apply(class: &str, config: &str, input: &str) -> (f64, f64) {
    let site = Site::new(&[]);
    site.write("input", input);
    let mut command = site.command(&["--in-process", "apply", class, "input", "--config", config]);
    command.stdout(File::create(site.path("output")).unwrap()).stderr(Stdio::null());
    let mut peak = 0;
    let elapsed = timed(|| {
        let mut child = command.spawn().unwrap();
        while let Some(bytes) = memory_of(child.id(), "VmHWM") {
            peak = bytes;
            std::thread::sleep(Duration::from_millis(1));
        }
        assert!(child.wait().unwrap().success());
    });
    let output = std::fs::read_to_string(site.path("output")).unwrap();
    assert_eq!(output.matches("12.50").count(), input.matches("12.50").count());
    (elapsed.as_secs_f64(), peak as f64 / input.len().max(output.len()) as f64)
}

pub fn run() {
    let [xml, json] = [xml, json].map(|document| [document(ORDERS), document(ORDERS / 10)]);
    for (class, remark, config, [whole, tenth]) in [
        ("std.XmlToJson", "", "{}", &xml),
        ("std.XmlToJson", " with `split`", "{split: 'po'}", &xml),
        ("std.XmlToCsv", "", "{}", &xml),
        ("std.JsonToXml", "", "{}", &json),
        ("std.Validate", "", SCHEMA, &json),
    ] {
        let rounds: Vec<_> = (0..3).map(|_| (apply(class, config, whole), apply(class, config, tenth))).collect();
        let measure = format!("`{class}`{remark} on {} MB of orders", whole.len() / 1_000_000);
        let memory = spread(rounds.iter().map(|((_, memory), _)| *memory).collect())[2];
        let result = format!("{memory:.1}x in peak memory");
        report(&measure, "The larger of input and output", &result, "at most 5x", memory <= 5.0);
        let [low, median, high] = spread(rounds.iter().map(|((whole, _), (tenth, _))| whole / tenth).collect());
        let result = format!("{median:.1}x the time ({low:.1} to {high:.1})");
        report(&measure, "A tenth of it", &result, "at most 15x", median <= 15.0);
    }
}

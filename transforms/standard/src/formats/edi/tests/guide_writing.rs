use proptest::prelude::*;

use super::*;
use crate::formats::testing::*;

const ENVELOPE: &str = r#""envelope":{"interchange":{"sender":"MILL","receiver":"SHOP"}}"#;
const ORDER_PARTS: &str = r#""lines":[{"unit":"EA","quantity":2.50,"descriptions":[{"text":"TWINE"}]},{"quantity":"1e1","unit":"FT","price":0.5}],
    "ship_to":{"name":"DOCK"},"bill_to":null,"total":{"amount":4085.00},
    "beginning":{"date":"2025-01-15","number":7,"kind":"SA","purpose":"00"}"#;

fn writer(class: &str, guide: &str) -> Harness {
    guided(class, guide, "control_numbers: true")
}

#[test]
fn reading_and_then_writing_gives_the_same_bytes() {
    let twice = x12(&[&transaction("850", SOUND_ORDER), &transaction("850", SOUND_ORDER).replace("*0001~", "*0002~")]);
    for (format, guide, file) in [
        ("X12", ORDER_GUIDE, twice + &order(SOUND_ORDER).replace("000000007", "000000008").replace('*', "|")),
        ("X12", SHIPMENT_GUIDE, shipment(SOUND_SHIPMENT)),
        ("Edifact", INVOIC_GUIDE, invoic(SOUND_INVOIC)),
        ("Edifact", INVOIC_GUIDE, format!("UNA:+,? '{}", invoic(&SOUND_INVOIC.replace('.', ",")))),
    ] {
        let chain =
            guided(&format!("{format}ToJson"), guide, "").rule(&format!("std.JsonTo{format}"), "{guide: 'guide'}");
        assert_eq!(chain.run(&*file).unwrap().texts(), [file]);
    }
}

#[test]
fn segments_are_put_in_order_formatted_and_counted() {
    let wanted = "ISA*00*          *00*          *ZZ*MILL           *ZZ*SHOP           *250101*0000*U*00401*000000001*0*P*>~\
                  GS*PO*MILL*SHOP*20250101*0000*1*X*004010~ST*850*0001~BEG*00*SA*7**20250115~N1*ST*DOCK~\
                  PO1**2.50*EA~PID*F****TWINE~PO1**10*FT*.5~TDS*408500~CTT*2*260~SE*9*0001~GE*1*1~IEA*1*000000001~";
    let document = format!("{{{ENVELOPE},{ORDER_PARTS}}}");
    assert_eq!(writer("JsonToX12", ORDER_GUIDE).run(&*document).unwrap().texts(), [wanted]);
    let both = writer("JsonToX12", ORDER_GUIDE).run(format!("[{document},{document}]")).unwrap().texts().remove(0);
    assert!(both.ends_with("CTT*2*260~SE*9*0002~GE*2*1~IEA*1*000000001~"), "{both}");
}

#[test]
fn levels_are_numbered() {
    let document = r#"{"envelope":{"interchange":{"sender":"A","receiver":"B"},"group":{"kind":"SH","version":"004010"}},
        "beginning":{"number":"S1","date":"2025-01-15","time":"08:30:00"},"shipment":{"orders":[
        {"order":{"number":"A"},"items":[{"shipped":{"quantity":5}},{"shipped":{"quantity":6}}]},{"order":{"number":"B"}}]}}"#;
    let written = writer("JsonToX12", SHIPMENT_GUIDE).run(document).unwrap().texts().remove(0);
    assert!(written.contains(&transaction("856", SOUND_SHIPMENT)), "{written}");
    for (from, to) in [("08:30:00", "08:30:01"), ("2025", "2051")] {
        assert_fails(&writer("JsonToX12", SHIPMENT_GUIDE), document.replace(from, to), "cannot be written as");
    }
}

#[test]
fn edifact_gets_its_envelope_and_constants_from_the_guide() {
    let document = format!(
        r#"{{{ENVELOPE},"beginning":{{"number":"R+1"}},"issued":{{"date":"2025-01-15"}},"total":{{"value":0.500}}}}"#
    );
    let wanted = "UNB+UNOC:3+MILL+SHOP+250101:0000+1'UNH+1+INVOIC:D:96A:UN'BGM++R?+1'DTM+137:20250115:102'UNS+S'CNT+2:0'\
                  MOA+77:0.50'UNT+7+1'UNZ+1+1'";
    assert_eq!(writer("JsonToEdifact", INVOIC_GUIDE).run(&*document).unwrap().texts(), [wanted]);
    let unknown = document.replace(r#""date""#, r#""format":"616","date""#);
    assert_fails(&writer("JsonToEdifact", INVOIC_GUIDE), unknown, r#"cannot be converted to the format "616""#);
}

#[test]
fn a_total_in_edifact_is_the_sum_of_the_values() {
    let guide = "edifact INVOIC\nversion D96A\nQTY all many\n 01.2 n R\nCNT sum required when 01=1\n 01.2 n R required hash QTY 01.2";
    let document = |first: &str, rest: &str| format!(r#"{{{ENVELOPE},"all":[{{"n":{first}}},{{"n":2}}]{rest}}}"#);
    let harness = writer("JsonToEdifact", guide);
    for (first, sum) in [("1.5", "3.5"), ("-2.25", "-0.25"), ("-2", "0")] {
        let written = harness.run(document(first, "")).unwrap().texts().remove(0);
        assert!(written.contains(&format!("CNT+1:{sum}'")), "{written}");
    }
    assert!(harness.run(document("1.5", r#","sum":{"n":3.50}"#)).unwrap().texts()[0].contains("CNT+1:3.50'"));
    assert_fails(&harness, document("1.5", r#","sum":{"n":35}"#), "should be 3.5");
    assert_fails(&harness, document(&"9".repeat(40), ""), "too many digits");
}

#[test]
fn every_violation_is_named_and_nothing_is_rounded() {
    let parts = ORDER_PARTS
        .replace("4085.00", "40.855")
        .replace("0.5", "0.3333333333333333333333333333")
        .replace("2025-01-15", "15.01.2025")
        .replace(r#""EA""#, r#""BOX","prise":1"#)
        .replace("TWINE", "2*4")
        .replace(r#""bill_to":null"#, r#""notes":{"text":"HI"},"totals":{"lines":3}"#)
        .replace("DOCK", "");
    let run = writer("JsonToX12", ORDER_GUIDE)
        .inspect(message_transform::NewMessage::new("q", format!("{{{ENVELOPE},{parts}}}")));
    let wanted = [
        r#"beginning.date: BEG05 "15.01.2025" is not of the form YYYY-MM-DD, or cannot be written as YYYYMMDD"#,
        "notes: it may repeat, so it must be an array, not an object",
        "lines[0].prise: the guide has no such name here; did you mean `price`?",
        "lines[0].descriptions[0].text: PID05 holds '*', which cannot be escaped; change the value or the delimiters",
        "lines[1].price: PO104 0.3333333333333333333333333333 has more than 4 decimal places; round it in the mapping",
        "total.amount: TDS01 40.855 has more than 2 decimal places; round it in the mapping",
        "ship_to.name: N102 or N103 is required",
        r#"lines[0].unit: PO103 "BOX" is not among the codes DZ EA FT"#,
        r#"totals.lines: CTT01 "3" should be 2"#,
    ];
    assert_eq!(run.unwrap().failure.unwrap().reason, wanted.join("; "));
}

#[test]
fn warn_writes_a_violation_but_never_a_changed_value() {
    let harness = guided("JsonToX12", ORDER_GUIDE, "control_numbers: true, warn: true");
    let document = format!("{{{ENVELOPE},{ORDER_PARTS}}}");
    let run = harness.run(document.replace(r#""EA""#, r#""BX""#).replace("TWINE", "A>B")).unwrap();
    assert!(run.texts()[0].contains("PO1**2.50*BX~PID*F****A>B~"));
    let codes = Vec::from_iter(run.outputs[0].envelope.statuses.iter().map(|status| &*status.code));
    assert_eq!(codes, ["SEPARATOR_IN_VALUE", "GUIDE"]);
    assert_fails(&harness, document.replace("4085.00", "0.001"), "more than 2 decimal places");
}

#[test]
fn a_document_of_plain_segments_is_checked_too() {
    let chain = rule("X12ToJson", "{}").rule("std.JsonToX12", "{guide: 'guide'}").resource("guide", ORDER_GUIDE);
    let sound = order(&SOUND_ORDER.replace("08>30>", "LATE"));
    assert_eq!(chain.run(&*sound).unwrap().texts(), [&*sound]);
    assert_fails(&chain, sound.replace("TDS*4085", "TDS*4085.00"), "total.amount: TDS01 \"4085.00\" is not a number");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_number_keeps_its_value_through_each_type(units in -99_999_999i64..99_999_999, scale in 0u32..5, kind in 0usize..4) {
        let (kind, places) = [("N0 4/20", 0), ("N2 1/20", 2), ("N4 1/20", 4), ("R 3/20", 9)][kind];
        let value = message_transform_api::rust_decimal::Decimal::new(units, scale);
        let guide = format!("x12 810\nversion 004010\ngroup IN\nTDS total\n 01 amount {kind}");
        let chain = writer("JsonToX12", &guide).rule("std.X12ToJson", "{guide: 'guide', split: true}");
        let read = chain.run(format!(r#"{{{ENVELOPE},"total":{{"amount":{value}}}}}"#)).ok().map(|run| {
            let document: Json = run.texts()[0].parse().unwrap();
            document.get("total").unwrap().get("amount").unwrap().as_text().unwrap().parse().unwrap()
        });
        prop_assert_eq!(read, (value.normalize().scale() <= places).then_some(value));
    }
}

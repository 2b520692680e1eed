//! Guides in which one tag has several places.

use super::*;
use crate::formats::testing::*;

const GENERAL: &str = "x12 850\nversion 004010\ngroup PO
DTM dates many when 01=002 010\n 01 kind ID\n 02 date DT 8/8\nMSG notes many\n 01 text AN
N1 ship_to when 01=ST\n 02 name AN\n N3 streets many\n  01 street AN\nN1 bill_to when 01=BT like ship_to
N1 others many\n 01 role ID required\n 02 name AN
PO1 lines many\n 01 unit ID 2/2\n AMT amount\n  01 value R\nCTT totals\n 01 lines N0\nAMT total\n 01 value R";

fn partner(class: &str, changes: &str, options: &str) -> Harness {
    guided(class, &format!("extends general\n{changes}"), options).resource("general", GENERAL)
}

fn violations(changes: &str, body: &str) -> Vec<String> {
    let run = partner("X12ToJson", changes, "split: true, warn: true").run(order(body)).unwrap();
    statuses(&run).iter().map(|text| text.split_once("): ").unwrap().1.to_owned()).collect()
}

/// The segments between ST and SE, or the failure. Violations only warn if `warn` is set.
fn write(changes: &str, members: &str, warn: bool) -> Result<String, String> {
    let document = format!(r#"{{"envelope":{{"interchange":{{"sender":"A","receiver":"B"}}}},{members}}}"#);
    let harness = partner("JsonToX12", changes, &format!("control_numbers: true, warn: {warn}"));
    let text = harness.run(document).map_err(|error| error.to_string())?.texts().remove(0);
    Ok(text.split_once("ST*850*0001~").unwrap().1.split_once("SE*").unwrap().0.to_owned())
}

#[track_caller]
fn assert_unwritten(changes: &str, members: &str, warn: bool, mention: &str) {
    let error = write(changes, members, warn).unwrap_err();
    assert!(error.contains(mention), "`{mention}` is not in: {error}");
}

#[test]
fn an_unused_segment_passes_under_no_other_name() {
    let changes = "N1 bill_to unused\nPO1 lines\n AMT amount unused";
    let wanted = ["bill_to: N1 with N101 BT is unused in the guide", "lines[0].amount: AMT is unused in the guide"];
    assert_eq!(violations(changes, "N1*BT*ACME~N3*QUAY~PO1*EA~AMT*5~"), wanted);
    assert_eq!(violations(changes, "N1*VN*ACME~PO1*EA~CTT*1~AMT*5~"), [""; 0]);
    assert_eq!(violations(&format!("{changes}\nAMT total required"), "PO1*EA~AMT*5~"), [""; 0]);
    assert_eq!(violations("N1 bill_to unused\nN1 payer when 01=BT", "N1*BT~"), [""; 0]);
    assert_eq!(violations("N1 others unused", "N1*VN~"), [r#"N101 "VN" is not among the codes ST BT"#]);
    assert_unwritten(changes, r#""bill_to":{"name":"X"}"#, false, "bill_to: the guide has no such name");
    assert_unwritten(changes, r#""others":[{"role":"BT"}]"#, false, "is unused in the guide");
}

#[test]
fn a_qualifier_keeps_its_codes_and_default() {
    let narrowed = violations("DTM dates\n 01 codes 002", "DTM*002~DTM*010~");
    assert_eq!(narrowed, [r#"dates[1].kind: DTM01 "010" is not among the codes 002"#]);
    let date = r#""dates":[{"date":"2025-01-01"}]"#;
    assert_eq!(write("DTM dates\n 01 required default 010", date, false).unwrap(), "DTM*010*20250101~");
    assert_unwritten("", date, false, r#"dates[0]: DTM01 "" is not among the codes 002 010"#);
    assert_eq!(violations("DTM dates\n 01 codes 002\nDTM sent when 01=011 like dates", "DTM*011~"), [""; 0]);
}

#[test]
fn nothing_leaves_that_would_be_read_as_something_else() {
    let total = r#""lines":[{"unit":"EA"}],"total":{"value":99}"#;
    for warn in [false, true] {
        assert_unwritten("", total, warn, "total: this AMT would be read as `amount`");
        assert_unwritten("", r#""others":[{"role":"ST"}]"#, warn, "others[0]: this N1 would be read as `ship_to`");
    }
    assert_eq!(write("", &format!(r#"{total},"totals":{{"lines":1}}"#), false).unwrap(), "PO1*EA~CTT*1~AMT*99~");
}

#[test]
fn a_segment_too_many_does_not_leave_its_loop() {
    assert_eq!(violations("", "PO1*EA~AMT*1~AMT*2~"), ["lines[0].amount: AMT may come once"]);
    for certain in ["PO1 lines\n AMT amount required", "AMT total required"] {
        assert_eq!(violations(certain, "PO1*EA~AMT*1~AMT*2~"), [""; 0]);
    }
}

#[test]
fn an_ambiguous_guide_gets_a_warning() {
    let log = |changes| {
        let run = partner("X12ToJson", changes, "").run(x12(&[])).unwrap();
        Vec::from_iter(run.log.into_iter().map(|line| line.text))
    };
    let wanted = "general, line 23: AMT that is meant as `total` can be taken for `amount` (general, line 19)";
    assert!(matches!(&log("")[..], [only] if only.starts_with(wanted)), "{:?}", log(""));
    for clear in [
        "CTT totals required",
        "PO1 lines\n AMT amount required",
        "PO1 lines\n AMT amount when 02=A\nAMT total when 02=B",
        "AMT total unused",
    ] {
        assert_eq!(log(clear), [""; 0], "{clear}");
    }
}

#[test]
fn an_optional_segment_of_nulls_is_left_out() {
    let nulls = r#""dates":[{"kind":"002","date":null}],"bill_to":{"name":null,"streets":[]},"ship_to":{"name":" "}"#;
    assert_eq!(
        write("N1 ship_to\n 02 required", &format!(r#"{nulls},"lines":[{{"unit":"EA"}}]"#), false).unwrap(),
        "PO1*EA~"
    );
    assert_eq!(write("", r#""bill_to":{"name":null,"streets":[{"street":"Q"}]}"#, false).unwrap(), "N1*BT~N3*Q~");
    assert_eq!(write("", r#""bill_to":{"streets":[]}"#, false).unwrap(), "N1*BT~");
}

#[test]
fn padding_does_not_leave() {
    assert_eq!(write("", r#""lines":[{"unit":"EA  "},{"unit":" EA\t"}]"#, false).unwrap(), "PO1*EA~PO1*EA~");
    assert_unwritten("", r#""notes":[{"text":"  "}]"#, false, "notes[0]: MSG has no data");
    let plain = rule("X12ToJson", "{}").rule("std.JsonToX12", "{guide: 'guide'}").resource("guide", GENERAL);
    assert_fails(&plain, order("PO1*EA  ~"), r#"PO101 "EA  " has padding"#);
}

#[test]
fn a_qualifier_that_repeats_is_shown_whole() {
    let file = order("DTM*002^010~").replace("*U*00401", "*^*00501");
    assert_fails(&partner("X12ToJson", "", ""), file, r#"DTM01 "002^010" is not among the codes"#);
}

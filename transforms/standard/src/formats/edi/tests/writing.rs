use message_transform::NewMessage;

use super::*;
use crate::formats::testing::*;

fn document(class: &str, file: &str) -> String {
    text(class, "{}", file)
}

#[test]
fn trailers_are_mended_unless_recount_is_off() {
    let wrong = x12(&[ORDER]).replace("SE*4*0001", "SE*9*2").replace("IEA*1", "IEA*3");
    assert_eq!(text("JsonToX12", "{}", document("X12ToJson", &wrong)), x12(&[ORDER]));
    assert_eq!(text("JsonToX12", "{recount: false}", document("X12ToJson", &wrong)), wrong);
}

#[test]
fn isa_is_106_bytes_and_never_cut() {
    let read = document("X12ToJson", &x12(&[ORDER]));
    for (encoding, name) in [("utf-8", "MÜHLE"), ("iso-8859-1", "MÜHLE"), ("shift_jis", "木材")] {
        let config = format!("{{encoding: '{encoding}'}}");
        let written = bytes("JsonToX12", &config, read.replace("SHOP", name));
        assert_eq!(&written[103..108], b"*>~GS");
        assert_eq!(text("X12ToJson", &config, written), read.replace("SHOP", name));
    }
    for (from, to, mention) in [
        ("SHOP", "A-NAME-OF-16-LTS", "ISA06"),
        ("SHOP", "MÜHLE-UND-SÖHNE", "takes 17 bytes in UTF-8, and ISA has 15"),
        ("~", "…", "'…' takes several bytes in UTF-8; change it, or set a single-byte `encoding`"),
    ] {
        assert_fails(&rule("JsonToX12", "{}"), read.replace(from, to), mention);
    }
}

#[test]
fn a_delimiter_may_be_a_byte_that_a_value_may_not() {
    let read = document("X12ToJson", &x12(&[ORDER]));
    let config = "{encoding: 'iso-8859-1'}";
    for terminator in ["…", "\u{85}"] {
        let written = bytes("JsonToX12", config, read.replace('~', terminator));
        assert_eq!(written, latin1(&x12(&[ORDER]).replace('~', "\u{85}")));
    }
    assert_fails(&rule("JsonToX12", config), read.replace("SISAL", "…"), "ISO-8859-1 has no '…'");
}

#[test]
fn what_is_empty_is_left_out() {
    let with = |segments: &str| {
        let read = document("X12ToJson", &x12(&["ST*850*0001~REF*1~SE*3*0001~"]));
        read.replace(r#"{"tag":"REF","elements":["1"]}"#, segments)
    };
    let sparse = with(
        r#"{"tag":"N4","elements":["","X",["A","","B",""],{"repeat":["C",""]},["",null],""]},
           {"tag":"N3","elements":["",[""]]}, {"tag":"N1","segments":[{"tag":"N2","elements":[null]}]}"#,
    );
    assert_eq!(text("JsonToX12", "{}", &sparse), x12(&["ST*850*0001~N4**X*A>>B*C~SE*3*0001~"]));
    assert!(text("JsonToX12", "{recount: false}", sparse).contains("*C~N3~N1~N2~SE"));

    let opener = r#"{"tag":"LIN","elements":[""],"segments":[{"tag":"QTY","elements":[["21",0,""]]}]}"#;
    assert_fails(&rule("JsonToX12", "{}"), with(opener), "segments[3]: LIN has no data");
    assert_eq!(text("JsonToEdifact", "{}", format!(r#"{{"segments":[{{"tag":"FTX"}},{opener}]}}"#)), "LIN'QTY+21:0'");
}

#[test]
fn st02_has_at_least_four_characters() {
    let read = document("X12ToJson", &x12(&[ORDER]));
    for (given, written) in [("7", "0007"), ("\"12\"", "0012"), ("12345", "12345")] {
        let wanted = x12(&[&ORDER.replace("0001", written)]);
        assert_eq!(text("JsonToX12", "{}", read.replace("\"0001\"", given)), wanted);
    }
}

#[test]
fn a_character_outside_unoa_gets_a_warning() {
    let found = |syntax, value| {
        warnings("JsonToEdifact", "{}", document("EdifactToJson", &edifact(syntax, &[MESSAGE])).replace("OK", value))
    };
    assert_eq!(found("UNOA:3", "Ok"), ["segment 3 (FTX): UNOA has no 'k'; change the value, or declare UNOC in UNB"]);
    assert_eq!(found("UNOA:3", "A@B").len(), 1);
    assert_eq!([found("UNOA:3", "(A&B) 5%"), found("UNOB:3", "Ok")].concat(), [""; 0]);
}

#[test]
fn a_value_cannot_forge_structure() {
    let read = document("X12ToJson", &x12(&[ORDER]));
    for value in ["A~SE", "A*B", "A>B", "A\\nB"] {
        assert_fails(&rule("JsonToX12", "{}"), read.replace("SISAL", value), "segment 5 (PID): PID05");
    }
    for (from, to, mention) in [
        ("\"PID\"", "\"PID~\"", "segments[4]: \"PID~\" is no segment tag"),
        ("\"F\"", "true", "segments[4]: elements[0]: true is neither text nor a number"),
        ("\"F\"", r#"{"repeat":["a","b"]}"#, "a repeat needs"),
        ("\"elements\"", "\"element\"", "did you mean `elements`?"),
        ("\"delimiters\"", "\"delimeters\"", "did you mean `delimiters`?"),
        ("\"ST\"", "\"BEG\"", "there is no ST before it"),
    ] {
        assert_fails(&rule("JsonToX12", "{}"), read.replace(from, to), mention);
    }
}

#[test]
fn una_announces_what_is_unusual_and_numbers_follow_its_decimal_mark() {
    let amounts = r#""segments":[{"tag":"MOA","elements":[[77,37.50,1E3,null],"1.5",null]}]"#;
    assert_eq!(text("JsonToEdifact", "{}", format!("{{{amounts}}}")), "MOA+77:37.50:1000+1.5'");
    let comma = format!(r#"{{"delimiters":{{"decimal":","}},{amounts}}}"#);
    assert_fails(&rule("JsonToEdifact", "{}"), comma.replacen(',', " ", 1), "' ' is no decimal mark");
    assert_eq!(text("JsonToEdifact", "{line_ending: 'crlf'}", comma), "UNA:+,? '\r\nMOA+77:37,50:1000+1.5'\r\n");
}

#[test]
fn a_character_that_unb_does_not_allow_fails() {
    let read = document("EdifactToJson", &edifact("UNOC:3", &[MESSAGE]));
    assert_fails(&rule("JsonToEdifact", "{}"), read.replace("OK", "€"), "(FTX): the encoding ISO-8859-1 has no '€'");
}

#[test]
fn control_numbers_count_for_each_partner_and_repeat_on_a_retry() {
    let harness = rule("JsonToEdifact", "{control_numbers: true}");
    let read = document("EdifactToJson", &edifact("UNOA:3", &[MESSAGE, MESSAGE]));
    let write = |id: &str, partner| {
        harness.run_message(NewMessage::new("out", read.replace("MILL", partner)).id(id)).unwrap().texts().remove(0)
    };
    let first = write("a", "MILL");
    assert!(first.contains("0900+1'UNH+1+") && first.ends_with("UNT+3+2'UNZ+2+1'"), "{first}");
    assert!(write("b", "MILL").ends_with("UNZ+2+2'"));
    assert!(write("c", "DOCK").ends_with("UNZ+2+1'"));
    assert_eq!(write("a", "MILL"), first);
}

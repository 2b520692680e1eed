use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::formats::testing::{self, bytes, seeded};

/// Segments whose values match `value`, and that end in data, as the writer leaves them.
/// A composite or repeat of one would read back as plain, so there is none.
fn bodies(value: &'static str) -> impl Strategy<Value = Vec<Value>> {
    fn ends_in_data(values: &[Value]) -> bool {
        values.last().is_some_and(|last| last != "")
    }
    fn list(item: impl Strategy<Value = Value>, shortest: usize) -> impl Strategy<Value = Value> {
        let items = prop::collection::vec(item, shortest..5);
        items.prop_filter("ends in nothing", |items| ends_in_data(items)).prop_map(Value::from)
    }
    let occurrence = || prop_oneof![value.prop_map(Value::from), list(value.prop_map(Value::from), 2)];
    let repeat = list(occurrence(), 2).prop_map(|repeat| json!({"repeat": repeat}));
    let elements = list(prop_oneof![4 => occurrence(), 1 => repeat], 1);
    prop::collection::vec(
        ("LIN|FTX|PO1", elements).prop_map(|(tag, elements)| json!({"tag": tag, "elements": elements})),
        0..5,
    )
}

fn signs(all: &str) -> impl Strategy<Value = Vec<char>> {
    Just(all.chars().collect::<Vec<_>>()).prop_shuffle()
}

/// Writes `body` after `headers`. It must read back, also from wrapped lines, and be written again as before.
fn check(name: &str, delimiters: Value, headers: Vec<Value>, body: Vec<Value>, width: usize) {
    let writer = format!("JsonTo{name}");
    let reader = format!("{name}ToJson");
    let depth = headers.len();
    let document = json!({"delimiters": delimiters, "segments": ([headers, body.clone()].concat())});
    let file = bytes(&writer, "{control_numbers: true}", document.to_string());
    for file in [file.clone(), wrapped(&file, width, "\n")] {
        let read: Value = serde_json::from_slice(&bytes(&reader, "{strict: true}", file)).unwrap();
        assert_eq!(read["delimiters"], delimiters);
        assert_eq!(read["segments"].as_array().unwrap()[depth..][..body.len()], body);
    }
    assert_eq!(bytes(&writer, "{}", testing::text(&reader, "{loops: {LIN: ['FTX']}}", &file)), file);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn x12_reads_back_in_any_delimiters(body in bodies("(ISA|[A0 .?+]){0,4}"), signs in signs("*~>^|:\\\u{1d}"), width in 1..120usize) {
        let delimiters = json!({"element": signs[0], "component": signs[1], "repeat": signs[2], "segment": signs[3]});
        let headers = vec![
            json!({"tag": "ISA", "elements": ["00", "", "00", "", "ZZ", "A", "ZZ", "B", "", "", "", "00501", "", "0", "P"]}),
            json!({"tag": "GS", "elements": ["PO", "A", "B", "", "", "", "X", "005010"]}),
            json!({"tag": "ST", "elements": ["850"]}),
        ];
        check("X12", delimiters, headers, body, width);
    }

    #[test]
    fn edifact_reads_back_whatever_its_values_hold(
        body in bodies("(UNA|[A0é ?+:'*|~]){0,4}"),
        signs in signs("+:*'?|~"),
        syntax in "UNOC|UNOD|UNOW",
        width in 1..120usize,
    ) {
        let delimiters = json!({
            "element": signs[0], "component": signs[1], "repeat": signs[2], "segment": signs[3],
            "release": signs[4], "decimal": ".",
        });
        let headers = vec![
            json!({"tag": "UNB", "elements": [[syntax, "4"], "A", "B"]}),
            json!({"tag": "UNH", "elements": ["", "ORDERS"]}),
        ];
        check("Edifact", delimiters, headers, body, width);
    }
}

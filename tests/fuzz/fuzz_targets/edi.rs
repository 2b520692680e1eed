//! Any bytes are EDI or a failure for good, and what is read and then written reads back the same.
#![no_main]

use std::sync::LazyLock;

use message_transform::Error;
use message_transform::testing::Harness;
use serde_json::Value;

struct Standard {
    whole: Harness,
    split: Harness,
    verbatim: Harness,
    recounted: Harness,
}

static STANDARDS: LazyLock<[Standard; 2]> = LazyLock::new(|| {
    let rule = |class: &str, config| Harness::new().link(message_transform_standard::library()).rule(class, config);
    [("std.X12ToJson", "std.JsonToX12"), ("std.EdifactToJson", "std.JsonToEdifact")].map(|(reader, writer)| Standard {
        whole: rule(reader, "{}"),
        split: rule(reader, "{split: true, loops: {PO1: ['PID', 'LIN'], LIN: ['QTY', 'PO1']}}")
            .ports("{error: 'errors', ack: 'acks'}"),
        verbatim: rule(writer, "{recount: false}"),
        recounted: rule(writer, "{}").rule(reader, "{strict: true}"),
    })
});

/// The payloads that go onward. A panic in a class comes back as a retryable failure.
fn run(harness: &Harness, bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    match harness.run(bytes) {
        Ok(run) => Some(
            run.outputs.iter().filter(|output| output.port.is_none()).map(|output| output.payload().to_vec()).collect(),
        ),
        Err(Error::Transform(failure)) if !failure.is_retryable() => None,
        Err(error) => panic!("{error}"),
    }
}

/// The tags and elements, but for what writing changes: it pads ISA, and leaves out empty values at an end.
fn segments_but_isa(document: &[u8]) -> Vec<(Value, Value)> {
    let document: Value = serde_json::from_slice(document).unwrap();
    let segments = document["segments"].as_array().unwrap().iter().filter(|segment| segment["tag"] != "ISA");
    segments.map(|segment| (segment["tag"].clone(), trimmed(segment["elements"].as_array().unwrap()).into())).collect()
}

fn trimmed(items: &[Value]) -> Vec<Value> {
    let mut items: Vec<Value> = items.iter().map(simplified).collect();
    while items.pop_if(|last| last == "").is_some() {}
    items
}

/// A composite or repeat that is left with one value reads back as that value.
fn simplified(element: &Value) -> Value {
    let Some(items) = element.as_array().or(element["repeat"].as_array()) else { return element.clone() };
    match &trimmed(items)[..] {
        [] => "".into(),
        [only] => only.clone(),
        several if element.is_array() => several.into(),
        several => serde_json::json!({"repeat": several}),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for Standard { whole, split, verbatim, recounted } in &*STANDARDS {
        for document in run(split, bytes).unwrap_or_default() {
            segments_but_isa(&document);
            run(recounted, &document);
        }
        let Some(read) = run(whole, bytes) else { continue };
        let Some(written) = run(verbatim, &read[0]) else { continue };
        let again = whole.run(&*written[0]).expect("what was written can be read");
        assert_eq!(segments_but_isa(again.outputs[0].payload()), segments_but_isa(&read[0]));
    }
});

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::compile;
use crate::limits::Limits;

const DRAFT_4: &str = r#""$schema": "http://json-schema.org/draft-04/schema#""#;
const DRAFT_7: &str = r#""$schema": "http://json-schema.org/draft-07/schema#""#;

fn violations(schema: &str, payload: &str) -> Vec<String> {
    let found = compile(schema).unwrap().violations(payload.as_bytes(), Limits::DEPTH_CEILING).unwrap();
    let line = |violation: &Value| ["path", "reason"].map(|part| violation[part].as_str().unwrap()).join(": ");
    found.as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_parts(schema: &str, valid: &str, invalid: &str) {
    assert_eq!(violations(schema, valid), [""; 0], "{schema}");
    assert_eq!(violations(schema, invalid).len(), 1, "{schema}");
}

#[test]
fn violations_name_their_path_and_value() {
    let schema = r#"{"additionalProperties": {"items": {"additionalProperties": {"type": "string", "format": "date"}}},
        "propertyNames": {"maxLength": 5}}"#;
    let wanted = [
        r#"lines[1].0: 12.50 is not of type "string""#,
        r#"lines[1].a/~b: "2025-02-30" is not a "date""#,
        r#": "longer" is longer than 5 characters"#,
    ];
    assert_eq!(violations(schema, r#"{"lines":[{},{"a/~b":"2025-02-30","0":12.50}],"longer":[]}"#), wanted);
    assert_eq!(violations("{}", "[1,"), [": the payload is not JSON: it ends too soon at line 1, column 4"]);
    assert_parts(r#"{"minLength": 1}"#, "\u{feff} \"\\ud83d\\ude00\"", r#""\ud83d""#);
    assert_parts(r#"{"properties": {"a": {"const": 2}}}"#, r#"{"a":1,"\u0061":2}"#, r#"{"a":2,"a":1}"#);
}

#[test]
fn numbers_are_compared_to_the_last_digit() {
    for (schema, valid, invalid) in [
        (r#"{"maximum": 99999999999999999.98}"#, "99999999999999999.980", "99999999999999999.99"),
        (r#"{"minimum": -0.1}"#, "-1e-1", "-0.10000000000000000001"),
        (r#"{"exclusiveMinimum": 0}"#, "1e-400", "-0.0"),
        (r#"{"exclusiveMaximum": 1e3}"#, "999.99999999999999999", "1e99999999999999999999"),
        (r#"{"multipleOf": 0.01}"#, "123456789012345678901234567890.12", "19.990000000000000001"),
        (r#"{"multipleOf": 0.0625}"#, "3e999999999", "0.1"),
        (r#"{"multipleOf": 3}"#, "0.00", "1e30"),
        (r#"{"type": "integer"}"#, "1.50e1", "1.0000000000000000001"),
        (r#"{"items": {"type": ["integer", "null"]}}"#, "[1e400]", "[9007199254740992.5]"),
        (r#"{"const": {"a": [0.10000000000000000001]}}"#, r#"{"a":[1.0000000000000000001e-1]}"#, r#"{"a":[0.1]}"#),
        (r#"{"enum": [12345678901234567890123, "1"]}"#, "12345678901234567890123.0", "12345678901234567890124"),
        (r#"{"uniqueItems": true}"#, "[0.1,0.10000000000000000001]", r#"[{"a":1,"b":-0},{"b":0,"a":1.0}]"#),
    ] {
        assert_parts(schema, valid, invalid);
    }
    assert_parts(&format!(r#"{{{DRAFT_4}, "maximum": 1, "exclusiveMaximum": true}}"#), "0.99999999999999999999", "1");
}

#[test]
fn a_limit_keeps_its_digits_behind_any_reference() {
    let limit = r#""maximum": 0.10000000000000000001"#;
    for schema in [
        format!(r##"{{"$ref": "#/$defs/a", "$defs": {{"a": {{{limit}}}}}}}"##),
        format!(r##"{{"$id": "urn:a", "$ref": "urn:b", "$defs": {{"b": {{"$id": "urn:b", {limit}}}}}}}"##),
        format!(r##"{{{DRAFT_7}, "allOf": [{{"$ref": "#/components/a"}}], "components": {{"a": {{{limit}}}}}}}"##),
    ] {
        assert_parts(&schema, "0.10000000000000000001", "0.10000000000000000002");
    }
    let of_schemas = r#"{"$ref": "https://json-schema.org/draft/2020-12/schema"}"#;
    assert_parts(of_schemas, r#"{"minLength": 0}"#, r#"{"minLength": -1}"#);
}

#[test]
fn uuids_and_international_names_are_checked_in_every_draft() {
    for draft in [DRAFT_4, DRAFT_7, r#""title": "2020-12""#] {
        for (format, valid, invalid) in [
            ("uuid", "123E4567-e89b-12d3-a456-426614174000", "123e4567e89b12d3a456426614174000"),
            ("idn-email", "jürgen@mühle.example", "jürgen.mühle.example"),
            ("idn-email", "실례@실례.테스트", "a@mühle\u{a0}süd.example"),
            ("idn-hostname", "mühle.example", "-mühle.example"),
        ] {
            let schema = format!(r#"{{{draft}, "format": "{format}"}}"#);
            assert_parts(&schema, &json!(valid).to_string(), &json!(invalid).to_string());
        }
    }
}

#[test]
fn a_payload_may_nest_as_deep_as_the_engine_allows() {
    let schema = r##"{"anyOf": [{"type": "integer"}, {"type": "array", "items": {"allOf": [{"$ref": "#"}]}}]}"##;
    let nested = |depth, core| format!("{}{core}{}", "[".repeat(depth), "]".repeat(depth));
    for depth in [64, 200] {
        assert_parts(schema, &nested(depth, "1"), &nested(depth, "1.5"));
    }
    assert_eq!(violations(schema, &nested(1000, "1")), [""; 0]);
    assert_eq!(violations(schema, &nested(1001, "1")), [": the payload is nested deeper than the limit of 1000"]);
}

#[test]
fn very_many_violations_give_the_first_hundred_and_no_false_one() {
    let payload = format!("[{}\"last\"]", "1,".repeat(20_000));
    let found = violations(r#"{"items": {"type": "string"}}"#, &payload);
    assert_eq!(found, (0..100).map(|at| format!("[{at}]: 1 is not of type \"string\"")).collect::<Vec<_>>());
    let schema = r#"{"allOf": [{"anyOf": [{"items": false}, {"type": "null"}]}, {"contains": {"const": "last"}}]}"#;
    assert_eq!(
        violations(schema, &payload),
        [": value is not valid under any of the schemas listed in the 'anyOf' keyword"]
    );
}

#[test]
fn what_validation_ignores_is_warned_of() {
    let warnings = |schema: &str| compile(schema).unwrap().warnings.clone();
    for (members, wanted) in [
        (
            r#""properties": {"a": {"maxlength": 1}}"#,
            "`properties/a/maxlength` is no keyword, and is ignored; did you mean `maxLength`?",
        ),
        (
            r#""$defs": {"a": {"anyOf": [{"nullable": true}]}}"#,
            "`$defs/a/anyOf/0/nullable` is no keyword, and is ignored",
        ),
        (r#""format": "datetime""#, r#"`format` is "datetime", which is not checked; did you mean `date-time`?"#),
        (r#""prefixItems": [{}]"#, "`prefixItems` is ignored by the draft that `$schema` names"),
        (
            r##""items": {"$ref": "#", "minimum": 1}"##,
            "`items/minimum` is ignored beside `$ref` before draft 2019-09; put both in an `allOf`",
        ),
    ] {
        assert_eq!(warnings(&format!("{{{DRAFT_7}, {members}}}")), [format!("the schema's {wanted}")]);
    }
    let sound = r##"{"title": "T", "x-owner": {"a": 1}, "default": {"b": 1}, "$ref": "#/$defs/c", "$defs": {"c": true},
        "properties": {"d": {"const": {"e": 1}, "format": "uuid"}, "format": {}}, "dependentRequired": {"f": ["g"]}}"##;
    assert_eq!(warnings(sound), [""; 0]);
}

/// Values with numbers that a double holds exactly.
fn values() -> impl Strategy<Value = Value> {
    let numbers = (-6..7).prop_map(|halves| json!(f64::from(halves) / 2.0));
    let others = prop::sample::select(vec![json!(null), json!(true), json!(0), json!(2), json!(""), json!("é\"")]);
    prop_oneof![numbers, others].prop_recursive(3, 12, 3, |inner| {
        let objects = prop::collection::btree_map("[ab0\"]", inner.clone(), 0..3).prop_map(Value::from_iter);
        prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), objects]
    })
}

fn schemas() -> impl Strategy<Value = Value> {
    let with = |keywords: &str, values: BoxedStrategy<Value>| {
        let keywords: Vec<String> = keywords.split(' ').map(str::to_owned).collect();
        (prop::sample::select(keywords), values).prop_map(|(keyword, value)| json!({keyword: value}))
    };
    let fixed = [
        json!({"uniqueItems": true}),
        json!({"required": ["a", "\""]}),
        json!({"type": "integer"}),
        json!({"type": ["string", "object"]}),
    ];
    let numbers = "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf";
    let leaves = prop_oneof![
        with(numbers, (1..5).prop_map(|halves| json!(f64::from(halves) / 2.0)).boxed()),
        with("minItems maxLength maxProperties", (0..3).prop_map(Value::from).boxed()),
        with("const", values().boxed()),
        with("enum", prop::collection::vec(values(), 1..4).prop_map(Value::from).boxed()),
        prop::sample::select(fixed.to_vec()),
    ];
    leaves.prop_recursive(3, 12, 3, move |inner| {
        let single = "items contains not additionalProperties propertyNames unevaluatedItems unevaluatedProperties";
        prop_oneof![
            with(single, inner.clone()),
            with(
                "allOf anyOf oneOf prefixItems",
                prop::collection::vec(inner.clone(), 1..4).prop_map(Value::from).boxed()
            ),
            with("properties", inner.prop_map(|schema| json!({"a": schema, "0": schema})).boxed()),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn where_doubles_are_exact_the_plain_validator_agrees(schema in schemas(), values in prop::collection::vec(values(), 8)) {
        let plain = jsonschema::validator_for(&schema).unwrap();
        for value in values {
            let found = violations(&schema.to_string(), &format!("{value:#}"));
            prop_assert_eq!(found.len(), plain.iter_errors(&value).count(), "{}", value);
        }
    }
}

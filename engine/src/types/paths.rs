//! Finds out whether a schema declares a path.

use jsonschema::{Draft, Registry, Uri};
use message_transform_api::{Path, Segment, did_you_mean};
use serde_json::{Value, json};

use super::{compile, parse};
use crate::document::Step;
use crate::failure::Fault;

/// Fails unless the schema declares each step: a key under `properties`, or by a schema for other keys.
pub(crate) fn check_path(type_name: &str, schema: &str, steps: &[Step]) -> Result<(), Fault> {
    // This refuses references to the outside, which the registry might otherwise fetch.
    compile(schema)?;
    let root = parse(schema)?;
    let registry = Registry::new().add(BASE, &root).and_then(|builder| builder.prepare()).map_err(Fault::failed)?;
    let parts = Parts { registry: &registry, draft: Draft::default().detect(&root) };
    let mut here = vec![parts.within(&jsonschema::uri::from_str(BASE).map_err(Fault::failed)?, &root)];
    for (at, step) in steps.iter().enumerate() {
        let choices = parts.alternatives(here);
        here = Vec::new();
        for (schema, base) in &choices {
            here.extend(declared(schema, *step).into_iter().map(|inner| parts.within(base, inner)));
        }
        if here.is_empty() {
            let known = choices.iter().filter_map(|(schema, _)| schema["properties"].as_object());
            let known = known.flat_map(|keys| keys.keys());
            let hint = if let Step::Key(key) = step { did_you_mean(key, known) } else { String::new() };
            let path: Path = steps[..=at].iter().map(Segment::from).collect();
            return Err(Fault::failed(format!("type {type_name} has no `{path}`{hint}")));
        }
    }
    Ok(())
}

/// The URI of a schema that has no `$id`.
const BASE: &str = "json-schema:///";

/// A schema within a type, and the URI that its references start from.
type Part<'a> = (&'a Value, Uri<String>);

/// Finds its way around one type, as the validator does.
struct Parts<'a> {
    registry: &'a Registry<'a>,
    draft: Draft,
}

impl<'a> Parts<'a> {
    fn within(&self, base: &Uri<String>, schema: &'a Value) -> Part<'a> {
        let inner = self.registry.resolver(base.clone()).in_subresource(self.draft.create_resource_ref(schema));
        (schema, inner.map_or_else(|_| base.clone(), |inner| Uri::clone(&inner.base_uri())))
    }

    /// The schemas, and all that they refer to or combine.
    fn alternatives(&self, mut pending: Vec<Part<'a>>) -> Vec<Part<'a>> {
        let mut found: Vec<Part> = Vec::new();
        while let Some((schema, base)) = pending.pop() {
            if found.iter().any(|(seen, _)| std::ptr::eq(*seen, schema)) {
                continue;
            }
            let resolver = self.registry.resolver(base.clone());
            let references = ["$ref", "$dynamicRef", "$recursiveRef"].iter().filter_map(|word| schema[word].as_str());
            let targets = references.filter_map(|reference| resolver.lookup(reference).ok());
            pending.extend(targets.map(|target| (target.contents(), Uri::clone(&target.resolver().base_uri()))));
            let lists = ["allOf", "anyOf", "oneOf"].iter().filter_map(|word| schema[word].as_array());
            let maps = ["dependentSchemas", "dependencies"].iter().filter_map(|word| schema[word].as_object());
            let branches = ["then", "else"].iter().filter_map(|word| schema.get(word));
            let combined = lists.flatten().chain(maps.flat_map(|map| map.values())).chain(branches);
            pending.extend(combined.map(|inner| self.within(&base, inner)));
            found.push((schema, base));
        }
        found
    }
}

fn declared<'a>(schema: &'a Value, step: Step) -> Vec<&'a Value> {
    let mut found: Vec<&Value> = Vec::new();
    match step {
        Step::Key(key) if schema["properties"].get(key).is_some() => found.push(&schema["properties"][key]),
        Step::Key(key) => {
            let fits = |pattern: &str| {
                jsonschema::validator_for(&json!({"pattern": pattern})).is_ok_and(|check| check.is_valid(&key.into()))
            };
            let patterns = schema["patternProperties"].as_object().into_iter().flatten();
            found.extend(patterns.filter(|(pattern, _)| fits(pattern)).map(|(_, schema)| schema));
            // Beside `properties`, `true` only spells out the default, and would let every slip through.
            let is_map = schema.get("properties").is_none();
            found.extend(schema.get("additionalProperties").filter(|other| other.is_object() || is_map));
        }
        Step::Index(_) | Step::Each => {
            found.extend(["prefixItems", "items"].iter().filter_map(|word| schema[word].as_array()).flatten());
            found.extend(schema.get("items").filter(|items| !items.is_array()));
            found.extend((schema["type"] == "array").then_some(&Value::Bool(true)));
        }
    }
    found.retain(|schema| **schema != Value::Bool(false));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORDER: &str = r##"{"properties": {"lines": {"type": "array", "items": {"$ref": "#/$defs/line"}}},
        "$defs": {"line": {"allOf": [{"properties": {"price": {"multipleOf": 0.01}, "day": {"format": "date"}}}]}}}"##;

    #[test]
    fn paths_follow_references() {
        let check = |key| check_path("Order", ORDER, &[Step::Key("lines"), Step::Each, Step::Key(key)]);
        assert!(check("price").is_ok());
        assert_eq!(check("prize").unwrap_err().reason, "type Order has no `lines[*].prize`; did you mean `price`?");
    }

    #[test]
    fn every_kind_of_reference_and_branch_declares_paths() {
        let schema = r##"{"$id": "https://acme.example/order", "properties": {
            "encoded": {"$ref": "#/$defs/Order%20Line"}, "anchored": {"$ref": "#line"},
            "bundled": {"$ref": "parts/line"}, "inline": {"$id": "urn:acme:inline", "$ref": "#/$defs/own",
                "$defs": {"own": {"properties": {"x": {}}}}},
            "dependent": {"dependentSchemas": {"w": {"properties": {"x": {}}}}},
            "open": {"properties": {"x": {}}, "additionalProperties": true}, "map": {"additionalProperties": true}},
            "$defs": {"Order Line": {"$anchor": "line", "properties": {"x": {}}}, "own": {"properties": {"y": {}}},
                "bundle": {"$id": "parts/line", "$ref": "#/$defs/own", "$defs": {"own": {"properties": {"x": {}}}}}}}"##;
        let has = |outer, inner| check_path("T", schema, &[Step::Key(outer), Step::Key(inner)]).is_ok();
        for outer in ["encoded", "anchored", "bundled", "inline", "dependent", "open"] {
            assert_eq!([has(outer, "x"), has(outer, "y")], [true, false], "{outer}");
        }
        assert!(has("map", "y"));
    }
}

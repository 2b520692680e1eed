//! Finds what a schema seems to ask for and validation ignores. JSON Schema allows any unknown keyword, so a slip in
//! one lets every message pass.

use std::collections::HashSet;

use jsonschema::Draft;
use message_transform_api::did_you_mean;
use serde_json::{Map, Value};

use super::Options;

const MAX_WARNINGS: usize = 100;

/// The keywords that assert or apply something in some draft.
const KEYWORDS: &str = "$ref $dynamicRef $recursiveRef additionalItems additionalProperties allOf anyOf const contains \
    dependencies dependentRequired dependentSchemas else enum exclusiveMaximum exclusiveMinimum format if items \
    maxContains maxItems maxLength maxProperties maximum minContains minItems minLength minProperties minimum \
    multipleOf not oneOf pattern patternProperties prefixItems properties propertyNames required then type \
    unevaluatedItems unevaluatedProperties uniqueItems";

/// The keywords that nobody expects to assert anything.
const ANNOTATIONS: &str = "$anchor $comment $defs $dynamicAnchor $id $recursiveAnchor $schema $vocabulary \
    contentEncoding contentMediaType contentSchema default definitions deprecated description example examples id \
    readOnly title writeOnly";

pub(super) fn find(root: &Value, options: &Options) -> Vec<String> {
    let mut search = Search { options, schemas: HashSet::from([std::ptr::from_ref(root)]), warnings: Vec::new() };
    search.visit(root, "", Draft::default());
    search.warnings.truncate(MAX_WARNINGS);
    search.warnings
}

struct Search<'a> {
    options: &'a Options,
    /// The values that are known to be schemas. The keys of other objects are names or data.
    schemas: HashSet<*const Value>,
    warnings: Vec<String>,
}

impl Search<'_> {
    /// `place` is a JSON Pointer without its first slash, and with one at its end.
    fn visit(&mut self, value: &Value, place: &str, mut draft: Draft) {
        match value {
            Value::Object(object) => {
                if self.schemas.contains(&std::ptr::from_ref(value)) {
                    draft = draft.detect(value);
                    // `$defs` is common in older drafts too.
                    let definitions = value["$defs"].as_object().into_iter().flat_map(Map::values);
                    self.schemas.extend(draft.subresources_of(value).chain(definitions).map(std::ptr::from_ref));
                    for keyword in object.keys() {
                        let problem = self.problem(object, keyword, draft);
                        self.warnings.extend(problem.map(|why| format!("the schema's `{place}{keyword}` {why}")));
                    }
                }
                object.iter().for_each(|(key, member)| self.visit(member, &format!("{place}{key}/"), draft));
            }
            Value::Array(array) => {
                array.iter().enumerate().for_each(|(at, item)| self.visit(item, &format!("{place}{at}/"), draft));
            }
            _ => {}
        }
    }

    fn problem(&self, schema: &Map<String, Value>, keyword: &str, draft: Draft) -> Option<String> {
        if keyword.starts_with("x-") || ANNOTATIONS.split(' ').any(|known| known == keyword) {
            return None;
        }
        if !KEYWORDS.split(' ').any(|known| known == keyword) {
            let hint = did_you_mean(keyword, KEYWORDS.split(' ').chain(ANNOTATIONS.split(' ')));
            return Some(format!("is no keyword, and is ignored{hint}"));
        }
        if !draft.is_known_keyword(keyword) {
            return Some("is ignored by the draft that `$schema` names".to_owned());
        }
        if draft <= Draft::Draft7 && keyword != "$ref" && schema.contains_key("$ref") {
            return Some("is ignored beside `$ref` before draft 2019-09; put both in an `allOf`".to_owned());
        }
        let format = schema[keyword].as_str().filter(|_| keyword == "format")?;
        if self.options.is_known_format(draft, format) {
            return None;
        }
        let hint = did_you_mean(format, self.options.known_formats(draft));
        Some(format!("is {format:?}, which is not checked{hint}"))
    }
}

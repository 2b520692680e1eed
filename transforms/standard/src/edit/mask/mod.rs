//! `std.Mask`.

mod misses;
#[cfg(test)]
mod tests;

use message_transform_api::Segment;
use message_transform_api::prelude::*;

use crate::errors::{VENDOR, fail};
use crate::json_text::Value;
use crate::paths::local_name;

#[derive(Deserialize)]
pub(crate) struct Mask {
    paths: Option<Vec<Path>>,
    #[serde(default)]
    keys: Vec<String>,
    #[serde(default)]
    keep_last: usize,
    #[serde(default)]
    strict: bool,
}

/// Whether two keys are the same but for case, an XML prefix and the `@` of an attribute.
fn is_alike(key: &str, other: &str) -> bool {
    let [key, other] = [key, other].map(|key| local_name(key.trim_start_matches('@')));
    key.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

/// Lends the payload to `read` as text.
fn read_json<T>(message: &Message, read: impl FnOnce(Value) -> TransformResult<T>) -> TransformResult<T> {
    // The engine says why a payload is not JSON, and bounds its depth.
    message.kind(Path::default())?;
    message.read_bytes(|bytes| Value::parse(bytes).map_or_else(|| fail("the payload is not JSON"), read))
}

impl Mask {
    fn mask(&self, value: Json) -> Json {
        match value {
            Json::Null => Json::Null,
            // The length of the mask would reveal whether it is `true` or `false`.
            Json::Bool(_) => "*".into(),
            Json::Number(number) => self.mask_text(number.as_str()),
            Json::String(text) => self.mask_text(&text),
            Json::Array(elements) => Json::Array(elements.into_iter().map(|element| self.mask(element)).collect()),
            Json::Object(members) => {
                Json::Object(members.into_iter().map(|(key, value)| (key, self.mask(value))).collect())
            }
        }
    }

    /// Where the characters that stay readable start.
    fn shown_from(&self, text: &str) -> usize {
        text.char_indices().rev().take(self.keep_last).last().map_or(text.len(), |(at, _)| at)
    }

    fn mask_text(&self, text: &str) -> Json {
        let shown = self.shown_from(text);
        let mut masked = String::with_capacity(text.len());
        text[..shown].chars().for_each(|_| masked.push('*'));
        masked.push_str(&text[shown..]);
        masked.into()
    }

    /// Works on the text, so that it also reaches members that a duplicate key overrides.
    fn mask_keys(&self, message: &mut Message) -> TransformResult {
        let masked = read_json(message, |document| {
            let mut masked = String::new();
            let mut rest = document.as_str();
            self.each_at_keys(document, &mut |value| {
                let (before, after) = rest.split_at(value.as_str().as_ptr().addr() - rest.as_ptr().addr());
                masked.extend([before, &self.mask(value.as_str().parse()?).to_string()]);
                rest = &after[value.as_str().len()..];
                Ok(())
            })?;
            Ok((!masked.is_empty()).then(|| masked + rest))
        })?;
        masked.map_or(Ok(()), |masked| message.set_bytes(masked))
    }

    fn each_at_keys(&self, parent: Value, visit: &mut impl FnMut(Value) -> TransformResult) -> TransformResult {
        parent.children().try_for_each(|(key, value)| match key {
            Some(key) if self.keys.iter().any(|wanted| is_alike(wanted, &key)) => visit(value),
            _ => self.each_at_keys(value, visit),
        })
    }

    fn report_misses(&self, message: &mut Message, paths: &[&Path]) -> TransformResult {
        let misses: Vec<String> =
            read_json(message, |document| Ok(paths.iter().filter_map(|path| self.miss(document, path)).collect()))?;
        for miss in misses {
            if self.strict {
                return fail(format!("{miss}; `keys` masks a key at any depth"));
            }
            let text = format!("{miss}; `keys` masks a key at any depth, and `strict` fails the message");
            message.add_status(Severity::Warning, Status::new(VENDOR, "WRONG_SHAPE", text))?;
        }
        Ok(())
    }
}

impl MessageTransform for Mask {
    fn describe() -> Description {
        Description::new(
            "Replaces characters with `*`. A number or a boolean becomes a string, null stays, and in an array or \
             object every value is masked. Where a path misses a value that has its keys in another shape, depth, \
             case or XML prefix, the message gets the warning `WRONG_SHAPE`.",
        )
        .option("paths", "What to mask. A path that finds nothing is skipped.")
        .option("keys", "Keys to mask at any depth, whatever their case and XML prefix, and also as XML attributes.")
        .option("keep_last", "How many characters stay readable at the end. Default 0.")
        .option("strict", "Fails the message in place of that warning. An `error` port then gets it unmasked. It also looks for a second spelling beside a value that was found.")
        .example(
            Example::new("{paths: ['iban', 'cards'], keep_last: 4}", r#"{"iban":"DE0212030000","cards":[40001234]}"#)
                .gives(r#"{"iban":"********0000","cards":["****1234"]}"#),
        )
        .example(
            Example::new("{keys: ['iban']}", r#"{"payees":[{"ns2:IBAN":"DE02"},{"@iban":"FR76"}]}"#)
                .gives(r#"{"payees":[{"ns2:IBAN":"****"},{"@iban":"****"}]}"#),
        )
        .example(
            Example::new("{paths: ['payee.iban'], strict: true}", r#"{"payee":[{"iban":"DE02"}]}"#)
                .fails("`payee.iban` leaves payee[0].iban readable"),
        )
    }

    fn init(&mut self, setup: &Setup) -> TransformResult {
        for key in self.keys.iter().filter(|key| key.contains(['.', '['])) {
            setup.warn(format!("keys: `{key}` is taken as one key; a path belongs in `paths`"));
        }
        if self.paths.is_none() && self.keys.is_empty() { fail("give `paths` or `keys`") } else { Ok(()) }
    }

    fn transform(&self, message: &mut Message, _: &mut MessageTransformContext) -> TransformResult {
        let mut may_have_missed = Vec::new();
        for path in self.paths.iter().flatten() {
            let mut is_found = false;
            message.update(path, |value| {
                is_found = true;
                Ok(self.mask(value))
            })?;
            // The search reads the whole payload, so it is spared where a second spelling is unlikely.
            let may_vary =
                |step: &Segment| *step == Segment::Each || matches!(step, Segment::Key(key) if key.contains(':'));
            if !is_found || self.strict || path.segments().iter().any(may_vary) {
                may_have_missed.push(path);
            }
        }
        if !self.keys.is_empty() {
            self.mask_keys(message)?;
        }
        if may_have_missed.is_empty() { Ok(()) } else { self.report_misses(message, &may_have_missed) }
    }
}

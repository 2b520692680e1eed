//! The formats that the validator would let pass: `uuid` before draft 2019-09, and those with international names.

use std::sync::LazyLock;

use jsonschema::Validator;
use serde_json::json;

use super::Options;

static EMAIL: LazyLock<Validator> = LazyLock::new(|| built_in("email"));
static HOSTNAME: LazyLock<Validator> = LazyLock::new(|| built_in("hostname"));

pub(super) fn add(options: Options) -> Options {
    options
        .with_format("uuid", |text: &str| text.parse::<uuid::fmt::Hyphenated>().is_ok())
        .with_format("idn-email", |text: &str| has_form(&EMAIL, text))
        .with_format("idn-hostname", |text: &str| has_form(&HOSTNAME, text))
}

fn built_in(format: &str) -> Validator {
    jsonschema::options().should_validate_formats(true).build(&json!({"format": format})).expect("it is a schema")
}

/// Whether the text has the ASCII format, with each visible character beyond ASCII taken for a letter. The tables of
/// which characters a domain may have would add some twenty crates.
fn has_form(format: &Validator, text: &str) -> bool {
    let is_kept = |character: char| character.is_ascii() || character.is_whitespace() || character.is_control();
    let plain: String = text.chars().map(|character| if is_kept(character) { character } else { 'a' }).collect();
    format.is_valid(&plain.into())
}

//! Expands the variables in the program's own settings. Services and connectors expand theirs when they are used.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use message_transform::variables::Secrets;
use parking_lot::Mutex;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::print::report;

const OWN_KEYS: [&str; 3] = ["db", "plugins", "serve"];

/// A key that is not `used` is dropped if it has a variable, so that it can cause no error.
pub fn expand(document: &mut DeTable, used: &[&str], folder: &Path, line_of: &dyn Fn(usize) -> usize) -> Result<()> {
    for key in OWN_KEYS {
        let found = document.get_mut(key).map(texts_in).unwrap_or_default();
        let with_variables: Vec<_> = found.into_iter().filter(|(_, text)| text.contains("${")).collect();
        if !used.contains(&key) && !with_variables.is_empty() {
            document.remove(key);
            continue;
        }
        for (at, text) in with_variables {
            let line = line_of(at);
            let (expanded, kept) =
                Secrets::default().expand_or_keep(text, folder).with_context(|| format!("line {line}"))?;
            *text = expanded;
            kept.iter()
                .for_each(|why| warn_once(format!("line {line} of the settings is taken as it is written: {why}")));
        }
    }
    Ok(())
}

/// Each text with its place in the file.
fn texts_in<'a>(value: &'a mut Spanned<DeValue>) -> Vec<(usize, &'a mut String)> {
    let at = value.span().start;
    match value.get_mut() {
        DeValue::String(text) => vec![(at, text.to_mut())],
        DeValue::Array(values) => values.iter_mut().flat_map(texts_in).collect(),
        DeValue::Table(values) => values.iter_mut().flat_map(|(_, value)| texts_in(value)).collect(),
        _ => Vec::new(),
    }
}

/// A command may read the settings several times.
fn warn_once(text: String) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SAID.lock().insert(text.clone()) {
        report::warning(text);
    }
}

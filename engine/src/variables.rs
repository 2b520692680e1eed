//! Expands `${NAME}` and `${file:PATH}` in settings, and keeps their values out of errors.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Hiding a shorter text would garble errors, and give it away by the gaps.
const SHORTEST: usize = 4;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Why a reference has no value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ExpandError {
    /// The variable of this name is unset or blank.
    #[error("the environment variable {0} is not set")]
    Unset(String),
    /// What follows `${` is neither a name nor a file.
    #[error("`${{` must start a variable, as in ${{NAME}} or ${{file:PATH}}; write `$${{` for a literal `${{`")]
    Malformed,
    /// The file cannot be used, for this reason.
    #[error("cannot read the secret file {}: {}", .0.display(), .1)]
    File(PathBuf, String),
}

/// The values that must not be shown. They are kept longest first, so that one inside another leaves no remainder.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Replaces each reference with its value, which is a secret from then on. `$${` is a literal `${`.
    /// A relative file is taken from `folder`.
    pub fn expand(&mut self, text: &str, folder: &Path) -> Result<String, ExpandError> {
        self.expand_with(text, folder, &BTreeMap::new())
    }

    /// Like [`Self::expand`], but an unset or malformed reference stays as it is written, and is returned.
    pub fn expand_or_keep(&mut self, text: &str, folder: &Path) -> Result<(String, Vec<ExpandError>), ExpandError> {
        self.substitute(text, |name| look_up(name, folder))
    }

    /// Like [`Self::expand`], but the values in `given` come before the environment's.
    pub fn expand_with(
        &mut self,
        text: &str,
        folder: &Path,
        given: &BTreeMap<String, String>,
    ) -> Result<String, ExpandError> {
        let (expanded, kept) =
            self.substitute(text, |name| given.get(name).cloned().map_or_else(|| look_up(name, folder), Ok))?;
        kept.into_iter().next().map_or(Ok(expanded), Err)
    }

    fn substitute(
        &mut self,
        mut text: &str,
        look_up: impl Fn(&str) -> Result<String, ExpandError>,
    ) -> Result<(String, Vec<ExpandError>), ExpandError> {
        let mut expanded = String::new();
        let mut kept = Vec::new();
        while let Some((before, after)) = text.split_once("${") {
            expanded.push_str(before);
            text = after;
            if before.ends_with('$') {
                expanded.push('{');
                continue;
            }
            let end = after.find(['{', '}']).filter(|end| after[*end..].starts_with('}'));
            match end.ok_or(ExpandError::Malformed).and_then(|end| Ok((look_up(&after[..end])?, end))) {
                Ok((value, end)) => {
                    self.add(&value);
                    expanded.push_str(&value);
                    text = &after[end + 1..];
                }
                Err(error @ ExpandError::File(..)) => return Err(error),
                Err(error) => {
                    expanded.push_str("${");
                    kept.push(error);
                }
            }
        }
        Ok((expanded + text, kept))
    }

    /// Makes `secret` one of the values to hide.
    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        // A server that repeats a secret may do so inside a JSON string.
        let quoted = serde_json::Value::from(secret).to_string();
        let quoted = &quoted[1..quoted.len() - 1];
        self.extend([secret.to_owned(), quoted.to_owned(), quoted.replace('/', "\\/")]);
    }

    /// Hides all that `other` hides, too.
    pub fn merge(&mut self, other: &Self) {
        self.extend(other.0.iter().cloned());
    }

    fn extend(&mut self, forms: impl IntoIterator<Item = String>) {
        self.0.extend(forms.into_iter().filter(|form| form.len() >= SHORTEST));
        self.0.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        self.0.dedup();
    }

    /// Gives `text` with `***` for each secret.
    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

fn look_up(name: &str, folder: &Path) -> Result<String, ExpandError> {
    match name.strip_prefix("file:") {
        Some(file) => read_secret(&folder.join(file)),
        None => read_variable(name),
    }
}

fn read_variable(name: &str) -> Result<String, ExpandError> {
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    match std::env::var(name) {
        Ok(value) if !value.trim().is_empty() => Ok(value),
        _ if is_name => Err(ExpandError::Unset(name.to_owned())),
        // It may be part of a password, so the error does not quote it.
        _ => Err(ExpandError::Malformed),
    }
}

/// Gives the file's text without the byte order mark and final line ends that editors add.
fn read_secret(file: &Path) -> Result<String, ExpandError> {
    let refuse = |why: &dyn fmt::Display| ExpandError::File(file.to_owned(), why.to_string());
    let mut bytes = Vec::new();
    let read = std::fs::File::open(file).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| refuse(&error))? as u64 > MAX_FILE_BYTES {
        return Err(refuse(&"it is over 1 MiB"));
    }
    // UTF-16 with no byte order mark is valid UTF-8, but for its zeros.
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| refuse(&"it is not UTF-8 text"))?;
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    if text.trim().is_empty() { Err(refuse(&"it is empty")) } else { Ok(text.to_owned()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_expanded_once_and_then_hidden() {
        let mut secrets = Secrets::default();
        let expanded = secrets.substitute("$1 Bearer ${KEY}! $${KEY}", |_| Ok("a/${B}".to_owned()));
        assert_eq!(expanded.unwrap(), ("$1 Bearer a/${B}! ${KEY}".to_owned(), vec![]));
        assert_eq!(secrets.hide(r#"bad a/${B}, "a\/${B}""#), r#"bad ***, "***""#);
    }

    #[test]
    fn a_reference_with_no_value_is_an_error_or_stays() {
        let mut secrets = Secrets::default();
        let here = Path::new("");
        let unset = ExpandError::Unset("MSGT_NEVER_SET".to_owned());
        assert_eq!(secrets.expand("${MSGT_NEVER_SET}", here), Err(unset.clone()));
        for text in ["${KEY", "${}", "${a b}", "${a=b}", "${\0}"] {
            assert_eq!(secrets.expand(text, here), Err(ExpandError::Malformed), "{text}");
        }
        let (text, kept) = secrets.expand_or_keep("${MSGT_NEVER_SET}/${ ${CARGO_PKG_NAME}", here).unwrap();
        assert_eq!(text, "${MSGT_NEVER_SET}/${ message-transform");
        assert_eq!(kept, [unset, ExpandError::Malformed]);
    }

    #[test]
    fn a_secret_file_reads_the_same_however_it_was_saved() {
        let folder = tempfile::tempdir().unwrap();
        let read = |content: &[u8]| {
            std::fs::write(folder.path().join("key"), content).unwrap();
            Secrets::default().expand("<${file:key}>", folder.path()).unwrap_or_else(|error| error.to_string())
        };
        for content in ["p ss", "p ss\n", "\u{feff}p ss\r\n\r\n"] {
            assert_eq!(read(content.as_bytes()), "<p ss>");
        }
        for (content, why) in [(&b"\n"[..], "empty"), (b"\xff\xfep\0", "not UTF-8"), (b"p\0s\0", "not UTF-8")] {
            assert!(read(content).contains(why), "{why}");
        }
        let missing = Secrets::default().expand_or_keep("${file:other}", folder.path());
        assert!(matches!(missing, Err(ExpandError::File(file, _)) if file == folder.path().join("other")));
    }
}

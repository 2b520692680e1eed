//! Statuses: coded remarks that travel with a message.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Level, TransformError, TransformResult, did_you_mean};

/// How much a status matters. The same four steps as log levels.
pub type Severity = Level;

/// Who defines a set of status codes, with a template for each.
///
/// ```
/// # use message_transform_api::prelude::*;
/// const ACME: Vendor = Vendor::new("acme", &[("LOW_STOCK", "only %1 of %2 left")]);
/// assert_eq!(ACME.status("LOW_STOCK", ["3", "A-7"]).unwrap().text, "only 3 of A-7 left");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Vendor {
    name: &'static str,
    templates: &'static [(&'static str, &'static str)],
}

impl Vendor {
    /// A vendor with its pairs of code and template.
    pub const fn new(name: &'static str, templates: &'static [(&'static str, &'static str)]) -> Self {
        Self { name, templates }
    }

    /// Its name.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// A status with one of this vendor's codes.
    pub fn status(&self, code: &str, parameters: impl IntoIterator<Item = impl ToString>) -> TransformResult<Status> {
        let Some((_, template)) = self.templates.iter().find(|(known, _)| *known == code) else {
            let hint = did_you_mean(code, self.templates.iter().map(|(known, _)| known));
            return Err(TransformError::retryable(format!("vendor {} has no status code `{code}`{hint}", self.name)));
        };
        Ok(Status::new(self.name, code, template).with_parameters(parameters))
    }
}

/// A coded remark. It is stored with its message and reaches the consumer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// `Error` until the status is added to a message with another.
    pub severity: Severity,
    /// Who defines the code.
    pub vendor: String,
    /// What happened, for programs.
    pub code: String,
    /// What happened, for people.
    pub text: String,
    /// The values that were filled into the text.
    #[serde(default)]
    pub parameters: Vec<String>,
    /// Statuses that give detail.
    #[serde(default)]
    pub children: Vec<Status>,
}

impl Status {
    /// A status whose text is taken as it is.
    pub fn new(vendor: impl Into<String>, code: impl Into<String>, text: impl ToString) -> Self {
        let vendor = vendor.into();
        let code = code.into();
        let text = text.to_string();
        Self { severity: Severity::Error, vendor, code, text, parameters: Vec::new(), children: Vec::new() }
    }

    /// Reads the text as a template: `%1` and `%{1}` are the first parameter, `%%` is a percent sign.
    /// A placeholder with no parameter stays as written.
    pub fn with_parameters(mut self, parameters: impl IntoIterator<Item = impl ToString>) -> Self {
        self.parameters = parameters.into_iter().map(|parameter| parameter.to_string()).collect();
        self.text = fill(&self.text, &self.parameters);
        self
    }

    /// Adds a status that gives detail.
    pub fn with_child(mut self, child: Status) -> Self {
        self.children.push(child);
        self
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{} {}]", self.text, self.vendor, self.code)?;
        self.children.iter().try_for_each(|child| write!(f, "; {child}"))
    }
}

fn fill(template: &str, parameters: &[String]) -> String {
    let mut text = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('%') {
        let (number, tail) = match after.strip_prefix('{').and_then(|inside| inside.split_once('}')) {
            Some(braced) => braced,
            None => after.split_at(after.bytes().take_while(u8::is_ascii_digit).count()),
        };
        let parameter = number.parse::<usize>().ok().and_then(|number| parameters.get(number.checked_sub(1)?));
        text += before;
        text += parameter.map_or("%", String::as_str);
        rest = if parameter.is_some() { tail } else { after.strip_prefix('%').unwrap_or(after) };
    }
    text + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_fill_once() {
        let parameters = ["%2".to_owned(), "b".to_owned()];
        assert_eq!(fill("%1 %{2}0 100%% %%1 %3 %0 %{x} %", &parameters), "%2 b0 100% %1 %3 %0 %{x} %");
    }
}

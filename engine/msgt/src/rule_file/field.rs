//! The fields of a rule: their names, and their values as text.

use std::fmt;
use std::time::Duration;

use message_transform::{Key, RuleDefinition};
use message_transform_api::did_you_mean;
use message_transform_standard::sheet::{bare, is_same_label};

use crate::args::values;
use crate::print::output::brief;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    ValueChainId,
    Key(Key),
    TransformClass,
    TransformOn,
    Precedence,
    Config,
    Ports,
    Timeout,
    Enabled,
    Description,
    Rematch,
    /// The table's own spelling of the timeout, so that a dump of the table imports.
    TimeoutMs,
    /// Read and ignored, for the same reason. A rule is known by its key.
    Id,
    Revision,
}

impl Field {
    pub const REQUIRED: [Field; 3] = [Field::ValueChainId, Field::TransformClass, Field::TransformOn];

    /// Those that make up a rule, in the order of an exported file.
    pub fn all() -> impl Iterator<Item = Field> {
        use Field::*;
        let rest = [TransformClass, TransformOn, Precedence, Config, Ports, Timeout, Enabled, Description, Rematch];
        [ValueChainId].into_iter().chain(message_transform::Key::ALL.map(Field::Key)).chain(rest)
    }

    /// Its name in snake case.
    pub fn name(self) -> &'static str {
        match self {
            Field::ValueChainId => "value_chain_id",
            Field::Key(key) => key.name(),
            Field::TransformClass => "transform_class",
            Field::TransformOn => "transform_on",
            Field::Precedence => "precedence",
            Field::Config => "config",
            Field::Ports => "ports",
            Field::Timeout => "timeout",
            Field::Enabled => "enabled",
            Field::Description => "description",
            Field::Rematch => "rematch",
            Field::TimeoutMs => "timeout_ms",
            Field::Id => "id",
            Field::Revision => "revision",
        }
    }

    /// The field with this label, whatever its case, spacing and marks.
    pub fn find(label: &str) -> Option<Field> {
        let mut known = Self::all().chain([Field::TimeoutMs, Field::Id, Field::Revision]);
        known.find(|field| is_same_label(field.name(), label))
    }

    /// Like [`find`](Self::find), for a label that must be new among `earlier`. `noun` is what the format calls it.
    pub fn claim(label: &str, noun: &str, mut earlier: impl Iterator<Item = Field>) -> Result<Field, String> {
        let Some(field) = Self::find(label) else {
            let hint = did_you_mean(&bare(label).take(80).collect::<String>(), Self::all().map(|it| it.to_string()));
            return Err(format!("unknown {noun} `{}`{hint}", brief(label, 60)));
        };
        let meaning = |field| if field == Field::TimeoutMs { Field::Timeout } else { field };
        match earlier.any(|other| meaning(other) == meaning(field)) {
            true => Err(format!("{} is given twice", meaning(field))),
            false => Ok(field),
        }
    }

    /// Whether its value is a number or a truth value, and so needs no quotes.
    pub fn is_bare(self) -> bool {
        matches!(self, Field::ValueChainId | Field::Precedence | Field::Enabled | Field::Rematch)
            || matches!(self, Field::Key(key) if key.is_integer())
    }

    /// Its value in a rule, in the form that [`set`](Self::set) reads.
    pub fn get(self, rule: &RuleDefinition) -> Option<String> {
        match self {
            Field::ValueChainId => Some(rule.value_chain.to_string()),
            Field::Key(key) => rule.keys.get(key).map(str::to_owned),
            Field::TransformClass => Some(rule.class.clone()),
            Field::TransformOn => Some(rule.stage.to_string()),
            Field::Precedence => rule.precedence.map(|precedence| precedence.to_string()),
            Field::Config => rule.config.clone(),
            Field::Ports => rule.ports.clone(),
            Field::Timeout => rule.timeout.map(values::duration_text),
            Field::Enabled => Some(rule.enabled.to_string()),
            Field::Description => rule.description.clone(),
            Field::Rematch => rule.rematch.then(|| true.to_string()),
            Field::TimeoutMs | Field::Id | Field::Revision => None,
        }
    }

    /// Sets it in a rule. The error completes a sentence that starts with the field's name.
    pub fn set(self, rule: &mut RuleDefinition, text: Option<&str>) -> Result<(), String> {
        let required = || text.filter(|text| !text.is_empty()).ok_or("is empty, but every rule needs one");
        let typed = text.filter(|text| !text.is_empty());
        let refuse = |why: &str| format!("is `{}`, {why}", brief(text.unwrap_or_default(), 60));
        let whole = |text: &str| whole_number(text).ok_or_else(|| refuse("which is no whole number"));
        let timeout = |timeout: Result<Duration, String>| match timeout {
            Ok(timeout) if timeout < Duration::from_millis(1) => Err(refuse("but must be at least 1ms")),
            timeout => timeout.map_err(|why| format!("{}: {why}", refuse("which is no timeout"))),
        };
        match self {
            Field::ValueChainId => rule.value_chain = whole(required()?)?,
            Field::Key(key) => {
                let number = typed.filter(|_| key.is_integer()).map(whole).transpose()?.map(|id| id.to_string());
                rule.keys.set(key, number.as_deref().or(text).unwrap_or_default()).map_err(|why| why.to_string())?;
            }
            Field::TransformClass => rule.class = required()?.to_owned(),
            Field::TransformOn => {
                rule.stage = required()?.parse().map_err(|_| refuse("but must be Enqueue or Dequeue"))?;
            }
            Field::Precedence => rule.precedence = typed.map(whole).transpose()?,
            Field::Config => rule.config = text.map(str::to_owned),
            Field::Ports => rule.ports = text.map(str::to_owned),
            Field::Timeout => rule.timeout = typed.map(|text| timeout(values::duration(text))).transpose()?,
            Field::TimeoutMs => {
                let milliseconds = typed.map(whole).transpose()?;
                rule.timeout = milliseconds.map(|ms| timeout(values::duration(&format!("{ms}ms")))).transpose()?;
            }
            Field::Enabled => {
                rule.enabled = typed.map_or(Some(true), truth).ok_or(refuse("but must be true or false"))?
            }
            Field::Description => rule.description = text.map(str::to_owned),
            Field::Rematch => {
                rule.rematch = typed.map_or(Some(false), truth).ok_or(refuse("but must be true or false"))?
            }
            Field::Id | Field::Revision => {}
        }
        Ok(())
    }
}

/// Its name in rule files, such as `InboundQueueName`.
impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().split('_').try_for_each(|word| write!(f, "{}{}", word[..1].to_uppercase(), &word[1..]))
    }
}

/// Tools write a whole number as `10.0` or `10,00`. But `1.000` may be a thousand, and is refused.
fn whole_number(text: &str) -> Option<i64> {
    let whole = [".0", ".00", ",0", ",00"].into_iter().find_map(|zeros| text.strip_suffix(zeros));
    whole.unwrap_or(text).parse().ok()
}

fn truth(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}

//! Keys that are valid, yet probably match no message.

use message_transform::{Key, RuleDefinition};
use message_transform_standard::sheet::cell::is_padding;

use super::Field;
use crate::print::output::brief;

/// What people write for "anything".
const WILDCARDS: [&str; 9] = ["*", "%", "-", "any", "all", "null", "none", "n/a", "\\n"];

/// A warning for each such key of a rule.
pub fn doubts(rule: &RuleDefinition) -> impl Iterator<Item = String> {
    rule.keys.iter().filter_map(|(key, value)| {
        let is_version = matches!(key, Key::InboundInterfaceVersion | Key::OutboundInterfaceVersion);
        let remark = if WILDCARDS.iter().any(|wildcard| value.eq_ignore_ascii_case(wildcard)) {
            "is no wildcard; leave it empty to match anything"
        } else if value.trim() != value || value.contains(|c| c != ' ' && is_padding(c)) {
            "has a stray or unusual space, which a message's key must have too"
        } else if value.contains(char::is_control) {
            "has a control character, which a message's key must have too"
        } else if is_version && value.contains(',') {
            "has a comma, and does not match the same version with a point"
        } else {
            return None;
        };
        Some(format!("{} `{}` {remark}", Field::Key(key), brief(value, 60)))
    })
}

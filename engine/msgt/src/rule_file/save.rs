//! Saves one rule, for the commands and the HTTP API alike.

use message_transform::{Engine, Result, Rule, RuleDefinition};

/// Adds a rule, or replaces what the rule `id` says.
pub fn save_rule(engine: &Engine, id: Option<i64>, rule: RuleDefinition, no_check: bool) -> Result<Rule> {
    match (id, no_check) {
        (None, false) => engine.add_rule(rule),
        (None, true) => engine.add_rule_unchecked(rule),
        (Some(id), false) => engine.edit_rule(id, rule),
        (Some(id), true) => engine.edit_rule_unchecked(id, rule),
    }
}

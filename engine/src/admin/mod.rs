//! The engine's methods for operators: rules, queue settings, recovery, replay, access tokens and nodes.

mod connectors;
mod correct;
mod counters;
mod exchanges;
mod manage;
mod nodes;
mod recover;
mod rejected;
mod replay;
mod resources;
mod rule_revisions;
mod rules;
mod tokens;

pub use nodes::NodeRegistration;
pub use rule_revisions::RuleConflict;
pub(crate) use rules::check_key_is_free;
pub use rules::{ImportOptions, ImportReport};

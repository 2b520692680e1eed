//! The engine's methods for operators: rules, queue settings, recovery, replay, access tokens and nodes.

mod connectors;
mod counters;
mod manage;
mod nodes;
mod recover;
mod replay;
mod resources;
mod rules;
mod tokens;

pub use nodes::NodeRegistration;
pub use rules::{ImportOptions, ImportReport};

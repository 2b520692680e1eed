//! Flags that several commands share, and the values that people type into them.

pub mod config;
pub mod envelope;
pub mod filter;
pub mod globals;
pub mod queue_settings;
pub mod values;

//! The long-running processes that share a database.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Serialize;

/// A process that has registered with [`Engine::register_node`](crate::Engine::register_node).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeInfo {
    /// The role that it registered with, such as `serve`.
    pub role: String,
    /// The machine that it runs on.
    pub host: String,
    /// Its process id there.
    pub pid: u32,
    /// The release of its engine.
    pub version: String,
    /// When it registered, by the database's clock.
    pub started_at: DateTime<Utc>,
    /// When it last reported.
    pub seen_at: DateTime<Utc>,
    /// Whether that was within 20 seconds, and the process is not known to have ended.
    pub alive: bool,
    /// The hash of each library that it serves, by file name. A linked library has its crate and version.
    pub libraries: BTreeMap<String, String>,
}

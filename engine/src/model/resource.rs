//! The record of changes to resources.

use chrono::{DateTime, Utc};

/// One file of a resource, as one change left it.
// The history of deployments holds its JSON: add fields with defaults, and rename none.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct ResourceRevision {
    /// The value chain that owns it.
    pub value_chain: i64,
    /// Its path, such as `items.csv` or `ubl/common/basic.xsd`.
    pub name: String,
    /// The number of the change within the value chain. Files that changed together share it.
    pub revision: i64,
    /// When the change was made.
    pub at: DateTime<Utc>,
    /// Who made it. See [`Engine::acting_as`](crate::Engine::acting_as).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
    /// Its size in bytes.
    pub size: u64,
    /// The SHA-256 of its bytes in hexadecimal, or none if the change removed the file.
    pub sha256: Option<String>,
}

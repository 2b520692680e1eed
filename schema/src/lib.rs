//! The numbered migrations of MessageTransform's databases. The engine applies them when it opens one.
//!
//! A database's version is the number of migrations that it has had. A released migration is never edited.

/// SQLite's `application_id` of our files: the letters `MSGT`.
pub const SQLITE_APPLICATION_ID: i32 = i32::from_be_bytes(*b"MSGT");

/// The migrations for SQLite, in order. Users bring their own `sqlite3`, so they need no more than 3.40.
pub const SQLITE: &[&str] = &[
    include_str!("../sqlite/0001_rules.sql"),
    include_str!("../sqlite/0002_queue.sql"),
    include_str!("../sqlite/0003_connectors.sql"),
    include_str!("../sqlite/0004_deployment.sql"),
    include_str!("../sqlite/0005_partners.sql"),
    include_str!("../sqlite/0006_exchanges.sql"),
    include_str!("../sqlite/0007_operators.sql"),
    include_str!("../sqlite/0008_compression.sql"),
];

/// The migrations for PostgreSQL 15 and later, in order. They give the same tables and columns as SQLite's.
pub const POSTGRES: &[&str] = &[
    include_str!("../postgres/0001_rules.sql"),
    include_str!("../postgres/0002_queue.sql"),
    include_str!("../postgres/0003_connectors.sql"),
    include_str!("../postgres/0004_deployment.sql"),
    include_str!("../postgres/0005_partners.sql"),
    include_str!("../postgres/0006_exchanges.sql"),
    include_str!("../postgres/0007_operators.sql"),
    include_str!("../postgres/0008_compression.sql"),
];

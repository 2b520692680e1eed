//! What the end-to-end tests and the benchmark share: built artifacts, and a folder to run `msgt` in.

mod built;
mod daemon;
mod kafka;
mod openssh;
mod postgres;
mod postgres_cluster;
mod server;
mod site;

pub use built::{cargo, library_file, msgt_file, plugins, repository};
pub use daemon::{Daemon, free_port, installed, python_script};
pub use kafka::Kafka;
pub use openssh::{key_pair, openssh};
pub use postgres::PostgresDatabase;
pub use postgres_cluster::PostgresCluster;
pub use server::Server;
pub use site::{Ran, Site};

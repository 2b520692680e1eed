//! Where a PostgreSQL server is, and how to connect to it.

mod connect;
mod environment;
mod hosts;
mod options;
mod passfile;
mod security;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use connect::Wire;
use environment::Environment;
use hosts::Host;
use options::Options;
use parking_lot::Mutex;
use security::Security;
use tokio_postgres::Config;
use tokio_postgres::error::SqlState;

/// With these, a server that vanishes is noticed within a minute, rather than after the system's two hours.
const KEEPALIVES: [(&str, &str); 4] = [
    ("keepalives_idle", "30"),
    ("keepalives_interval", "10"),
    ("keepalives_retries", "3"),
    ("tcp_user_timeout", "60000"),
];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// What a connection is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Store,
    /// `PGPASSWORD` and its like are meant for the store, so a service at a host of its own is not given them.
    Service,
}

/// It displays without its password.
#[derive(Clone)]
pub(crate) struct Server {
    /// What is the same for every host.
    pub config: Config,
    /// The most connections that the store opens for its work.
    pub pool_size: usize,
    /// For each address of each host.
    pub timeout: Duration,
    hosts: Vec<Host>,
    security: Security,
    passfile: Option<PathBuf>,
    /// The hosts that did not answer in time, and when.
    silent: Arc<Mutex<Vec<(Host, Instant)>>>,
}

impl Server {
    /// Reads a URL or `key=value` pairs, and libpq's variables. The error quotes no value, as it may be a password.
    pub fn parse(url: &str, purpose: Purpose) -> Result<Self, String> {
        Self::parse_in(url, purpose, Environment(&|name| std::env::var(name).ok()))
    }

    fn parse_in(url: &str, purpose: Purpose, all: Environment) -> Result<Self, String> {
        let mut options = Options::parse(url)?;
        let is_separate = purpose == Purpose::Service && options.names_a_host();
        let visible = |name: &str| all.get(name).filter(|_| !is_separate || matches!(name, "HOME" | "PGPASSFILE"));
        let environment = Environment(&visible);
        // A file of authorities turns TLS on only where the URL names it.
        let mode = options.get("sslmode").or(options.get("sslrootcert").and(Some("require"))).map(str::to_owned);
        environment.fill_in(&mut options)?;

        let hosts = Host::list(&options)?;
        let security = Security::new(mode.as_deref(), hosts.iter().all(Host::is_local), &options, environment)?;
        let passfile = options.get("passfile").map(str::to_owned).or_else(|| environment.get("PGPASSFILE"));
        let passfile = passfile.map(PathBuf::from).or_else(|| environment.in_home(".pgpass"));
        let pool_size = options.get("pool_size").map_or(Some(16), |size| size.parse().ok().filter(|size| *size > 0));
        let pool_size = pool_size.ok_or("pool_size must be 1 or more")?;
        let config = client_config(options)?;
        let timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        Ok(Self { config, pool_size, timeout, hosts, security, passfile, silent: Arc::default() })
    }
}

fn client_config(mut options: Options) -> Result<Config, String> {
    let name = options.get("fallback_application_name").unwrap_or("message-transform").to_owned();
    options.set_default("application_name", &name);
    KEEPALIVES.iter().for_each(|(option, value)| options.set_default(option, value));
    if options.get("user").is_none() {
        options.set_default("user", &whoami::username().unwrap_or_default());
    }
    let pair =
        |name: &&str| Some(format!("{name}='{}' ", options.get(name)?.replace('\\', r"\\").replace('\'', r"\'")));
    let pairs: String = options::FOR_CLIENT.iter().filter_map(pair).collect();
    // The client's error names the option, and not its value.
    let mut config: Config = pairs.parse().map_err(|error| describe(&error))?;
    if let Some(password) = options.password {
        config.password(password);
    }
    Ok(config)
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PostgreSQL")?;
        if let Some(database) = self.config.get_dbname() {
            write!(f, " database `{database}`")?;
        }
        write!(f, " at {}", self.hosts.iter().map(Host::to_string).collect::<Vec<_>>().join(" or "))
    }
}

/// An error with its causes, on one line.
pub(crate) fn describe(error: &tokio_postgres::Error) -> String {
    if let Some(error) = error.as_db_error() {
        let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        return format!("{}{detail} (SQLSTATE {})", error.message(), error.code().code());
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// By class: connection, rollback, resources, operator, system; or a lock's time-out, or a standby not yet promoted.
pub(crate) fn may_pass(state: &SqlState) -> bool {
    matches!(state.code().get(..2), Some("08" | "40" | "53" | "57" | "58"))
        || [SqlState::LOCK_NOT_AVAILABLE, SqlState::READ_ONLY_SQL_TRANSACTION].contains(state)
}

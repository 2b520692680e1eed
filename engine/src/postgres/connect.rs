//! Tries each address of each host in turn. The client can do that too, but its time-out ends with the TCP handshake.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::time::timeout;
use tokio_postgres::config::{LoadBalanceHosts, SslMode};
use tokio_postgres::{AsyncMessage, Client, Config, Error};

use super::hosts::Host;
use super::{Server, describe, may_pass, passfile};

/// A host that did not answer is tried last for this long, so that a pool does not wait for it at each connection.
const TRIED_LAST_FOR: Duration = Duration::from_secs(60);

/// Moves a connection's bytes, and gives what the server says unasked.
pub(crate) type Wire = Box<dyn FnMut(&mut Context) -> Poll<Option<Result<AsyncMessage, Error>>> + Send>;

pub(crate) struct ConnectError {
    pub reason: String,
    pub retryable: bool,
}

impl Server {
    /// The connection belongs to the runtime that runs this.
    pub async fn connect(&self) -> Result<(Client, Wire), ConnectError> {
        let mut hosts: Vec<&Host> = self.hosts.iter().collect();
        self.balance(&mut hosts);
        self.silent.lock().retain(|(_, since)| since.elapsed() < TRIED_LAST_FOR);
        hosts.sort_by_cached_key(|host| self.silent.lock().iter().any(|(silent, _)| silent == *host));
        let mut failures = Vec::new();
        for host in hosts {
            match self.connect_to_host(host).await {
                Ok(connection) => return Ok(connection),
                Err(failure) if self.hosts.len() == 1 => return Err(failure),
                Err(failure) => {
                    failures.push(ConnectError { reason: format!("{host}: {}", failure.reason), ..failure })
                }
            }
        }
        Err(join(failures))
    }

    async fn connect_to_host(&self, host: &Host) -> Result<(Client, Wire), ConnectError> {
        let config = self.config_for(host);
        if host.is_socket() {
            return self.attempt(host, &config).await;
        }
        let mut failures = Vec::new();
        for address in self.addresses_of(host).await? {
            match self.attempt(host, config.clone().hostaddr(address)).await {
                Ok(connection) => return Ok(connection),
                Err(failure) => failures.push(failure),
            }
        }
        // The addresses are those of one server, so its refusal outweighs an address where it does not listen.
        Err(match failures.iter().position(|failure| !failure.retryable) {
            Some(refusal) => failures.swap_remove(refusal),
            None => join(failures),
        })
    }

    fn config_for(&self, host: &Host) -> Config {
        let mut config = self.config.clone();
        // PostgreSQL has no TLS on a Unix socket.
        let mode = if host.is_socket() { SslMode::Disable } else { self.security.mode };
        config.host(&host.name).port(host.port).ssl_mode(mode);
        // Our own time-out must come first, since it takes note of the host.
        config.connect_timeout(self.timeout.saturating_mul(2));
        if let (None, Some(file)) = (config.get_password(), &self.passfile) {
            let user = self.config.get_user().unwrap_or_default();
            let database = self.config.get_dbname().unwrap_or(user);
            if let Some(password) =
                passfile::look_up(file, [host.name_in_passfile(), &host.port.to_string(), database, user])
            {
                config.password(password);
            }
        }
        config
    }

    async fn addresses_of(&self, host: &Host) -> Result<Vec<IpAddr>, ConnectError> {
        if let Some(address) = host.address {
            return Ok(vec![address]);
        }
        let found = self.within_timeout(host, tokio::net::lookup_host((&*host.name, host.port))).await?;
        let found =
            found.map_err(|why| ConnectError { reason: format!("cannot find the host: {why}"), retryable: true })?;
        let mut addresses: Vec<IpAddr> = found.map(|place| place.ip()).collect();
        self.balance(&mut addresses);
        Ok(addresses)
    }

    async fn attempt(&self, host: &Host, config: &Config) -> Result<(Client, Wire), ConnectError> {
        // The files were good at the start, so they may be in the middle of a renewal.
        let tls = self.security.connector().map_err(|reason| ConnectError { reason, retryable: true })?;
        let (client, mut wire) = self.within_timeout(host, config.connect(tls)).await?.map_err(|error| {
            // A wrong password, a missing database or a bad certificate will not pass by itself.
            let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
            let is_network = cause.is_some_and(|cause| cause.kind() != ErrorKind::InvalidData);
            ConnectError {
                reason: describe(&error) + &self.security.advice(&error).unwrap_or_default(),
                retryable: is_network || error.is_closed() || error.code().is_some_and(may_pass),
            }
        })?;
        Ok((client, Box::new(move |context| wire.poll_message(context))))
    }

    async fn within_timeout<T>(&self, host: &Host, step: impl Future<Output = T>) -> Result<T, ConnectError> {
        timeout(self.timeout, step).await.map_err(|_| {
            self.silent.lock().push((host.clone(), Instant::now()));
            ConnectError { reason: format!("timed out: no answer within {:?}", self.timeout), retryable: true }
        })
    }

    fn balance<T>(&self, choices: &mut [T]) {
        if self.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            fastrand::shuffle(choices);
        }
    }
}

/// Trying again may help if it may help for any of them.
fn join(mut failures: Vec<ConnectError>) -> ConnectError {
    failures.dedup_by(|a, b| a.reason == b.reason);
    let reasons: Vec<&str> = failures.iter().map(|failure| &*failure.reason).collect();
    ConnectError { reason: reasons.join("; "), retryable: failures.iter().any(|failure| failure.retryable) }
}

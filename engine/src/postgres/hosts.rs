//! The hosts that a connection string lists.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

use super::options::Options;
use crate::tls;

/// Where the packages of Linux distributions keep the server's socket, and where PostgreSQL's own build does.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

#[derive(Clone, PartialEq)]
pub(super) struct Host {
    /// A name, an address, or the folder of a Unix socket.
    pub name: String,
    /// Where to connect, in place of looking the name up.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    /// There is at least one.
    pub fn list(Options { hosts, addresses, ports, .. }: &Options) -> Result<Vec<Self>, String> {
        let count = hosts.len().max(addresses.len()).max(1);
        if [hosts, addresses].iter().any(|list| ![0, count].contains(&list.len())) {
            return Err("`host` and `hostaddr` must list the same number of servers".to_owned());
        }
        if ![0, 1, count].contains(&ports.len()) {
            return Err("`port` must be one port, or one for each host".to_owned());
        }
        let host = |at: usize| {
            let [name, address, port] = [hosts.get(at), addresses.get(at), ports.get(at).or(ports.first())]
                .map(|text| text.map(String::as_str).filter(|text| !text.is_empty()));
            Ok(Self {
                name: name.or(address).unwrap_or_else(|| default_socket_folder()).to_owned(),
                address: address.map(str::parse).transpose().map_err(|_| "`hostaddr` must be an IP address")?,
                port: port.map_or(Ok(5432), str::parse).map_err(|_| "`port` must be a number up to 65535")?,
            })
        };
        (0..count).map(host).collect()
    }

    pub fn is_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }

    pub fn is_local(&self) -> bool {
        (self.is_socket() || tls::is_loopback(&self.name)) && self.address.is_none_or(|address| address.is_loopback())
    }

    pub fn name_in_passfile(&self) -> &str {
        if self.name == default_socket_folder() { "localhost" } else { &self.name }
    }
}

fn default_socket_folder() -> &'static str {
    let [packaged, upstream] = SOCKET_FOLDERS;
    if Path::new(packaged).is_dir() { packaged } else { upstream }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

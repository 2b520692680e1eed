//! The partner `Their Shop`, which runs pyas2lib. We are `US`.

use message_transform_tests::{Daemon, Server, Site};
use serde_json::Value;

use super::fetch;
use crate::serve::{names, read};
use crate::services::tls::openssl;

pub const AGREEMENT: &str = "kind = 'as2'\nqueue = 'q'\nas2_id = 'US'\npartner_id = 'Their Shop'\n\
    certificate = 'us.pem'\nprivate_key = 'us.key'\npartner_certificate = 'partner.pem'";

/// Makes `NAME.pem` and `NAME.key`.
pub fn identity(site: &Site, name: &str, days: u32) {
    openssl(
        site,
        &format!("req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.pem -subj /CN={name} -days {days}"),
    );
}

/// Whether to sign, encrypt and compress, in each combination.
pub fn layers() -> impl Iterator<Item = [bool; 3]> {
    (0..8).map(|bits| [1, 2, 4].map(|bit| bits & bit != 0))
}

pub struct As2Partner(pub Daemon);

impl As2Partner {
    pub fn start(site: &Site) -> Self {
        ["us", "partner"].into_iter().for_each(|name| identity(site, name, 365));
        Self(Daemon::python(site, "as2.py", &[]))
    }

    pub fn url(&self, target: &str) -> String {
        format!("http://127.0.0.1:{}{target}", self.0.port)
    }

    /// `query` tells the partner what was agreed.
    pub fn destination(&self, query: &str, more: &str) -> String {
        format!("[[destinations]]\n{AGREEMENT}\nurl = '{}'\n{more}\n", self.url(&format!("/as2?{query}")))
    }

    pub fn source(&self, more: &str) -> String {
        format!("[[sources]]\n{AGREEMENT}\nmdn_urls = '{}'\n{more}\n", self.url("/mdn"))
    }

    /// Starts a server with these settings, to which the partner sends from now on.
    pub fn serve(&self, site: &Site, settings: &str) -> Server {
        site.write("msgt.toml", settings);
        let server = Server::start(site);
        Self::send_to(site, &[&server]);
        server
    }

    pub fn send_to(site: &Site, servers: &[&Server]) {
        site.write("urls.new", servers.iter().map(|server| format!("{}/as2\n", server.url)).collect::<String>());
        std::fs::rename(site.path("urls.new"), site.path("urls")).unwrap();
    }

    /// Gives the HTTP status, what the partner makes of the MDN, and the MDN.
    pub fn send(&self, query: &str, payload: &[u8]) -> (u64, String, String) {
        let result: Value =
            serde_json::from_slice(&fetch("POST", &self.url(&format!("/send?{query}")), payload)).unwrap();
        let text = |name: &str| result[name].as_str().unwrap_or_default();
        (
            result["status"].as_u64().unwrap(),
            format!("{} {}", text("disposition"), text("detail")).trim().to_owned(),
            text("mdn").to_owned(),
        )
    }

    /// The facts of each message that it has accepted, and its payload.
    pub fn received(site: &Site) -> Vec<(Value, Vec<u8>)> {
        let message = |name: &String| {
            let mut facts: Value = serde_json::from_str(&read(site, &format!("received/{name}"))).unwrap();
            let hex = facts["payload"].take();
            let byte = |pair| u8::from_str_radix(std::str::from_utf8(pair).unwrap(), 16).unwrap();
            (facts, hex.as_str().unwrap().as_bytes().chunks(2).map(byte).collect())
        };
        names(site, "received").iter().map(message).collect()
    }
}

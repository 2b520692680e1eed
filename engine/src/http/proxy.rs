//! Chooses a proxy from the environment's variables, as curl does.

use std::net::IpAddr;

use ureq::Proxy;

use super::settings::hide_login;
use super::{Error, Uri};
use crate::tls;
use crate::variables::Secrets;

/// A variable's proxy, or why it cannot be used. That is an error only for a request that needs it.
type Choice = Option<Result<Proxy, Error>>;

pub(super) struct Proxies {
    http: Choice,
    https: Choice,
    /// The entries of `no_proxy`, in lower case.
    exceptions: Vec<String>,
}

impl Proxies {
    pub fn new(variable: impl Fn(&str) -> Option<String>, secrets: &mut Secrets) -> Self {
        let first_set = |names: &[&'static str]| {
            names.iter().find_map(|name| Some((*name, variable(name).filter(|value| !value.trim().is_empty())?)))
        };
        let mut choose = |lower, upper| {
            let (name, value) = first_set(&[lower, upper, "all_proxy", "ALL_PROXY"])?;
            let why = "is not like http://user:password@host:port (or https, socks4, socks4a, socks5 or socks5h)";
            let proxy = Proxy::new(value.trim()).map_err(|_| Error::not_sent(format!("the proxy in {name} {why}")));
            Some(proxy.inspect(|proxy| hide_login(proxy.uri(), secrets)))
        };
        let exceptions = first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1.to_ascii_lowercase();
        Self {
            http: choose("http_proxy", "HTTP_PROXY"),
            https: choose("https_proxy", "HTTPS_PROXY"),
            exceptions: exceptions.replace(',', " ").split_whitespace().map(str::to_owned).collect(),
        }
    }

    pub fn for_url(&self, url: &Uri) -> Result<Option<Proxy>, Error> {
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
        if tls::is_loopback(&host) || self.exceptions.iter().any(|entry| covers(entry, &host)) {
            return Ok(None);
        }
        if url.scheme_str() == Some("https") { &self.https } else { &self.http }.clone().transpose()
    }
}

/// Whether an entry of `no_proxy` covers `host`: by a wildcard, as a network, or as a domain.
fn covers(entry: &str, host: &str) -> bool {
    if let Some(end) = entry.strip_prefix('*') {
        return host.ends_with(end);
    }
    if let Some(start) = entry.strip_suffix('*') {
        return host.starts_with(start);
    }
    match host.parse() {
        Ok(address) => {
            network_contains(entry, address) == Some(true) || entry.ends_with('.') && host.starts_with(entry)
        }
        Err(_) => host.strip_suffix(entry.trim_matches('.')).is_some_and(|rest| rest.is_empty() || rest.ends_with('.')),
    }
}

fn network_contains(network: &str, address: IpAddr) -> Option<bool> {
    let (base, prefix) = network.split_once('/').map_or((network, None), |(base, prefix)| (base, Some(prefix)));
    let (common_bits, width) = match (base.trim_matches(['[', ']']).parse().ok()?, address) {
        (IpAddr::V4(base), IpAddr::V4(address)) => ((base.to_bits() ^ address.to_bits()).leading_zeros(), 32),
        (IpAddr::V6(base), IpAddr::V6(address)) => ((base.to_bits() ^ address.to_bits()).leading_zeros(), 128),
        _ => return None,
    };
    Some(common_bits >= prefix.map_or(Ok(width), str::parse).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The host of the proxy for `url`, "direct", or the error.
    fn route(variables: &[(&str, &str)], url: &str) -> String {
        let variable = |name: &str| variables.iter().find(|set| set.0 == name).map(|set| set.1.to_owned());
        match Proxies::new(variable, &mut Secrets::default()).for_url(&url.parse().unwrap()) {
            Ok(proxy) => proxy.map_or("direct".to_owned(), |proxy| proxy.host().to_owned()),
            Err(error) => error.reason,
        }
    }

    #[test]
    fn each_scheme_has_its_own_variable() {
        for (variables, http, https) in [
            (&[("HTTPS_PROXY", "s:1")][..], "direct", "s"),
            (&[("HTTP_PROXY", "h:1")], "h", "direct"),
            (&[("HTTP_PROXY", "upper:1"), ("http_proxy", "lower:1"), ("ALL_PROXY", "socks5://all")], "lower", "all"),
            (&[("https_proxy", ""), ("HTTPS_PROXY", "s:1")], "direct", "s"),
        ] {
            assert_eq!([route(variables, "http://shop.test"), route(variables, "https://shop.test")], [http, https]);
        }
        let error = route(&[("http_proxy", "ftp://u:hunter2@p")], "http://shop.test");
        assert!(error.starts_with("the proxy in http_proxy is not like") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn no_proxy_covers_domains_and_networks() {
        for (no_proxy, direct, proxied) in [
            ("a.test, B.test", &["a.test", "b.test", "x.B.test.", "localhost", "[::1]"][..], &["ab.test", "test"][..]),
            (".a.test", &["a.test", "x.a.test"], &["xa.test"]),
            ("*.a.test 192.0.*", &["x.a.test", "192.0.2.1"], &["a.test"]),
            ("192.0.2.0/25,2001:db8::/32", &["192.0.2.127", "[2001:db8::1]"], &["192.0.2.128", "[2001:db9::1]"]),
            ("2.1,192.0.2.2,192.0.2.3/33", &["192.0.2.2"], &["192.0.2.1", "192.0.2.3"]),
            ("*", &["a.test"], &[]),
        ] {
            let route = |host| route(&[("http_proxy", "p:1"), ("NO_PROXY", no_proxy)], &format!("http://{host}:8/"));
            direct.iter().for_each(|host| assert_eq!(route(host), "direct", "{no_proxy}: {host}"));
            proxied.iter().for_each(|host| assert_eq!(route(host), "p", "{no_proxy}: {host}"));
        }
    }
}

//! Reads a connection string as libpq does: a URL, or `key=value` pairs. No error quotes a value.

use std::collections::BTreeMap;

use message_transform_api::did_you_mean;
use percent_encoding::percent_decode_str;

const MALFORMED: &str = "the URL is not like postgres://user@host:5432/database?option=value";

/// Those that the client reads itself.
pub(super) const FOR_CLIENT: [&str; 14] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "load_balance_hosts",
    "options",
    "sslnegotiation",
    "target_session_attrs",
    "tcp_user_timeout",
    "user",
];

const OURS: [&str; 7] =
    ["fallback_application_name", "passfile", "pool_size", "sslcert", "sslkey", "sslmode", "sslrootcert"];

/// libpq's other options, each with the values that ask for no more than we do anyway.
const UNSUPPORTED: [(&str, &[&str]); 19] = [
    ("client_encoding", &["UTF8", "UTF-8", "auto"]),
    ("gssdelegation", &["0"]),
    ("gssencmode", &["disable", "prefer"]),
    ("gsslib", &[]),
    ("krbsrvname", &["postgres"]),
    ("replication", &["false", "off", "no", "0"]),
    ("require_auth", &[]),
    ("requirepeer", &[]),
    ("requiressl", &[]),
    ("service", &[]),
    ("ssl_max_protocol_version", &["TLSv1.3"]),
    ("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("sslcertmode", &["allow"]),
    ("sslcompression", &["0"]),
    ("sslcrl", &[]),
    ("sslcrldir", &[]),
    ("sslkeylogfile", &[]),
    ("sslpassword", &[]),
    ("sslsni", &["1"]),
];

/// An empty value counts as none.
#[derive(Default)]
pub(super) struct Options {
    pub hosts: Vec<String>,
    pub addresses: Vec<String>,
    pub ports: Vec<String>,
    pub password: Option<Vec<u8>>,
    values: BTreeMap<String, String>,
    /// What follows a password that is an option may be the rest of it, badly escaped.
    is_past_password: bool,
}

impl Options {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut options = Self::default();
        match text.trim().split_once("://") {
            Some(("postgres" | "postgresql", rest)) => options.read_url(rest)?,
            _ => options.read_pairs(text)?,
        }
        Ok(options)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn names_a_host(&self) -> bool {
        self.hosts.iter().chain(&self.addresses).any(|host| !host.is_empty())
    }

    /// Sets an option that has no value yet.
    pub fn set_default(&mut self, name: &str, value: &str) {
        if self.get(name).is_none() {
            self.values.insert(name.to_owned(), value.to_owned());
        }
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match name {
            "host" => self.hosts.extend(split_list(value)),
            "hostaddr" => self.addresses.extend(split_list(value)),
            "port" => self.ports.extend(split_list(value)),
            "password" => self.set_password_option(value.into()),
            "keepalives_count" => self.set("keepalives_retries", value)?,
            "target_session_attrs" if value == "primary" => self.set(name, "read-write")?,
            _ if FOR_CLIENT.contains(&name) || OURS.contains(&name) => {
                self.values.insert(name.to_owned(), value.to_owned());
            }
            _ => self.check_unsupported(name, value)?,
        }
        Ok(())
    }

    fn set_password_option(&mut self, password: Vec<u8>) {
        self.password = Some(password).filter(|password| !password.is_empty());
        self.is_past_password = true;
    }

    fn check_unsupported(&self, name: &str, value: &str) -> Result<(), String> {
        match UNSUPPORTED.iter().find(|(known, _)| *known == name) {
            Some((_, harmless)) if value.is_empty() || harmless.iter().any(|each| each.eq_ignore_ascii_case(value)) => {
                Ok(())
            }
            Some((_, [])) => Err(format!("the option `{name}` is not supported")),
            Some((_, harmless)) => Err(format!("the option `{name}` is supported only as {}", harmless.join(" or "))),
            None if self.is_past_password || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
                Err(format!("{MALFORMED}: an option is unknown, or the password is not escaped"))
            }
            None => {
                let known = FOR_CLIENT.iter().chain(&OURS).chain(&["host", "hostaddr", "port", "password"]);
                Err(format!("the option `{name}` is unknown{}", did_you_mean(name, known)))
            }
        }
    }

    fn read_url(&mut self, url: &str) -> Result<(), String> {
        let (login, rest) = url.rsplit_once('@').unwrap_or(("", url));
        // Part of the password would be taken for a host or a user, and errors would then show it.
        if login.contains(['@', '/', '?']) {
            return Err(
                "the URL is ambiguous: in a user, password or option, write @ as %40, / as %2F and ? as %3F".into()
            );
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
        self.set("user", &decode(user)?)?;
        self.set("dbname", &decode(database)?)?;
        self.password = (!password.is_empty()).then(|| percent_decode_str(password).collect());

        let mut ports = Vec::new();
        for place in hosts.split(',').filter(|_| !hosts.is_empty()) {
            let (host, port) = match place.strip_prefix('[') {
                Some(rest) => {
                    rest.split_once("]:").or(rest.strip_suffix(']').map(|host| (host, ""))).ok_or(MALFORMED)?
                }
                None => place.split_once(':').unwrap_or((place, "")),
            };
            self.hosts.push(decode(host)?);
            ports.push(decode(port)?);
        }
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=').ok_or(MALFORMED)? {
                ("password", password) => self.set_password_option(percent_decode_str(password).collect()),
                (name, value) => self.set(&decode(name)?, &decode(value)?)?,
            }
        }
        // Options may add hosts with their ports. Otherwise their ports replace the earlier ones.
        if self.ports.is_empty() || ports.len() + self.ports.len() == self.hosts.len() {
            self.ports.splice(..0, ports);
        }
        Ok(())
    }

    fn read_pairs(&mut self, mut text: &str) -> Result<(), String> {
        while !text.trim().is_empty() {
            let (name, rest) = text.split_once('=').ok_or(MALFORMED)?;
            let value;
            (value, text) = split_value(rest.trim_start()).ok_or(MALFORMED)?;
            self.set(name.trim(), &value)?;
        }
        Ok(())
    }
}

pub(super) fn split_list(list: &str) -> Vec<String> {
    list.split(',').map(str::to_owned).collect()
}

fn decode(text: &str) -> Result<String, &'static str> {
    percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| MALFORMED)
}

/// A value that is in quotes or ends at a space, and the text after it. A backslash escapes any character.
fn split_value(text: &str) -> Option<(String, &str)> {
    let is_quoted = text.starts_with('\'');
    let mut characters = text[usize::from(is_quoted)..].chars();
    let mut value = String::new();
    loop {
        match characters.next() {
            None if is_quoted => return None,
            Some('\\') => value.extend(characters.next()),
            Some(c) if if is_quoted { c != '\'' } else { !c.is_whitespace() } => value.push(c),
            _ => return Some((value, characters.as_str())),
        }
    }
}

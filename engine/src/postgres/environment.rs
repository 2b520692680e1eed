//! libpq's environment variables, and the files that it looks for in the home folder.

use std::path::PathBuf;

use super::options::{Options, split_list};

/// Each fills in an option that the URL leaves out.
const DEFAULTS: [(&str, &str); 7] = [
    ("PGUSER", "user"),
    ("PGAPPNAME", "application_name"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLROOTCERT", "sslrootcert"),
];

/// Gives the value of a variable.
#[derive(Clone, Copy)]
pub(super) struct Environment<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Environment<'_> {
    pub fn get(self, name: &str) -> Option<String> {
        self.0(name).filter(|value| !value.is_empty())
    }

    pub fn in_home(self, name: &str) -> Option<PathBuf> {
        Some(self.get("HOME").map(PathBuf::from).or_else(std::env::home_dir)?.join(name))
    }

    pub fn fill_in(self, options: &mut Options) -> Result<(), String> {
        if options.names_a_host() {
            self.warn_of_another_place(options);
        } else {
            self.fill_in_place(options)?;
        }
        for (variable, option) in DEFAULTS {
            self.get(variable).inspect(|value| options.set_default(option, value));
        }
        // Its other values are the default, or weaker.
        if self.get("PGCHANNELBINDING").is_some_and(|value| value == "require") {
            options.set_default("channel_binding", "require");
        }
        options.password = options.password.take().or_else(|| self.get("PGPASSWORD").map(String::into_bytes));
        Ok(())
    }

    fn fill_in_place(self, options: &mut Options) -> Result<(), String> {
        if self.get("PGSERVICE").is_some() {
            return Err("PGSERVICE is not supported: name the host in the URL".to_owned());
        }
        let list = |variable| self.get(variable).as_deref().map(split_list).unwrap_or_default();
        (options.hosts, options.addresses) = (list("PGHOST"), list("PGHOSTADDR"));
        if options.ports.iter().all(String::is_empty) {
            options.ports = list("PGPORT");
        }
        self.get("PGDATABASE").inspect(|name| options.set_default("dbname", name));
        Ok(())
    }

    /// A URL with a host says where the messages are, and a variable that is meant for `psql` must not move them.
    fn warn_of_another_place(self, options: &Options) {
        let database = options.get("user").unwrap_or_default();
        for (variable, is_in_url, default) in [
            ("PGPORT", options.ports.iter().any(|port| !port.is_empty()), "5432"),
            ("PGDATABASE", options.get("dbname").is_some(), database),
        ] {
            if !is_in_url && self.get(variable).is_some_and(|value| value != default) {
                tracing::warn!("{variable} is ignored, since the URL names a host; put its value in the URL");
            }
        }
    }
}

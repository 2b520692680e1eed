//! A service as a configuration file declares it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
#[cfg(not(feature = "http"))]
use serde::de::IgnoredAny as OAuth;

use super::{Service, Target};
#[cfg(feature = "http")]
use crate::http::{OAuth, Options};

/// One `[[services]]` table of `msgt.toml`, or the same in any serde format. Its keys are `name`,
/// `value_chain`, one of `sqlite`, `postgres` and `http`, those of [`Service`]'s builder, and for HTTP
/// `oauth`, `client_certificate`, `client_key` and `authority`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
#[non_exhaustive]
pub struct ServiceDeclaration {
    /// What classes call it.
    pub name: String,
    /// The value chain whose rules may. The default is 1.
    pub value_chain: i64,
    /// The service.
    pub service: Service,
}

impl ServiceDeclaration {
    /// Takes relative paths from `folder`, such as that of the declaring file: an SQLite file, certificates and
    /// `${file:PATH}`.
    pub fn relative_to(self, folder: &Path) -> Self {
        let service = self.service.with(|spec| spec.folder = folder.join(&spec.folder));
        Self { service, ..self }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: String,
    value_chain: Option<i64>,
    sqlite: Option<PathBuf>,
    postgres: Option<String>,
    http: Option<String>,
    password: Option<String>,
    timeout: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    functions: BTreeMap<String, String>,
    #[serde(default)]
    read_only: Vec<String>,
    #[serde(default)]
    empty_on_404: Vec<String>,
    oauth: Option<OAuth>,
    client_certificate: Option<PathBuf>,
    client_key: Option<PathBuf>,
    authority: Option<PathBuf>,
}

impl TryFrom<Table> for ServiceDeclaration {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let name = table.name;
        let mut service = Service::new(match (table.sqlite, table.postgres, table.http) {
            (Some(file), None, None) => Target::Sqlite(file),
            (None, Some(url), None) => Target::Postgres(url),
            (None, None, Some(url)) => Target::Http(url),
            _ => return Err(format!("service {name} needs exactly one of `sqlite`, `postgres` and `http`")),
        });
        let spec = Arc::make_mut(&mut service.spec);
        match table.timeout {
            Some(text) if !text.contains("${") => {
                let timeout = humantime::parse_duration(&text);
                spec.timeout = timeout.map_err(|why| format!("service {name}: timeout: {why}"))?;
            }
            text => spec.timeout_text = text,
        }
        let Table { oauth, client_certificate, client_key, authority, .. } = table;
        let has_files = client_certificate.is_some() || client_key.is_some() || authority.is_some();
        if (has_files || oauth.is_some()) && !matches!(spec.target, Target::Http(_)) {
            let keys = "`oauth`, `client_certificate`, `client_key` and `authority`";
            return Err(format!("service {name}: {keys} are only for HTTP"));
        }
        #[cfg(feature = "http")]
        {
            spec.http = Options { oauth, client_certificate, client_key, authority };
        }
        (spec.password, spec.headers, spec.functions) = (table.password, table.headers, table.functions);
        spec.read_only.extend(table.read_only);
        spec.empty_on_404.extend(table.empty_on_404);
        Ok(Self { name, value_chain: table.value_chain.unwrap_or(1), service })
    }
}

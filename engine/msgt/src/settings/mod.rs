//! The operator's `msgt.toml`.

mod serve;
mod variables;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use message_transform::{Forwarding, ServiceDeclaration};
use message_transform_connectors::{Connectors, Environment, forwards, kinds};
use serde::Deserialize;
pub use serve::ServeSettings;

const DEFAULT_FILE: &str = "msgt.toml";

/// Its paths are relative to the file, and are resolved on reading.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub db: Option<String>,
    pub plugins: Vec<PathBuf>,
    pub services: Vec<ServiceDeclaration>,
    pub serve: ServeSettings,
    /// Each kind reads its own options, so the paths in these and in `serve` are still relative to `folder`.
    pub sources: Vec<toml::Table>,
    pub destinations: Vec<toml::Table>,
    /// These six describe the deployment. `deployment` reads them, so that it can report all mistakes together.
    pub deployment: Option<toml::Value>,
    pub rules: Option<toml::Value>,
    pub resources: Option<toml::Value>,
    pub initial_resources: Option<toml::Value>,
    pub types: Option<toml::Value>,
    pub queues: Option<toml::Value>,
    #[serde(skip)]
    pub folder: PathBuf,
    /// As written, all that a running server cannot change.
    #[serde(skip)]
    pub read_once: toml::Table,
}

impl Settings {
    /// Reads the named file, or else `./msgt.toml` if there is one. `used` has those of `db`, `plugins` and `serve`
    /// that the command needs, and only their variables are expanded.
    pub fn read(named: Option<&Path>, used: &[&str]) -> Result<Self> {
        let file = match named {
            Some(file) => file,
            None if Path::new(DEFAULT_FILE).exists() => Path::new(DEFAULT_FILE),
            None => return Ok(Self::default()),
        };
        Self::parse(file, used).with_context(|| format!("cannot read the settings in {}", file.display()))
    }

    fn parse(file: &Path, used: &[&str]) -> Result<Self> {
        let text = crate::input::text(&crate::input::whole(file, 16 << 20)?, None)?;
        // The parser's own report quotes the line, which may hold a password.
        let line_of = |at: usize| 1 + text[..at].matches('\n').count();
        let located = |error: toml::de::Error| {
            anyhow::anyhow!("line {}: {}", line_of(error.span().map_or(0, |span| span.start)), error.message())
        };
        let folder = file.parent().unwrap_or(Path::new(""));
        let mut document = toml::de::DeTable::parse(&text).map_err(located)?;
        variables::expand(document.get_mut(), used, folder, &line_of)?;
        let mut settings = Self::deserialize(toml::Deserializer::from(document)).map_err(located)?;
        settings.folder = folder.to_owned();
        settings.read_once = read_once(text.parse().map_err(located)?);
        if let Some(db) = settings.db.as_mut().filter(|db| !db.contains("://")) {
            *db = folder.join(&db).to_string_lossy().into_owned();
        }
        settings.plugins.iter_mut().for_each(|plugins| *plugins = folder.join(&plugins));
        settings.services = settings.services.into_iter().map(|service| service.relative_to(folder)).collect();
        let mut seen = HashSet::new();
        if let Some(twin) = settings.services.iter().find(|it| !seen.insert((it.value_chain, it.name.clone()))) {
            bail!("the service `{}` is declared twice for value chain {}", twin.name, twin.value_chain);
        }
        Ok(settings)
    }

    /// Opens its sources and destinations.
    pub fn connectors(&self, max_payload: usize) -> Result<Connectors> {
        let environment =
            Environment { services: self.services.clone(), ..Environment::new(&self.folder, max_payload) };
        Connectors::open(&kinds::built_in(), self.sources.clone(), self.destinations.clone(), &environment)
    }

    /// What its AS2 connectors say of their certificates. The others stay closed, since opening one may make folders.
    pub fn certificate_warnings(&self, max_payload: usize) -> Result<Vec<String>> {
        let is_as2 = |table: &&toml::Table| table.get("kind").and_then(toml::Value::as_str) == Some("as2");
        let [sources, destinations] =
            [&self.sources, &self.destinations].map(|tables| tables.iter().filter(is_as2).cloned().collect());
        let environment = Environment::new(&self.folder, max_payload);
        Ok(Connectors::open(&kinds::built_in(), sources, destinations, &environment)?.warnings)
    }

    /// Where its destinations take messages, for dry runs.
    pub fn forwards(&self, max_payload: usize) -> Result<Arc<dyn Forwarding>> {
        forwards(&self.destinations, &Environment::new(&self.folder, max_payload))
    }

    /// The same, for a command that is still of use without them.
    pub fn forwards_or_warn(&self, max_payload: usize) -> Option<Arc<dyn Forwarding>> {
        let warn = |error: &anyhow::Error| {
            crate::print::report::warning(format_args!("no destination is followed: {error:#}"))
        };
        self.forwards(max_payload).inspect_err(warn).ok()
    }
}

fn read_once(mut table: toml::Table) -> toml::Table {
    let serve = table.remove("serve").and_then(|serve| serve.try_into::<toml::Table>().ok()).unwrap_or_default();
    table.extend(serve.into_iter().map(|(key, value)| (format!("serve.{key}"), value)));
    table.retain(|key, _| {
        !matches!(key, "deployment" | "rules" | "resources" | "initial_resources" | "types" | "queues")
    });
    table.retain(|key, _| !matches!(key, "sources" | "destinations" | "serve.tls_certificate" | "serve.tls_key"));
    table
}

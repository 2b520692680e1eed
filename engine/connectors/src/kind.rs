//! How a kind of connector describes itself, and what it is opened with.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use message_transform::variables::Secrets;
use message_transform::{Direction, NewMessage, QueueName, ServiceDeclaration};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use toml::Table;

use crate::{Destination, Source, options};

/// A value of `kind` in the settings, for one direction.
#[derive(Clone, Copy)]
pub struct Kind {
    /// What the settings call it.
    pub name: &'static str,
    /// A sentence for the reference.
    pub summary: &'static str,
    /// Its own options, in groups that kinds may share. Any other is refused.
    pub options: &'static [&'static [OptionInfo]],
    /// Checks the options and makes the connector. It does not connect.
    pub open: Open,
}

/// Makes the destination of one worker.
pub type DestinationFactory = Box<dyn Fn() -> Box<dyn Destination>>;

/// How a kind is opened.
#[derive(Clone, Copy)]
pub enum Open {
    /// As a source.
    Source(fn(&mut Options) -> Result<Box<dyn Source>>),
    /// As a destination.
    Destination {
        /// The function.
        open: fn(&mut Options) -> Result<DestinationFactory>,
        /// The default of the option `batch`.
        batch: usize,
    },
}

impl Kind {
    pub(crate) fn all_options(&self) -> Vec<OptionInfo> {
        self.options.concat()
    }

    /// Whether it is a source or a destination.
    pub fn direction(&self) -> Direction {
        match self.open {
            Open::Source(_) => Direction::Source,
            Open::Destination { .. } => Direction::Destination,
        }
    }
}

/// One option of a kind.
#[derive(Clone, Copy)]
pub struct OptionInfo {
    pub(crate) name: &'static str,
    /// As the reference shows it. An option without one is required.
    pub(crate) default: Option<&'static str>,
    #[cfg_attr(not(test), expect(dead_code, reason = "only the reference has it"))]
    pub(crate) about: &'static str,
    pub(crate) variables: Variables,
}

/// What `${NAME}` means in an option.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Variables {
    /// An unset name is an error.
    Required,
    /// An unset name stays as it is written, with a warning.
    KeptIfUnset,
    /// Nothing is expanded.
    Literal,
}

impl OptionInfo {
    /// An option that must be given. A source's default name is made from these.
    pub const fn required(name: &'static str, about: &'static str) -> Self {
        Self { name, default: None, about, variables: Variables::Required }
    }

    /// An option that may be left out. `default` is for the reference, and may be empty.
    pub const fn optional(name: &'static str, default: &'static str, about: &'static str) -> Self {
        Self { default: Some(default), ..Self::required(name, about) }
    }

    /// Marks an option that format 1 took literally, so that an unset variable must not stop it from working.
    pub const fn once_literal(self) -> Self {
        Self { variables: Variables::KeptIfUnset, ..self }
    }

    /// Marks an option in which `${` has a meaning of its own, such as a shell command.
    pub const fn literal(self) -> Self {
        Self { variables: Variables::Literal, ..self }
    }
}

/// What is the same for all connectors of a program.
#[derive(Clone)]
pub struct Environment {
    /// Where relative paths start.
    pub folder: PathBuf,
    /// The engine's limit. A source refuses a larger item unread.
    pub max_payload: usize,
    /// What the `service` kind may call.
    pub services: Vec<ServiceDeclaration>,
}

impl Environment {
    /// One without services.
    pub fn new(folder: impl Into<PathBuf>, max_payload: usize) -> Self {
        Self { folder: folder.into(), max_payload, services: Vec::new() }
    }
}

/// One table of the settings, with its variables expanded.
pub struct Options<'a> {
    /// What is the same for all connectors.
    pub environment: &'a Environment,
    /// The connector's name, if the settings give one.
    pub name: Option<String>,
    /// The queue that it feeds or drains.
    pub queue: QueueName,
    /// For a source, an empty message with the envelope that the settings ask for.
    pub message: NewMessage,
    /// For a source, the sender that the settings give, or else nothing.
    pub sender: String,
    /// For a source, the order key that the settings give, or else nothing.
    pub order_key: String,
    /// For a source, what it takes that no other may, such as a path. A kind sets it.
    pub exclusive: Option<String>,
    /// What will need attention, such as a certificate that is about to expire. A kind adds to it.
    pub warnings: Vec<String>,
    /// A hash of all of its settings but its name. A reload leaves a source alone if this is the same.
    pub fingerprint: String,
    /// For a source, how many earlier ones have the same kind, queue and required options.
    pub twins: usize,
    /// What the runtime hides in the connector's errors. The values of variables are in it already.
    pub secrets: Secrets,
    pub(crate) table: Table,
}

impl Options<'_> {
    /// Reads the kind's own options. Members that `T` lacks are passed over, so several types can share them.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        options::read(self.table.clone())
    }

    /// Reads a file that the settings name. If it has changed, a reload starts the source anew.
    pub fn read_file(&mut self, path: &Path) -> Result<Vec<u8>> {
        let path = self.environment.folder.join(path);
        let content = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        self.fingerprint += &hex::encode(Sha256::digest(&content));
        Ok(content)
    }
}

//! Sources that feed MessageTransform's queues, destinations that drain them, and the runtime that drives both.
//!
//! A kind of connector knows its protocol and nothing else: it implements [`Source`] or [`Destination`]. The
//! [`Runtime`] does the batching, leases, retries, outages, status and shutdown for all kinds.
//!
//! **This crate's API is not stable.** Unlike the engine's, it may change with any release.
//!
//! ```
//! use std::sync::Arc;
//!
//! use message_transform::{Engine, NewMessage};
//! use message_transform_connectors::{Connectors, Environment, Runtime, Shutdown, kinds};
//!
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path();
//! let engine = Engine::builder(folder.join("orders.db")).open()?;
//! let destination = toml::toml! { kind = "folder"  queue = "outbox"  path = "out" };
//! let environment = Environment::new(folder, 1 << 20);
//! let connectors = Connectors::open(&kinds::built_in(), Vec::new(), vec![destination], &environment)?;
//!
//! let shutdown = Shutdown::default();
//! let mut runtime = Runtime::start(&engine, "shop", Arc::new(()), &shutdown)?;
//! runtime.load(connectors)?;
//! engine.enqueue(NewMessage::new("outbox", "{}").file_name("invoice.json"))?;
//! engine.wait_for(&Default::default(), std::time::Duration::from_secs(60))?;
//! assert!(folder.join("out/invoice.json").exists());
//! # Ok::<(), anyhow::Error>(())
//! ```

#[cfg(feature = "aws")]
mod aws;
pub mod backlog;
mod context;
mod destination;
mod endpoint;
#[cfg(feature = "folder")]
mod files;
pub mod handoff;
mod kind;
pub mod kinds;
pub mod options;
mod pace;
mod records;
#[cfg(test)]
mod reference;
mod runtime;
mod setup;
mod source;
#[cfg(feature = "stream")]
mod stream;
pub mod text;

pub use context::{Context, Observer, Shutdown};
pub use destination::{Destination, Outage, Outgoing, Verdict};
pub use endpoint::{Caller, Duplex, Endpoint, Endpoints, Post};
pub use kind::{DestinationFactory, Environment, Kind, Open, OptionInfo, Options};
pub use pace::Pace;
pub use records::Records;
pub use runtime::{Consumer, Halt, Runtime};
#[cfg(feature = "queue")]
pub use setup::forwards::forwards;
pub use setup::{Connectors, TestResult};
pub use source::{Incoming, Outcome, Source, origin};

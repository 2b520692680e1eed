//! Opens an engine.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Engine, Inner, LeaseRenewer, Observer, RuleRun};
use crate::clock::Clock;
use crate::runner::{Runner, Settings};
use crate::store::{Options, Store};
use crate::{Isolation, Library, Result, Service};

/// The settings of an [`Engine`] that is not yet open.
#[derive(Clone)]
#[must_use]
pub struct EngineBuilder {
    database: PathBuf,
    settings: Settings,
    options: Options,
    observer: Option<Observer>,
}

impl Engine {
    /// Starts on an engine for this SQLite file or, with the feature `postgres`, this `postgres://` URL.
    pub fn builder(database: impl Into<PathBuf>) -> EngineBuilder {
        EngineBuilder {
            database: database.into(),
            settings: Settings::default(),
            options: Options::default(),
            observer: None,
        }
    }
}

impl EngineBuilder {
    /// Adds a folder of transform libraries. Changes in it take effect while the engine runs.
    pub fn plugins(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.folders.push(folder.into());
        self
    }

    /// Adds a library that is linked into this program, such as `message_transform_standard::library()`.
    pub fn link(mut self, library: Library) -> Self {
        self.settings.linked.push(library);
        self
    }

    /// Declares a service for the classes of one value chain.
    pub fn service(mut self, value_chain: i64, name: impl Into<String>, service: Service) -> Self {
        self.settings.services.insert((value_chain, name.into()), service);
        self
    }

    /// Runs loaded libraries and users' programs in worker processes. Without it they run in this one.
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.settings.isolation = Some(isolation);
        self
    }

    /// Sets the most bytes that a payload may have. The default is 256 MiB.
    pub fn max_payload(mut self, bytes: usize) -> Self {
        self.settings.limits.max_payload = bytes;
        self
    }

    /// Sets the deepest nesting that JSON may have. The default is 256.
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.settings.limits.max_depth = depth;
        self
    }

    /// Returns from a write before it has reached the disk. A crash of the program still loses nothing, but a power
    /// cut may lose the last messages that were accepted.
    pub fn fast_commits(mut self) -> Self {
        self.options.fast_commits = true;
        self
    }

    /// Refuses to create the database, so that a mistyped path is an error rather than an empty queue.
    pub fn must_exist(mut self) -> Self {
        self.options.must_exist = true;
        self
    }

    /// Times each rule, and calls `observer` after each stream: for every rule of one that succeeded, and for the rule
    /// to blame in one that failed. It runs on the caller's thread, so it should be quick. Without it nothing is timed.
    pub fn observe(mut self, observer: impl Fn(RuleRun) + Send + Sync + 'static) -> Self {
        self.observer = Some(Arc::new(observer));
        self
    }

    /// Replaces the real time, for tests.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.options.clock = Some(clock);
        self
    }

    /// Copies this SQLite database into an empty PostgreSQL one, and gives the number of rows in each table.
    ///
    /// Every row is read back and compared before the one commit. The file is left as it is, and the copy is given
    /// up if anything writes to the file meanwhile.
    #[cfg(feature = "postgres")]
    pub fn migrate_to(self, url: &str) -> Result<std::collections::BTreeMap<String, u64>> {
        crate::store::transfer(&self.database, url)
    }

    /// Opens the database, creating it or bringing its schema up to date if need be.
    pub fn open(self) -> Result<Engine> {
        let runner = Runner::new(self.settings)?;
        let store = Arc::new(Store::open(&self.database, self.options)?);
        let inner = Inner {
            renewer: LeaseRenewer::new(store.clone()),
            salt: store.salt()?,
            store,
            runner,
            plan: Default::default(),
            planning: Default::default(),
            reviews: Default::default(),
            maintenance: Default::default(),
            observer: self.observer,
            own_connectors: Default::default(),
            forwarding: Default::default(),
        };
        Ok(Engine { inner: Arc::new(inner), actor: None })
    }
}

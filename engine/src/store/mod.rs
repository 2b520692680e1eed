//! Keeps rules, queues and messages. Each operation takes a whole batch and writes in one transaction.
//!
//! The operations are written once, on the [`sql::Database`] trait, so every database keeps the same promises.

mod access;
mod alerts;
mod audit;
mod backup;
mod batches;
mod checks;
mod claim;
mod compression;
mod conditions;
mod connector_records;
mod contents;
mod correction;
mod counters;
mod dependencies;
mod deployments;
mod effects;
mod expectations;
mod express;
mod group_commit;
mod holds;
mod inspect;
mod leases;
mod marks;
mod nodes;
mod notifier;
mod order;
mod parking;
#[cfg(feature = "postgres")]
mod postgres;
mod publish;
mod purge;
mod queues;
mod receipts;
mod recover;
mod references;
mod replay;
mod resources;
mod rules;
mod salt;
mod scan;
mod selection;
mod settle;
mod source_leases;
mod sql;
mod sqlite;
mod stage;
mod submit;
mod trace;
mod traffic;
#[cfg(feature = "postgres")]
mod transfer;
mod tx;
mod types;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(crate) use claim::{Claim, Claimed, QueueSnapshot};
pub(crate) use contents::Content;
pub(crate) use dependencies::refuse_cycles;
pub(crate) use deployments::HistoryEntry;
pub(crate) use holds::{Hold, SatisfiedHold};
pub(crate) use marks::is_mark_conflict;
pub(crate) use nodes::Heartbeat;
pub(crate) use notifier::QueueNotifier;
pub(crate) use queues::Queue;
pub(crate) use replay::{Rerun, Scope, Superseded};
pub(crate) use rules::RuleEdits;
pub(crate) use settle::{End, Settlement};
use sql::{Access, Database};
pub(crate) use stage::Staging;
pub(crate) use submit::{PortCounts, Submission, count_ports};
pub(crate) use traffic::{Original, RulesRun};
#[cfg(feature = "postgres")]
pub(crate) use transfer::transfer;
use tx::Tx;

use crate::clock::Clock;
use crate::{Error, Result};

/// Who makes a change, if that is known.
pub(crate) type Actor = Option<Arc<str>>;

#[derive(Clone, Default)]
pub(crate) struct Options {
    /// Commits survive a crash of the process, but the last of them may not survive a power cut.
    pub fast_commits: bool,
    pub must_exist: bool,
    pub clock: Option<Clock>,
}

pub(crate) struct Store {
    database: Box<dyn Database>,
    clock: Option<Clock>,
    /// Present where there is one writer at a time.
    submitters: Option<submit::Submitters>,
    is_postgres: bool,
    /// Set by a write that the database refused, and cleared by [`Store::check_writable`].
    has_failed_to_write: AtomicBool,
    pub notifier: Arc<QueueNotifier>,
}

/// The PostgreSQL URL that a location is, if it is no file. A mistyped one may hold a password, so it is not quoted.
fn url_in(location: &Path) -> Result<Option<&str>> {
    let text = location.to_str().unwrap_or_default().trim();
    match text.split_once("://") {
        Some(("postgres" | "postgresql", _)) => Ok(Some(text)),
        None if !text.starts_with("postgres:") && !text.contains("password=") => Ok(None),
        _ => Err(Error::Invalid("a database is a file, or a URL that starts with postgres:// or postgresql://".into())),
    }
}

impl Store {
    pub fn open(location: &Path, options: Options) -> Result<Self> {
        let url = url_in(location)?;
        let database: Box<dyn Database> = match url {
            None => Box::new(sqlite::Sqlite::open(location, &options)?),
            #[cfg(feature = "postgres")]
            Some(url) => Box::new(postgres::Postgres::open(url, &options)?),
            #[cfg(not(feature = "postgres"))]
            Some(_) => {
                return Err(Error::Invalid("a PostgreSQL URL needs message-transform's feature `postgres`".into()));
            }
        };
        let submitters = url.is_none().then(submit::Submitters::new);
        Ok(Self {
            database,
            clock: options.clock,
            submitters,
            is_postgres: url.is_some(),
            has_failed_to_write: AtomicBool::new(false),
            notifier: Arc::default(),
        })
    }

    /// How often a waiting consumer must look for what other processes did, given what it will be told.
    pub fn poll_every(&self) -> Duration {
        Duration::from_millis(if self.database.watch(&self.notifier) { 1000 } else { 50 })
    }

    /// This machine's time, for classes and for pacing. Stored times come from the database's clock.
    pub fn local_now(&self) -> i64 {
        self.clock.as_ref().map_or_else(|| chrono::Utc::now().timestamp_millis(), Clock::millis)
    }

    fn run<T>(&self, access: Access, mut work: impl FnMut(&mut Tx) -> Result<T>) -> Result<T> {
        let mut done = None;
        let ran = self.database.run(access, &mut |sql| {
            let mut tx = Tx::new(sql, self.clock.as_ref());
            done = Some((work(&mut tx)?, tx.wake_mask));
            if tx.wake_mask == 0 { Ok(()) } else { tx.sql.announce(tx.wake_mask) }
        });
        if matches!((access, &ran), (Access::Write | Access::Statement, Err(Error::System { .. }))) {
            self.has_failed_to_write.store(true, Ordering::Relaxed);
        }
        ran?;
        let (result, wake_mask) = done.expect("the work ran");
        if wake_mask != 0 {
            self.notifier.notify(wake_mask);
        }
        Ok(result)
    }

    fn quick_read<T>(&self, work: impl FnMut(&mut Tx) -> Result<T>) -> Result<T> {
        self.run(Access::QuickRead, work)
    }

    fn read<T>(&self, work: impl FnMut(&mut Tx) -> Result<T>) -> Result<T> {
        self.run(Access::Snapshot, work)
    }

    fn write<T>(&self, work: impl FnMut(&mut Tx) -> Result<T>) -> Result<T> {
        self.run(Access::Write, work)
    }

    /// A write whose entries in audit trails and histories name who made it.
    fn write_as<T>(&self, actor: &Actor, mut work: impl FnMut(&mut Tx) -> Result<T>) -> Result<T> {
        self.write(|tx| {
            tx.actor = actor.clone();
            work(tx)
        })
    }
}

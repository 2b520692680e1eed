//! Keeps rules, queues and messages. Each operation takes a whole batch and is one transaction.
//!
//! The operations are written once, on the [`sql::Database`] trait, so every database keeps the same promises.

mod access;
mod audit;
mod claim;
mod contents;
mod counters;
mod express;
mod group_commit;
mod holds;
mod inspect;
mod leases;
mod nodes;
mod notifier;
mod order;
#[cfg(feature = "postgres")]
mod postgres;
mod publish;
mod purge;
mod queues;
mod recover;
mod replay;
mod rules;
mod selection;
mod settle;
mod sql;
mod sqlite;
mod stage;
mod submit;
mod traffic;
#[cfg(feature = "postgres")]
mod transfer;
mod tx;
mod types;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use claim::{Claim, Claimed, QueueSnapshot};
pub(crate) use holds::{Hold, SatisfiedHold};
pub(crate) use nodes::Heartbeat;
pub(crate) use notifier::QueueNotifier;
pub(crate) use queues::Queue;
pub(crate) use replay::Rerun;
pub(crate) use rules::RuleEdits;
pub(crate) use settle::{End, Settlement};
use sql::{Access, Database};
pub(crate) use stage::Staging;
pub(crate) use submit::{PortCounts, Submission, count_ports};
pub(crate) use traffic::Original;
#[cfg(feature = "postgres")]
pub(crate) use transfer::transfer;
use tx::Tx;

use crate::clock::Clock;
use crate::{Error, Result};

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
        Ok(Self { database, clock: options.clock, submitters, is_postgres: url.is_some(), notifier: Arc::default() })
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
        self.database.run(access, &mut |sql| {
            let mut tx = Tx::new(sql, self.clock.as_ref());
            done = Some((work(&mut tx)?, tx.wake_mask));
            if tx.wake_mask == 0 { Ok(()) } else { tx.sql.announce(tx.wake_mask) }
        })?;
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

    /// The copy gets its name only once it is whole, and never replaces a file.
    pub fn back_up(&self, file: &Path) -> Result<()> {
        let refuse = |error| Error::io(format_args!("write {}", file.display()), error);
        if file.exists() {
            return Err(Error::Invalid(format!("{} already exists; give the backup a new name", file.display())));
        }
        let file = std::path::absolute(file).map_err(refuse)?;
        let folder = file.parent().unwrap_or(&file);
        let partial = tempfile::Builder::new().suffix(".partial").tempfile_in(folder).map_err(refuse)?;
        self.database.back_up(partial.path())?;
        partial.as_file().sync_all().map_err(refuse)?;
        partial.persist_noclobber(&file).map_err(|failure| refuse(failure.error))?;
        std::fs::File::open(folder).and_then(|folder| folder.sync_all()).map_err(refuse)
    }

    /// What is wrong with the storage, or with how its rows fit together.
    pub fn check_integrity(&self) -> Result<Vec<String>> {
        const FAULTS: [(&str, &str); 5] = [
            ("messages have no submission", "message m WHERE NOT EXISTS (SELECT 1 FROM submission WHERE id = m.submission_id)"),
            ("messages have no body", "message m WHERE has_body = 1 AND NOT EXISTS (SELECT 1 FROM body WHERE message_id = m.id)"),
            (
                "submissions have no message",
                "submission s WHERE outcome = 'queued' AND NOT EXISTS (SELECT 1 FROM message WHERE id = s.id)
                 AND NOT EXISTS (SELECT 1 FROM message WHERE submission_id = s.id AND submission_id <> id)",
            ),
            (
                "messages are out of step with their order key",
                "message m WHERE order_key IS NOT NULL AND state <> 'done' AND (blocked = 1) <> EXISTS (SELECT 1 FROM message
                 WHERE queue_id = m.queue_id AND order_key = m.order_key AND state <> 'done' AND id < m.id)",
            ),
            (
                "messages are held without a cause",
                "message m WHERE state = 'held' AND NOT EXISTS (SELECT 1 FROM hold WHERE queue_id = m.queue_id AND id = m.due_at)",
            ),
        ];
        let mut found = self.database.check_storage()?;
        for (fault, rows) in FAULTS {
            let count =
                self.read(|tx| tx.row(&format!("SELECT count(*) FROM {rows}"), &[], |row| row.take::<u64>()))?;
            found.extend(count.filter(|count| *count > 0).map(|count| format!("{count} {fault}")));
        }
        Ok(found)
    }
}

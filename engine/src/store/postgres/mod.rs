//! The store on PostgreSQL, which any number of nodes may share.

mod connection;
mod dialect;
mod listener;
mod migrate;
mod pool;
mod reactor;
mod site;
mod transaction;
mod vacuum;
mod values;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use connection::Fault;
use pool::Pool;
use reactor::Reactor;
use site::Site;
use transaction::Transaction;

use super::sql::{Access, Database, Row, Sql};
use super::{Options, QueueNotifier};
use crate::postgres::{Purpose, Server};
use crate::{Error, Result};

const MAX_RUNS: u32 = 8;

pub(super) struct Postgres {
    pool: Pool,
    site: Arc<Site>,
    listening: Once,
    /// Since the vacuum last looked.
    writes: Arc<AtomicU64>,
    /// Runs the listener and the vacuum.
    chores: Reactor,
}

impl Postgres {
    pub fn open(url: &str, options: &Options) -> Result<Self> {
        let server = Server::parse(url, Purpose::Store).map_err(Error::Invalid)?;
        let site = Arc::new(Site::new(server, options.fast_commits));
        let pool = Pool::new(site.clone());
        migrate::bring_up_to_date(&mut *pool.take()?, options.must_exist)?;
        let writes = Arc::<AtomicU64>::default();
        let mut chores = Reactor::new()?;
        chores.start_thread()?;
        chores.handle().spawn(vacuum::run(site.clone(), writes.clone()));
        Ok(Self { pool, site, listening: Once::new(), writes, chores })
    }
}

impl Database for Postgres {
    fn run(&self, access: Access, work: &mut dyn FnMut(&mut dyn Sql) -> Result<()>) -> Result<()> {
        let (mut runs, mut has_reconnected, mut locks_everything) = (0, false, false);
        loop {
            runs += 1;
            let mut connection = self.pool.take()?;
            let mut transaction = Transaction::begin(&mut connection, access, locks_everything);
            let Err(error) = work(&mut transaction).and_then(|()| transaction.commit()) else {
                self.writes.fetch_add(transaction.has_written.into(), Ordering::Relaxed);
                return Ok(());
            };
            let wants_everything = transaction.wants_everything;
            transaction.roll_back();
            let fault = connection.fault.take();
            drop(connection);
            if fault.is_some_and(Fault::is_hang_up) {
                // Whatever ended that one has most likely ended the others.
                self.pool.close_idle();
            }
            match fault {
                _ if runs == MAX_RUNS || matches!(error, Error::CommitUnknown(_)) => return Err(error),
                _ if wants_everything => {}
                Some(Fault::Lost | Fault::Dismissed) if !has_reconnected => has_reconnected = true,
                Some(Fault::Conflict) => std::thread::sleep(Duration::from_millis(fastrand::u64(0..4 << runs))),
                _ => return Err(error),
            }
            locks_everything |= wants_everything || fault == Some(Fault::Conflict);
            tracing::debug!("running a transaction again: {error}");
        }
    }

    fn watch(&self, bells: &Arc<QueueNotifier>) -> bool {
        self.listening.call_once(|| drop(self.chores.handle().spawn(listener::run(self.site.clone(), bells.clone()))));
        true
    }

    fn back_up(&self, _file: &Path) -> Result<()> {
        Err(Error::Invalid(format!("{}: back it up with pg_dump or pg_basebackup", self.site.name)))
    }

    fn check_storage(&self) -> Result<Vec<String>> {
        const FAULTS: &str = "
            SELECT format('the index %s is invalid', c.relname) FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
            WHERE c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema()) AND NOT i.indisvalid
            UNION ALL SELECT format('the trigger %s is disabled, so engines miss changes of rules', tgname)
            FROM pg_trigger WHERE tgrelid = 'message_transform'::regclass AND tgenabled = 'D'
            UNION ALL SELECT format('%s pages have failed their checksum', checksum_failures)
            FROM pg_stat_database WHERE datname = current_database() AND checksum_failures > 0
            UNION ALL SELECT 'the sequence id_series is behind the stored ids' FROM id_series
            WHERE last_value < greatest((SELECT max(id) FROM message), (SELECT max(id) FROM submission))";
        let mut found = Vec::new();
        self.run(Access::Snapshot, &mut |sql| {
            found.clear();
            sql.query(FAULTS, &[], &mut |mut row: Row| row.take().map(|line| found.push(line)))
        })?;
        Ok(found)
    }
}

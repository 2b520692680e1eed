//! One run of a store operation.

use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::connection::{Connection, Fault};
use super::values::Parameter;
use super::{dialect, listener};
use crate::store::express::CLOCK;
use crate::store::sql::{Access, Row, Sql, Value, values};
use crate::{Error, Result};

/// The server's lock table is small and shared. A writer that wants more names locks them all with one.
const MAX_LOCKS: usize = 256;
/// The two-part key of that lock, which is apart from the names. The first part is the letters `MSGT`.
const EVERYTHING: &str = "1297303380, 1";
/// A plan that was made for an empty table is not kept for long.
const REPLAN_EVERY: Duration = Duration::from_secs(5);
/// A connection that has been quiet for longer is tried before it is trusted with a statement that commits.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const MAX_INSERT_BYTES: usize = 16 << 20;

/// What operators look up is rare and varied, and so is planned for its own values, with every means.
const BEGIN_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on;
    SET LOCAL enable_bitmapscan = on";

pub(super) struct Transaction<'a> {
    connection: &'a mut Connection,
    access: Access,
    /// Whether the server has answered since it began.
    is_in_touch: bool,
    locked: HashSet<i64>,
    locks_everything: bool,
    /// It took a few names and then needed too many, so it has to start again.
    pub wants_everything: bool,
    pub has_written: bool,
    bells: u32,
}

impl<'a> Transaction<'a> {
    pub fn begin(connection: &'a mut Connection, access: Access, locks_everything: bool) -> Self {
        if connection.planned_at.elapsed() > REPLAN_EVERY {
            connection.planned_at = Instant::now();
            // Its failure must not pass for that of a statement that commits by itself.
            connection.send_and_forget("DISCARD PLANS".to_owned());
        }
        match access {
            Access::QuickRead | Access::LongRead | Access::Statement => {}
            Access::Snapshot => connection.send_script(BEGIN_SNAPSHOT),
            Access::Write => connection.send_script("BEGIN ISOLATION LEVEL READ COMMITTED"),
        }
        (connection.in_transaction, connection.is_aborted) =
            (matches!(access, Access::Snapshot | Access::Write), false);
        let locked = HashSet::default();
        Self {
            connection,
            access,
            is_in_touch: false,
            locked,
            locks_everything,
            wants_everything: false,
            has_written: access == Access::Write,
            bells: 0,
        }
    }

    pub fn commit(&mut self) -> Result<()> {
        if self.connection.in_transaction {
            self.end_transaction()?;
        } else {
            self.connection.finish()?;
        }
        // Apart, since a NOTIFY holds a lock on the whole server until its commit is on disk. Polling covers a loss.
        if self.bells != 0 {
            self.connection.send_and_forget(listener::announcement(&self.connection.site, self.bells));
        }
        Ok(())
    }

    fn end_transaction(&mut self) -> Result<()> {
        // A connection that died while idle must show itself before the COMMIT, when it is safe to go again.
        if !self.is_in_touch {
            self.connection.finish()?;
        }
        if self.connection.is_aborted {
            return Err(Error::System { reason: "a statement of the transaction failed".to_owned(), retryable: true });
        }
        self.connection.send_script("COMMIT");
        match self.connection.finish() {
            Err(error) if self.access == Access::Write && self.connection.fault.is_some_and(Fault::is_hang_up) => {
                return Err(Error::CommitUnknown(error.to_string()));
            }
            ended => ended?,
        }
        self.connection.in_transaction = false;
        Ok(())
    }

    fn query_and_commit(
        &mut self,
        sql: &str,
        parameters: Vec<Parameter>,
        take: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        // Until the statement goes out, it is safe to go again.
        self.connection.prepare(sql, &parameters)?;
        if self.connection.answered_at.elapsed() > TRUSTED_FOR {
            self.connection.send_script("");
            self.connection.finish()?;
        }
        let ended = self.connection.query(sql, parameters, &mut |row| {
            self.has_written = true;
            take(row)
        });
        ended.map_err(|error| match self.connection.fault {
            // The row comes before the commit.
            Some(Fault::Dismissed) if !self.has_written => error,
            Some(Fault::Lost | Fault::Dismissed) => Error::CommitUnknown(error.to_string()),
            _ => error,
        })
    }

    pub fn roll_back(self) {
        let fault = self.connection.fault;
        let _ = self.connection.finish();
        if self.connection.in_transaction {
            self.connection.send_script("ROLLBACK");
            self.connection.in_transaction = self.connection.finish().is_err();
        }
        self.connection.fault = fault;
    }

    fn numbers(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<i64>> {
        let mut numbers = Vec::new();
        self.query(sql, parameters, &mut |mut row| row.take().map(|number| numbers.push(number)))?;
        Ok(numbers)
    }
}

fn encode(parameters: &[Value]) -> Vec<Parameter> {
    parameters.iter().map(Parameter::new).collect()
}

impl Sql for Transaction<'_> {
    fn execute(&mut self, sql: &str, parameters: &[Value]) -> Result<u64> {
        self.is_in_touch = true;
        self.connection.execute(sql, encode(parameters))
    }

    fn change(&mut self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.connection.send(sql, encode(parameters))
    }

    fn query(&mut self, sql: &str, parameters: &[Value], take: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.is_in_touch = true;
        match self.access {
            Access::Statement => self.query_and_commit(sql, encode(parameters), take),
            _ => self.connection.query(sql, encode(parameters), take),
        }
    }

    fn insert(&mut self, table: &str, columns: &[&str], mut values: &[Value]) -> Result<()> {
        while !values.is_empty() {
            let mut bytes = 0;
            let fitting = values.chunks(columns.len()).take_while(|row| {
                bytes += row.iter().map(Value::size).sum::<usize>();
                bytes <= MAX_INSERT_BYTES
            });
            let rows = values.split_off(..fitting.count().max(1) * columns.len()).expect("the rows are whole");
            let (sql, parameters) = dialect::insert(table, columns, rows);
            self.connection.send(&sql, parameters)?;
        }
        Ok(())
    }

    fn now(&mut self) -> Result<i64> {
        Ok(self.numbers(&format!("SELECT {CLOCK}"), &[])?[0])
    }

    fn new_ids(&mut self, count: usize) -> Result<Vec<i64>> {
        self.numbers("SELECT nextval('id_series') FROM generate_series(1, ?1)", &values![count])
    }

    fn writers_overlap(&self) -> bool {
        true
    }

    fn every_index_part(&self) -> Option<&'static str> {
        Some(
            "(m.state = 'ready' AND m.blocked = 0 OR m.state = 'leased' AND m.blocked = 0
              OR m.state NOT IN ('ready', 'leased') OR m.blocked = 1)",
        )
    }

    fn lock(&mut self, mut names: Vec<i64>) -> Result<()> {
        let is_first = self.locked.is_empty();
        names.retain(|name| self.locked.insert(*name));
        let is_too_many = self.locked.len() > MAX_LOCKS;
        if is_first && (is_too_many || self.locks_everything) {
            self.locks_everything = true;
            return self.change(&format!("SELECT pg_advisory_xact_lock({EVERYTHING})"), &[]);
        }
        if self.locks_everything || names.is_empty() {
            return Ok(());
        }
        if is_too_many {
            // Two writers that both waited here for the other's share would deadlock.
            self.wants_everything = true;
            return Err(Error::System { reason: "a transaction needs too many locks".to_owned(), retryable: true });
        }
        if is_first {
            self.change(&format!("SELECT pg_advisory_xact_lock_shared({EVERYTHING})"), &[])?;
        }
        names.sort_unstable();
        self.change("SELECT count(pg_advisory_xact_lock(name)) FROM unnest(?1) name", &values![&names])
    }

    fn announce(&mut self, bells: u32) -> Result<()> {
        self.bells |= bells;
        Ok(())
    }
}

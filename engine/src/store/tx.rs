//! One transaction, as the store's operations use it.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use super::Actor;
use super::notifier::QueueNotifier;
use super::sql::{Row, Sql, Value};
use crate::clock::Clock;
use crate::{QueueName, Result};

pub(super) struct Tx<'a> {
    pub sql: &'a mut dyn Sql,
    now: Option<i64>,
    /// The queues whose consumers are woken once it has committed. See [`QueueNotifier::of`].
    pub wake_mask: u32,
    pub actor: Actor,
}

impl<'a> Tx<'a> {
    pub fn new(sql: &'a mut dyn Sql, clock: Option<&Clock>) -> Self {
        Self { sql, now: clock.map(Clock::millis), wake_mask: 0, actor: None }
    }

    /// The same throughout the transaction.
    pub fn now(&mut self) -> Result<i64> {
        let now = self.now.map_or_else(|| self.sql.now(), Ok)?;
        Ok(*self.now.insert(now))
    }

    pub fn execute(&mut self, sql: &str, parameters: &[Value]) -> Result<u64> {
        self.sql.execute(sql, parameters)
    }

    /// As `execute`, but without the count, so that it need not wait for the server's answer.
    pub fn change(&mut self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.sql.change(sql, parameters)
    }

    /// As `change`, for a statement that finds its rows by `IN ?1` alone. `others` are the parameters from `?2` on.
    pub fn change_for(&mut self, sql: &str, ids: &[i64], others: &[Value]) -> Result<()> {
        with_ids(sql, ids, others, |sql, parameters| self.change(sql, parameters))
    }

    /// As `execute`, for such a statement.
    pub fn execute_for(&mut self, sql: &str, ids: &[i64]) -> Result<u64> {
        with_ids(sql, ids, &[], |sql, parameters| self.execute(sql, parameters))
    }

    /// As `rows`, for such a statement.
    pub fn rows_for<T>(
        &mut self,
        sql: &str,
        ids: &[i64],
        others: &[Value],
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        with_ids(sql, ids, others, |sql, parameters| self.rows(sql, parameters, read))
    }

    pub fn insert<const N: usize>(&mut self, table: &str, columns: &[&str; N], rows: &[[Value; N]]) -> Result<()> {
        if rows.is_empty() { Ok(()) } else { self.sql.insert(table, columns, rows.as_flattened()) }
    }

    pub fn rows<T>(
        &mut self,
        sql: &str,
        parameters: &[Value],
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.sql.query(sql, parameters, &mut |mut row| read(&mut row).map(|item| found.push(item)))?;
        Ok(found)
    }

    /// For a statement that gives at most one row.
    pub fn row<T>(
        &mut self,
        sql: &str,
        parameters: &[Value],
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.rows(sql, parameters, read)?.pop())
    }

    /// Keeps other writers from the same things until the commit. Where writers never overlap, it costs nothing.
    pub fn lock(&mut self, locks: impl IntoIterator<Item = Lock>) -> Result<()> {
        if !self.sql.writers_overlap() {
            return Ok(());
        }
        let names: Vec<i64> = locks.into_iter().map(|Lock(name)| name).collect();
        if names.is_empty() { Ok(()) } else { self.sql.lock(names) }
    }

    /// Notes that consumers of `queue` may have something to claim.
    pub fn wake(&mut self, queue: &QueueName) {
        self.wake_mask |= QueueNotifier::of(queue);
    }
}

/// Runs nothing for no ids. Consecutive ones, as a batch's mostly are, become a range, which takes one index search.
fn with_ids<T: Default>(
    sql: &str,
    ids: &[i64],
    others: &[Value],
    run: impl FnOnce(&str, &[Value]) -> Result<T>,
) -> Result<T> {
    let (Some(&first), Some(&last)) = (ids.first(), ids.last()) else { return Ok(T::default()) };
    if !ids.is_sorted_by(|one, next| one.checked_add(1) == Some(*next)) {
        return run(sql, &[&[ids.into()], others].concat());
    }
    let range = format!("BETWEEN ?1 AND ?{}", others.len() + 2);
    run(&sql.replace("IN ?1", &range), &[&[first.into()], others, &[last.into()]].concat())
}

/// The name of a lock that writers take. It is the same on every node.
pub(super) struct Lock(i64);

impl Lock {
    pub fn order_key(queue: i64, key: &str) -> Self {
        Self(hash(format!("order {queue} {key}")))
    }

    pub fn submission(id: i64) -> Self {
        Self(hash(format!("submission {id}")))
    }

    pub fn holds(queue: i64) -> Self {
        Self(hash(format!("holds {queue}")))
    }

    pub fn batches(queue: i64) -> Self {
        Self(hash(format!("batches {queue}")))
    }

    pub fn named(name: &str) -> Self {
        Self(hash(name))
    }
}

pub(super) fn hash(bytes: impl AsRef<[u8]>) -> i64 {
    i64::from_le_bytes(*Sha256::digest(bytes).first_chunk().expect("a digest has 32 bytes"))
}

/// Text of any length and content, in a form that every database can index.
pub(super) fn index_key(text: &str) -> Cow<'_, str> {
    if text.len() <= 200 && !text.contains('\0') { text.into() } else { hex::encode(Sha256::digest(text)).into() }
}

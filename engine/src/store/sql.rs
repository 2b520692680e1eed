//! What the store asks of a database.
//!
//! The store's statements are written once, in the SQL that SQLite and PostgreSQL share, with these marks for a
//! driver to translate: `?1` is a parameter; `IN ?1` tests against a list; `texts(?1)` is a list as a table with the
//! column `value`; and a final `FOR UPDATE` or `FOR UPDATE SKIP LOCKED` is dropped where writers never overlap.
//!
//! Statements that run for every batch have no joins, only subqueries that give one value. PostgreSQL may plan a join
//! to read all of a table that was nearly empty a moment ago.

use std::path::Path;
use std::sync::Arc;

use super::QueueNotifier;
use crate::{Error, Result};

pub(crate) trait Database: Send + Sync {
    /// Runs `work` and, if it succeeds, commits. It may be run again after a deadlock or a lost connection.
    fn run(&self, access: Access, work: &mut dyn FnMut(&mut dyn Sql) -> Result<()>) -> Result<()>;

    /// Passes what other nodes announce to `notifier` from now on. False if the database cannot.
    fn watch(&self, _notifier: &Arc<QueueNotifier>) -> bool {
        false
    }

    /// Writes a consistent copy into an empty file.
    fn back_up(&self, file: &Path) -> Result<()>;

    /// What the database's own check of its storage finds wrong.
    fn check_storage(&self) -> Result<Vec<String>>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Short reads that need not agree with one another. Writers of this process may wait for them.
    QuickRead,
    /// The same, but no writer waits for them.
    LongRead,
    /// Reads of one moment.
    Snapshot,
    /// One durable transaction.
    Write,
    /// One query that commits by itself, and gives a row if it has changed anything. PostgreSQL alone has use for it.
    Statement,
}

/// A connection, for the length of one [`Database::run`].
pub(crate) trait Sql {
    /// Gives the number of rows changed.
    fn execute(&mut self, sql: &str, parameters: &[Value]) -> Result<u64>;

    /// As `execute`, but need not wait for the answer: a failure may come from a later call, or from the commit.
    fn change(&mut self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.execute(sql, parameters).map(drop)
    }

    fn query(&mut self, sql: &str, parameters: &[Value], take: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;

    /// `values` holds one row after another.
    fn insert(&mut self, table: &str, columns: &[&str], values: &[Value]) -> Result<()>;

    /// The database's clock, which every node shares.
    fn now(&mut self) -> Result<i64>;

    /// Ascending ids, above all that were committed before.
    fn new_ids(&mut self, count: usize) -> Result<Vec<i64>>;

    /// Whether two write transactions can be open at once, and so need `lock`.
    fn writers_overlap(&self) -> bool {
        false
    }

    /// Where the index of messages by queue and state comes in parts: a condition on `m` that always holds, and lets
    /// a statement that is about several states use them all.
    fn every_index_part(&self) -> Option<&'static str> {
        None
    }

    /// Waits for other writers that took any of these names, and keeps them until the commit.
    fn lock(&mut self, _names: Vec<i64>) -> Result<()> {
        Ok(())
    }

    /// Tells other nodes, on commit, which of their waiting consumers to wake.
    fn announce(&mut self, _wake_mask: u32) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Blob(&'a [u8]),
    Ints(&'a [i64]),
    Texts(&'a [&'a str]),
    /// An array for PostgreSQL. Its values are of one kind, or null.
    Column(&'a [Value<'a>]),
}

impl Value<'_> {
    /// About how many bytes it has.
    #[cfg(feature = "postgres")]
    pub fn size(&self) -> usize {
        match self {
            Value::Text(text) => text.len(),
            Value::Blob(bytes) => bytes.len(),
            _ => 8,
        }
    }
}

/// An array of [`Value`]s from anything that converts to one.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::store::sql::Value::from($value)),*] };
}
pub(crate) use values;

macro_rules! convert {
    ($($from:ty => $make:expr),* $(,)?) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                $make(value)
            }
        }
    )*};
}

convert! {
    i64 => Value::Int,
    u32 => |number: u32| Value::Int(number.into()),
    usize => |number: usize| Value::Int(number.try_into().unwrap_or(i64::MAX)),
    bool => |flag: bool| Value::Int(flag.into()),
    &'a str => Value::Text,
    &'a String => |text: &'a String| Value::Text(text),
    &'a [u8] => Value::Blob,
    &'a [i64] => Value::Ints,
    &'a Vec<i64> => |list: &'a Vec<i64>| Value::Ints(list),
    &'a Vec<&'a str> => |list: &'a Vec<&'a str>| Value::Texts(list),
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Null, Into::into)
    }
}

pub(crate) trait Columns {
    fn value(&self, at: usize) -> Result<Value<'_>>;
}

/// A result row, read from left to right.
pub(crate) struct Row<'a> {
    columns: &'a dyn Columns,
    at: usize,
}

impl<'a> Row<'a> {
    pub fn new(columns: &'a dyn Columns) -> Self {
        Self { columns, at: 0 }
    }

    pub fn take<T: FromValue<'a>>(&mut self) -> Result<T> {
        self.at += 1;
        T::from_value(self.columns.value(self.at - 1)?)
            .ok_or_else(|| Error::damaged(format!("column {} of a row has a value of the wrong kind", self.at)))
    }

    pub fn skip(&mut self, columns: usize) {
        self.at += columns;
    }

    /// The value whose JSON the next column holds. Null gives its default.
    pub fn take_json<T: serde::de::DeserializeOwned + Default>(&mut self) -> Result<T> {
        let text: Option<&str> = self.take()?;
        text.map_or_else(|| Ok(T::default()), |text| serde_json::from_str(text).map_err(Error::damaged))
    }
}

pub(crate) trait FromValue<'a>: Sized {
    fn from_value(value: Value<'a>) -> Option<Self>;
}

macro_rules! read {
    ($($to:ty: $pattern:pat => $make:expr),* $(,)?) => {$(
        impl<'a> FromValue<'a> for $to {
            fn from_value(value: Value<'a>) -> Option<Self> {
                if let $pattern = value { Some($make) } else { None }
            }
        }
    )*};
}

read! {
    i64: Value::Int(number) => number,
    u32: Value::Int(number) => number.try_into().ok()?,
    u64: Value::Int(number) => number.try_into().ok()?,
    bool: Value::Int(number) => number != 0,
    &'a str: Value::Text(text) => text,
    String: Value::Text(text) => text.to_owned(),
    &'a [u8]: Value::Blob(bytes) => bytes,
    &'a [i64]: Value::Ints(list) => list,
    Vec<u8>: Value::Blob(bytes) => bytes.to_vec(),
    bytes::Bytes: Value::Blob(bytes) => bytes::Bytes::copy_from_slice(bytes),
    std::time::Duration: Value::Int(millis) => crate::clock::duration(millis),
    chrono::DateTime<chrono::Utc>: Value::Int(millis) => crate::clock::time(millis),
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        if let Value::Null = value { Some(None) } else { T::from_value(value).map(Some) }
    }
}

//! Copies an SQLite database into an empty PostgreSQL one, in one transaction.
//!
//! It takes the tables and their columns from SQLite's migrations, so none can be forgotten: one that PostgreSQL's
//! schema lacks is an error.

use std::collections::BTreeMap;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::postgres::Postgres;
use super::sql::{Access, Database, FromValue, Row, Sql, Value, values};
use super::tx::Tx;
use super::{Options, nodes, sqlite, url_in};
use crate::{Error, Result};

/// Not copied: ids (a sequence on PostgreSQL); running nodes; scratch rows; and a column for SQLite's triggers.
const LEFT_OUT: [&str; 4] = ["id_series", "node", "write_probe", "rule_head.rule_key"];
const MAX_ROWS: usize = 1000;
const MAX_BYTES: usize = 8 << 20;

/// Gives the number of rows in each table.
pub(crate) fn transfer(from: &Path, to: &str) -> Result<BTreeMap<String, u64>> {
    let (None, Some(url)) = (url_in(from)?, url_in(Path::new(to))?) else {
        return Err(Error::Invalid("a migration goes from an SQLite file to a postgres:// URL".to_owned()));
    };
    let (mut source, mut witness) = (sqlite::reader(from)?, sqlite::reader(from)?);
    let mut data_version = || number(&mut Tx::new(&mut witness, None), "PRAGMA data_version");
    let version_before = data_version()?;
    source.execute("BEGIN", &[])?;
    let source = &mut Tx::new(&mut source, None);
    refuse_if_in_use(source, "the source")?;
    let tables = tables(source)?;

    let mut counts = BTreeMap::new();
    Postgres::open(url, &Options::default())?.run(Access::Write, &mut |target| {
        let target = &mut Tx::new(target, None);
        prepare_target(target, &tables)?;
        for (table, columns) in &tables {
            counts.insert(table.clone(), copy(source, target, table, columns)?);
        }
        continue_ids(source, target)?;
        target.change("ALTER TABLE message_transform ENABLE TRIGGER USER", &[])?;
        if data_version()? != version_before {
            let reason = format!("{} changed while it was copied; stop what uses it, and try again", from.display());
            return Err(Error::System { reason, retryable: true });
        }
        Ok(())
    })?;
    Ok(counts)
}

fn number(tx: &mut Tx, select: &str) -> Result<i64> {
    tx.row(select, &[], |row| row.take())?.ok_or_else(|| Error::damaged(format!("`{select}` gives nothing")))
}

fn refuse_if_in_use(tx: &mut Tx, which: &str) -> Result<()> {
    nodes::listed(tx)?.iter().find(|node| node.alive).map_or(Ok(()), |node| {
        Err(Error::Invalid(format!("{which} is in use by process {} on {}; stop it first", node.pid, node.host)))
    })
}

/// The columns to copy, by table.
fn tables(source: &mut Tx) -> Result<BTreeMap<String, Vec<String>>> {
    let mut tables = sqlite::our_tables()?;
    let present = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'";
    for other in
        source.rows(present, &[], |row| row.take::<String>())?.iter().filter(|name| !tables.contains_key(*name))
    {
        tracing::warn!("the table `{other}` is not MessageTransform's, and is not copied");
    }
    tables.retain(|table, columns| {
        columns.retain(|column| !LEFT_OUT.contains(&format!("{table}.{column}").as_str()));
        !LEFT_OUT.contains(&table.as_str())
    });
    Ok(tables)
}

fn prepare_target(target: &mut Tx, tables: &BTreeMap<String, Vec<String>>) -> Result<()> {
    let is_used = |target: &mut Tx| {
        for table in tables.keys().filter(|table| *table != "installation") {
            if number(target, &format!("SELECT EXISTS (SELECT FROM {table})"))? != 0 {
                return Err(Error::Invalid(format!("the target is not empty: its table `{table}` has rows")));
            }
        }
        refuse_if_in_use(target, "the target")
    };
    // First without the lock, which would hold up a database that is at work.
    is_used(target)?;
    target.change(&format!("LOCK TABLE {}", tables.keys().cloned().collect::<Vec<_>>().join(", ")), &[])?;
    is_used(target)?;
    target.change("DELETE FROM installation", &[])?;
    // History is copied as it is, rather than made anew.
    target.change("ALTER TABLE message_transform DISABLE TRIGGER USER", &[])
}

/// Copies a table, reads it back, and gives its number of rows.
fn copy(source: &mut Tx, target: &mut Tx, table: &str, columns: &[String]) -> Result<u64> {
    let columns: Vec<&str> = columns.iter().map(String::as_str).collect();
    let select = format!("SELECT {} FROM {table}", columns.join(", "));
    let mut sent = Checksum::default();
    let mut stored = Checksum::default();
    let mut batch = Vec::new();
    let mut bytes = 0;
    let mut flush = |batch: &mut Vec<Owned>| {
        let inserted = target.sql.insert(table, &columns, &batch.iter().map(Owned::value).collect::<Vec<_>>());
        batch.clear();
        inserted
    };
    source.sql.query(&select, &[], &mut |row| {
        for value in sent.add(row, columns.len())? {
            bytes += value.size();
            batch.push(Owned::from(value));
        }
        if batch.len() < MAX_ROWS * columns.len() && bytes < MAX_BYTES {
            return Ok(());
        }
        bytes = 0;
        flush(&mut batch)
    })?;
    flush(&mut batch)?;
    target.sql.query(&select, &[], &mut |row| stored.add(row, columns.len()).map(drop))?;
    if stored != sent {
        let reason = format!("the copy of `{table}` differs from its source, so nothing was kept");
        return Err(Error::System { reason, retryable: false });
    }
    target.change(&format!("ANALYZE {table}"), &[])?;
    Ok(sent.rows)
}

fn continue_ids(source: &mut Tx, target: &mut Tx) -> Result<()> {
    let last = number(source, "SELECT last_id FROM id_series")?;
    target.change("SELECT setval('id_series', ?1 + 1, false)", &values![last])?;
    let identities = target.rows(
        "SELECT table_name::text, column_name::text FROM information_schema.columns
         WHERE table_schema = current_schema() AND is_identity = 'YES'",
        &[],
        |row| Ok((row.take::<String>()?, row.take::<String>()?)),
    )?;
    identities.iter().try_for_each(|(table, column)| {
        let set = format!("SELECT setval(pg_get_serial_sequence(?1, ?2), max({column})) FROM {table}");
        target.change(&set, &values![table, column])
    })
}

/// The number of rows and the sum of their hashes, which is the same in any order.
#[derive(Default, PartialEq)]
struct Checksum {
    rows: u64,
    sum: u128,
}

impl Checksum {
    fn add<'a>(&mut self, mut row: Row<'a>, width: usize) -> Result<Vec<Value<'a>>> {
        let values = (0..width).map(|_| row.take()).collect::<Result<Vec<Value>>>()?;
        let mut hash = Sha256::new();
        let mut put =
            |kind: u8, bytes: &[u8]| [&[kind][..], &bytes.len().to_le_bytes(), bytes].map(|part| hash.update(part));
        for value in &values {
            match value {
                Value::Int(number) => put(1, &number.to_le_bytes()),
                Value::Text(text) => put(2, text.as_bytes()),
                Value::Blob(bytes) => put(3, bytes),
                _ => put(0, &[]),
            };
        }
        self.rows += 1;
        self.sum = self.sum.wrapping_add(u128::from_le_bytes(*hash.finalize().first_chunk().expect("it has 32 bytes")));
        Ok(values)
    }
}

impl<'a> FromValue<'a> for Value<'a> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        Some(value)
    }
}

/// A value that outlives its row.
enum Owned {
    Null,
    Int(i64),
    Text(String),
    Blob(Vec<u8>),
}

impl From<Value<'_>> for Owned {
    fn from(value: Value) -> Self {
        match value {
            Value::Int(number) => Self::Int(number),
            Value::Text(text) => Self::Text(text.to_owned()),
            Value::Blob(bytes) => Self::Blob(bytes.to_vec()),
            _ => Self::Null,
        }
    }
}

impl Owned {
    fn value(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Int(number) => Value::Int(*number),
            Self::Text(text) => Value::Text(text),
            Self::Blob(bytes) => Value::Blob(bytes),
        }
    }
}

//! Inserts many rows, or very large ones.

use std::slice::ChunksExact;

use rusqlite::blob::ZeroBlob;

use super::connection::{Connection, bind, explain};
use crate::Result;
use crate::store::sql::Value;

const LARGE_BLOB_BYTES: usize = 1 << 20;
/// Rows that share an INSERT share the work of opening the table and its indexes.
const GROUP_ROWS: usize = 20;

/// A row's last value, if it is better written in place: an INSERT would hold two more copies of it in memory.
fn large_blob<'a>(row: &'a [Value]) -> Option<&'a [u8]> {
    match row.last() {
        Some(Value::Blob(bytes)) if bytes.len() >= LARGE_BLOB_BYTES => Some(bytes),
        _ => None,
    }
}

fn statement(table: &str, columns: &[&str], rows: usize) -> String {
    let row = format!("(?{})", ",?".repeat(columns.len() - 1));
    // The writer undoes all of a caller's work after a failure, so SQLite need keep no journal for the statement.
    format!("INSERT OR FAIL INTO {table} ({}) VALUES {}", columns.join(","), vec![row; rows].join(","))
}

impl Connection {
    /// `values` holds one row after another.
    pub fn insert_rows(&mut self, table: &str, columns: &[&str], mut values: &[Value]) -> Result<()> {
        let width = columns.len();
        while !values.is_empty() {
            let small = values.chunks(width).take_while(|row| large_blob(row).is_none()).count();
            let groups =
                values.split_off(..small * width).expect("the rows are whole").chunks_exact(GROUP_ROWS * width);
            let singles = groups.remainder().chunks_exact(width);
            self.insert_groups(table, columns, GROUP_ROWS, groups)?;
            self.insert_groups(table, columns, 1, singles)?;
            values.split_off(..width).map_or(Ok(()), |row| self.insert_large(table, columns, row))?;
        }
        Ok(())
    }

    fn insert_groups(&mut self, table: &str, columns: &[&str], rows: usize, groups: ChunksExact<Value>) -> Result<()> {
        if groups.len() == 0 {
            return Ok(());
        }
        self.with_statement(&statement(table, columns, rows), |statement| {
            for group in groups {
                bind(statement, group)?;
                statement.raw_execute()?;
            }
            Ok(Ok(()))
        })
    }

    /// Inserts a row with zeros for its [`large_blob`], and then writes over them.
    fn insert_large(&mut self, table: &str, columns: &[&str], row: &[Value]) -> Result<()> {
        let (bytes, last) = (large_blob(row).expect("the row has one"), row.len() - 1);
        self.with_statement(&statement(table, columns, 1), |statement| {
            bind(statement, &row[..last])?;
            statement.raw_bind_parameter(row.len(), ZeroBlob(bytes.len() as u64))?;
            statement.raw_execute().map(|_| Ok(()))
        })?;
        let fill = || {
            let id = self.raw.last_insert_rowid();
            let mut blob = self.raw.blob_open(rusqlite::MAIN_DB, table, columns[last], id, false)?;
            blob.write_all_at(bytes, 0)?;
            blob.close()
        };
        fill().map_err(|error| explain(&self.name, error))
    }
}

//! The store on an SQLite file, which several processes may share.

mod connection;
#[cfg(feature = "postgres")]
mod export;
mod insert;
mod migrate;
mod writer;

use std::path::Path;

use connection::{Connection, DatabaseFile};
#[cfg(feature = "postgres")]
pub(super) use export::{our_tables, reader};
use parking_lot::Mutex;
use writer::Writer;

use super::Options;
use super::sql::{Access, Database, Sql, values};
use crate::{Error, Result};

const MAX_IDLE_READERS: usize = 8;

pub(super) struct Sqlite {
    file: DatabaseFile,
    // Declared before the writer, which then closes last and folds the log into the file.
    readers: Mutex<Vec<Connection>>,
    /// Quick reads take turns on it. With a connection each, they would wait longer for SQLite's own locks.
    quick_reader: Mutex<Option<Connection>>,
    writer: Writer,
}

impl Sqlite {
    pub fn open(file: &Path, options: &Options) -> Result<Self> {
        let file = DatabaseFile::new(file, options)?;
        let mut connection = file.connect(true)?;
        migrate::bring_up_to_date(&mut connection)?;
        Ok(Self { writer: Writer::new(connection), readers: Mutex::default(), quick_reader: Mutex::default(), file })
    }

    fn with_reader<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let mut reader = idle.map_or_else(|| self.file.connect(false), Ok)?;
        let result = work(&mut reader);
        let mut readers = self.readers.lock();
        if readers.len() < MAX_IDLE_READERS && !reader.in_transaction() {
            readers.push(reader);
        }
        result
    }
}

impl Database for Sqlite {
    fn run(&self, access: Access, work: &mut dyn FnMut(&mut dyn Sql) -> Result<()>) -> Result<()> {
        match access {
            Access::Write | Access::Statement => self.writer.run(&self.file, work),
            // A single caller then keeps one warm page cache, which another connection would lose at each commit.
            Access::QuickRead => match self.writer.if_idle(work) {
                Some(result) => result,
                None => match &mut *self.quick_reader.lock() {
                    Some(quick_reader) => work(quick_reader),
                    none => work(none.insert(self.file.connect(false)?)),
                },
            },
            Access::LongRead => self.with_reader(|reader| work(reader)),
            Access::Snapshot => self.with_reader(|reader| {
                reader.execute("BEGIN", &[])?;
                let result = work(reader);
                result.and(reader.execute("ROLLBACK", &[]).map(drop))
            }),
        }
    }

    fn back_up(&self, file: &Path) -> Result<()> {
        let name = file.to_str().ok_or_else(|| Error::Invalid(format!("{} is not a UTF-8 name", file.display())))?;
        self.with_reader(|reader| reader.execute("VACUUM INTO ?1", &values![name]).map(drop))
    }

    fn check_storage(&self) -> Result<Vec<String>> {
        let mut found = Vec::new();
        let mut note = |mut row: super::sql::Row| row.take().map(|line: String| found.push(line));
        self.with_reader(|reader| reader.query("PRAGMA integrity_check", &[], &mut note))?;
        found.retain(|line| line != "ok");
        Ok(found)
    }
}

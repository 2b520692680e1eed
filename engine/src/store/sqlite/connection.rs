//! One connection to the file, and the store's SQL on it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use foldhash::HashMap;
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{CachedStatement, ErrorCode, OpenFlags, ToSql};

use crate::store::Options;
use crate::store::sql::{Columns, Row, Sql, Value, values};
use crate::{Error, Result};

/// How long to wait for another process, which may be committing a stream of a million messages.
const MAX_WAIT_MILLIS: i32 = 120_000;
const MAX_STATEMENTS: usize = 128;

/// How to reach the file.
pub(super) struct DatabaseFile {
    pub path: PathBuf,
    /// The path as the user gave it.
    pub name: String,
    pub fast_commits: bool,
    /// The device and inode that the first connection found.
    identity: OnceLock<(u64, u64)>,
}

pub(super) struct Connection {
    pub raw: rusqlite::Connection,
    pub name: String,
    translations: HashMap<String, String>,
}

impl DatabaseFile {
    /// Reading a read-only file leaves side files with its permissions, which would keep it so after it is mended.
    fn unprotect_side_files(&self) -> std::io::Result<()> {
        let file = fs::canonicalize(&self.path)?;
        let permissions = fs::metadata(&file)?.permissions();
        for suffix in ["-wal", "-shm"] {
            let mut side = file.clone().into_os_string();
            side.push(suffix);
            if !permissions.readonly() && fs::symlink_metadata(&side).is_ok_and(|side| side.permissions().readonly()) {
                fs::set_permissions(&side, permissions.clone())?;
            }
        }
        Ok(())
    }

    pub fn new(file: &Path, options: &Options) -> Result<Self> {
        // An absolute path is never taken for a URI or for `:memory:`.
        let path = std::path::absolute(file).map_err(|error| Error::io("find the database", error))?;
        if options.must_exist && !path.exists() {
            return Err(Error::NotFound(format!("there is no database at {}", file.display())));
        }
        Ok(Self {
            path,
            name: file.display().to_string(),
            fast_commits: options.fast_commits,
            identity: OnceLock::new(),
        })
    }

    /// With connections to two files, a message of one would be delivered with the content of the other.
    fn require_same_file(&self) -> Result<()> {
        let found = fs::metadata(&self.path).map_err(|error| Error::io("find the database", error))?;
        let identity = (found.dev(), found.ino());
        if *self.identity.get_or_init(|| identity) == identity {
            return Ok(());
        }
        let reason = format!("{} was replaced while it was in use; start this process again", self.name);
        Err(Error::System { reason, retryable: false })
    }

    pub fn connect(&self, create: bool) -> Result<Connection> {
        // If this fails, SQLite says what is wrong.
        let _ = self.unprotect_side_files();
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, create);
        let mut raw =
            rusqlite::Connection::open_with_flags(&self.path, flags).map_err(|error| explain(&self.name, error))?;
        self.require_same_file()?;
        let mut configure = || {
            // SQLite's own handler backs off to 100 ms, and so starves behind a busy process.
            raw.busy_handler(Some(|tries| {
                std::thread::sleep(Duration::from_millis(1));
                tries < MAX_WAIT_MILLIS
            }))?;
            // Otherwise it compiles a statement again whenever a parameter might change the plan, as a LIMIT does.
            raw.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
            raw.set_prepared_statement_cache_capacity(MAX_STATEMENTS);
            // `fullfsync` matters on macOS alone, whose plain fsync leaves data in the drive's cache.
            raw.execute_batch(match self.fast_commits {
                true => "PRAGMA synchronous = NORMAL",
                false => "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON",
            })?;
            raw.execute_batch("PRAGMA journal_size_limit = 33554432; PRAGMA temp_store = MEMORY")
        };
        configure().map_err(|error| explain(&self.name, error))?;
        Ok(Connection { raw, name: self.name.clone(), translations: HashMap::default() })
    }
}

pub(super) fn explain(file: &str, error: rusqlite::Error) -> Error {
    let system = |retryable, advice: &str| Error::System { reason: format!("{file}: {error}{advice}"), retryable };
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => Error::Incompatible(format!("{file} is not a MessageTransform database")),
        Some(ErrorCode::ConstraintViolation) => Error::Invalid(error.to_string()),
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => system(true, " by another process"),
        Some(ErrorCode::SystemIoFailure) => system(true, "; is the disk full?"),
        Some(ErrorCode::DiskFull | ErrorCode::OutOfMemory | ErrorCode::FileLockingProtocolFailed) => system(true, ""),
        Some(ErrorCode::CannotOpen) => system(false, "; its folder must exist and be writable"),
        Some(ErrorCode::ReadOnly) => {
            system(false, "; the file, its -wal and -shm files and its folder must be writable")
        }
        _ => system(false, ""),
    }
}

fn translate(sql: &str) -> String {
    let sql =
        sql.trim_end().trim_end_matches(" SKIP LOCKED").trim_end_matches("FOR UPDATE").replace("texts(", "json_each(");
    let mut parts = sql.split(" IN ?");
    let mut translated = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (number, rest) = part.split_at(part.bytes().take_while(u8::is_ascii_digit).count());
        translated += &format!(" IN (SELECT value FROM json_each(?{number})){rest}");
    }
    translated
}

impl Connection {
    pub fn in_transaction(&self) -> bool {
        !self.raw.is_autocommit()
    }

    /// A file that could not be written when it was opened stays so for this connection.
    pub fn is_read_only(&self) -> bool {
        self.raw.is_readonly(rusqlite::MAIN_DB).unwrap_or(false)
    }

    pub fn execute_script(&self, script: &str) -> Result<()> {
        self.raw.execute_batch(script).map_err(|error| explain(&self.name, error))
    }

    pub fn with_statement<T>(
        &mut self,
        sql: &str,
        work: impl FnOnce(&mut CachedStatement) -> rusqlite::Result<Result<T>>,
    ) -> Result<T> {
        if !self.translations.contains_key(sql) {
            if self.translations.len() >= MAX_STATEMENTS {
                self.translations.clear();
            }
            self.translations.insert(sql.to_owned(), translate(sql));
        }
        let result = self.raw.prepare_cached(&self.translations[sql]).and_then(|mut statement| work(&mut statement));
        result.map_err(|error| explain(&self.name, error))?
    }
}

pub(super) fn bind(statement: &mut CachedStatement, parameters: &[Value]) -> rusqlite::Result<()> {
    (1..).zip(parameters).try_for_each(|(at, value): (usize, _)| statement.raw_bind_parameter(at, value))
}

impl Sql for Connection {
    fn execute(&mut self, sql: &str, parameters: &[Value]) -> Result<u64> {
        self.with_statement(sql, |statement| {
            bind(statement, parameters)?;
            Ok(Ok(statement.raw_execute()? as u64))
        })
    }

    fn query(&mut self, sql: &str, parameters: &[Value], take: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.with_statement(sql, |statement| {
            bind(statement, parameters)?;
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next()? {
                if let Err(error) = take(Row::new(row)) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        })
    }

    fn insert(&mut self, table: &str, columns: &[&str], values: &[Value]) -> Result<()> {
        self.insert_rows(table, columns, values)
    }

    fn now(&mut self) -> Result<i64> {
        Ok(chrono::Utc::now().timestamp_millis())
    }

    fn new_ids(&mut self, count: usize) -> Result<Vec<i64>> {
        let mut last = None;
        self.execute("UPDATE id_series SET last_id = last_id + ?1", &values![count])?;
        self.query("SELECT last_id FROM id_series", &[], &mut |mut row| row.take().map(|id: i64| last = Some(id)))?;
        let last = last.ok_or_else(|| Error::damaged("id_series is empty"))?;
        Ok((last - count as i64 + 1..=last).collect())
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        match self {
            Value::Null => ValueRef::Null.to_sql(target),
            Value::Int(number) => number.to_sql(target),
            Value::Text(text) => text.to_sql(target),
            Value::Blob(bytes) => bytes.to_sql(target),
            Value::Ints(list) => serde_json::to_string(list).expect("a list is plain data").to_sql(target),
            Value::Texts(list) => serde_json::to_string(list).expect("a list is plain data").to_sql(target),
            Value::Column(_) => Err(rusqlite::Error::ToSqlConversionFailure("SQLite has no arrays".into())),
        }
    }
}

impl Columns for rusqlite::Row<'_> {
    fn value(&self, at: usize) -> Result<Value<'_>> {
        Ok(match self.get_ref(at).map_err(Error::damaged)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => Value::Int(number),
            ValueRef::Text(text) => Value::Text(str::from_utf8(text).map_err(|_| Error::damaged("text is not UTF-8"))?),
            ValueRef::Blob(bytes) => Value::Blob(bytes),
            ValueRef::Real(number) => return Err(Error::damaged(format!("{number} is no whole number"))),
        })
    }
}

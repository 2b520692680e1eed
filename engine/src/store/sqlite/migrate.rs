//! Makes sure that a file is ours, and gives it the migrations that it lacks.

use std::time::{Duration, Instant};

use message_transform_schema::{SQLITE, SQLITE_APPLICATION_ID};

use super::connection::Connection;
use crate::store::sql::Sql;
use crate::{Error, Result};

pub(super) fn bring_up_to_date(connection: &mut Connection) -> Result<()> {
    // Nothing is written, not even the journal mode, until the file is known to be ours or empty.
    let applied = applied_migrations(connection)?;
    use_write_ahead_log(connection)?;
    if applied == SQLITE.len() {
        return Ok(());
    }
    // On an error the caller drops the connection, which rolls back.
    connection.execute_script("BEGIN IMMEDIATE")?;
    // Another process may have won the race.
    for migration in &SQLITE[applied_migrations(connection)?..] {
        connection.execute_script(migration)?;
    }
    let version = SQLITE.len();
    connection.execute_script(&format!(
        "PRAGMA application_id = {SQLITE_APPLICATION_ID}; PRAGMA user_version = {version}; COMMIT"
    ))
}

pub(super) fn applied_migrations(connection: &mut Connection) -> Result<usize> {
    let mut marks = (0_i64, 0_i64, 0_i64);
    connection.query(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        &[],
        &mut |mut row| {
            marks = (row.take()?, row.take()?, row.take()?);
            Ok(())
        },
    )?;
    let file = &connection.name;
    let known = SQLITE.len();
    match marks {
        (0, 0, 0) => Ok(0),
        (id, version @ 1.., _) if id == i64::from(SQLITE_APPLICATION_ID) => match version as usize {
            version if version <= known => Ok(version),
            _ => Err(Error::Incompatible(format!(
                "{file} is from a newer release: its schema is version {version}, and this one knows up to {known}"
            ))),
        },
        _ => Err(Error::Incompatible(format!("{file} is an SQLite file, but not a MessageTransform database"))),
    }
}

fn use_write_ahead_log(connection: &mut Connection) -> Result<()> {
    let started = Instant::now();
    loop {
        let mut mode = String::new();
        let set = connection.query("PRAGMA journal_mode = WAL", &[], &mut |mut row| row.take().map(|name| mode = name));
        match set {
            Ok(()) if mode == "wal" => return Ok(()),
            Ok(()) => {
                return Err(Error::Invalid(format!(
                    "{}: this file system cannot hold a write-ahead log",
                    connection.name
                )));
            }
            // Two processes that switch at once would deadlock, so SQLite fails one without calling the busy handler.
            Err(error) if error.is_retryable() && started.elapsed() < Duration::from_secs(5) => {
                std::thread::sleep(Duration::from_millis(fastrand::u64(1..10)));
            }
            Err(error) => return Err(error),
        }
    }
}

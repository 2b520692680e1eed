//! What a copy to another database needs.

use std::collections::BTreeMap;
use std::path::Path;

use message_transform_schema::SQLITE;

use super::connection::DatabaseFile;
use super::migrate::applied_migrations;
use crate::store::Options;
use crate::store::sql::Sql;
use crate::{Error, Result};

/// A connection that changes nothing, not even an older schema.
pub(in crate::store) fn reader(file: &Path) -> Result<impl Sql + use<>> {
    let mut connection =
        DatabaseFile::new(file, &Options { must_exist: true, ..Options::default() })?.connect(false)?;
    connection.execute_script("PRAGMA query_only = ON")?;
    if applied_migrations(&mut connection)? < SQLITE.len() {
        let file = file.display();
        return Err(Error::Incompatible(format!(
            "{file} is empty or has an older schema; open it with this release first"
        )));
    }
    Ok(connection)
}

/// The columns of each table that the migrations make.
pub(in crate::store) fn our_tables() -> Result<BTreeMap<String, Vec<String>>> {
    let list = || {
        let (blank, mut tables) = (rusqlite::Connection::open_in_memory()?, BTreeMap::<String, Vec<String>>::new());
        SQLITE.iter().try_for_each(|migration| blank.execute_batch(migration))?;
        let mut select = blank.prepare(
            "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
             WHERE t.type = 'table' AND t.name NOT GLOB 'sqlite_*'",
        )?;
        let mut rows = select.raw_query();
        while let Some(row) = rows.next()? {
            tables.entry(row.get(0)?).or_default().push(row.get(1)?);
        }
        Ok(tables)
    };
    list().map_err(|error: rusqlite::Error| Error::System { reason: error.to_string(), retryable: false })
}

//! Takes all the rows that a function gives, and has a second function mark or delete each after the commit.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use message_transform::ServiceConnection;
use message_transform_api::Json;

use super::Function;
use super::rows::{Query, Row, Tracker};
use crate::Records;

/// Past this, rows that the function no longer gives are forgotten.
const MOST_UNMARKED: usize = 100_000;

pub struct Outbox {
    mark: String,
    /// The id of each row that was read and not yet marked, by a hash of the row. It is saved before the row is queued.
    /// The hash itself would not do, since a table may get the same row again once the first is deleted.
    unmarked: BTreeMap<String, u64>,
}

fn hash(row: &Json) -> String {
    Records::key(&row.to_string())
}

/// Gives each row with its key.
fn read(query: &Query, connection: &mut ServiceConnection) -> Result<Vec<(String, Json)>> {
    let limit = query.function.takes("limit").then(|| ("limit".to_owned(), Json::from(query.limit as i64)));
    let rows = query.call(connection, limit.into_iter().collect())?;
    rows.into_iter().map(|row| Ok((key(query, &row)?, row))).collect()
}

fn key(query: &Query, row: &Json) -> Result<String> {
    Ok(query.key(row)?.context("the rows have no column `id`: name their key in the option `id`")?.to_string())
}

impl Outbox {
    pub fn new(function: &Function, mark: String) -> Result<Self> {
        function.service.function_text(&mark)?;
        Ok(Self { mark, unmarked: BTreeMap::new() })
    }
}

impl Tracker for Outbox {
    fn restore(&mut self, saved: &str) -> Result<()> {
        self.unmarked = serde_json::from_str(saved)?;
        Ok(())
    }

    fn save(&self) -> String {
        serde_json::to_string(&self.unmarked).expect("it is plain data")
    }

    fn fetch(&mut self, query: &Query) -> Result<Vec<Row>> {
        let (page, mut keys) = (read(query, &mut query.function.service.connect()?)?, HashSet::new());
        if let Some((key, _)) = page.iter().find(|(key, _)| !keys.insert(key)) {
            bail!("two rows have the id {key}: name the columns that tell them apart in `id`");
        }
        let hashes: Vec<String> = page.iter().map(|(_, row)| hash(row)).collect();
        let is_all = page.is_empty() || query.function.takes("limit") && page.len() < query.limit;
        if is_all || self.unmarked.len() > MOST_UNMARKED {
            self.unmarked = hashes.iter().filter_map(|hash| self.unmarked.remove_entry(hash)).collect();
        }
        let row = |((_, columns), hash)| Row {
            id: self.unmarked.entry(hash).or_insert_with(|| fastrand::u64(..)).to_string(),
            columns,
        };
        Ok(page.into_iter().zip(hashes).map(row).collect())
    }

    fn finish(&mut self, query: &Query, rows: &[Row]) -> Result<()> {
        let (name, mut connection) = (&query.function.name, query.function.service.connect()?);
        connection.begin()?;
        let before: HashMap<_, _> = read(query, &mut connection)?.into_iter().collect();
        rows.iter().try_for_each(|row| connection.call(&self.mark, &row.columns).map(drop))?;
        let after: HashMap<_, _> = read(query, &mut connection)?.into_iter().collect();
        for Row { columns, .. } in rows {
            let key = key(query, columns)?;
            let has_changed = before.get(&key).is_some_and(|now| now != columns);
            // Otherwise such a row would be queued without end.
            ensure!(
                has_changed || !after.contains_key(&key),
                "`{name}` still gives the row {key} after `{}` was called with it",
                self.mark
            );
            if has_changed && !after.contains_key(&key) {
                tracing::error!(
                    "the row {key} of `{name}` changed before it was marked, and only its earlier state is queued: \
                     have `{}` compare a version",
                    self.mark
                );
            }
        }
        connection.commit()?;
        rows.iter().for_each(|row| _ = self.unmarked.remove(&hash(&row.columns)));
        Ok(())
    }
}

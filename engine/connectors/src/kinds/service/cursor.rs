//! Follows rows by the values of their cursor columns.
//!
//! A page may end amid rows with one value. So the cursor moves to a value only once a greater one has been seen behind
//! it. The rows with the last value are read again, and those that are done are known by their ids.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use chrono::DateTime;
use message_transform_api::Json;
use serde::{Deserialize, Serialize};

use super::Function;
use super::rows::{Query, Row, Tracker, values};
use crate::Records;

/// Of rows with one value. All their ids are saved with the cursor.
const MOST_EQUAL: usize = 10_000;
const ADVICE: &str = "add a unique column to `cursor`, or write `LIMIT :limit`";

/// Rows, each after its values of the cursor.
type Page = Vec<(Vec<Json>, Json)>;

pub struct Cursor {
    columns: Vec<String>,
    /// Every row up to these values is done.
    after: Vec<Json>,
    /// The later rows that are done.
    done: BTreeSet<String>,
    /// The values and ids of the last page's rows that lie after the cursor.
    page: Vec<(Vec<Json>, String)>,
}

#[derive(Deserialize, Serialize)]
struct Saved {
    /// As JSON text, which keeps every digit.
    after: Vec<String>,
    done: BTreeSet<String>,
}

/// Whether the second is clearly the smaller. Other texts may be in any collation.
fn descends(one: &Json, next: &Json) -> bool {
    let time = |text: &str| DateTime::parse_from_rfc3339(text).ok();
    let shape = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "0");
    match (one, next) {
        (Json::Number(one), Json::Number(next)) => one.as_str().parse::<f64>().ok() > next.as_str().parse().ok(),
        (Json::String(one), Json::String(next)) => match time(one).zip(time(next)) {
            Some((one, next)) => one > next,
            None => one.starts_with(|c: char| c.is_ascii_digit()) && shape(one) == shape(next) && one > next,
        },
        _ => false,
    }
}

impl Cursor {
    pub fn new(function: &Function, columns: Vec<String>, start: Vec<toml::Value>) -> Result<Self> {
        let name = &function.name;
        for (at, column) in columns.iter().enumerate() {
            let is_taken = function.takes(column) || at == 0 && function.takes("cursor");
            let wanted = if at == 0 { "cursor" } else { column };
            ensure!(
                is_taken,
                "the function `{name}` must use the parameter `{wanted}`, as in `WHERE {column} > :{wanted}`"
            );
        }
        let words = function.text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
        let is_ordered = words.contains("order by") || !function.service.is_database();
        ensure!(
            is_ordered,
            "the function `{name}` needs `ORDER BY {}`, or rows would be passed over",
            columns.join(", ")
        );
        ensure!(
            start.is_empty() || start.len() == columns.len(),
            "`start` needs one value for each column of `cursor`"
        );
        let value = |at| match start.get(at) {
            None => Ok(0.into()),
            Some(toml::Value::Integer(number)) => Ok((*number).into()),
            Some(toml::Value::String(text)) => Ok(text.as_str().into()),
            Some(_) => bail!("`start` takes a whole number, or a text in quotes"),
        };
        let after = (0..columns.len()).map(value).collect::<Result<_>>()?;
        Ok(Self { columns, after, done: BTreeSet::new(), page: Vec::new() })
    }

    /// Gives each row after `after` with its values, and how many rows there were.
    fn call(&self, query: &Query, after: &[Json], limit: usize) -> Result<(Page, usize)> {
        let function = &query.function;
        let own = [("cursor".to_owned(), after[0].clone()), ("limit".to_owned(), (limit as i64).into())];
        let parameters =
            self.columns.iter().cloned().zip(after.to_vec()).chain(own).filter(|(name, _)| function.takes(name));
        let rows = query.call(&mut function.service.connect()?, parameters.collect())?;
        let (count, mut page) = (rows.len(), Page::new());
        let takes_fractions = !function.service.is_sqlite() || function.text.to_lowercase().contains("as real");
        for row in rows {
            let value = values(&row, &self.columns)?;
            ensure!(!value.contains(&Json::Null), "a row has null in the cursor `{}`", self.columns.join(", "));
            let is_fraction = |value: &Json| matches!(value, Json::Number(it) if it.as_str().parse::<i64>().is_err());
            ensure!(
                takes_fractions || !value.iter().any(is_fraction),
                "SQLite gets a fraction as text, which is greater than any number: write `CAST(:cursor AS REAL)`"
            );
            let before = page.last().map_or(after, |(before, _)| before);
            let is_descending = before
                .iter()
                .zip(&value)
                .find(|(one, next)| one != next)
                .is_some_and(|(one, next)| descends(one, next));
            ensure!(
                !is_descending,
                "the rows do not ascend by `{}`: {} comes after {}",
                self.columns.join(", "),
                Json::Array(value),
                Json::Array(before.to_vec())
            );
            // A function may also give the rows at the cursor.
            if value != after {
                page.push((value, row));
            }
        }
        Ok((page, count))
    }

    /// A page that has several values, or else all the rows of its one.
    fn read_page(&self, query: &Query) -> Result<Page> {
        let (mut limit, mut has_later) = (query.limit + self.done.len(), false);
        loop {
            let (page, count) = self.call(query, &self.after, limit)?;
            let may_be_cut = count >= limit && query.function.takes("limit");
            if page.is_empty() && may_be_cut {
                limit *= 2;
                continue;
            }
            let Some((only, _)) = page.first().filter(|(first, _)| page.iter().all(|(value, _)| value == first)) else {
                return Ok(page);
            };
            let only_text = Json::Array(only.clone());
            ensure!(
                page.len() <= MOST_EQUAL,
                "over {MOST_EQUAL} rows have the cursor {only_text}: add a unique column to `cursor`"
            );
            if may_be_cut {
                limit *= 2;
                continue;
            }
            // The function may have a limit of its own. It has if later rows exist, and a second call still lacks them.
            ensure!(
                !has_later,
                "the {} rows of a page all have the cursor {only_text}, and more may: {ADVICE}",
                page.len()
            );
            has_later = !self.call(query, only, 1 + page.len())?.0.is_empty();
            if !has_later {
                return Ok(page);
            }
        }
    }

    fn advance(&mut self) {
        let open = self.page.iter().find(|(_, id)| !self.done.contains(id)).or(self.page.last());
        let Some(passed) = open.and_then(|(open, _)| self.page.iter().position(|(value, _)| value == open)) else {
            return;
        };
        let last_passed = self.page.drain(..passed).next_back();
        if let Some((value, _)) = last_passed {
            self.after = value;
            self.done = self.page.iter().map(|(_, id)| id).filter(|id| self.done.contains(*id)).cloned().collect();
        }
    }
}

impl Tracker for Cursor {
    fn restore(&mut self, saved: &str) -> Result<()> {
        let Saved { after, done } = serde_json::from_str(saved)?;
        (self.after, self.done) = (after.iter().map(|text| text.parse()).collect::<Result<_, _>>()?, done);
        Ok(())
    }

    fn save(&self) -> String {
        let saved = Saved { after: self.after.iter().map(Json::to_string).collect(), done: self.done.clone() };
        serde_json::to_string(&saved).expect("it is plain data")
    }

    fn fetch(&mut self, query: &Query) -> Result<Vec<Row>> {
        loop {
            let (mut page, mut rows, mut counts) = (Vec::new(), Vec::new(), HashMap::<String, usize>::new());
            for (value, columns) in self.read_page(query)? {
                let key = query.key(&columns)?;
                let text = format!("{} {}", Json::Array(value.clone()), key.as_ref().unwrap_or(&columns));
                let count = *counts.entry(text.clone()).and_modify(|count| *count += 1).or_insert(1);
                if let Some(key) = key.filter(|_| count > 1) {
                    bail!(
                        "two rows have the same cursor and the id {key}: name the columns that tell them apart in `id`"
                    );
                }
                let id = Records::key(&format!("{count} {text}"));
                page.push((value, id.clone()));
                rows.extend((!self.done.contains(&id)).then_some(Row { id, columns }));
            }
            let length = page.len();
            self.page = page;
            self.advance();
            if !rows.is_empty() || self.page.len() == length {
                return Ok(rows);
            }
        }
    }

    fn finish(&mut self, _: &Query, rows: &[Row]) -> Result<()> {
        self.done.extend(rows.iter().map(|row| row.id.clone()));
        self.advance();
        Ok(())
    }
}

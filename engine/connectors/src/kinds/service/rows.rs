//! Polls a function for rows. A cursor or a mark says which of them are new.

use std::num::NonZeroU16;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use message_transform::{NewMessage, ServiceConnection};
use message_transform_api::{Json, did_you_mean};
use serde::Deserialize;

use super::Function;
use super::cursor::Cursor;
use super::outbox::Outbox;
use crate::backlog::{Backlog, Item, check_size};
use crate::text::brief;
use crate::{Incoming, Options, Outcome, Records, Source, options, origin};

#[derive(Deserialize)]
struct Settings {
    #[serde(default, deserialize_with = "options::one_or_many")]
    cursor: Vec<String>,
    #[serde(default, deserialize_with = "options::one_or_many")]
    start: Vec<toml::Value>,
    mark: Option<String>,
    #[serde(default, deserialize_with = "options::one_or_many")]
    id: Vec<String>,
    payload: Option<String>,
    limit: Option<NonZeroU16>,
    #[serde(default, deserialize_with = "options::some_duration")]
    poll: Option<Duration>,
}

pub struct Row {
    /// The same each time that this row is read, for as long as a repeat must be refused.
    pub id: String,
    pub columns: Json,
}

/// A way to tell which rows are new.
pub trait Tracker: Send {
    fn restore(&mut self, saved: &str) -> Result<()>;
    fn save(&self) -> String;
    /// The rows that are not yet done, oldest first.
    fn fetch(&mut self, query: &Query) -> Result<Vec<Row>>;
    /// These are queued or journalled. After an error it is called again.
    fn finish(&mut self, query: &Query, rows: &[Row]) -> Result<()>;
}

pub struct Query {
    pub function: Function,
    pub limit: usize,
    id: Vec<String>,
}

impl Query {
    pub fn call(&self, connection: &mut ServiceConnection, parameters: Vec<(String, Json)>) -> Result<Vec<Json>> {
        connection.call(&self.function.name, &Json::Object(parameters)).map_err(|error| {
            match error.reason.contains("over the limit") {
                true => anyhow!("{error}: write `LIMIT :limit` in the function, and lower the source's `limit`"),
                false => error.into(),
            }
        })
    }

    /// The values that tell a row from others, unless it takes the whole row.
    pub fn key(&self, row: &Json) -> Result<Option<Json>> {
        if self.id.is_empty() { Ok(row.get("id").cloned()) } else { Ok(Some(Json::Array(values(row, &self.id)?))) }
    }
}

pub fn column<'a>(row: &'a Json, name: &str) -> Result<&'a Json> {
    let members = if let Json::Object(members) = row { members.as_slice() } else { &[] };
    row.get(name)
        .with_context(|| format!("a row has no column `{name}`{}", did_you_mean(name, members.iter().map(|it| &it.0))))
}

pub fn values(row: &Json, names: &[String]) -> Result<Vec<Json>> {
    names.iter().map(|name| column(row, name).cloned()).collect()
}

struct Rows {
    query: Query,
    tracker: Box<dyn Tracker>,
    /// It outlasts an edit of the function's text, which must not start the cursor again.
    identity: String,
    has_cursor: bool,
    message: NewMessage,
    payload: Option<String>,
    max_payload: usize,
    poll: Duration,
    backlog: Backlog<Row>,
    /// Those that are queued, and that the tracker has not yet been able to finish.
    ended: Vec<Row>,
    fetched_at: Instant,
}

pub(super) fn open(options: &mut Options) -> Result<Box<dyn Source>> {
    let Settings { cursor, start, mark, id, payload, limit, poll } = options.read()?;
    let function = Function::open(options)?;
    let (service, name) = (&function.service.name, &function.name);
    let has_cursor = !cursor.is_empty();
    // An outbox has one reader whatever the queue, since its rows are gone once they are marked.
    let queue = if has_cursor { options.queue.name.as_str() } else { "" };
    let identity = Records::key(&format!("{:?}", (options.queue.value_chain, service, name, queue, &cursor)));
    options.exclusive = Some(format!("the rows of `{name}` of the service `{service}` ({})", &identity[..4]));
    ensure!(has_cursor || start.is_empty(), "`start` is only for a `cursor`");
    let tracker: Box<dyn Tracker> = match (has_cursor, mark) {
        (true, None) => Box::new(Cursor::new(&function, cursor, start)?),
        (false, Some(mark)) => Box::new(Outbox::new(&function, mark)?),
        _ => bail!("give either `cursor` or `mark`, so that a row is taken once"),
    };
    Ok(Box::new(Rows {
        message: options.message.clone().source(origin([("Service", service.clone()), ("Function", name.clone())])),
        query: Query { function, limit: limit.map_or(500, |limit| limit.get().into()), id },
        tracker,
        identity,
        has_cursor,
        payload,
        max_payload: options.environment.max_payload,
        poll: poll.unwrap_or(Duration::from_secs(5)),
        backlog: Backlog::default(),
        ended: Vec::new(),
        fetched_at: Instant::now(),
    }))
}

impl Rows {
    fn item(&self, row: Row) -> Result<Item<Row>> {
        let value = self.payload.as_ref().map_or(Ok(&row.columns), |name| column(&row.columns, name))?;
        let payload = if let Json::String(text) = value { text.clone() } else { value.to_string() };
        let is_fit = match value {
            Json::Null => Err("its payload is null".to_owned()),
            _ => check_size(payload.len(), self.max_payload),
        };
        let key = self.query.key(&row.columns)?.map_or_else(|| row.id.clone(), |key| brief(&key.to_string(), 100));
        Ok(Item {
            id: Records::key(&format!("{} {}", self.identity, row.id)),
            name: format!("the row {key} of `{}`", self.query.function.name),
            size: payload.len(),
            message: is_fit.map(|()| self.message.clone().payload(payload)),
            tag: row,
        })
    }
}

impl Source for Rows {
    fn lease_name(&mut self) -> Result<Option<String>> {
        Ok(Some(format!("service {}", self.identity)))
    }

    fn start(&mut self, cursor: Option<&str>) -> Result<()> {
        (self.backlog, self.ended) = Default::default();
        cursor.map_or(Ok(()), |saved| self.tracker.restore(saved).context("its cursor is damaged"))
    }

    fn poll(&mut self, max: usize) -> Result<Vec<Incoming>> {
        // Rows that wait are read again too, since somebody may have mended them.
        if self.backlog.tags().len() == 0 || self.backlog.problem().is_some() && self.fetched_at.elapsed() >= self.poll
        {
            let rows = self.tracker.fetch(&self.query)?;
            let items = rows.into_iter().map(|row| self.item(row)).collect::<Result<Vec<_>>>()?;
            self.backlog.replace(items);
            self.fetched_at = Instant::now();
        }
        Ok(self.backlog.offer(max))
    }

    fn settle(&mut self, outcomes: &[Outcome]) -> Result<()> {
        self.ended.extend(self.backlog.settle(outcomes).into_iter().map(|item| item.tag));
        if !self.ended.is_empty() {
            self.tracker.finish(&self.query, &self.ended)?;
        }
        self.ended.clear();
        Ok(())
    }

    fn largest_batch(&self) -> usize {
        500
    }

    fn repeats_may_differ(&self) -> bool {
        self.has_cursor
    }

    fn idle_time(&self) -> Duration {
        if self.backlog.tags().len() == 0 { self.poll } else { self.poll.min(Duration::from_millis(200)) }
    }

    fn cursor(&self) -> Option<String> {
        Some(self.tracker.save())
    }

    fn problem(&self) -> Option<String> {
        self.backlog.problem()
    }

    fn check(&mut self) -> Result<()> {
        self.query.function.check()
    }
}

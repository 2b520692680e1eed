//! Turns a filter into the end of a statement.

use super::scan::Scanner;
use super::sql::{Value, values};
use super::tx::Tx;
use crate::{Key, MessageFilter, MessageOutcome, Result, State, SubmissionOutcome};

/// The tables that [`Selection::of_messages`] speaks of.
pub(super) const MESSAGES: &str =
    "message m JOIN submission s ON s.id = m.submission_id LEFT JOIN body b ON b.message_id = m.id";
pub(super) const MESSAGE_ENVELOPE: &str = "coalesce(b.envelope, s.envelope)";
/// Two conditions that together find the messages of a submission `s`. Each can use one index.
pub(super) const OWN_MESSAGES: [&str; 2] =
    ["m.id = s.id AND m.submission_id = s.id", "m.submission_id = s.id AND m.submission_id <> m.id"];

/// A column of the last audit entry of a message `m`, or null unless it is done.
pub(super) fn of_last_entry(column: &str) -> String {
    let select = format!("SELECT a.{column} FROM audit_entry a WHERE a.message_id = m.id AND a.entry = m.entries");
    format!("CASE WHEN m.state = 'done' THEN ({select}) END")
}

/// An envelope column as JSON that every database can look into: PostgreSQL refuses any that holds a NUL.
pub(super) fn as_json(envelope: &str) -> String {
    format!(r"json(replace({envelope}, '\u0000', '\u0001'))")
}

enum Parameter<'a> {
    Plain(Value<'a>),
    Text(String),
    Ids(Vec<i64>),
}

/// Conditions that must all hold, and their parameters.
pub(super) struct Selection<'a> {
    filter: &'a MessageFilter,
    conditions: Vec<String>,
    parameters: Vec<Parameter<'a>>,
    /// The column that gives the order.
    id: &'static str,
}

impl<'a> Selection<'a> {
    /// For a statement on [`MESSAGES`].
    pub fn of_messages(tx: &mut Tx, filter: &'a MessageFilter) -> Result<Self> {
        let mut selection = Self::new(filter, "m.id", "m.created_at");
        let own = selection.about_message(tx.now()?);
        selection.conditions.extend(own);
        if let Some(every_index_part) = tx.sql.every_index_part().filter(|_| selection.is_first_page()) {
            // The parts of an index are combined only for ids that are known when the statement is planned.
            let select = "SELECT id FROM queue WHERE (value_chain_id = ?1) IS NOT FALSE AND (name = ?2) IS NOT FALSE";
            let queues = tx.rows(select, &values![filter.value_chain, filter.queue.as_ref()], |row| row.take())?;
            let in_queues = selection.numbered("m.queue_id IN ?", Parameter::Ids(queues));
            selection.conditions.extend([in_queues, every_index_part.to_owned()]);
        }
        Ok(selection)
    }

    /// For a statement on `submission s`.
    pub fn of_submissions(filter: &'a MessageFilter, now: i64) -> Self {
        let mut selection = Self::new(filter, "s.id", "s.received_at");
        let about_message = selection.about_message(now).join(" AND ");
        if about_message.is_empty() {
            return selection;
        }
        let can_pass_itself = filter.state.is_none() && filter.message_outcome.is_none();
        let itself = can_pass_itself.then(|| selection.about("s", "s.envelope", "").join(" AND "));
        let by_message = OWN_MESSAGES.map(|own| {
            format!("EXISTS (SELECT 1 FROM message m LEFT JOIN body b ON b.message_id = m.id WHERE {own} AND {about_message})")
        });
        selection.require(format!("({})", itself.into_iter().chain(by_message).collect::<Vec<_>>().join(" OR ")));
        selection
    }

    fn new(filter: &'a MessageFilter, id: &'static str, time: &str) -> Self {
        let mut this = Self { filter, conditions: vec!["true".to_owned()], parameters: Vec::new(), id };
        let conditions = [
            this.bind(&format!("{id} IN ?"), filter.ids.as_ref()),
            this.bind(&format!("{id} > ?"), filter.after),
            this.bind(&format!("{id} < ?"), filter.before),
            this.bind(&format!("{time} >= ?"), filter.since.map(|time| time.timestamp_millis())),
            this.bind(&format!("{time} < ?"), filter.until.map(|time| time.timestamp_millis())),
            this.bind(&this.queue_has(&id[..1], "value_chain_id = ?"), filter.value_chain),
            match filter.outcome {
                Some(SubmissionOutcome::Filtered) if id == "m.id" => this.has_outcome(Some(MessageOutcome::Filtered)),
                outcome => this.bind("s.outcome = ?", outcome.map(SubmissionOutcome::name)),
            },
            filter.journalled.then(|| "s.outcome <> 'queued'".to_owned()),
            match id {
                "s.id" => this.bind("s.id = ?", filter.submission),
                _ => this.bind(
                    "m.id IN (SELECT id FROM message WHERE id = ? AND submission_id = ?
                     UNION ALL SELECT id FROM message WHERE submission_id = ? AND submission_id <> id)",
                    filter.submission,
                ),
            },
        ];
        this.conditions.extend(conditions.into_iter().flatten());
        for (name, value) in &filter.references {
            let item = if id == "m.id" {
                "item_id"
            } else {
                "coalesce((SELECT submission_id FROM message WHERE id = item_id), item_id)"
            };
            let has_value =
                this.bind_text("lower(value) = ?", Some(value.trim().to_ascii_lowercase().replace('\0', "\u{1}")));
            let has_name = this.bind_text(" AND name = ?", (!name.is_empty()).then(|| name.replace('\0', "\u{1}")));
            let conditions: String = has_value.into_iter().chain(has_name).collect();
            this.require(format!("{id} IN (SELECT {item} FROM reference WHERE {conditions})"));
        }
        let in_batch = if id == "m.id" {
            "m.batch_id = ?"
        } else {
            "s.id IN (SELECT submission_id FROM message WHERE batch_id = ?)"
        };
        filter.batch.into_iter().for_each(|batch| this.require_with(in_batch, batch));
        this
    }

    fn about_message(&mut self, now: i64) -> Vec<String> {
        let state = match self.filter.state {
            // Only a claim rewrites a message whose wait has passed.
            Some(State::Ready) => self.bind("m.state IN ('ready', 'waiting') AND m.due_at <= ?", Some(now)),
            Some(State::Waiting) => self.bind("m.state = 'waiting' AND m.due_at > ?", Some(now)),
            state => self.bind("m.state = ?", state.map(State::name)),
        };
        let attempted = " OR EXISTS (SELECT 1 FROM audit_entry a WHERE a.message_id = m.id AND a.chain_id IN CHAINS)";
        let outcome = self.has_outcome(self.filter.message_outcome);
        state.into_iter().chain(outcome).chain(self.about("m", MESSAGE_ENVELOPE, attempted)).collect()
    }

    fn has_outcome(&mut self, outcome: Option<MessageOutcome>) -> Option<String> {
        let name = outcome?.name();
        self.bind(&format!("{} = ?", of_last_entry("event")), Some(name))
    }

    /// The conditions that a message and a submission can both meet.
    fn about(&mut self, table: &str, envelope: &str, other_chains: &str) -> Vec<String> {
        let MessageFilter { queue, sender, sender_id, order_key, interface, keys, error, rule, revision, .. } =
            self.filter;
        let json = as_json(envelope);
        let mut conditions = Vec::new();
        let key_is = |key: Key| format!("{json} -> 'keys' ->> '{}' = ?", key.name());
        let fields = [("sender", sender), ("id", sender_id), ("order_key", order_key)];
        let fields = fields.map(|(name, value)| (format!("{json} ->> '{name}' = ?"), value.as_deref()));
        let either = format!("({} OR {})", key_is(Key::InboundInterface), key_is(Key::OutboundInterface));
        let keys = keys.iter().map(|(key, value)| (key_is(key), Some(value)));
        for (condition, value) in fields.into_iter().chain([(either, interface.as_deref())]).chain(keys) {
            // The same replacement as in `as_json`.
            let stored = value.map(|value| value.replace('\0', "\u{1}").replace(r"\u0000", r"\u0001"));
            conditions.push(self.bind_text(&condition, stored));
        }
        conditions.push(self.bind(&self.queue_has(table, "name = ?"), queue.as_ref()));

        let literal = |text: &String| format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        conditions.push(
            self.bind_text(&format!("lower({table}.error) LIKE lower(?) ESCAPE '!'"), error.as_ref().map(literal)),
        );

        // Within a class's name a quote is escaped, so these occur only as the fields of a link.
        let link = match (rule, revision) {
            (Some(rule), Some(revision)) => Some(format!(r#"%{{"rule":{rule},"revision":{revision},%"#)),
            (Some(rule), None) => Some(format!(r#"%{{"rule":{rule},%"#)),
            (None, revision) => revision.map(|revision| format!(r#"%,"revision":{revision},%"#)),
        };
        let ran = format!("(s.chain_id IN CHAINS{other_chains})");
        conditions.push(self.bind_text(&ran.replace("CHAINS", "(SELECT id FROM chain WHERE links LIKE ?)"), link));
        conditions.into_iter().flatten().collect()
    }

    /// An index on the queue finds a first page quickly, but would read the whole queue again for every later page and
    /// for every row of an outer query. `+ 0` keeps it from being used.
    fn queue_has(&self, table: &str, condition: &str) -> String {
        let spoiler = if self.id.starts_with(table) && self.is_first_page() { "" } else { " + 0" };
        format!("{table}.queue_id{spoiler} IN (SELECT id FROM queue WHERE {condition})")
    }

    fn is_first_page(&self) -> bool {
        let MessageFilter { ids, submission, references, batch, after, before, newest_first, .. } = self.filter;
        let cursor = if *newest_first { before } else { after };
        let has_better_index = ids.is_some() || submission.is_some() || !references.is_empty() || batch.is_some();
        !has_better_index && cursor.is_none() && !self.filter.needs_scan()
    }

    fn numbered(&mut self, sql: &str, parameter: Parameter<'a>) -> String {
        self.parameters.push(parameter);
        sql.replace('?', &format!("?{}", self.parameters.len()))
    }

    fn bind(&mut self, sql: &str, value: Option<impl Into<Value<'a>>>) -> Option<String> {
        Some(self.numbered(sql, Parameter::Plain(value?.into())))
    }

    fn bind_text(&mut self, sql: &str, text: Option<String>) -> Option<String> {
        Some(self.numbered(sql, Parameter::Text(text?)))
    }

    /// Adds a condition of the caller's own.
    pub fn require(&mut self, condition: impl Into<String>) {
        self.conditions.push(condition.into());
    }

    /// Adds a condition in which every `?` stands for `value`.
    pub fn require_with(&mut self, condition: &str, value: i64) {
        let condition = self.numbered(condition, Parameter::Plain(value.into()));
        self.require(condition);
    }

    /// `SELECT columns FROM tables` with the conditions, order and limit. If the filter needs a scan, that is done first.
    pub fn statement(&mut self, tx: &mut Tx, columns: &str, tables: &str) -> Result<(String, Vec<Value<'_>>)> {
        if self.filter.needs_scan() {
            let found = self.scan(tx, tables)?;
            let is_found = self.numbered(&format!("{} IN ?", self.id), Parameter::Ids(found));
            self.require(is_found);
        }
        let limit = self.bind(" LIMIT ?", self.filter.limit).unwrap_or_default();
        Ok((self.select(columns, tables, "") + &limit, self.values()))
    }

    fn select(&self, columns: &str, tables: &str, also: &str) -> String {
        let conditions = self.conditions.join(" AND ");
        let direction = if self.filter.newest_first { " DESC" } else { "" };
        format!("SELECT {columns} FROM {tables} WHERE {also}{conditions} ORDER BY {}{direction}", self.id)
    }

    fn values(&self) -> Vec<Value<'_>> {
        let values = self.parameters.iter().map(|parameter| match parameter {
            Parameter::Plain(value) => *value,
            Parameter::Text(text) => Value::Text(text),
            Parameter::Ids(ids) => Value::Ints(ids),
        });
        values.collect()
    }

    /// Reads what meets the other conditions, a page at a time, until enough has passed.
    fn scan(&self, tx: &mut Tx, tables: &str) -> Result<Vec<i64>> {
        const PAGE: usize = 1000;
        let mut scanner = Scanner::new(self.filter)?;
        let MessageFilter { after, before, newest_first, limit, .. } = *self.filter;
        // It comes first, since of two bounds on one side SQLite starts from the first.
        let (beyond, mut cursor) =
            if newest_first { ("<", before.unwrap_or(i64::MAX)) } else { (">", after.unwrap_or(0)) };
        let is_beyond = format!("{} {beyond} ?{} AND ", self.id, self.parameters.len() + 1);
        let columns =
            if self.id == "m.id" { "m.id, m.submission_id, m.has_body, m.has_siblings" } else { "s.id, s.id, 0, 0" };
        // Both databases leave out an outer join that no condition needs.
        let tables = tables.replacen("m JOIN", "m LEFT JOIN", 1);
        let select = format!("{} LIMIT {PAGE}", self.select(columns, &tables, &is_beyond));
        let mut found = Vec::new();
        while limit.is_none_or(|limit| found.len() < limit) {
            let mut page = tx.rows(&select, &[self.values(), vec![cursor.into()]].concat(), super::scan::Item::read)?;
            let Some(last) = page.last() else { break };
            cursor = last.id;
            page.sort_unstable_by_key(|item| item.id);
            found.extend(if self.id == "m.id" {
                scanner.messages(tx, &page)?
            } else {
                scanner.submissions(tx, &page)?
            });
            if page.len() < PAGE {
                break;
            }
        }
        Ok(found)
    }

    pub fn ids(mut self, tx: &mut Tx, tables: &str) -> Result<Vec<i64>> {
        let (select, parameters) = self.statement(tx, self.id, tables)?;
        tx.rows(&select, &parameters, |row| row.take())
    }

    pub fn count(mut self, tx: &mut Tx, tables: &str) -> Result<u64> {
        let (select, parameters) = self.statement(tx, self.id, tables)?;
        Ok(tx.row(&format!("SELECT count(*) FROM ({select}) chosen"), &parameters, |row| row.take())?.unwrap_or(0))
    }
}

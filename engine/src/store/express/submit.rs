//! Stores submissions to one queue that each gave one message, with no order key.

use std::sync::Arc;

use foldhash::HashSet;

use super::CLOCK;
use crate::chain::Output;
use crate::clock::millis;
use crate::store::publish::{MAX_BYTES, MAX_ROWS};
use crate::store::sql::{Row, Value, values};
use crate::store::submit::{EnvelopeTexts, changes, receipt_key};
use crate::store::{Store, Submission};
use crate::{Enqueued, Error, QueueName, QueuedMessage, Result};

/// The parameters of a statement that is being written.
struct Parameters<'a> {
    values: Vec<Value<'a>>,
    /// Whether some submissions may turn out to be duplicates.
    has_receipts: bool,
}

impl<'a> Parameters<'a> {
    fn bind(&mut self, value: impl Into<Value<'a>>) -> String {
        match value.into() {
            Value::Null => "NULL".to_owned(),
            value => {
                self.values.push(value);
                format!("?{}", self.values.len())
            }
        }
    }

    /// Gives what stands for each column, and a table with a row for each accepted submission: its `id`, `queue`,
    /// `now` and the columns that vary.
    fn table<const N: usize>(&mut self, columns: &'a [Vec<Value<'a>>; N]) -> ([String; N], String) {
        let mut arrays = String::new();
        let names = columns.each_ref().map(|column| {
            if column.iter().all(|value| *value == column[0]) {
                return self.bind(column[0]);
            }
            let array = self.bind(Value::Column(column));
            arrays += &format!(", unnest({array}) AS c{}", self.values.len());
            format!("c{}", self.values.len())
        });
        let is_accepted = if self.has_receipts { "id <> 0" } else { "true" };
        (names, format!("(SELECT queue, now, unnest(ids) AS id{arrays} FROM drawn) submitted WHERE {is_accepted}"))
    }
}

fn column<'a, T: Into<Value<'a>>>(values: impl Iterator<Item = T>) -> Vec<Value<'a>> {
    values.map(Into::into).collect()
}

/// The one message of each submission, if they are all of the kind that the statement stores.
fn only_outputs<'a>(submissions: &'a [Submission], queue: &QueueName) -> Option<Vec<&'a Output>> {
    let mut bytes = 0;
    let output = |submission: &'a Submission| {
        let output = submission.outputs.only().filter(|output| output.port.is_none())?;
        bytes += submission.payload.len() + output.payload.len();
        let is_plain = [&submission.envelope, &output.envelope].iter().all(|envelope| {
            envelope.value_chain == queue.value_chain && envelope.queue == queue.name && envelope.order_key.is_none()
        });
        (is_plain && submission.replay_of.is_none() && bytes <= MAX_BYTES).then_some(output)
    };
    (submissions.len() <= MAX_ROWS).then(|| submissions.iter().map(output).collect())?
}

/// Defines `drawn`, whose `ids` have 0 for a duplicate. The ORDER BY keeps concurrent writers from deadlock.
fn draw_ids<'a>(parameters: &mut Parameters<'a>, keys: &'a [Value<'a>]) -> String {
    if !parameters.has_receipts {
        let ids = format!("SELECT nextval('id_series') FROM generate_series(1, {})", parameters.bind(keys.len()));
        return format!("drawn AS (SELECT queue, now, ARRAY({ids}) AS ids FROM home)");
    }
    let keys = parameters.bind(Value::Column(keys));
    format!(
        "issued AS (
            INSERT INTO receipt (receipt_key, expires_at)
            SELECT key, now + receipt_ms FROM home, unnest({keys}) key WHERE key IS NOT NULL ORDER BY key
            ON CONFLICT (receipt_key) DO UPDATE SET expires_at = excluded.expires_at
            WHERE receipt.expires_at <= (SELECT now FROM home) RETURNING receipt_key
        ), drawn AS (
            SELECT queue, now, ARRAY(
                SELECT CASE WHEN key IS NULL OR key IN (SELECT receipt_key FROM issued) THEN nextval('id_series') ELSE 0 END
                FROM unnest({keys}) key
            ) AS ids FROM home
        )"
    )
}

fn insert_originals<'a>(parameters: &mut Parameters<'a>, columns: &'a [Vec<Value<'a>>; 4]) -> String {
    let ([chain, log, envelope, payload], table) = parameters.table(columns);
    format!(
        "originals AS (
            INSERT INTO submission (id, queue_id, received_at, outcome, chain_id, log, envelope, payload)
            SELECT id, queue, now, 'queued', {chain}, {log}, {envelope}, {payload} FROM {table}
        )"
    )
}

fn insert_messages<'a>(parameters: &mut Parameters<'a>, columns: &'a [Vec<Value<'a>>; 3]) -> String {
    let ([size, delay, has_body], table) = parameters.table(columns);
    format!(
        "messages AS (
            INSERT INTO message (id, queue_id, submission_id, created_at, size, state, due_at, blocked, has_body, has_siblings)
            SELECT id, queue, id, now, {size}, CASE WHEN {delay} IS NULL THEN 'ready' ELSE 'waiting' END,
                coalesce(now + {delay}, 0), 0, {has_body}, 0 FROM {table}
        )"
    )
}

fn insert_bodies<'a>(parameters: &mut Parameters<'a>, columns: &'a [Vec<Value<'a>>; 2]) -> Option<String> {
    columns.iter().flatten().find(|value| **value != Value::Null)?;
    let ([envelope, payload], table) = parameters.table(columns);
    Some(format!(
        "bodies AS (
            INSERT INTO body (message_id, envelope, payload)
            SELECT id, {envelope}, {payload} FROM {table} AND ({envelope} IS NOT NULL OR {payload} IS NOT NULL)
        )"
    ))
}

impl Store {
    /// None if they are not of that kind, repeat a sender and id among themselves or name a queue that is new, or if
    /// the rules are no longer of this `generation`.
    pub fn submit_express(
        &self,
        submissions: &[Submission],
        generation: Option<i64>,
    ) -> Result<Option<Vec<Result<Enqueued>>>> {
        let Some(first) = submissions.first().filter(|_| self.has_express()) else { return Ok(None) };
        let queue = QueueName { value_chain: first.envelope.value_chain, name: first.envelope.queue.clone() };
        let Some(outputs) = only_outputs(submissions, &queue) else { return Ok(None) };
        let keys: Vec<_> = submissions.iter().map(|each| receipt_key(&each.envelope)).collect();
        let mut seen = HashSet::default();
        if !keys.iter().flatten().all(|key| seen.insert(key)) {
            return Ok(None);
        }

        let texts = EnvelopeTexts::of(submissions);
        let changes: Vec<_> = submissions
            .iter()
            .zip(&outputs)
            .map(|(each, output)| changes(&each.envelope, &each.payload, output))
            .collect();
        let keys = column(keys.iter().map(Option::as_ref));
        let originals = [
            column(submissions.iter().map(|each| each.chain)),
            column(submissions.iter().map(|each| each.log.as_ref())),
            column(texts.iter()),
            column(submissions.iter().map(|each| &each.payload[..])),
        ];
        let messages = [
            column(outputs.iter().map(|output| output.payload.len())),
            column(submissions.iter().map(|each| (!each.delay.is_zero()).then(|| millis(each.delay)))),
            column(changes.iter().map(|(envelope, payload)| envelope.is_some() || payload.is_some())),
        ];
        let bodies = [
            column(changes.iter().map(|(envelope, _)| envelope.as_ref())),
            column(changes.iter().map(|(_, payload)| payload.as_deref())),
        ];

        let name = Arc::<str>::from(queue.name.as_str());
        let result = |(submission, &id): (&Submission, &i64)| match id {
            0 => Err(Error::duplicate(&submission.envelope)),
            _ => {
                let messages = vec![QueuedMessage { id, queue: name.clone() }];
                Ok(Enqueued { submission: id, messages, ..Enqueued::default() })
            }
        };
        self.express(|tx, now| {
            let mut parameters = Parameters { values: Vec::new(), has_receipts: !seen.is_empty() };
            let [value_chain, queue_name, generation, now] =
                values![queue.value_chain, &queue.name, generation, now].map(|value| parameters.bind(value));
            let home = format!(
                "home AS (
                    SELECT id AS queue, receipt_ms, coalesce({now}, {CLOCK}) AS now FROM queue
                    WHERE value_chain_id = {value_chain} AND name = {queue_name}
                    AND ((SELECT generation FROM installation) = {generation}) IS NOT FALSE
                )"
            );
            let mut parts = vec![
                home,
                draw_ids(&mut parameters, &keys),
                insert_originals(&mut parameters, &originals),
                insert_messages(&mut parameters, &messages),
            ];
            parts.extend(insert_bodies(&mut parameters, &bodies));
            let statement = format!("WITH {} SELECT ids FROM drawn", parts.join(", "));
            let read =
                |row: &mut Row| Ok(submissions.iter().zip(row.take::<&[i64]>()?).map(result).collect::<Vec<_>>());
            Ok(tx.row(&statement, &parameters.values, read)?.inspect(|_| tx.wake(&queue)))
        })
    }
}

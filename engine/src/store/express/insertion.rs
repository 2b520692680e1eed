//! Writes the statement that stores a batch. It has only the parts and the arrays that the batch needs.

use super::CLOCK;
use crate::QueueName;
use crate::store::sql::{Value, values};

/// Each has a value for every submission.
pub(super) struct Columns<'a> {
    /// Chain, log, envelope and payload.
    pub originals: [Vec<Value<'a>>; 4],
    /// Size, delay if any, and whether it has a body.
    pub messages: [Vec<Value<'a>>; 3],
    /// Envelope and payload, where rules changed them.
    pub bodies: [Vec<Value<'a>>; 2],
}

impl<'a> Columns<'a> {
    /// The statement gives the new ids.
    pub fn statement(
        &'a self,
        queue: &'a QueueName,
        generation: Option<i64>,
        now: Option<i64>,
    ) -> (String, Vec<Value<'a>>) {
        let mut parameters = Parameters { values: Vec::new() };
        let [value_chain, queue_name, generation, now] =
            values![queue.value_chain, &queue.name, generation, now].map(|value| parameters.bind(value));
        let home = format!(
            "home AS (
                SELECT id AS queue, coalesce({now}, {CLOCK}) AS now FROM queue
                WHERE value_chain_id = {value_chain} AND name = {queue_name} AND has_dependants = 0 AND expect_every_ms IS NULL
                AND ((SELECT generation FROM installation) = {generation}) IS NOT FALSE
            )"
        );
        let mut parts = vec![
            home,
            draw_ids(&mut parameters, self.originals[0].len()),
            insert_originals(&mut parameters, &self.originals),
            insert_messages(&mut parameters, &self.messages),
        ];
        parts.extend(insert_bodies(&mut parameters, &self.bodies));
        (format!("WITH {} SELECT ids FROM drawn", parts.join(", ")), parameters.values)
    }
}

/// The parameters of a statement that is being written.
struct Parameters<'a> {
    values: Vec<Value<'a>>,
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

    /// Gives what stands for each column, and a table with a row for each submission: its `id`, `queue`,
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
        (names, format!("(SELECT queue, now, unnest(ids) AS id{arrays} FROM drawn) submitted"))
    }
}

/// Defines `drawn`, which has the new `ids`.
fn draw_ids(parameters: &mut Parameters, count: usize) -> String {
    let ids = format!("SELECT nextval('id_series') FROM generate_series(1, {})", parameters.bind(count));
    format!("drawn AS (SELECT queue, now, ARRAY({ids}) AS ids FROM home)")
}

fn insert_originals<'a>(parameters: &mut Parameters<'a>, columns: &'a [Vec<Value<'a>>; 4]) -> String {
    let ([chain, log, envelope, payload], table) = parameters.table(columns);
    format!(
        "originals AS (
            INSERT INTO submission (id, queue_id, received_at, outcome, chain_id, log, envelope, stored_payload)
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
            INSERT INTO body (message_id, envelope, stored_payload)
            SELECT id, {envelope}, {payload} FROM {table} WHERE {envelope} IS NOT NULL OR {payload} IS NOT NULL
        )"
    ))
}

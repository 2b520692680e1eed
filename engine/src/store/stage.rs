//! What a Dequeue stream leaves under its token before the hand-over: port messages, side effects, the log, and the bytes that go out.

use bytes::Bytes;

use super::compression::compress;
use super::leases::{Lease, find_leases};
use super::publish::{NewRow, Publisher};
use super::queues::Queues;
use super::salt::Salt;
use super::sql::values;
use super::tx::{Lock, Tx, index_key};
use super::{End, Settlement, Store, batches, conditions, effects, references, settle};
use crate::stream::{Output, SideEffect, Target};
use crate::{Envelope, Error, LeaseToken, Result};

pub(crate) struct Staging<'a> {
    pub token: LeaseToken,
    pub log: Option<&'a str>,
    pub ports: &'a [Output],
    pub delivered: &'a [Output],
    pub side_effects: &'a [(Target, SideEffect)],
}

impl Store {
    /// Gives an error for each whose token is stale. It makes that so where another message has taken one of the marks.
    pub fn stage(&self, stagings: &[Staging]) -> Result<Vec<Result<()>>> {
        self.write(|tx| {
            let leases = find_leases(tx, &stagings.iter().map(|staging| staging.token).collect::<Vec<_>>())?;
            let mut results = Vec::with_capacity(leases.len());
            for (lease, staging @ Staging { token, side_effects, .. }) in leases.into_iter().zip(stagings) {
                results.push(match lease {
                    Ok(lease) if effects::stage(tx, &lease, *token, side_effects)? => Ok(stage(tx, &lease, staging)?),
                    Ok(lease) => {
                        settle::settle(tx, &[Settlement { token: *token, end: End::Postpone, log: None }])?;
                        Err(Error::StaleToken(lease.id))
                    }
                    Err(stale) => Err(stale),
                });
            }
            Ok(results)
        })
    }
}

fn stage(tx: &mut Tx, lease: &Lease, Staging { log, ports, delivered, side_effects, .. }: &Staging) -> Result<()> {
    let envelopes = |outputs: &[Output]| outputs.iter().map(|output| output.envelope.to_json()).collect::<Vec<_>>();
    let texts = envelopes(ports);
    let rows = (0_i64..).zip(*ports).zip(&texts).map(|((ordinal, output), envelope)| {
        values![lease.id, ordinal, output.follower(), output.port.as_ref(), envelope, &output.payload[..]]
    });
    tx.insert(
        "staged",
        &["message_id", "ordinal", "member_id", "port", "envelope", "payload"],
        &rows.collect::<Vec<_>>(),
    )?;

    let texts = envelopes(delivered);
    let rows = (0_i64..).zip(*delivered).zip(&texts).map(|((ordinal, output), envelope)| {
        values![lease.id, lease.entries + 1, ordinal, &output.suffix, envelope, &output.payload[..]]
    });
    let columns = ["message_id", "entry", "ordinal", "suffix", "envelope", "payload"];
    tx.insert("delivered", &columns, &rows.collect::<Vec<_>>())?;

    let has_staged = !ports.is_empty() || !delivered.is_empty() || !side_effects.is_empty();
    let update = "UPDATE message SET has_staged = ?2, log = ?3 WHERE id = ?1";
    tx.change(update, &values![lease.id, has_staged, *log])
}

/// Makes messages of an acknowledged lease's port output.
pub(super) fn publish(tx: &mut Tx, lease: &Lease) -> Result<()> {
    let staged = tx.rows(
        "SELECT coalesce(member_id, message_id), port, envelope, payload FROM staged WHERE message_id = ?1 ORDER BY ordinal",
        &values![lease.id],
        |row| Ok((row.take::<i64>()?, row.take::<String>()?, row.take_json::<Envelope>()?, row.take::<Bytes>()?)),
    )?;
    if staged.is_empty() {
        return Ok(());
    }
    let salt = Salt::draw()?;
    let mut queues = Queues::default();
    let mut rows = Vec::with_capacity(staged.len());
    let submissions = batches::submissions_of_members(tx, lease.batch)?;
    let mut parents: Vec<i64> = staged.iter().map(|(parent, ..)| *parent).collect();
    parents.dedup();
    for (parent, port, envelope, payload) in staged {
        rows.push(NewRow {
            id: 0,
            queue: queues.of(tx, &envelope)?,
            submission: submissions.get(&parent).copied().unwrap_or(lease.submission),
            has_siblings: true,
            parent: Some(parent),
            port: Some(port),
            order_key: envelope.order_key.as_deref().map(|key| index_key(key).into_owned()),
            due_at: 0,
            size: payload.len(),
            references: references::of_envelope(&envelope),
            envelope: Some(salt.stored_text(&envelope)),
            payload: Some(compress(&payload, None)),
        });
    }
    tx.lock(rows.iter().filter_map(|row| Some(Lock::order_key(row.queue.id, row.order_key.as_ref()?))))?;
    let mut publisher = Publisher::default();
    for (id, row) in tx.sql.new_ids(rows.len())?.into_iter().zip(rows) {
        publisher.push(tx, NewRow { id, ..row })?;
    }
    publisher.flush(tx)?;
    conditions::note_arrivals(tx, queues.named())?;
    tx.change_for("UPDATE message SET has_siblings = 1 WHERE id IN ?1", &parents, &[])?;
    tx.change("DELETE FROM staged WHERE message_id = ?1", &values![lease.id])
}

/// What was to go out is kept only if the attempt gets an audit entry.
pub(super) fn discard(tx: &mut Tx, message: i64, entries: i64, has_entry: bool) -> Result<()> {
    if !has_entry {
        tx.change("DELETE FROM delivered WHERE message_id = ?1 AND entry > ?2", &values![message, entries])?;
    }
    tx.change("DELETE FROM staged_effects WHERE message_id = ?1", &values![message])?;
    tx.change("DELETE FROM staged WHERE message_id = ?1", &values![message])
}

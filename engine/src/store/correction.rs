//! Puts new messages in the place of one, within its submission and in one transaction.

use foldhash::HashMap;

use super::audit::{self, NewEntry};
use super::batches::IN_BATCH;
use super::effects::{Effects, Subject};
use super::publish::{NewRow, Publisher};
use super::queues::Queues;
use super::replay::{Scope, Superseded, supersede};
use super::salt::Salt;
use super::sql::values;
use super::submit::{Submission, lock_order_keys};
use super::tx::{Tx, index_key};
use super::{Actor, Store, conditions, marks, references};
use crate::rules::ERROR_PORT;
use crate::stream::{SideEffect, Target};
use crate::{Enqueued, Error, Event, QueuedMessage, Replayed, Result};

pub(super) fn corrected_as(tx: &mut Tx, message: i64) -> Result<Option<i64>> {
    Ok(tx.row("SELECT corrected_as FROM message WHERE id = ?1", &values![message], |row| row.take())?.flatten())
}

/// Refuses a message whose place something else has taken. Gives its submission.
fn check(tx: &mut Tx, id: i64, lock: &str) -> Result<i64> {
    // The submission is locked first, as a replay does it.
    let select = format!(
        "SELECT id, replayed_as FROM submission WHERE id = (SELECT submission_id FROM message WHERE id = ?1){lock}"
    );
    let submission = tx.row(&select, &values![id], |row| Ok((row.take::<i64>()?, row.take::<Option<i64>>()?)))?;
    let select = format!("SELECT state = 'done', corrected_as FROM message WHERE id = ?1{lock}");
    let message = tx.row(&select, &values![id], |row| Ok((row.take::<bool>()?, row.take::<Option<i64>>()?)))?;
    match submission.zip(message).ok_or_else(|| Error::no_message(id))? {
        (_, (_, Some(new))) => Err(Error::Invalid(format!("message {id} was already corrected, as message {new}"))),
        ((_, Some(new)), (true, _)) => Err(Error::Invalid(format!(
            "the submission of message {id} was replayed; correct submission {new} instead"
        ))),
        ((submission, _), _) => Ok(submission),
    }
}

impl Store {
    /// Refuses what [`Store::correct`] would refuse as things stand, and gives what it would cancel and repeat.
    pub fn prepare_correction(&self, id: i64) -> Result<Superseded> {
        let submission = self.read(|tx| check(tx, id, ""))?;
        self.find_superseded(submission, Scope::Message(id))
    }

    /// Stores the outputs and side effects of `new`, which has at least one output, as children of the message.
    pub fn correct(&self, actor: &Actor, id: i64, new: &mut Submission) -> Result<Replayed> {
        self.write_as(actor, |tx| {
            let submission = check(tx, id, " FOR UPDATE")?;
            new.replay_of = Some(submission);
            let mut refusals = [None];
            marks::check(tx, std::slice::from_mut(new), &mut refusals)?;
            refusals[0].take().map_or(Ok(()), Err)?;
            let mut queues = Queues::default();
            lock_order_keys(tx, std::slice::from_mut(new), &mut queues)?;
            let ids = tx.sql.new_ids(new.outputs.len())?;

            // The correction is no duplicate of the message, and the answer that is due is now due for it.
            for update in [
                "UPDATE message SET corrected_as = ?2, has_siblings = 1 WHERE id = ?1",
                "UPDATE expectation SET message_id = ?2 WHERE message_id = ?1 AND state IN ('open', 'overdue')",
            ] {
                tx.change(update, &values![id, ids[0]])?;
            }
            let update = "UPDATE mark SET message_id = ?2 WHERE submission_id = ?3 AND message_id = ?1";
            tx.change(update, &values![id, ids[0], submission])?;
            let select =
                "SELECT due_at FROM message WHERE id = ?1 AND state = 'waiting' AND attempts = 0 AND due_at < ?2";
            let delayed_until = tx.row(select, &values![id, IN_BATCH], |row| row.take())?.unwrap_or(0);
            let Superseded { cancelled, delivered } = supersede(tx, submission, Scope::Message(id), false)?;

            let (messages, rejected) = publish(tx, &mut queues, (submission, id), new, &ids, delayed_until)?;
            let enqueued = Enqueued { submission, messages, ..Enqueued::default() };
            Ok(Replayed { enqueued, cancelled, delivered, rejected, withheld_ports: Vec::new() })
        })
    }
}

/// Gives the messages, and how many of them went to an `error` port.
fn publish(
    tx: &mut Tx,
    queues: &mut Queues,
    (submission, parent): (i64, i64),
    new: &mut Submission,
    ids: &[i64],
    due_at: i64,
) -> Result<(Vec<QueuedMessage>, u64)> {
    let salt = Salt::draw()?;
    let mut publisher = Publisher::default();
    let mut messages = Vec::new();
    let mut by_suffix = HashMap::default();
    let mut rejected = 0;
    new.outputs.for_each(|output| {
        let id = ids[messages.len()];
        let queue = queues.of(tx, &output.envelope)?;
        messages.push(QueuedMessage { id, queue: queue.name.name.as_str().into() });
        by_suffix.insert(output.suffix.clone(), (id, queue.clone()));
        rejected += u64::from(output.port.as_deref() == Some(ERROR_PORT));
        let row = NewRow {
            id,
            queue,
            submission,
            has_siblings: true,
            parent: Some(parent),
            port: output.port.clone(),
            order_key: output.envelope.order_key.as_deref().map(|key| index_key(key).into_owned()),
            due_at,
            size: output.payload.len(),
            references: references::of_envelope(&output.envelope),
            envelope: Some(salt.stored_text(&output.envelope)),
            payload: Some(super::compression::compress(&output.payload, None)),
        };
        publisher.push(tx, row)
    })?;
    publisher.flush(tx)?;
    tx.change_for("UPDATE message SET entries = 1 WHERE id IN ?1", ids, &[])?;
    let entry = |id: &i64| NewEntry {
        chain: new.chain,
        log: new.log.as_deref(),
        ..NewEntry::by_operator(*id, 1, 0, Event::Corrected)
    };
    audit::record(tx, ids.iter().map(entry))?;

    let home = queues.of(tx, &new.envelope)?;
    let whole = Subject { queue: &home, submission, id: ids[0], is_dequeue: false };
    let mut effects = Effects::default();
    for (target, side_effect) in &new.side_effects {
        let subject = match target {
            Target::Output(suffix) => by_suffix.get(suffix).map(|(id, queue)| Subject { queue, id: *id, ..whole }),
            _ => None,
        };
        effects.add(subject.unwrap_or(whole), side_effect.clone());
    }
    // The correction is found by all that its message is.
    for (_, name, value) in references::read(tx, &[parent])? {
        effects.add(whole, SideEffect::Reference { name, value });
    }
    effects.write(tx)?;
    conditions::note_arrivals(tx, queues.named())?;
    Ok((messages, rejected))
}

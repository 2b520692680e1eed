//! Stores submissions to one queue that each gave one message, with no order key, sender's id, reference or side effect.

use std::sync::Arc;

use super::insertion::Columns;
use crate::clock::millis;
use crate::store::publish::{MAX_BYTES, MAX_ROWS};
use crate::store::salt::Salt;
use crate::store::sql::{Row, Value};
use crate::store::submit::{EnvelopeTexts, changed_envelope};
use crate::store::{Store, Submission};
use crate::stream::Output;
use crate::{Enqueued, QueueName, QueuedMessage, Result};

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
            envelope.value_chain == queue.value_chain
                && envelope.queue == queue.name
                && envelope.order_key.is_none()
                && envelope.references.is_empty()
        });
        let needs_no_receipt = submission.envelope.id.is_none() && submission.replay_of.is_none();
        (is_plain && needs_no_receipt && submission.side_effects.is_empty() && bytes <= MAX_BYTES).then_some(output)
    };
    (submissions.len() <= MAX_ROWS).then(|| submissions.iter().map(output).collect())?
}

impl Store {
    /// None if they are not of that kind or name a queue that is new, or if the rules are no longer of this `generation`.
    pub fn submit_express(
        &self,
        submissions: &[Submission],
        generation: Option<i64>,
    ) -> Result<Option<Vec<Result<Enqueued>>>> {
        let Some(first) = submissions.first().filter(|_| self.has_express()) else { return Ok(None) };
        let queue = QueueName { value_chain: first.envelope.value_chain, name: first.envelope.queue.clone() };
        let Some(outputs) = only_outputs(submissions, &queue) else { return Ok(None) };

        let salt = Salt::draw()?;
        let texts = EnvelopeTexts::of(submissions, salt);
        let changes: Vec<_> = (submissions.iter().zip(&outputs))
            .map(|(each, output)| (changed_envelope(&each.envelope, output, salt), &each.compressed().only_body))
            .collect();
        let columns = Columns {
            originals: [
                column(submissions.iter().map(|each| each.chain)),
                column(submissions.iter().map(|each| each.log.as_ref())),
                column(texts.iter()),
                column(submissions.iter().map(|each| &each.compressed().original[..])),
            ],
            messages: [
                column(outputs.iter().map(|output| output.payload.len())),
                column(submissions.iter().map(|each| (!each.delay.is_zero()).then(|| millis(each.delay)))),
                column(changes.iter().map(|(envelope, payload)| envelope.is_some() || payload.is_some())),
            ],
            bodies: [
                column(changes.iter().map(|(envelope, _)| envelope.as_ref())),
                column(changes.iter().map(|(_, payload)| payload.as_deref())),
            ],
        };

        let name = Arc::<str>::from(queue.name.as_str());
        let result = |&id: &i64| {
            let messages = vec![QueuedMessage { id, queue: name.clone() }];
            Ok(Enqueued { submission: id, messages, ..Enqueued::default() })
        };
        self.express(|tx, now| {
            let (statement, parameters) = columns.statement(&queue, generation, now);
            let read = |row: &mut Row| Ok(row.take::<&[i64]>()?.iter().map(result).collect::<Vec<_>>());
            Ok(tx.row(&statement, &parameters, read)?.inspect(|_| tx.wake(&queue)))
        })
    }
}

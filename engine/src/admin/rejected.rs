//! Takes a record that went to an `error` port back to the Enqueue rule that failed it.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use message_transform_api::Level;

use crate::queue::Inner;
use crate::rules::{ERROR_PORT, Ports};
use crate::runner::Plan;
use crate::stream::{Job, Output};
use crate::{Envelope, Error, MessageDetails, MessageFilter, Result, Stage};

/// A stream that starts at that rule.
pub(super) struct Resumption {
    pub job: Job,
    /// The record's line, if the job's payload has the file's header before it.
    line: Option<u64>,
}

impl Resumption {
    pub fn of(engine: &Inner, plan: &Plan, message: &MessageDetails, corrected: Bytes) -> Result<Self> {
        let MessageDetails { summary, payload, submission, .. } = message;
        let refuse = |why: &str| {
            let (id, submission) = (summary.id, summary.submission);
            Error::Invalid(format!("message {id} cannot be corrected alone: {why}; correct submission {submission}"))
        };
        let failed = summary.envelope.skip_rules.last();
        let position = plan.rules.iter().position(|rule| Some(&rule.id) == failed);
        let position = position.ok_or_else(|| refuse("the rule that failed it has been deleted"))?;
        if let (Stage::Dequeue, Some(parent)) = (plan.rules[position].definition.stage, summary.parent) {
            return Err(Error::Invalid(format!(
                "a Dequeue rule failed it, so correct message {parent}, which it came from"
            )));
        }
        let envelope = before_rejection(plan, position as u32, &summary.envelope, &submission.summary.envelope)
            .ok_or_else(|| {
                refuse("its routing keys no longer lead to the rule that failed it and the ones after that")
            })?;

        // A reader rejects a record as it stands in the file, and cannot read it again without the header.
        let file = &submission.original;
        let line = summary.envelope.line.filter(|line| starts_alike(&file[line_start(file, *line)..], payload));
        let payload = match line {
            None => corrected,
            Some(_) if corrected.contains(&0) => {
                return Err(Error::Invalid(
                    "the correction has NUL bytes, as UTF-16 does: use the file's encoding".into(),
                ));
            }
            Some(_) if str::from_utf8(file).is_err() && !corrected.is_ascii() && str::from_utf8(&corrected).is_ok() => {
                return Err(Error::Invalid(
                    "the correction is UTF-8 and the file was not: use the file's encoding".into(),
                ));
            }
            Some(line) => {
                let first = engine.store.messages(&MessageFilter::of([summary.submission]))?.pop();
                let first = first.and_then(|it| it.envelope.line).filter(|first| *first <= line);
                let first = first
                    .ok_or_else(|| refuse("the file's first record, which marks the end of its header, is not kept"))?;
                // Readers pass over empty lines, and the record keeps its number.
                let gap = vec![line_end(file); (line - first) as usize];
                // An editor may have added a byte order mark, which within the file would become part of a value.
                let record = corrected.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&corrected);
                engine.within_limit([&file[..line_start(file, first)], &gap, record].concat())?
            }
        };
        let job = Job {
            envelope: Arc::new(envelope),
            payload,
            submission: Some(summary.submission),
            attempt: 1,
            now: engine.store.local_now(),
            // A submission has the id of its first message, and its replay must not share this salt.
            salt: engine.replay_salt(-summary.id),
            ..Job::default()
        };
        Ok(Self { job, line })
    }

    /// The outputs that came of the record, unless the correction has mended nothing.
    pub fn own_outputs(&self, mut outputs: Vec<Output>) -> Result<Vec<Output>, String> {
        outputs.retain(|it| it.envelope.line.zip(self.line).is_none_or(|(own, record)| own >= record));
        let lines: BTreeSet<u64> = outputs.iter().filter_map(|it| it.envelope.line).collect();
        if self.line.is_some() && lines.len() > 1 {
            return Err(format!("the correction has {} records: give the one alone, without a header", lines.len()));
        }
        if outputs.iter().any(|it| it.port.as_deref() != Some(ERROR_PORT)) {
            return Ok(outputs);
        }
        Err(match outputs.first().and_then(|it| it.envelope.statuses.last()) {
            Some(status) => format!("the correction fails too: {}", status.text),
            None => "the rules make no message of the correction".to_owned(),
        })
    }
}

/// The record's envelope as it came to the rule at `position`, which is then the first to match it.
fn before_rejection(plan: &Plan, position: u32, rejected: &Envelope, original: &Envelope) -> Option<Envelope> {
    let mut envelope = Envelope { skip_rules: Vec::new(), source: original.source.clone(), ..rejected.clone() };
    let ports = Ports::parse(plan.rules[position as usize].definition.ports.as_deref()).ok()?;
    ports.get(ERROR_PORT)?.undo(&mut envelope, original);
    envelope.statuses.retain(|status| status.severity < Level::Error && status.code != "RECORD_FAILED");
    // It may have changed the keys that it was matched by. With Rematch, those choose none of the later rules.
    let rule = &plan.rules[position as usize].definition;
    for (key, value) in rule.keys.iter().filter(|_| rule.rematch) {
        envelope.keys.set(key, value).ok()?;
    }
    let passed = plan.matches(Stage::Enqueue, &envelope).into_iter().filter(|at| *at < position);
    envelope.skip_rules = passed.map(|at| plan.rules[at as usize].id).collect();

    // Without a Rematch it was the original's keys that chose the rules, and a class may have changed them since.
    let chain = plan.next_rules(Stage::Enqueue, None, &envelope);
    let whole = plan.next_rules(Stage::Enqueue, None, original);
    let is_same = match plan.ending_rematch(&whole) {
        Some(rematch) if rematch < position => true,
        _ => whole.iter().filter(|at| **at >= position).eq(&chain),
    };
    (is_same && chain.first() == Some(&position)).then_some(envelope)
}

fn line_end(file: &[u8]) -> u8 {
    if file.contains(&b'\n') { b'\n' } else { b'\r' }
}

/// Lines count from 1.
fn line_start(file: &[u8], line: u64) -> usize {
    let end = line_end(file);
    file.split_inclusive(|byte| *byte == end).take(line.saturating_sub(1) as usize).map(<[u8]>::len).sum()
}

/// Whether two texts have the same first line. Only ASCII is compared, since a reader has decoded one of them.
fn starts_alike(one: &[u8], other: &[u8]) -> bool {
    fn first_line(text: &[u8]) -> impl Iterator<Item = &u8> {
        text.iter().take_while(|byte| !b"\r\n".contains(byte)).filter(|byte| byte.is_ascii())
    }
    first_line(one).eq(first_line(other))
}

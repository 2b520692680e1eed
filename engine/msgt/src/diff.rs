//! What differs between two messages, in words that hold for the terminal and the console alike.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::time::{Duration, Instant};

use message_transform::{Envelope, OutputMessage, Prediction, StepTrace, Stop};
use message_transform_api::{Json, Path, Segment};
use serde::Serialize;
use similar::{Algorithm, DiffTag};

use crate::print::output::count;

/// After this a diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(500);
/// A text of one line that is longer than this is compared by its segments or elements.
const LONG_LINE: usize = 100;

/// One thing that was added, removed or changed.
#[derive(Debug, PartialEq, Serialize)]
pub struct Change {
    /// A path, a line or a field of the envelope. Empty for the whole payload.
    pub place: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Change {
    fn new(place: impl ToString, before: Option<impl ToString>, after: Option<impl ToString>) -> Self {
        Self {
            place: place.to_string(),
            before: before.map(|it| it.to_string()),
            after: after.map(|it| it.to_string()),
        }
    }

    /// The same change, in one message of several.
    pub fn within(self, message: &str) -> Self {
        let place = [message, &self.place].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ");
        Self { place, ..self }
    }
}

/// The positions at which two lists differ, with those that replace each other side by side.
pub fn unequal<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<(Option<usize>, Option<usize>)> {
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + PATIENCE));
    let edits = operations.iter().map(|operation| operation.as_tag_tuple()).filter(|(tag, ..)| *tag != DiffTag::Equal);
    edits
        .flat_map(|(_, mut old, mut new)| (0..old.len().max(new.len())).map(move |_| (old.next(), new.next())))
        .collect()
}

/// A payload as text, or its size where it is none.
pub fn text_of(payload: &[u8]) -> String {
    str::from_utf8(payload).map_or_else(|_| format!("({} of binary data)", count(payload.len(), "byte")), str::to_owned)
}

/// A payload as JSON, with its numbers as they are spelt.
pub fn json_of(payload: &[u8]) -> Option<Json> {
    str::from_utf8(payload).ok()?.trim_start_matches('\u{feff}').parse().ok()
}

/// Empty only if the bytes are the same.
pub fn payloads(before: &[u8], after: &[u8]) -> Vec<Change> {
    let mut changes = Vec::new();
    if before == after {
        return changes;
    }
    match (json_of(before), json_of(after), str::from_utf8(before), str::from_utf8(after)) {
        (Some(before), Some(after), ..) => values(&mut Vec::new(), Some(&before), Some(&after), &mut changes),
        (None, None, Ok(before), Ok(after)) => changes = texts(before, after),
        _ => {}
    }
    // Another format, or the same values in another order or layout.
    if changes.is_empty() {
        changes.push(Change::new("", Some(text_of(before)), Some(text_of(after))));
    }
    changes
}

fn values(path: &mut Vec<Segment>, before: Option<&Json>, after: Option<&Json>, changes: &mut Vec<Change>) {
    let mut descend = |segment, before, after| {
        path.push(segment);
        values(path, before, after, changes);
        path.pop();
    };
    match (before, after) {
        (Some(Json::Object(old)), Some(Json::Object(new))) => {
            let mut unseen: HashMap<&String, &Json> = new.iter().map(|(key, value)| (key, value)).collect();
            for (key, value) in old {
                descend(Segment::Key(key.clone()), Some(value), unseen.remove(key));
            }
            for (key, value) in new.iter().filter(|(key, _)| unseen.contains_key(key)) {
                descend(Segment::Key(key.clone()), None, Some(value));
            }
        }
        (Some(Json::Array(old)), Some(Json::Array(new))) => {
            let spelt = |elements: &[Json]| elements.iter().map(Json::to_string).collect::<Vec<_>>();
            let pairs = match old.len() == new.len() {
                true => (0..old.len()).map(|at| (Some(at), Some(at))).collect(),
                false => unequal(&spelt(old), &spelt(new)),
            };
            for (from, to) in pairs {
                descend(
                    Segment::Index(to.or(from).unwrap_or(0) as u32),
                    from.map(|at| &old[at]),
                    to.map(|at| &new[at]),
                );
            }
        }
        _ if before == after => {}
        _ if path.is_empty() => changes.push(Change::new("", before, after)),
        _ => changes.push(Change::new(path.iter().cloned().collect::<Path>(), before, after)),
    }
}

fn texts(before: &str, after: &str) -> Vec<Change> {
    let is_one_line = [before, after].iter().all(|text| text.len() > LONG_LINE && !text.trim_end().contains('\n'));
    let (unit, ends): (_, &[char]) = if is_one_line { ("part", &['~', '\'', '>']) } else { ("line", &['\n']) };
    let [old, new] = [before, after].map(|text| text.split_inclusive(ends).collect::<Vec<_>>());
    let change = |(from, to): (Option<usize>, Option<usize>)| {
        let pair = [from.map(|at| old[at]), to.map(|at| new[at])];
        let bare = pair.map(|line| line.map(|line| line.trim_end_matches(['\r', '\n'])));
        let [before, after] = if bare[0] == bare[1] { pair } else { bare };
        Change::new(format!("{unit} {}", to.or(from).unwrap_or(0) + 1), before, after)
    };
    unequal(&old, &new).into_iter().map(change).collect()
}

/// What a class can change in an envelope, by name. The queue is left to the caller.
fn entries(envelope: &Envelope) -> BTreeMap<String, String> {
    let Envelope { sender, id, order_key, type_name, file_name, output_path, keys, metadata, statuses, .. } = envelope;
    let named = [
        ("sender", sender),
        ("id", id),
        ("order_key", order_key),
        ("type_name", type_name),
        ("file_name", file_name),
        ("output_path", output_path),
    ];
    (named.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.clone()?))))
        .chain(keys.iter().map(|(key, value)| (key.name().to_owned(), value.to_owned())))
        .chain(metadata.iter().map(|(name, value)| (format!("metadata {name}"), value.clone())))
        .chain(
            (1..)
                .zip(statuses)
                .map(|(at, status)| (format!("status {at}"), format!("{:?}: {status}", status.severity))),
        )
        .collect()
}

/// The changes in the payload, and then those in the envelope, whose places start with `$`.
pub fn messages(before: &OutputMessage, after: &OutputMessage) -> Vec<Change> {
    let (old, new) = (entries(&before.envelope), entries(&after.envelope));
    let names: BTreeSet<&String> =
        old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name)).collect();
    let in_envelope = names.into_iter().map(|name| Change::new(format!("${name}"), old.get(name), new.get(name)));
    payloads(before.payload(), after.payload()).into_iter().chain(in_envelope).collect()
}

/// A message that left a rule.
pub struct Passage<'a> {
    pub output: &'a OutputMessage,
    /// Absent where it is one of several made from one, or its source was not kept.
    pub changes: Option<Vec<Change>>,
}

/// For each step of a stream, what left it and how that differs from what came in.
pub fn passages<'a>(input: &'a OutputMessage, steps: &'a [StepTrace]) -> Vec<Vec<Passage<'a>>> {
    let mut inputs = vec![input];
    let mut has_rematched = false;
    let of_step = |step: &'a StepTrace| {
        let onward: Vec<&OutputMessage> = step.outputs.iter().filter(|output| output.port.is_none()).collect();
        let is_child =
            |child: &OutputMessage, of: &OutputMessage| child.id.rsplit_once('.').is_some_and(|(id, _)| id == of.id);
        let passage = |output: &'a OutputMessage| {
            let is_successor = |of: &OutputMessage| {
                let heirs = onward.iter().filter(|other| other.id == of.id || is_child(other, of));
                output.port.is_none() && is_child(output, of) && heirs.count() == 1
            };
            let source = inputs.iter().rfind(|input| input.id == output.id || is_successor(input));
            Passage { output, changes: source.map(|source| messages(source, output)) }
        };
        let passages = step.outputs.iter().map(passage).collect();
        // Behind a Rematch a message may pass rules by, so it may come from any earlier one.
        if has_rematched {
            inputs.extend(onward);
        } else {
            inputs = onward;
        }
        has_rematched |= step.rule.definition.rematch;
        passages
    };
    steps.iter().map(of_step).collect()
}

/// What to call the message at a position among `most` in a queue, which is named unless it is `home`.
pub fn message_label(home: &str, queue: &str, at: usize, most: usize) -> String {
    match (queue == home, most > 1) {
        (true, false) => String::new(),
        (true, true) => format!("message {}", at + 1),
        (false, false) => queue.to_owned(),
        (false, true) => format!("{queue}, message {}", at + 1),
    }
}

/// The changes between two payloads, either of which may be missing.
pub fn optional_payloads(before: Option<&[u8]>, after: Option<&[u8]>) -> Vec<Change> {
    match (before, after) {
        (Some(before), Some(after)) => payloads(before, after),
        _ => vec![Change::new("", before.map(text_of), after.map(text_of))],
    }
}

pub fn deliveries_by_queue(prediction: &Prediction) -> BTreeMap<&str, Vec<&OutputMessage>> {
    let mut queues = BTreeMap::<_, Vec<_>>::new();
    prediction.deliveries.iter().for_each(|message| queues.entry(&*message.envelope.queue).or_default().push(message));
    queues
}

/// How the outcomes of a submission to the queue `home` differ: first its failures, then what consumers get.
pub fn predictions(home: &str, before: &Prediction, after: &Prediction) -> Vec<Change> {
    let stops = |of: &Prediction| {
        let text = |Stop { fate, stage, queue, reason, .. }: &Stop| match queue.name == home {
            true => format!("{fate} on {stage}: {reason}"),
            false => format!("{fate} on {stage} in {}: {reason}", queue.name),
        };
        of.stops.iter().map(text).collect::<Vec<_>>()
    };
    let (old, new) = (stops(before), stops(after));
    let stop =
        |(from, to): (Option<usize>, Option<usize>)| Change::new("", from.map(|at| &old[at]), to.map(|at| &new[at]));
    let mut changes: Vec<Change> = unequal(&old, &new).into_iter().map(stop).collect();

    let (old, new) = (deliveries_by_queue(before), deliveries_by_queue(after));
    for queue in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&old, &new].map(|side| side.get(queue).map_or(&[][..], Vec::as_slice));
        let [old_keys, new_keys] =
            [old, new].map(|side| side.iter().map(|it| (it.payload(), entries(&it.envelope))).collect::<Vec<_>>());
        for (from, to) in unequal(&old_keys, &new_keys) {
            let label = message_label(home, queue, to.or(from).unwrap_or(0), old.len().max(new.len()));
            let found = match (from.map(|at| old[at]), to.map(|at| new[at])) {
                (Some(before), Some(after)) => messages(before, after),
                (before, after) => {
                    optional_payloads(before.map(OutputMessage::payload), after.map(OutputMessage::payload))
                }
            };
            changes.extend(found.into_iter().map(|change| change.within(&label)));
        }
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(before: impl AsRef<[u8]>, after: impl AsRef<[u8]>) -> Vec<String> {
        let side = |side: Option<String>| side.unwrap_or("none".to_owned());
        let tell = |Change { place, before, after }| format!("{place}: {} > {}", side(before), side(after));
        payloads(before.as_ref(), after.as_ref()).into_iter().map(tell).collect()
    }

    #[test]
    fn json_is_compared_by_path_and_numbers_by_their_spelling() {
        let before = r#"{"net":12.50,"a.b":null,"lines":[{"n":1},{"n":2},{"n":3}],"big":0.12345678901234567891}"#;
        let after = r#"{"net":12.5,"lines":[{"n":1},{"n":3}],"big":0.12345678901234567892,"new":{}}"#;
        let wanted = [
            "net: 12.50 > 12.5",
            r#"["a.b"]: null > none"#,
            r#"lines[1]: {"n":2} > none"#,
            "big: 0.12345678901234567891 > 0.12345678901234567892",
            "new: none > {}",
        ];
        assert_eq!(told(before, after), wanted);
    }

    #[test]
    fn text_is_compared_by_line_or_by_segment() {
        assert_eq!(told("a\nb\nc\n", "a\nB\nc\r\nd"), ["line 2: b > B", "line 3: c\n > c\r\n", "line 4: none > d"]);
        let edi = |quantity| format!("{}PO1*{quantity}~SE*9~", "N1*BY*Acme~".repeat(10));
        assert_eq!(told(edi(5), edi(50)), ["part 11: PO1*5~ > PO1*50~"]);
    }

    #[test]
    fn unequal_bytes_always_show() {
        let deep = "[".repeat(100_000) + &"]".repeat(100_000);
        let payloads: [&[u8]; 8] = [
            b"",
            b"\n",
            br#"{"a":1,"b":2}"#,
            br#"{"b":2,"a":1}"#,
            br#"{"a": 1,"b":2}"#,
            b"\xff",
            b"\xfe",
            deep.as_bytes(),
        ];
        for one in payloads {
            payloads.iter().for_each(|other| assert_eq!(told(one, other).is_empty(), one == *other));
        }
    }
}

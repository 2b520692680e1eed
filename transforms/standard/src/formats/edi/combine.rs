//! Puts the transactions of several messages into as few interchanges and groups as their headers allow.

use indexmap::IndexMap;

use super::control;
use super::segment::Segment;
use super::standard::{Level, Role, Standard};

/// A transaction's segments, and which message it came from.
type Transaction = (usize, Vec<Segment>);

struct Interchange {
    /// The header, with the segments that extend it.
    headers: Vec<Segment>,
    groups: IndexMap<String, (Option<Segment>, Vec<Transaction>)>,
}

pub(super) struct Combiner {
    standard: Standard,
    /// Whether the control numbers are replaced, so that they keep no envelopes apart.
    renumbers: bool,
    interchanges: IndexMap<String, Interchange>,
}

/// Whether they are nothing but transactions in interchanges.
pub(super) fn can_combine(standard: Standard, segments: &[Segment]) -> bool {
    let (mut innermost, mut has_group, mut has_transaction) = (None, false, false);
    let fits = segments.iter().all(|segment| {
        let outer = innermost;
        match standard.role(&segment.tag) {
            Role::Opens(level) => {
                innermost = Some(level);
                has_group = level == Level::Group || has_group && level == Level::Transaction;
                has_transaction |= level == Level::Transaction;
                level == Level::Interchange || outer.is_some() && (has_group || standard == Standard::Edifact)
            }
            Role::Closes(level) => {
                has_group &= level == Level::Transaction;
                innermost = [None, Some(Level::Interchange), Some(Level::Group)][level as usize];
                outer >= Some(level)
            }
            Role::Data => {
                outer == Some(Level::Transaction) || standard.header_extensions().contains(&segment.tag.as_str())
            }
            Role::Receipt => false,
        }
    });
    fits && has_transaction
}

impl Combiner {
    pub fn new(standard: Standard, renumbers: bool) -> Self {
        Self { standard, renumbers, interchanges: IndexMap::new() }
    }

    /// The time does not count: the first message has its way.
    fn identity(&self, header: &Segment) -> String {
        format!("{} {:?}", control::identity(self.standard, header, !self.renumbers), header.delimiters)
    }

    /// The segments must be such as [`can_combine`] allows.
    pub fn add(&mut self, message: usize, segments: Vec<Segment>) {
        let (standard, mut segments) = (self.standard, segments.into_iter().peekable());
        let (mut headers, mut group) = (Vec::new(), None);
        while let Some(segment) = segments.next() {
            match standard.role(&segment.tag) {
                Role::Opens(Level::Interchange) => (headers, group) = (vec![segment], None),
                Role::Opens(Level::Group) => group = Some(segment),
                Role::Closes(Level::Group) => group = None,
                Role::Opens(Level::Transaction) => {
                    let body = std::iter::from_fn(|| segments.next_if(|next| standard.role(&next.tag) == Role::Data));
                    let transaction = [segment].into_iter().chain(body).collect();
                    // An EDIFACT interchange has either groups or messages.
                    let identity = headers
                        .iter()
                        .map(|header| self.identity(header))
                        .chain([group.is_some().to_string()])
                        .collect();
                    let of_group = group.as_ref().map(|header| self.identity(header)).unwrap_or_default();
                    let new = || Interchange { headers: headers.clone(), groups: IndexMap::new() };
                    let groups = &mut self.interchanges.entry(identity).or_insert_with(new).groups;
                    groups
                        .entry(of_group)
                        .or_insert_with(|| (group.clone(), Vec::new()))
                        .1
                        .push((message, transaction));
                }
                Role::Data => headers.push(segment),
                _ => {}
            }
        }
    }

    /// Each interchange without its trailers, and the message that each of its transactions came from.
    pub fn finish(self) -> impl Iterator<Item = (Vec<Segment>, Vec<usize>)> {
        let control = self.standard.envelope(Level::Transaction).control;
        self.interchanges.into_values().map(move |Interchange { headers: mut segments, groups }| {
            let mut messages = Vec::new();
            for (header, transactions) in groups.into_values() {
                segments.extend(header);
                for (position, (message, mut transaction)) in (1..).zip(transactions) {
                    transaction[0].set(control, u64::to_string(&position).as_str());
                    segments.extend(transaction);
                    messages.push(message);
                }
            }
            (segments, messages)
        })
    }
}

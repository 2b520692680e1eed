//! The items that a source has read and the queue has not yet taken, with the waits of those that failed for now.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use message_transform::{Error, NewMessage};

use crate::{Incoming, Outcome};

const MOST_ITEMS: usize = 10_000;
const MOST_BYTES: usize = 16 << 20;

/// An item with what its source needs to let go of it.
pub struct Item<T> {
    /// See [`Incoming::id`].
    pub id: String,
    /// What the log calls it.
    pub name: String,
    /// The submission, or why the item has to stay where it is.
    pub message: Result<NewMessage, String>,
    /// The length of its payload.
    pub size: usize,
    /// The source's own.
    pub tag: T,
}

#[derive(Default)]
enum Wait {
    #[default]
    None,
    Retry(Instant, String),
    /// It has an order key, and waits for all before it.
    Turn,
}

/// It keeps the order of arrival.
pub struct Backlog<T> {
    entries: VecDeque<(Item<T>, Wait)>,
    bytes: usize,
    /// The places of those that were offered last.
    offered: Vec<usize>,
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), bytes: 0, offered: Vec::new() }
    }
}

/// Refuses an item that the engine would refuse without journalling it, so that its source does not let go of it.
pub fn check_size(size: usize, max_payload: usize) -> Result<(), String> {
    let why = || format!("its {size} bytes are over the limit of {max_payload}: raise --max-payload");
    (size <= max_payload).then_some(()).ok_or_else(why)
}

impl<T> Backlog<T> {
    /// Adds one, even if it is full.
    pub fn push(&mut self, item: Item<T>) {
        self.bytes += item.size;
        self.entries.push_back((item, Wait::None));
    }

    /// Has these in place of its own. Those that it had already keep their waits.
    pub fn replace(&mut self, items: impl IntoIterator<Item = Item<T>>) {
        let old = std::mem::take(self).entries;
        let mut waits: HashMap<_, _> = old.into_iter().map(|(item, wait)| (item.id, wait)).collect();
        items.into_iter().for_each(|item| self.push(item));
        self.entries.iter_mut().for_each(|(item, wait)| *wait = waits.remove(&item.id).unwrap_or_default());
    }

    /// Forgets items. It must not come between an offer and its settlement.
    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.entries.retain(|(item, _)| keep(&item.tag));
        self.bytes = self.entries.iter().map(|(item, _)| item.size).sum();
    }

    /// Whether the source should stop reading.
    pub fn is_full(&self) -> bool {
        self.entries.len() >= MOST_ITEMS || self.bytes >= MOST_BYTES
    }

    /// Those of all its items, oldest first.
    pub fn tags(&self) -> impl ExactSizeIterator<Item = &T> {
        self.entries.iter().map(|(item, _)| &item.tag)
    }

    /// The places of those that may be offered, and whether each overtakes another.
    fn due(&self) -> impl Iterator<Item = (usize, bool)> {
        let (now, mut overtakes) = (Instant::now(), false);
        self.entries.iter().enumerate().filter_map(move |(at, (_, wait))| {
            let waits = match wait {
                Wait::None => false,
                Wait::Retry(until, _) => *until > now,
                Wait::Turn => overtakes,
            };
            overtakes |= waits;
            (!waits).then_some((at, overtakes))
        })
    }

    /// How many items an offer could have.
    pub fn count_due(&self) -> usize {
        self.due().count()
    }

    /// For [`Source::poll`](crate::Source::poll).
    pub fn offer(&mut self, max: usize) -> Vec<Incoming> {
        let incoming = |(at, overtakes): (usize, bool)| {
            let Item { id, name, message, .. } = &self.entries[at].0;
            let message = message.clone().map_err(Error::Invalid);
            (at, Incoming { id: id.clone(), name: name.clone(), message, overtakes })
        };
        let (offered, items) = self.due().take(max).map(incoming).unzip();
        self.offered = offered;
        items
    }

    /// Takes out and gives the items that the source may let go of, oldest first. A second call gives none.
    pub fn settle(&mut self, outcomes: &[Outcome]) -> Vec<Item<T>> {
        let mut ended = Vec::new();
        for (at, outcome) in std::mem::take(&mut self.offered).into_iter().zip(outcomes) {
            let at = at - ended.len();
            match outcome {
                Outcome::Stored { .. } | Outcome::Refused { .. } => {
                    ended.extend(self.entries.remove(at).map(|it| it.0))
                }
                Outcome::Retry { after, reason } => {
                    self.entries[at].1 = Wait::Retry(Instant::now() + *after, reason.clone())
                }
                Outcome::OutOfOrder => self.entries[at].1 = Wait::Turn,
                Outcome::Unavailable => {}
            }
        }
        self.bytes -= ended.iter().map(|item| item.size).sum::<usize>();
        ended
    }

    /// Why the oldest item that failed for now did.
    pub fn problem(&self) -> Option<String> {
        self.entries.iter().find_map(|(_, wait)| if let Wait::Retry(_, why) = wait { Some(why.clone()) } else { None })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn item(tag: u8) -> Item<u8> {
        Item { id: tag.to_string(), name: String::new(), message: Ok(NewMessage::new("q", "")), size: 1, tag }
    }

    #[test]
    fn only_items_without_an_order_key_pass_one_that_waits() {
        let mut backlog = Backlog::default();
        backlog.replace((0..5).map(item));
        let stored = Outcome::Stored { submission: None, place: Default::default() };
        let retry = Outcome::Retry { after: Duration::from_secs(3600), reason: "later".to_owned() };
        assert_eq!(backlog.offer(4).len(), 4);
        let ended = backlog.settle(&[stored.clone(), retry, Outcome::OutOfOrder, stored]);
        assert_eq!(ended.iter().map(|item| item.tag).collect::<Vec<_>>(), [0, 3]);

        let offer = |backlog: &mut Backlog<u8>| backlog.offer(9).into_iter().map(|it| (it.id, it.overtakes)).collect();
        backlog.replace([1, 2, 4].map(item));
        assert_eq!((offer(&mut backlog), backlog.problem()), (vec![("4".into(), true)], Some("later".into())));
        backlog.retain(|tag| *tag != 1);
        assert_eq!((offer(&mut backlog), backlog.bytes), (vec![("2".into(), false), ("4".into(), false)], 2));
    }
}

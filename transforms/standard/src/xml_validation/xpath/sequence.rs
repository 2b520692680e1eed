//! Items, and sequences of them that are cheap to copy.

use std::borrow::Cow;
use std::ops::Deref;
use std::rc::Rc;

use super::Result;
use super::atomic::Atomic;
use crate::number::Num;
use crate::xml_validation::document::{Document, Kind, NodeId};

#[derive(Clone)]
pub(crate) enum Item<'a> {
    Node(NodeId),
    /// A node that XSLT made. It has a value, but no step can start from it.
    Text(Cow<'a, str>),
    Atomic(Atomic<'a>),
}

impl<'a> Item<'a> {
    pub fn atomize(&self, document: &'a Document) -> Atomic<'a> {
        match self {
            Item::Node(node) => Atomic::Untyped(document.value(*node).into()),
            Item::Text(text) => Atomic::Untyped(text.clone()),
            Item::Atomic(atomic) => atomic.clone(),
        }
    }

    pub fn node(&self) -> Result<NodeId> {
        match self {
            Item::Node(node) => Ok(*node),
            Item::Text(text) => Err(format!("\"{text:.80}\" is given where a node of the document is needed")),
            Item::Atomic(atomic) => Err(format!("{} is given where a node is needed", atomic.describe())),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) enum Sequence<'a> {
    #[default]
    Empty,
    One(Item<'a>),
    Many(Rc<Vec<Item<'a>>>),
}

impl<'a> Deref for Sequence<'a> {
    type Target = [Item<'a>];

    fn deref(&self) -> &[Item<'a>] {
        match self {
            Sequence::Empty => &[],
            Sequence::One(item) => std::slice::from_ref(item),
            Sequence::Many(items) => items,
        }
    }
}

impl<'a> Extend<Item<'a>> for Sequence<'a> {
    fn extend<I: IntoIterator<Item = Item<'a>>>(&mut self, items: I) {
        let mut items = items.into_iter();
        while let Some(item) = items.next() {
            match self {
                Sequence::Empty => *self = Sequence::One(item),
                Sequence::One(first) => *self = Sequence::Many(Rc::new(vec![first.clone(), item])),
                Sequence::Many(all) => return Rc::make_mut(all).extend(std::iter::once(item).chain(items)),
            }
        }
    }
}

impl<'a> FromIterator<Item<'a>> for Sequence<'a> {
    fn from_iter<I: IntoIterator<Item = Item<'a>>>(items: I) -> Self {
        let mut sequence = Sequence::Empty;
        sequence.extend(items);
        sequence
    }
}

impl<'a> From<Atomic<'a>> for Sequence<'a> {
    fn from(atomic: Atomic<'a>) -> Self {
        Sequence::One(Item::Atomic(atomic))
    }
}

impl<'a> From<Option<Atomic<'a>>> for Sequence<'a> {
    fn from(atomic: Option<Atomic<'a>>) -> Self {
        atomic.map_or(Sequence::Empty, Sequence::from)
    }
}

impl From<bool> for Sequence<'_> {
    fn from(value: bool) -> Self {
        Atomic::Boolean(value).into()
    }
}

impl<'a> Sequence<'a> {
    /// The effective boolean value.
    pub fn truth(&self) -> Result<bool> {
        match &**self {
            [] => Ok(false),
            [Item::Node(_) | Item::Text(_), ..] => Ok(true),
            [Item::Atomic(atomic)] => match atomic {
                Atomic::Boolean(value) => Ok(*value),
                Atomic::Untyped(text) | Atomic::String(text) => Ok(!text.is_empty()),
                Atomic::Integer(number) | Atomic::Decimal(number) => Ok(*number != Num::Int(0)),
                Atomic::Double(value) => Ok(*value != 0.0 && !value.is_nan()),
                Atomic::Moment(_) => Err(format!("{} is neither true nor false", atomic.describe())),
            },
            several => Err(format!("a sequence of {} values is neither true nor false", several.len())),
        }
    }

    pub fn at_most_one(&self) -> Result<Option<&Item<'a>>> {
        match self.len() {
            0 | 1 => Ok(self.first()),
            count => Err(format!("{count} items are given where at most one is allowed")),
        }
    }

    pub fn atomic(&self, document: &'a Document) -> Result<Option<Atomic<'a>>> {
        Ok(self.at_most_one()?.map(|item| item.atomize(document)))
    }

    pub fn join(&self, separator: &str, document: &'a Document) -> String {
        self.iter().map(|item| item.atomize(document).into_text()).collect::<Vec<_>>().join(separator)
    }

    /// The bytes of [`Self::join`].
    pub fn joined_length(&self, separator: &str, document: &'a Document) -> usize {
        let texts: usize = self.iter().map(|item| item.atomize(document).into_text().len()).sum();
        texts + separator.len() * self.len().saturating_sub(1)
    }

    /// With no separator, XSLT puts a space only between two atomic values.
    pub fn construct(&self, separator: Option<&str>, document: &'a Document) -> String {
        let is_text = |item: &Item| {
            matches!(item, Item::Text(_)) || matches!(item, Item::Node(node) if document.kind(*node) == Kind::Text)
        };
        let mut text = String::new();
        for (index, item) in self.iter().enumerate() {
            text += match (index.checked_sub(1).map(|before| &self[before]), item, separator) {
                (Some(before), _, Some(separator)) if !is_text(before) || !is_text(item) => separator,
                (Some(Item::Atomic(_)), Item::Atomic(_), None) => " ",
                _ => "",
            };
            text += &item.atomize(document).into_text();
        }
        text
    }

    /// The nodes in document order, each once.
    pub fn into_node_set(self) -> Result<Self> {
        if self.iter().all(|item| matches!(item, Item::Node(_)))
            && self.is_sorted_by(|a, b| matches!((a, b), (Item::Node(a), Item::Node(b)) if a < b))
        {
            return Ok(self);
        }
        let mut nodes = self.iter().map(Item::node).collect::<Result<Vec<_>>>()?;
        nodes.sort_unstable();
        nodes.dedup();
        Ok(nodes.into_iter().map(Item::Node).collect())
    }
}

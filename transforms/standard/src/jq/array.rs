//! The elements of an array. One from a payload stays text until a program looks into it.

use std::cell::OnceCell;
use std::ops::{Deref, DerefMut};

use super::json;
use super::value::Value;

#[derive(Debug)]
pub(super) struct Elements {
    /// What writing it would give, for as long as it is unchanged.
    text: Option<Box<str>>,
    parsed: OnceCell<Vec<Value>>,
}

impl Elements {
    /// `text` is an array exactly as it would be written.
    pub fn unread(text: &str) -> Self {
        Self { text: Some(text.into()), parsed: OnceCell::new() }
    }

    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    pub fn into_vec(mut self) -> Vec<Value> {
        std::mem::take(&mut *self)
    }
}

impl From<Vec<Value>> for Elements {
    fn from(elements: Vec<Value>) -> Self {
        Self { text: None, parsed: elements.into() }
    }
}

/// A copy is made only to be changed, so it goes without the text.
impl Clone for Elements {
    fn clone(&self) -> Self {
        self.to_vec().into()
    }
}

impl Deref for Elements {
    type Target = Vec<Value>;

    fn deref(&self) -> &Vec<Value> {
        self.parsed.get_or_init(|| json::read_deferred(self.text().expect("it has elements or their text")))
    }
}

impl DerefMut for Elements {
    fn deref_mut(&mut self) -> &mut Vec<Value> {
        let _: &Vec<Value> = self;
        self.text = None;
        self.parsed.get_mut().expect("it has just been read")
    }
}

//! Walks JSON as it lies in the payload. A `Json` tree would take many times its size.

use std::borrow::Cow;

use message_transform_api::prelude::*;
use serde_json::value::RawValue;

use crate::errors::fail;

/// The text of one valid value.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a>(&'a str);

pub(crate) struct Member<'a> {
    pub key: Cow<'a, str>,
    pub value: Value<'a>,
}

/// Where a member lies in its object's text. A payload is far shorter than 4 GiB.
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    key_end: u32,
    end: u32,
}

pub(crate) struct Members<'a> {
    object: &'a str,
    spans: Vec<Span>,
}

const BETWEEN_VALUES: [char; 6] = [',', ':', ' ', '\t', '\r', '\n'];

impl<'a> Value<'a> {
    pub fn parse(payload: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(payload).ok()?;
        let value: &RawValue = serde_json::from_str(text.strip_prefix('\u{feff}').unwrap_or(text)).ok()?;
        Some(Self(value.get()))
    }

    pub fn as_str(self) -> &'a str {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    /// A scalar as text. Null is empty.
    pub fn to_text(self) -> TransformResult<Cow<'a, str>> {
        match self.0.as_bytes()[0] {
            b'[' | b'{' => fail(format!("{} is not text", self.brief())),
            b'n' => Ok("".into()),
            b'"' if !self.0.contains('\\') => Ok(self.0[1..self.0.len() - 1].into()),
            b'"' => serde_json::from_str(self.0)
                .map(Cow::Owned)
                .or_else(|_| fail(format!("{:.80} holds half of a surrogate pair", self.0))),
            _ => Ok(self.0.into()),
        }
    }

    pub fn brief(self) -> String {
        match self.0.as_bytes()[0] {
            b'[' => "an array".to_owned(),
            b'{' => "an object".to_owned(),
            _ => format!("{:.80}", self.0),
        }
    }

    /// Every member of an object, duplicates too, or with no key every element of an array. A scalar has none.
    pub fn children(self) -> impl Iterator<Item = (Option<Cow<'a, str>>, Value<'a>)> {
        let mut items = (self.is_array() || self.is_object()).then(|| self.items()).into_iter().flatten();
        std::iter::from_fn(move || {
            let key = if self.is_object() { Some(items.next()?) } else { None };
            Some((key.map(|key| key.to_text().unwrap_or(key.0.into())), items.next()?))
        })
    }

    /// The items of an array, or the keys and values of an object in turn.
    pub fn items(self) -> impl Iterator<Item = Value<'a>> {
        let mut rest = &self.0[1..];
        std::iter::from_fn(move || {
            rest = rest.trim_start_matches(BETWEEN_VALUES);
            if rest.starts_with([']', '}']) {
                return None;
            }
            let item = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()?.get();
            rest = &rest[item.len()..];
            Some(Value(item))
        })
    }

    /// Of duplicate keys only the last counts, as everywhere in the engine. What is no object has no members.
    pub fn members(self) -> TransformResult<Members<'a>> {
        let mut members = Members { object: self.0, spans: Vec::new() };
        if !self.is_object() {
            return Ok(members);
        }
        let start = |part: Value| (part.0.as_ptr().addr() - self.0.as_ptr().addr()) as u32;
        let end = |part: Value| start(part) + part.0.len() as u32;
        let mut spans = Vec::new();
        let mut items = self.items();
        while let (Some(key), Some(value)) = (items.next(), items.next()) {
            key.to_text()?;
            spans.push(Span { start: start(key), key_end: end(key), end: end(value) });
        }
        spans.sort_unstable_by_key(|span| (members.key(*span), std::cmp::Reverse(span.start)));
        spans.dedup_by_key(|span| members.key(*span));
        spans.sort_unstable_by_key(|span| span.start);
        members.spans = spans;
        Ok(members)
    }
}

impl<'a> Members<'a> {
    fn key(&self, span: Span) -> Cow<'a, str> {
        Value(&self.object[span.start as usize..span.key_end as usize]).to_text().expect("`members` read every key")
    }

    pub fn iter(&self) -> impl Iterator<Item = Member<'a>> {
        self.spans.iter().map(|span| Member {
            key: self.key(*span),
            value: Value(self.object[span.key_end as usize..span.end as usize].trim_start_matches(BETWEEN_VALUES)),
        })
    }
}

//! Reaching into values and changing them: what the interpreter needs of our value type.

use std::mem::take;
use std::rc::Rc;

use jaq_core::box_iter::{BoxIter, box_once};
use jaq_core::path::Opt;
use jaq_core::val::Range;
use jaq_core::{ValT, ValX};
use message_transform_api::Rounding;

use super::characters;
use super::value::{Error, Map, Outcome, Value, calculated, refuse};
use crate::number::Num;

/// How many nulls an assignment past the end of an array may add.
const MAX_GAP: usize = 1 << 20;

fn cannot_iterate(value: &Value) -> Error {
    Error::str(format!("cannot iterate over {}", value.brief()))
}

fn cannot_index(value: &Value, index: &Value) -> Error {
    Error::str(format!("cannot index {} with {}", value.brief(), index.brief()))
}

/// An index counted from the start. It is negative where it is before the start.
fn position(index: &Value, length: usize, mode: Rounding) -> Outcome<i64> {
    let index = match index.number()? {
        Num::Int(index) => *index,
        other => calculated(other.round(0, mode))?.int()?,
    };
    Ok(if index < 0 { index + length as i64 } else { index })
}

pub(super) fn element_at(index: &Value, length: usize) -> Outcome<Option<usize>> {
    Ok(usize::try_from(position(index, length, Rounding::Floor)?).ok())
}

pub(super) fn bounds(slice: Range<&Value>, length: usize) -> Outcome<std::ops::Range<usize>> {
    let bound = |index: Option<&Value>, default, mode| match index {
        None | Some(Value::Null) => Ok(default),
        Some(index) => position(index, length, mode).map(|at| at.clamp(0, length as i64) as usize),
    };
    let start = bound(slice.start, 0, Rounding::Floor)?;
    Ok(start..bound(slice.end, length, Rounding::Ceiling)?.max(start))
}

/// In a path, a slice is `{"start": 1, "end": 3}`.
pub(super) fn as_slice(step: &Value) -> Option<Range<&Value>> {
    let Value::Object(step) = step else { return None };
    Some(Some(step.get("start")?)..Some(step.get("end")?))
}

impl ValT for Value {
    fn from_num(text: &str) -> Outcome {
        // The language allows leading zeros, and is otherwise JSON.
        calculated(if text.starts_with('0') && !text.starts_with("0.") {
            Num::from_text(text)
        } else {
            Num::from_json(text)
        })
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(members: I) -> Outcome {
        let members = members.into_iter();
        let mut map = Map::with_capacity_and_hasher(members.size_hint().0, Default::default());
        for (key, value) in members {
            let Value::Text(key) = key else { return key.is_not("a string, as a key must be") };
            map.insert(key, value);
        }
        Ok(map.into())
    }

    fn key_values(self) -> BoxIter<'static, Outcome<(Self, Self)>> {
        match self {
            Value::Array(all) => Box::new((0..all.len()).map(move |at| Ok((at.into(), all[at].clone())))),
            Value::Object(all) => Box::new((0..all.len()).filter_map(move |at| {
                all.get_index(at).map(|(key, value)| Ok((Value::Text(key.clone()), value.clone())))
            })),
            other => box_once(Err(cannot_iterate(&other))),
        }
    }

    fn values(self) -> Box<dyn Iterator<Item = Outcome>> {
        match self {
            // Elements that nothing else holds can then be changed without a copy.
            Value::Array(all) if Rc::strong_count(&all) == 1 => Box::new(Rc::unwrap_or_clone(all).into_iter().map(Ok)),
            Value::Array(all) => Box::new((0..all.len()).map(move |at| Ok(all[at].clone()))),
            Value::Object(all) => Box::new((0..all.len()).map(move |at| Ok(all[at].clone()))),
            other => box_once(Err(cannot_iterate(&other))),
        }
    }

    fn index(self, index: &Self) -> Outcome {
        let found = match (&self, index) {
            (Value::Object(members), Value::Text(key)) => members.get(key),
            (Value::Array(all), Value::Number(_)) => element_at(index, all.len())?.and_then(|at| all.get(at)),
            (Value::Array(_), Value::Array(_)) => return super::builtins::indices(&self, index),
            (Value::Null, Value::Text(_) | Value::Number(_)) => None,
            _ => return as_slice(index).ok_or_else(|| cannot_index(&self, index)).and_then(|slice| self.range(slice)),
        };
        Ok(found.cloned().unwrap_or_default())
    }

    fn range(self, slice: Range<&Self>) -> Outcome {
        match &self {
            Value::Null => Ok(Value::Null),
            Value::Array(all) => Ok(all[bounds(slice, all.len())?].to_vec().into()),
            Value::Text(text) => characters::slice(text, |length| bounds(slice, length)).map(Value::Text),
            _ => self.is_not("an array or a string"),
        }
    }

    fn map_values<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        opt: Opt,
        change: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        match self {
            Value::Array(all) => {
                Rc::unwrap_or_clone(all).into_iter().filter_map(|value| change(value).next()).collect()
            }
            Value::Object(all) => {
                let member = |(key, value)| Some(change(value).next()?.map(|value| (key, value)));
                Rc::unwrap_or_clone(all).into_iter().filter_map(member).collect::<Result<Map, _>>().map(Value::from)
            }
            other => opt.fail(other, |other| cannot_iterate(&other).into()),
        }
    }

    fn map_index<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        index: &Self,
        opt: Opt,
        change: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        if let Some(slice) = as_slice(index) {
            return self.map_range(slice, opt, change);
        }
        match (self, index) {
            (Value::Null, Value::Text(_) | Value::Number(_)) => {
                let Some(value) = change(Value::Null).next().transpose()? else { return Ok(Value::Null) };
                match index {
                    Value::Text(key) => Ok(Value::object([(key, value)])),
                    _ => Ok(extended(Vec::new(), index, value)?),
                }
            }
            (Value::Object(mut shared), Value::Text(key)) => {
                let members = Rc::make_mut(&mut shared);
                let place = members.entry(key.clone()).or_default();
                match change(take(place)).next().transpose()? {
                    Some(value) => *place = value,
                    None => drop(members.shift_remove(key)),
                }
                Ok(Value::Object(shared))
            }
            (Value::Array(mut shared), Value::Number(_)) => {
                let all = Rc::make_mut(&mut shared);
                let at = element_at(index, all.len())?.filter(|at| *at < all.len());
                match (at, change(at.map(|at| take(&mut all[at])).unwrap_or_default()).next().transpose()?) {
                    (Some(at), Some(value)) => all[at] = value,
                    (Some(at), None) => drop(all.remove(at)),
                    (None, Some(value)) => return Ok(extended(take(all), index, value)?),
                    (None, None) => {}
                }
                Ok(Value::Array(shared))
            }
            (other, _) => opt.fail(other, |other| cannot_index(&other, index).into()),
        }
    }

    fn map_range<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        slice: Range<&Self>,
        opt: Opt,
        change: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        let mut all = match self {
            Value::Null => Vec::new(),
            Value::Array(all) => Rc::unwrap_or_clone(all),
            other => {
                return opt
                    .fail(other, |other| Error::str(format!("cannot change a slice of {}", other.brief())).into());
            }
        };
        let slice = bounds(slice, all.len())?;
        let changed = change(all[slice.clone()].to_vec().into()).next().transpose()?;
        all.splice(slice, changed.map(Value::into_elements).transpose()?.unwrap_or_default());
        Ok(all.into())
    }

    fn as_bool(&self) -> bool {
        !matches!(self, Value::Null | Value::Bool(false))
    }

    fn into_string(self) -> Self {
        if let Value::Text(_) = self { self } else { self.to_string().into() }
    }
}

/// Adds `value` at an index that `all` does not have yet, with nulls before it.
fn extended(mut all: Vec<Value>, index: &Value, value: Value) -> Outcome {
    match element_at(index, all.len())? {
        Some(at) if at <= all.len() + MAX_GAP => {
            all.resize(at, Value::Null);
            all.push(value);
            Ok(all.into())
        }
        _ => refuse(format!("the index {} is out of range", index.brief())),
    }
}

//! Reaching into values and changing them.

use std::mem::take;
use std::rc::Rc;

use ecow::EcoString;
use message_transform_api::Rounding;

use super::characters;
use super::object::Map;
use super::value::{Outcome, Value, calculated, refuse};
use crate::number::Num;

/// How many nulls an assignment past the end of an array may add.
const MAX_GAP: usize = 1 << 20;

/// A slice's start and end. Null stands for that of the whole.
pub(super) type Slice<'a> = [&'a Value; 2];

fn cannot_iterate<T>(value: &Value) -> Outcome<T> {
    refuse(format!("cannot iterate over {}", value.brief()))
}

fn cannot_index<T>(value: &Value, index: &Value) -> Outcome<T> {
    refuse(format!("cannot index {} with {}", value.brief(), index.brief()))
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

pub(super) fn bounds([start, end]: Slice, length: usize) -> Outcome<std::ops::Range<usize>> {
    let bound = |index: &Value, default, mode| match index {
        Value::Null => Ok(default),
        index => position(index, length, mode).map(|at| at.clamp(0, length as i64) as usize),
    };
    let start = bound(start, 0, Rounding::Floor)?;
    Ok(start..bound(end, length, Rounding::Ceiling)?.max(start))
}

/// In a path, a slice is `{"start": 1, "end": 3}`.
pub(super) fn as_slice(step: &Value) -> Option<Slice<'_>> {
    let Value::Object(step) = step else { return None };
    Some([step.get("start")?, step.get("end")?])
}

/// The values in an array or object.
pub(super) enum Children {
    /// Elements that nothing else holds can be changed without a copy.
    Owned(std::vec::IntoIter<Value>),
    Shared(Value, std::ops::Range<usize>),
}

impl Iterator for Children {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        match self {
            Children::Owned(elements) => elements.next(),
            Children::Shared(Value::Array(all), positions) => positions.next().map(|at| all[at].clone()),
            Children::Shared(Value::Object(all), positions) => positions.next().map(|at| all[at].1.clone()),
            Children::Shared(..) => None,
        }
    }
}

impl Value {
    /// A number as a program writes it. The language allows leading zeros, and is otherwise JSON.
    pub fn from_literal(text: &str) -> Outcome {
        let has_leading_zero = text.starts_with('0') && !text.starts_with("0.");
        calculated(if has_leading_zero { Num::from_text(text) } else { Num::from_json(text) })
    }

    pub fn from_members(members: impl Iterator<Item = (Value, Value)>) -> Outcome {
        let mut map = Map::with_capacity(members.size_hint().0);
        for (key, value) in members {
            let Value::Text(key) = key else { return key.is_not("a string, as a key must be") };
            map.insert(key, value);
        }
        Ok(map.into())
    }

    /// The keys of an object, or the indexes of an array.
    pub fn keys(&self) -> Outcome<Vec<Value>> {
        match self {
            Value::Array(all) => Ok((0..all.len()).map(Value::from).collect()),
            Value::Object(all) => Ok(all.iter().map(|(key, _)| Value::Text(key.clone())).collect()),
            other => cannot_iterate(other),
        }
    }

    pub fn entries(self) -> Outcome<impl Iterator<Item = (Value, Value)>> {
        Ok(self.keys()?.into_iter().zip(self.values()?))
    }

    pub fn values(self) -> Outcome<Children> {
        let count = match &self {
            Value::Array(all) if Rc::strong_count(all) == 1 => {
                return Ok(Children::Owned(self.into_elements()?.into_iter()));
            }
            Value::Array(all) => all.len(),
            Value::Object(all) => all.len(),
            other => return cannot_iterate(other),
        };
        Ok(Children::Shared(self, 0..count))
    }

    #[inline]
    pub fn field(&self, key: &EcoString) -> Outcome {
        match self {
            Value::Object(members) => Ok(members.get(key).cloned().unwrap_or_default()),
            Value::Null => Ok(Value::Null),
            other => cannot_index(other, &Value::Text(key.clone())),
        }
    }

    pub fn index(&self, index: &Value) -> Outcome {
        match (self, index) {
            (_, Value::Text(key)) => self.field(key),
            (Value::Array(all), Value::Number(_)) => {
                Ok(element_at(index, all.len())?.and_then(|at| all.get(at)).cloned().unwrap_or_default())
            }
            (Value::Array(_), Value::Array(_)) => super::builtins::indices(self, index),
            (Value::Null, Value::Number(_)) => Ok(Value::Null),
            _ => as_slice(index).map_or_else(|| cannot_index(self, index), |slice| self.slice(slice)),
        }
    }

    pub fn slice(&self, slice: Slice) -> Outcome {
        match self {
            Value::Null => Ok(Value::Null),
            Value::Array(all) => Ok(all[bounds(slice, all.len())?].to_vec().into()),
            Value::Text(text) => characters::slice(text, |length| bounds(slice, length)).map(Value::Text),
            _ => self.is_not("an array or a string"),
        }
    }

    /// Here and below, a value for which `change` gives nothing is deleted.
    pub fn change_each(self, mut change: impl FnMut(Value) -> Outcome<Option<Value>>) -> Outcome {
        match self {
            Value::Array(_) => {
                self.into_elements()?.into_iter().filter_map(|value| change(value).transpose()).collect()
            }
            Value::Object(all) => {
                let member = |(key, value)| Some(change(value).transpose()?.map(|value| (key, value)));
                Rc::unwrap_or_clone(all).into_iter().filter_map(member).collect::<Outcome<Map>>().map(Value::from)
            }
            other => cannot_iterate(&other),
        }
    }

    pub fn change_field(self, key: &EcoString, change: impl FnOnce(Value) -> Outcome<Option<Value>>) -> Outcome {
        match self {
            Value::Null => Ok(change(Value::Null)?.map_or(Value::Null, |value| Value::object([(key, value)]))),
            Value::Object(mut shared) => {
                let members = Rc::make_mut(&mut shared);
                let place = members.entry(key);
                match change(take(place))? {
                    Some(value) => *place = value,
                    None => {
                        let unwanted = members.position(key);
                        members.retain(|at, _| Some(at) != unwanted);
                    }
                }
                Ok(Value::Object(shared))
            }
            other => cannot_index(&other, &Value::Text(key.clone())),
        }
    }

    pub fn change_index(self, index: &Value, change: impl FnOnce(Value) -> Outcome<Option<Value>>) -> Outcome {
        match (self, index) {
            (whole, Value::Text(key)) => whole.change_field(key, change),
            (Value::Null, Value::Number(_)) => {
                change(Value::Null)?.map_or(Ok(Value::Null), |value| extended(Vec::new(), index, value))
            }
            (Value::Array(mut shared), Value::Number(_)) => {
                let all: &mut Vec<Value> = Rc::<super::array::Elements>::make_mut(&mut shared);
                let at = element_at(index, all.len())?.filter(|at| *at < all.len());
                match (at, change(at.map(|at| take(&mut all[at])).unwrap_or_default())?) {
                    (Some(at), Some(value)) => all[at] = value,
                    (Some(at), None) => drop(all.remove(at)),
                    (None, Some(value)) => return extended(take(all), index, value),
                    (None, None) => {}
                }
                Ok(Value::Array(shared))
            }
            (whole, _) => match as_slice(index) {
                Some(slice) => whole.change_slice(slice, change),
                None => cannot_index(&whole, index),
            },
        }
    }

    pub fn change_slice(self, slice: Slice, change: impl FnOnce(Value) -> Outcome<Option<Value>>) -> Outcome {
        let mut all = match self {
            Value::Null => Vec::new(),
            Value::Array(_) => self.into_elements()?,
            other => return refuse(format!("cannot change a slice of {}", other.brief())),
        };
        let slice = bounds(slice, all.len())?;
        let changed = change(all[slice.clone()].to_vec().into())?;
        all.splice(slice, changed.map(Value::into_elements).transpose()?.unwrap_or_default());
        Ok(all.into())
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

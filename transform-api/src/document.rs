//! Typed access to a message's JSON. The engine parses it once for the whole chain.

use chrono::{DateTime, FixedOffset, NaiveDate};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::json::{convert, read_valid, to_text};
use crate::{Decimal, Json, Locate, Message, Node, Path, TransformError, TransformResult, abi, host};

/// What a JSON value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// A payload that is not JSON, a missing value and a conversion that would lose anything each fail
/// the message for good, naming the path.
impl Message {
    fn blame(&self, path: impl Locate, error: TransformError) -> TransformError {
        match self.path_of(path) {
            Ok(path) if !path.is_empty() => error.at(path),
            _ => error,
        }
    }

    fn refuse(&self, path: impl Locate, reason: impl Into<String>) -> TransformError {
        self.blame(path, TransformError::failed(reason))
    }

    fn required<T>(&self, path: impl Locate, value: Option<T>) -> TransformResult<T> {
        match value {
            Some(value) => Ok(value),
            None => Err(TransformError::failed(format!("{} is missing", self.path_of(path)?))),
        }
    }

    fn optional_json(&self, path: impl Locate) -> TransformResult<Option<Json>> {
        // SAFETY: `read_valid` only parses text.
        #[allow(unsafe_code)]
        let found = unsafe { host::get(self.handle, &path, read_valid) }?;
        found.transpose().map_err(|why| self.refuse(path, why))
    }

    /// The value at `path` as any serde type: `bool`, `u8`, `char`, `i32`, `i64`, `f64`,
    /// [`BigInteger`](crate::BigInteger), [`ByteString`](crate::ByteString), your own struct.
    /// A numeric string reads as a number, and a number as its text.
    pub fn get<T: DeserializeOwned>(&self, path: impl Locate) -> TransformResult<T> {
        self.required(&path, self.get_optional(&path)?)
    }

    /// Like [`get`](Self::get), but `None` where nothing is. Null is not missing: ask for an `Option` to allow it.
    pub fn get_optional<T: DeserializeOwned>(&self, path: impl Locate) -> TransformResult<Option<T>> {
        match self.optional_json(&path)?.map(|json| convert(&json, false)).transpose() {
            Ok(value) => Ok(value),
            Err(mismatch) => Err(TransformError::failed(mismatch.below(&self.path_of(path)?))),
        }
    }

    /// The value at `path`, whatever it is.
    pub fn get_json(&self, path: impl Locate) -> TransformResult<Json> {
        self.required(&path, self.optional_json(&path)?)
    }

    /// The JSON text of the value at `path`, as it is spelt in the payload. It is not promised.
    #[doc(hidden)]
    pub fn get_json_text(&self, path: impl Locate) -> TransformResult<Vec<u8>> {
        // SAFETY: the text is only copied.
        #[allow(unsafe_code)]
        let found = unsafe { host::get(self.handle, &path, |text| text.to_owned()) }?;
        self.required(&path, found.map(Into::into))
    }

    /// A string, or the text of a number.
    pub fn get_string(&self, path: impl Locate) -> TransformResult<String> {
        match self.get_json(&path)? {
            Json::String(text) => Ok(text),
            _ => self.get(path),
        }
    }

    /// A number or numeric string, from its source text.
    pub fn get_decimal(&self, path: impl Locate) -> TransformResult<Decimal> {
        // Money is the hot path, so the usual case builds no `Json`.
        // SAFETY: `Decimal::parse` only parses text.
        #[allow(unsafe_code)]
        let found = unsafe { host::get(self.handle, &path, Decimal::parse) }?;
        match found {
            Some(Some(decimal)) => Ok(decimal),
            _ => self.get(path),
        }
    }

    /// A date written `2025-07-15`.
    pub fn get_date(&self, path: impl Locate) -> TransformResult<NaiveDate> {
        let text = self.get_string(&path)?;
        // chrono alone would read `25-7-15` as the year 25.
        let date = text.parse::<NaiveDate>().ok().filter(|date| date.to_string() == text);
        date.ok_or_else(|| self.refuse(path, format!("{} is not a date like 2025-07-15", Json::from(text).brief())))
    }

    /// An RFC 3339 date and time, with its offset, to the nanosecond at most.
    pub fn get_date_time(&self, path: impl Locate) -> TransformResult<DateTime<FixedOffset>> {
        let text = self.get_string(&path)?;
        let wanted = "a date-time with offset like 2025-07-15T09:00:00-05:00";
        // chrono would drop the digits after the ninth.
        let is_lost =
            |fraction: &str| fraction.bytes().take_while(u8::is_ascii_digit).skip(9).any(|digit| digit != b'0');
        let time = DateTime::parse_from_rfc3339(&text).ok().filter(|_| !text.split('.').skip(1).any(is_lost));
        time.ok_or_else(|| self.refuse(path, format!("{} is not {wanted}", Json::from(text).brief())))
    }

    /// What kind of value is at `path`, if any.
    pub fn kind(&self, path: impl Locate) -> TransformResult<Option<Kind>> {
        Ok(host::peek(self.handle, path)?.map(|first| match first {
            b'n' => Kind::Null,
            b't' | b'f' => Kind::Bool,
            b'"' => Kind::String,
            b'[' => Kind::Array,
            b'{' => Kind::Object,
            _ => Kind::Number,
        }))
    }

    /// Whether `path` finds anything, null included.
    pub fn exists(&self, path: impl Locate) -> TransformResult<bool> {
        Ok(!self.select(path)?.is_empty())
    }

    /// Every value that `path` finds, in order. For `lines[*]`, each line; reach into it with [`Node::at`].
    ///
    /// ```
    /// # use message_transform_api::prelude::*;
    /// # fn price(message: &mut Message) -> TransformResult {
    /// for line in message.select("lines[*]")? {
    ///     let amount = message.get_decimal(line.at("quantity"))?.exact_mul(message.get_decimal(line.at("price"))?)?;
    ///     message.set(line.at("amount"), amount)?;
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn select(&self, path: impl Locate) -> TransformResult<Vec<Node>> {
        host::select(self.handle, path, 0)
    }

    /// The place as people write it, from the root: `lines[2].price`. The root itself is empty.
    pub fn path_of(&self, path: impl Locate) -> TransformResult<String> {
        host::describe(self.handle, path)
    }

    /// Sets each place that `path` names to any serde value. Parents are created, and a new key goes last.
    pub fn set(&mut self, path: impl Locate, value: impl Serialize) -> TransformResult {
        self.write(path, value, 0)
    }

    /// Like [`set`](Self::set), but leaves values that exist, null included.
    pub fn set_missing(&mut self, path: impl Locate, value: impl Serialize) -> TransformResult {
        self.write(path, value, abi::SET_ONLY_MISSING)
    }

    fn write(&mut self, path: impl Locate, value: impl Serialize, flags: u32) -> TransformResult {
        if self.is_blank {
            self.set_bytes("{}")?;
        }
        let json = to_text(&value).map_err(|why| self.refuse(&path, why))?;
        host::set(self.handle, path, &json, flags)
    }

    /// Replaces each value that `path` finds with what `change` makes of it. Its errors get the path.
    pub fn update<T: Serialize>(
        &mut self,
        path: impl Locate,
        mut change: impl FnMut(Json) -> TransformResult<T>,
    ) -> TransformResult {
        for node in host::select(self.handle, path, abi::SELECT_TO_EDIT)? {
            let changed = change(self.get_json(node)?).map_err(|error| self.blame(node, error))?;
            self.set(node, changed)?;
        }
        Ok(())
    }

    /// Removes each value that `path` finds.
    pub fn remove(&mut self, path: impl Locate) -> TransformResult {
        host::remove(self.handle, path)
    }

    /// Gives each member that `path` finds a new key, in the same position. Fails if the key is taken.
    pub fn rename(&mut self, path: impl Locate, key: &str) -> TransformResult {
        host::rename(self.handle, path, key)
    }

    /// The whole document.
    pub fn to_json(&self) -> TransformResult<Json> {
        self.get_json(Path::default())
    }

    /// Replaces the payload, JSON or not, with any serde value.
    pub fn set_json(&mut self, value: impl Serialize) -> TransformResult {
        self.is_blank = false;
        self.set(Path::default(), value)
    }
}

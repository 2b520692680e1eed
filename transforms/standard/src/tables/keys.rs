//! Where `std.Lookup` gets the parts of a table's key, other than the code itself.

use message_transform_api::Segment;
use message_transform_api::prelude::*;

use crate::edit::envelope::Field;
use crate::errors::fail;

/// A field of the envelope that can be read.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum EnvelopeField {
    Sender,
    Other(Field),
}

impl TryFrom<String> for EnvelopeField {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name == "sender" { Ok(Self::Sender) } else { name.try_into().map(Self::Other) }
    }
}

pub(crate) enum KeyPart {
    Envelope(EnvelopeField),
    /// A path from the root of the payload.
    Payload(Path),
    /// A path from the object that holds the code.
    Beside(Path),
}

impl KeyPart {
    /// `holders` is the path of the objects that hold the codes.
    pub fn of_payload(path: &Path, holders: &Path) -> TransformResult<Self> {
        let is_single = |steps: &[Segment]| !steps.contains(&Segment::Each);
        match path.segments().strip_prefix(holders.segments()) {
            _ if is_single(path.segments()) => Ok(Self::Payload(path.clone())),
            Some(rest) if is_single(rest) => Ok(Self::Beside(rest.iter().cloned().collect())),
            _ => fail(format!(
                "fields: `{path}` may find several values for one code; `[*]` must be that of `{holders}`"
            )),
        }
    }

    /// Its text. A path that finds nothing fails unless it is optional, since a mistyped one would choose the general row.
    pub fn value(&self, message: &Message, holder: Node, is_optional: bool) -> TransformResult<String> {
        let (path, found) = match self {
            Self::Envelope(EnvelopeField::Sender) => return Ok(message.sender()?.unwrap_or_default()),
            Self::Envelope(EnvelopeField::Other(field)) => return Ok(field.get(message)?.unwrap_or_default()),
            Self::Payload(path) => (path, message.select(path)?.pop()),
            Self::Beside(path) => (path, message.select(holder.at(path))?.pop()),
        };
        match found {
            Some(node) => text_of(&message.get_json(node)?),
            None if is_optional => Ok(String::new()),
            None => {
                fail(format!("`{path}`, a part of the key, is missing; list its column in `optional` if it may be"))
            }
        }
    }
}

/// A code is compared as text. Null is the empty text.
pub(crate) fn text_of(code: &Json) -> TransformResult<String> {
    match code {
        Json::Null => Ok(String::new()),
        Json::Bool(value) => Ok(value.to_string()),
        other => Ok(other.to()?),
    }
}

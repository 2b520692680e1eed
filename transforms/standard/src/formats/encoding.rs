//! Turns bytes into text and back. Nothing is ever replaced by a question mark.

use std::borrow::Cow;

use encoding_rs::{EncoderResult, UTF_8, UTF_16BE, UTF_16LE};
use message_transform_api::prelude::*;

use super::binary::refuse_binary;
use super::lines::line_at;
use super::{VENDOR, fail, quoted};

/// What `describe` says of a reader's `encoding`.
pub(super) const READ_OPTION: &str = "Such as `windows-1252`. Default: what the payload declares, else UTF-8.";
/// What `describe` says of a writer's `encoding`.
pub(super) const WRITE_OPTION: &str = "Such as `windows-1252`. Default UTF-8. A character that it lacks fails.";

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Encoding {
    codec: &'static encoding_rs::Encoding,
    name: Cow<'static, str>,
    subset: Subset,
}

/// encoding_rs answers to the names of ASCII and of some ISO 8859 parts with a Windows superset.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Subset {
    Whole,
    Iso,
    Ascii,
}

impl Default for Encoding {
    fn default() -> Self {
        Self::whole(UTF_8)
    }
}

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(label: String) -> Result<Self, String> {
        Self::named(&label)
            .ok_or_else(|| format!("{} is no encoding; try utf-8, utf-16, windows-1252 or iso-8859-1", quoted(&label)))
    }
}

impl Encoding {
    fn whole(codec: &'static encoding_rs::Encoding) -> Self {
        Self { codec, name: codec.name().into(), subset: Subset::Whole }
    }

    pub fn named(label: &str) -> Option<Self> {
        let label = label.trim().to_ascii_uppercase().replace("LATIN-", "LATIN");
        let codec = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())?;
        let (name, subset) = match codec.name().strip_prefix("windows-") {
            _ if label.contains("ASCII") || label.starts_with("ANSI") => ("US-ASCII", Subset::Ascii),
            Some(page @ "1252") if !label.ends_with(page) => ("ISO-8859-1", Subset::Iso),
            Some(page @ "1254") if !label.ends_with(page) => ("ISO-8859-9", Subset::Iso),
            Some(page @ "874") if !label.ends_with(page) => ("ISO-8859-11", Subset::Iso),
            _ => (codec.name(), Subset::Whole),
        };
        Some(Self { codec, name: name.into(), subset })
    }

    /// The encoding that a byte order mark declares.
    pub fn marked(bytes: &[u8]) -> Option<Self> {
        encoding_rs::Encoding::for_bom(bytes).map(|(codec, _)| Self::whole(codec))
    }

    /// The encoding of a payload. A byte order mark outranks `given`, which would make garbage of the mark itself.
    pub fn of(bytes: &[u8], given: Option<&Self>) -> Self {
        Self::marked(bytes).or_else(|| given.cloned()).unwrap_or_default()
    }

    /// A warning if a single-byte encoding is used for bytes that are UTF-8 beyond ASCII. Any bytes decode in
    /// such an encoding, but its own text is hardly ever valid UTF-8.
    pub fn utf8_warning(&self, bytes: &[u8]) -> Option<Status> {
        let text = str::from_utf8(bytes).ok().filter(|_| self.codec.is_single_byte())?;
        let meant = text.chars().find(|character| !character.is_ascii())?.to_string();
        let (read, _) = self.codec.decode_without_bom_handling(meant.as_bytes());
        let reason = format!(
            "the text is read as {}, but seems to be UTF-8, so {meant:?} became {read:?}; set `encoding` to utf-8",
            self.name
        );
        Some(Status::new(VENDOR, "SEEMS_UTF8", reason))
    }

    /// The Windows code page for ASCII or an ISO 8859 part, which has characters for the bytes that those leave out.
    pub fn superset(&self) -> Self {
        Self { subset: Subset::Whole, ..self.clone() }
    }

    /// The character itself, or for one that a single-byte encoding lacks, the character of the byte with its number.
    pub fn character_or_byte(&self, character: char) -> char {
        let byte = u8::try_from(character).ok().filter(|_| self.is_single_byte() && !self.holds(character));
        byte.and_then(|byte| self.try_decode(&[byte])?.chars().next()).unwrap_or(character)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_utf16(&self) -> bool {
        self.codec == UTF_16LE || self.codec == UTF_16BE
    }

    pub fn is_utf8(&self) -> bool {
        self.codec == UTF_8
    }

    pub fn is_single_byte(&self) -> bool {
        self.codec.is_single_byte()
    }

    /// Whether ASCII is one byte a character, and any character decodes without those before it.
    pub fn is_ascii_compatible(&self) -> bool {
        self.codec.is_ascii_compatible()
    }

    /// How many bytes the text takes. Text that the encoding lacks counts as one a character: writing it fails later.
    pub fn byte_length(&self, text: &str) -> usize {
        self.try_encode(text).map_or_else(|| text.chars().count(), |bytes| bytes.len())
    }

    /// Refuses a byte order mark for an encoding that has none.
    pub fn check_bom(&self, bom: bool) -> TransformResult {
        if bom && self.codec != UTF_8 && !self.is_utf16() {
            return fail(format!("bom: {} has no byte order mark", self.name));
        }
        Ok(())
    }

    /// The text, if every byte is valid.
    pub fn try_decode<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
        let is_in_subset = self.subset != Subset::Ascii || bytes.is_ascii();
        self.codec.decode_without_bom_handling_and_without_replacement(bytes).filter(|_| is_in_subset)
    }

    pub fn holds(&self, character: char) -> bool {
        character.is_ascii() || self.try_encode(character.encode_utf8(&mut [0; 4])).is_some()
    }

    fn try_encode(&self, text: &str) -> Option<Vec<u8>> {
        if self.is_utf16() {
            let unit = if self.codec == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Some(text.encode_utf16().flat_map(unit).collect());
        }
        let mut encoder = self.codec.new_encoder();
        let mut bytes = Vec::with_capacity(encoder.max_buffer_length_from_utf8_without_replacement(text.len())?);
        let (result, _) = encoder.encode_from_utf8_to_vec_without_replacement(text, &mut bytes, true);
        let is_in_subset = match self.subset {
            Subset::Whole => true,
            Subset::Iso => !bytes.iter().any(|byte| (0x80..0xA0).contains(byte)),
            Subset::Ascii => bytes.is_ascii(),
        };
        // The Japanese encoders write a backslash for a yen sign, and more of that kind.
        let reads_back = || self.codec.is_single_byte() || self.try_decode(&bytes).is_some_and(|back| back == text);
        (result == EncoderResult::InputEmpty && is_in_subset && reads_back()).then_some(bytes)
    }

    /// UTF-16 always gets a byte order mark, and UTF-8 gets one with `bom`.
    pub fn encode(&self, mut text: String, bom: bool) -> TransformResult<Vec<u8>> {
        if bom || self.is_utf16() {
            text.insert(0, '\u{feff}');
        }
        if self.codec == UTF_8 {
            return Ok(text.into_bytes());
        }
        self.try_encode(&text).ok_or_else(|| {
            let (at, character) =
                text.char_indices().find(|(_, character)| !self.holds(*character)).unwrap_or_default();
            let line = line_at(&text, at);
            let name = &self.name;
            TransformError::failed(format!("line {line} of the output: the encoding {name} has no {character:?}"))
        })
    }
}

/// Decodes a payload. `option` is what the error tells the user to set.
pub(crate) fn decode<'a>(bytes: &'a [u8], encoding: Option<&Encoding>, option: &str) -> TransformResult<Cow<'a, str>> {
    refuse_binary(bytes)?;
    let encoding = Encoding::of(bytes, encoding);
    let bytes = &bytes[encoding_rs::Encoding::for_bom(bytes).map_or(0, |(_, length)| length)..];
    encoding.try_decode(bytes).ok_or_else(|| {
        let (lossy, _) = encoding.codec.decode_without_bom_handling(bytes);
        let is_bad =
            |character: char| character == '\u{fffd}' || encoding.subset == Subset::Ascii && !character.is_ascii();
        let line = line_at(&lossy, lossy.find(is_bad).unwrap_or(0));
        let name = &encoding.name;
        TransformError::failed(format!(
            "line {line}: the bytes are not {name}; set `{option}` to the sender's encoding, such as windows-1252"
        ))
    })
}

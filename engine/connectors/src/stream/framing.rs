//! The four ways to tell where a message ends in a stream of bytes.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use memchr::memmem;
use serde::Deserialize;

use crate::{OptionInfo, Options};

pub const OPTIONS: &[OptionInfo] = &[
    OptionInfo::optional(
        "framing",
        "`lines`",
        "`lines`, `length`, `mllp` or `connection`. See [framings](streams.md#framings).",
    ),
    OptionInfo::optional("delimiter", "`\"\\n\"`", "What ends a line."),
    OptionInfo::optional("length_bytes", "4", "The size of a length: 1, 2 or 4."),
];

const MLLP_START: u8 = 0x0b;
const MLLP_END: &[u8] = b"\x1c\r";

#[derive(Clone, Debug, PartialEq)]
pub enum Framing {
    /// With its delimiter.
    Lines(Vec<u8>),
    /// With the size of the length, which is big-endian and does not count itself.
    Length(usize),
    Mllp,
    Connection,
}

impl Framing {
    pub fn read(options: &Options) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum Name {
            Lines,
            Length,
            Mllp,
            Connection,
        }
        #[derive(Deserialize)]
        struct Settings {
            framing: Option<Name>,
            delimiter: Option<String>,
            length_bytes: Option<usize>,
        }
        let Settings { framing, mut delimiter, mut length_bytes } = options.read()?;
        let is_escaped = |text: &String| !["\\n", "\\r", "\\u", "\\x"].iter().any(|escape| text.contains(escape));
        ensure!(
            delimiter.iter().all(|it| !it.is_empty() && is_escaped(it)),
            "write `delimiter` in double quotes, as in \"\\r\""
        );
        ensure!(matches!(length_bytes, None | Some(1 | 2 | 4)), "`length_bytes` must be 1, 2 or 4");
        let framing = match framing.unwrap_or(Name::Lines) {
            Name::Lines => Self::Lines(delimiter.take().map_or_else(|| b"\n".into(), String::into_bytes)),
            Name::Length => Self::Length(length_bytes.take().unwrap_or(4)),
            Name::Mllp => Self::Mllp,
            Name::Connection => Self::Connection,
        };
        ensure!(delimiter.is_none(), "`delimiter` is only for the framing `lines`");
        ensure!(length_bytes.is_none(), "`length_bytes` is only for the framing `length`");
        Ok(framing)
    }

    /// An error says why a reader would not get this payload back.
    pub fn encode<'a>(&self, payload: &'a [u8]) -> Result<Cow<'a, [u8]>, String> {
        let split = |what| format!("the receiver would split it at {what}: use another framing");
        match self {
            Self::Lines(delimiter) => {
                let line = payload.strip_suffix(&delimiter[..]).unwrap_or(payload);
                let frame = [line, delimiter].concat();
                match memmem::find(&frame, delimiter).filter(|at| *at < line.len()) {
                    Some(at) => Err(split(format!("the delimiter at byte {at}"))),
                    None if line.is_empty() => Err("it is empty, and an empty line is no message".to_owned()),
                    None => Ok(frame.into()),
                }
            }
            Self::Length(size) if (payload.len() as u64) >> (8 * size) > 0 => {
                Err(format!("its length of {} does not fit `length_bytes = {size}`", payload.len()))
            }
            Self::Length(size) => Ok([&(payload.len() as u64).to_be_bytes()[8 - size..], payload].concat().into()),
            _ if payload.is_empty() => Err("it is empty, and an empty frame is no message".to_owned()),
            Self::Mllp => match memchr::memchr2(MLLP_START, MLLP_END[0], payload) {
                Some(at) => Err(split(format!("the MLLP character at byte {at}"))),
                None => Ok([&[MLLP_START], payload, MLLP_END].concat().into()),
            },
            Self::Connection => Ok(payload.into()),
        }
    }
}

/// A payload, or why some bytes were dropped.
pub type Frame = Result<Vec<u8>, String>;

pub struct Decoder {
    framing: Framing,
    max_frame: usize,
    buffer: Vec<u8>,
    /// How much of the buffer has been given out, and how much of the rest has no end of a frame.
    taken: usize,
    searched: usize,
    /// How much is still to come of a frame whose length is over the limit.
    surplus: usize,
    /// It is amid a frame whose start it does not have.
    pub is_skipping: bool,
}

impl Decoder {
    pub fn new(framing: &Framing, max_frame: usize) -> Self {
        Self {
            framing: framing.clone(),
            max_frame,
            buffer: Vec::new(),
            taken: 0,
            searched: 0,
            surplus: 0,
            is_skipping: false,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        let dropped = self.surplus.min(bytes.len());
        self.surplus -= dropped;
        self.buffer.extend_from_slice(&bytes[dropped..]);
    }

    /// Whether it is between frames.
    pub fn is_empty(&self) -> bool {
        self.rest().is_empty()
    }

    fn take(&mut self, length: usize) -> &[u8] {
        (self.taken, self.searched) = (self.taken + length, 0);
        &self.buffer[self.taken - length..self.taken]
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.taken..]
    }

    /// Searches no byte twice, but for those that may begin the needle.
    fn find(&mut self, needle: &[u8]) -> Option<usize> {
        let found = memmem::find(&self.rest()[self.searched..], needle).map(|at| at + self.searched);
        self.searched = self.rest().len().saturating_sub(needle.len() - 1);
        found
    }

    fn too_large(&self) -> String {
        format!("a frame is over the limit of {} bytes", self.max_frame)
    }

    /// Drops all but `keep` bytes of a frame that is too large, and the rest of it as it comes.
    fn skip(&mut self, keep: usize) -> Option<Frame> {
        self.take(self.rest().len().saturating_sub(keep));
        (!std::mem::replace(&mut self.is_skipping, true)).then(|| Err(self.too_large()))
    }

    fn checked(&self, payload: Vec<u8>) -> Option<Frame> {
        Some(if payload.len() > self.max_frame { Err(self.too_large()) } else { Ok(payload) })
    }

    pub fn next(&mut self) -> Option<Frame> {
        match self.framing.clone() {
            Framing::Lines(delimiter) => self.next_line(&delimiter),
            // Some senders keep a connection open with empty frames.
            Framing::Mllp => std::iter::from_fn(|| self.next_block()).find(|frame| *frame != Ok(Vec::new())),
            _ if self.is_skipping => self.skip(0),
            Framing::Length(size) => {
                let length = self.rest().get(..size)?.iter().fold(0, |length, byte| length << 8 | usize::from(*byte));
                if length > self.max_frame {
                    self.surplus = size + length - self.take(self.rest().len().min(size + length)).len();
                    return Some(Err(self.too_large()));
                }
                (self.rest().len() >= size + length).then(|| Ok(self.take(size + length)[size..].to_vec()))
            }
            Framing::Connection if self.rest().len() > self.max_frame => self.skip(0),
            Framing::Connection => None,
        }
    }

    fn next_line(&mut self, delimiter: &[u8]) -> Option<Frame> {
        while let Some(at) = self.find(delimiter) {
            let line = &self.take(at + delimiter.len())[..at];
            // Senders differ on whether a line ends in one of these or in both.
            let line = match delimiter {
                b"\n" => line.strip_suffix(b"\r").unwrap_or(line),
                b"\r" => line.strip_prefix(b"\n").unwrap_or(line),
                _ => line,
            };
            let line = line.to_vec();
            if !std::mem::take(&mut self.is_skipping) && !line.is_empty() {
                return self.checked(line);
            }
        }
        let is_over = self.rest().len() > self.max_frame + delimiter.len();
        if is_over || self.is_skipping { self.skip(delimiter.len() - 1) } else { None }
    }

    fn next_block(&mut self) -> Option<Frame> {
        let start = memchr::memchr(MLLP_START, self.rest()).unwrap_or(self.rest().len());
        if start > 0
            && !self.take(start).iter().all(u8::is_ascii_whitespace)
            && !std::mem::replace(&mut self.is_skipping, true)
        {
            return Some(Err("bytes came outside an MLLP frame".to_owned()));
        }
        self.is_skipping &= self.rest().is_empty();
        let from = self.searched.max(1).min(self.rest().len());
        let next_start = memchr::memchr(MLLP_START, &self.rest()[from..]).map(|at| at + from);
        match (self.find(MLLP_END), next_start) {
            (end, Some(next)) if end.is_none_or(|end| next < end) => {
                self.take(next);
                Some(Err(format!("a frame was cut off after {} bytes", next - 1)))
            }
            (Some(end), _) => {
                let payload = self.take(end + MLLP_END.len())[1..end].to_vec();
                self.checked(payload)
            }
            _ if self.rest().len() > self.max_frame + MLLP_END.len() => self.skip(0),
            _ => None,
        }
    }

    /// Gives what is left when the bytes end. `is_clean` unless they broke off.
    pub fn end(&mut self, is_clean: bool) -> Option<Frame> {
        self.surplus = 0;
        let (rest, was_skipping) = (self.take(self.rest().len()).to_vec(), std::mem::take(&mut self.is_skipping));
        match self.framing {
            _ if rest.is_empty() || was_skipping => None,
            Framing::Connection if is_clean => Some(Ok(rest)),
            Framing::Lines(_) if rest.iter().all(|byte| b"\r\n".contains(byte)) => None,
            Framing::Lines(_) => {
                Some(Err(format!("a line of {} bytes has no delimiter, and may be cut off", rest.len())))
            }
            _ => Some(Err(format!("a frame was cut off after {} bytes", rest.len()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(framing: &Framing, bytes: &[u8], piece: usize) -> Vec<Result<String, String>> {
        let (mut decoder, mut frames) = (Decoder::new(framing, 8), Vec::new());
        for piece in bytes.chunks(piece) {
            decoder.push(piece);
            frames.extend(std::iter::from_fn(|| decoder.next()));
        }
        frames.extend(decoder.end(true));
        frames.into_iter().map(|frame| frame.map(|payload| String::from_utf8(payload).unwrap())).collect()
    }

    #[test]
    fn frames_are_the_same_however_the_bytes_arrive() {
        let lines = |delimiter: &str| Framing::Lines(delimiter.into());
        let cases: [(Framing, &[u8], &[&str]); 8] = [
            (lines("\n"), b"a\r\n\n12345678\r\n123456789012\nb\nc", &["a", "12345678", "!over", "b", "!no delimiter"]),
            (lines("\r"), b"a\r\nb\r\n", &["a", "b"]),
            (lines("~~"), b"a~b~~1234567890123~~c~~", &["a~b", "!over", "c"]),
            (Framing::Length(2), b"\0\x01a\0\0\0\x03ab", &["a", "", "!cut off"]),
            (Framing::Length(1), b"\x01a\x09123456789\x01b", &["a", "!over", "b"]),
            (
                Framing::Mllp,
                b"\x0ba\r\x1c\r\n\x0bcut\x0bb\x1c\rnoise\x0bc\x1c\r\x0bd\x1c",
                &["a\r", "!cut", "b", "!outside", "c", "!cut"],
            ),
            (Framing::Mllp, b"\x0b123456789012\x1c\r\x0b12345678\x1c\r", &["!over", "12345678"]),
            (Framing::Connection, b"a\nb", &["a\nb"]),
        ];
        for (framing, bytes, expected) in cases {
            for piece in 1..=bytes.len() {
                let frames = decode(&framing, bytes, piece);
                let fits = |(frame, expected): (&Result<String, String>, &&str)| match expected.strip_prefix('!') {
                    Some(word) => frame.as_ref().is_err_and(|why| why.contains(word)),
                    None => frame.as_deref() == Ok(expected),
                };
                assert!(frames.len() == expected.len() && frames.iter().zip(expected).all(fits), "{piece}: {frames:?}");
            }
        }
    }

    #[test]
    fn what_is_encoded_comes_back_as_one_frame() {
        let mut random = fastrand::Rng::with_seed(1);
        let framings = [Framing::Lines(b"~~".into()), Framing::Length(1), Framing::Mllp, Framing::Connection];
        let mut refused = 0;
        for framing in framings.iter().cycle().take(4000) {
            let payload: String = (0..random.usize(..6))
                .map(|_| random.choice("ab~\r\x0b\x1c".chars().collect::<Vec<_>>()).unwrap())
                .collect();
            let Ok(frame) = framing.encode(payload.as_bytes()) else {
                refused += 1;
                continue;
            };
            let line = payload.strip_suffix("~~").filter(|_| *framing == framings[0]);
            assert_eq!(decode(framing, &frame, 1), [Ok(line.unwrap_or(&payload).to_owned())]);
        }
        assert!((100..2000).contains(&refused), "{refused}");
        assert!(Framing::Length(1).encode(&[0; 256]).is_err());
    }
}

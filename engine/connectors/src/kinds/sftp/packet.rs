//! The packets of SFTP version 3, as in draft-ietf-secsh-filexfer-02.

use chrono::DateTime;

use crate::files::remote::{Entry, Error, Result, Stamp};

pub const INIT: u8 = 1;
pub const VERSION: u8 = 2;
pub const OPEN: u8 = 3;
pub const CLOSE: u8 = 4;
pub const READ: u8 = 5;
pub const WRITE: u8 = 6;
pub const LSTAT: u8 = 7;
pub const OPENDIR: u8 = 11;
pub const READDIR: u8 = 12;
pub const REMOVE: u8 = 13;
pub const MKDIR: u8 = 14;
pub const REALPATH: u8 = 16;
pub const RENAME: u8 = 18;
const STATUS: u8 = 101;
pub const HANDLE: u8 = 102;
pub const DATA: u8 = 103;
pub const NAME: u8 = 104;
pub const ATTRS: u8 = 105;
pub const EXTENDED: u8 = 200;

pub const NO_ATTRIBUTES: u32 = 0;
pub const FOR_READING: u32 = 0x01;
/// Write, create and exclusive.
pub const FOR_CREATING: u32 = 0x02 | 0x08 | 0x20;

/// A packet with room for its length and id.
pub struct Request(Vec<u8>);

impl Request {
    pub fn new(kind: u8) -> Self {
        Self(vec![0, 0, 0, 0, kind, 0, 0, 0, 0])
    }

    pub fn number(mut self, number: u32) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    pub fn offset(mut self, offset: usize) -> Self {
        self.0.extend((offset as u64).to_be_bytes());
        self
    }

    pub fn text(self, text: impl AsRef<[u8]>) -> Self {
        let mut request = self.number(text.as_ref().len() as u32);
        request.0.extend_from_slice(text.as_ref());
        request
    }

    pub fn with_id(mut self, id: u32) -> Vec<u8> {
        let length = self.0.len() as u32 - 4;
        self.0[..4].copy_from_slice(&length.to_be_bytes());
        self.0[5..9].copy_from_slice(&id.to_be_bytes());
        self.0
    }
}

/// A packet without its length, read from the front.
pub struct Reply {
    pub kind: u8,
    pub id: u32,
    bytes: Vec<u8>,
    at: usize,
}

pub fn malformed() -> Error {
    Error::down("the server's answer is not SFTP; its login script may print something")
}

impl Reply {
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        let mut reply = Self { kind: *bytes.first().ok_or_else(malformed)?, id: 0, bytes, at: 1 };
        reply.id = reply.number()?;
        Ok(reply)
    }

    pub fn is_at_end(&self) -> bool {
        self.at == self.bytes.len()
    }

    fn take(&mut self, length: usize) -> Result<&[u8]> {
        let taken = self.bytes[self.at..].get(..length).ok_or_else(malformed)?;
        self.at += length;
        Ok(taken)
    }

    pub fn number(&mut self) -> Result<u32> {
        Ok(self.take(4)?.iter().fold(0, |number, byte| number << 8 | u32::from(*byte)))
    }

    pub fn text(&mut self) -> Result<&[u8]> {
        let length = self.number()?;
        self.take(length as usize)
    }

    /// Itself if it is of this kind, and nothing for the status that says "done" or "end of file".
    pub fn or_status(mut self, kind: u8) -> Result<Option<Self>> {
        if self.kind != STATUS {
            return if self.kind == kind { Ok(Some(self)) } else { Err(malformed()) };
        }
        let code = self.number()?;
        let text = crate::text::brief(&String::from_utf8_lossy(self.text().unwrap_or_default()), 200);
        match code {
            0 | 1 => Ok(None),
            2 => Err(Error::NotFound),
            6 | 7 => Err(Error::down(text)),
            _ => Err(Error::Refused(format!("the server answered `{text}` (status {code})"))),
        }
    }

    pub fn of_kind(self, kind: u8) -> Result<Self> {
        self.or_status(kind)?.ok_or_else(malformed)
    }

    pub fn check_success(self) -> Result<()> {
        self.or_status(STATUS).map(drop)
    }

    /// Reads a file's attributes. `long_name` tells its type where they do not.
    pub fn attributes(&mut self, long_name: Option<u8>) -> Result<(Stamp, Option<Entry>)> {
        let flags = self.number()?;
        let mut pair_if =
            |flag: u32| (flags & flag != 0).then(|| Ok::<_, Error>((self.number()?, self.number()?))).transpose();
        let size = pair_if(0x1)?.map_or(0, |(high, low)| u64::from(high) << 32 | u64::from(low));
        let _owner = pair_if(0x2)?;
        let mode = if flags & 0x4 != 0 { self.number()? } else { 0 };
        let modified = if flags & 0x8 != 0 { self.number().and_then(|_accessed| self.number())? } else { 0 };
        for _ in 0..if flags & 0x8000_0000 != 0 { self.number()? } else { 0 } {
            self.text()?;
            self.text()?;
        }
        let stamp = Stamp { size, version: modified.to_string() };
        let entry = match (mode & 0o170_000, long_name) {
            (0o040_000, _) | (0, Some(b'd')) => Some(Entry::Folder),
            (0, Some(b'l')) => None,
            // Without its size a file would be taken for an empty one.
            (0o100_000 | 0, _) if flags & 0x1 == 0 => {
                return Err(Error::down("the server does not tell a file's size"));
            }
            (0o100_000 | 0, _) => {
                Some(Entry::File(stamp.clone(), DateTime::from_timestamp(modified.into(), 0).unwrap_or_default()))
            }
            _ => None,
        };
        Ok((stamp, entry))
    }
}

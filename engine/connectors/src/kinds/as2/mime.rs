//! MIME entities as slices of the bytes that came, since a signature covers exactly those.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Fault, FaultKind, Result, random};
use crate::Post;

pub const LONGEST_HEAD: usize = 64 << 10;
const MOST_PARTS: usize = 16;

fn malformed(what: &str) -> Fault {
    FaultKind::Processing.because(format!("its MIME is malformed: {what}"))
}

pub struct Entity<'a> {
    headers: Cow<'a, [(String, String)]>,
    pub body: &'a [u8],
}

impl<'a> Entity<'a> {
    pub fn of(post: &'a Post) -> Self {
        Self { headers: Cow::Borrowed(&post.headers), body: &post.body }
    }

    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (mut headers, mut at) = (Vec::<(String, String)>::new(), 0);
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            at += line.len();
            if at > LONGEST_HEAD {
                return Err(malformed("its headers have no end"));
            }
            let text = text_of(line.to_vec());
            let text = text.trim_end_matches(['\r', '\n']);
            let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            match (headers.last_mut(), text.split_once(':')) {
                _ if text.is_empty() => return Ok(Self { headers: headers.into(), body: &bytes[at..] }),
                (Some((_, value)), _) if text.starts_with([' ', '\t']) => *value += text,
                (_, Some((name, value))) if is_name(name.trim()) => {
                    headers.push((name.trim().to_owned(), value.trim_start().to_owned()))
                }
                _ => break,
            }
        }
        Err(malformed("a part does not start with headers and an empty line"))
    }

    /// For what holds a payload. A bare document could pass for headers, and would lose its start.
    pub fn parse_content(bytes: &'a [u8]) -> Result<Self> {
        Some(Self::parse(bytes)?)
            .filter(|entity| !entity.media_type().is_empty())
            .ok_or_else(|| malformed("a part has no Content-Type"))
    }

    pub fn to_post(&self) -> Post {
        Post { headers: self.headers.to_vec(), body: self.body.to_vec() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    /// In lower case, and without the `x-` that older software puts before `pkcs7`.
    pub fn media_type(&self) -> String {
        let name = self.header("content-type").unwrap_or_default().split(';').next().unwrap_or_default();
        name.trim().to_ascii_lowercase().replace("/x-pkcs7", "/pkcs7")
    }

    /// Those of a header, with their names in lower case.
    fn parameters(&self, header: &str) -> Vec<(String, String)> {
        let (mut is_quoted, mut is_escaped) = (false, false);
        let is_separator = |c: char| {
            is_quoted ^= c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            c == ';' && !is_quoted
        };
        let pairs = self.header(header).unwrap_or_default().split(is_separator).filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name.trim().to_ascii_lowercase(), unquote(value.trim()))).collect()
    }

    /// Also in the encoded and continued forms of RFC 2231, and as the encoded words of RFC 2047.
    pub fn file_name(&self) -> Option<String> {
        let find = |header: &str, wanted: &str| {
            let mut pieces = self.parameters(header);
            let plain = pieces
                .iter()
                .find(|(name, _)| name == wanted)
                .map(|(_, value)| encoded_words(value).unwrap_or(value.clone()));
            pieces.retain(|(name, _)| name.strip_prefix(wanted).is_some_and(|rest| rest.starts_with('*')));
            let mut bytes = Vec::new();
            for (at, (name, value)) in pieces.iter().enumerate() {
                if name.ends_with('*') {
                    bytes.extend(percent_decode_str(value.splitn(if at == 0 { 3 } else { 1 }, '\'').last()?));
                } else {
                    bytes.extend(value.bytes());
                }
            }
            Some(text_of(bytes)).filter(|name| !name.is_empty()).or(plain)
        };
        find("content-disposition", "filename").or_else(|| find("content-type", "name"))
    }

    pub fn decoded(&self) -> Result<Cow<'a, [u8]>> {
        match &*self.header("content-transfer-encoding").unwrap_or("binary").to_ascii_lowercase() {
            "binary" | "8bit" | "7bit" => Ok(self.body.into()),
            "base64" => from_base64(self.body).map(Cow::Owned),
            _ => Err(FaultKind::Processing.because("its Content-Transfer-Encoding is neither binary nor base64")),
        }
    }

    /// Those of a multipart entity, each with its headers.
    pub fn parts(&self) -> Result<Vec<&'a [u8]>> {
        let boundary = self.parameters("content-type").into_iter().find(|(name, _)| name == "boundary");
        let delimiter = format!("--{}", boundary.ok_or_else(|| malformed("it names no boundary"))?.1);
        let (body, mut parts) = (self.body, Vec::new());
        // Where the open part starts, and the line ending before it. A binary part may itself end in a carriage return.
        let mut open: Option<(usize, &[u8])> = None;
        for at in memchr::memmem::find_iter(body, &delimiter).filter(|at| *at == 0 || body[at - 1] == b'\n') {
            let after = &body[at + delimiter.len()..];
            let line = after.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
            let is_last = line.starts_with(b"--");
            if !is_last && !line.trim_ascii().is_empty() {
                continue;
            }
            if let Some((start, ending)) = open {
                let part = &body[start..at];
                parts.push(part.strip_suffix(ending).or(part.strip_suffix(b"\n")).unwrap_or(part));
            }
            if is_last || parts.len() > MOST_PARTS {
                return Ok(parts);
            }
            open = Some((at + delimiter.len() + line.len(), if line.ends_with(b"\r\n") { b"\r\n" } else { b"\n" }));
        }
        Err(malformed("it ends before its last boundary"))
    }
}

/// Headers that are not UTF-8 are Latin-1, as HTTP's used to be.
fn text_of(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| error.into_bytes().into_iter().map(char::from).collect())
}

/// None unless all of it is like `=?UTF-8?B?…?=`.
fn encoded_words(text: &str) -> Option<String> {
    let word = |word: &str| match word.strip_prefix("=?")?.strip_suffix("?=")?.split('?').collect::<Vec<_>>()[..] {
        [_, "B" | "b", text] => from_base64(text.as_bytes()).ok(),
        [_, "Q" | "q", text] => {
            Some(percent_decode_str(&text.replace('%', "%25").replace('=', "%").replace('_', " ")).collect())
        }
        _ => None,
    };
    Some(text_of(text.split_whitespace().map(word).collect::<Option<Vec<_>>>()?.concat()))
        .filter(|name| !name.is_empty())
}

pub fn from_base64(text: &[u8]) -> Result<Vec<u8>> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    let compact: Vec<u8> = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    LENIENT.decode(compact).map_err(|_| malformed("its Base64 is damaged"))
}

pub fn to_base64(bytes: &[u8]) -> String {
    bytes.chunks(57).map(|line| BASE64_STANDARD.encode(line) + "\r\n").collect()
}

pub fn unquote(text: &str) -> String {
    let Some(inside) = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else { return text.to_owned() };
    // Senders write Windows paths without doubling their backslashes.
    let mut characters = inside.chars().peekable();
    std::iter::from_fn(|| {
        characters.next().map(|c| characters.next_if(|next| c == '\\' && matches!(next, '\\' | '"')).unwrap_or(c))
    })
    .collect()
}

pub fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Whether it can stand in a header as it is.
pub fn is_printable(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

pub fn attachment(name: &str) -> String {
    if is_printable(name) {
        format!("attachment; filename={}", quote(name))
    } else {
        format!("attachment; filename*=utf-8''{}", utf8_percent_encode(name, NON_ALPHANUMERIC))
    }
}

pub fn entity(headers: &[(&str, &str)], body: Vec<u8>) -> Post {
    Post { headers: headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(), body }
}

pub fn to_bytes(Post { headers, body }: &Post) -> Vec<u8> {
    let head: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    [head.as_bytes(), b"\r\n", body].concat()
}

pub fn multipart(content_type: &str, parts: &[&[u8]]) -> Post {
    let boundary = hex::encode(random(16));
    let mut body = Vec::new();
    for part in parts {
        [b"--", boundary.as_bytes(), b"\r\n", part, b"\r\n"]
            .into_iter()
            .for_each(|piece| body.extend_from_slice(piece));
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    entity(&[("Content-Type", &format!("{content_type}; boundary=\"{boundary}\""))], body)
}

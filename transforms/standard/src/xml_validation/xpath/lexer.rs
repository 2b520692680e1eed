//! Splits an expression into tokens. Keywords are names, which the parser tells apart by their place.

use std::ops::Range;

use super::Result;

const SYMBOLS: [&str; 26] = [
    "//", "::", "..", "!=", "<=", ">=", "<<", ">>", "||", "/", ".", "=", "<", ">", "(", ")", "[", "]", ",", "|", "+",
    "-", "*", "@", "$", "?",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    /// Perhaps with a prefix, and with `*` for one of the two parts.
    Name,
    Number,
    String,
    Symbol,
    End,
}

pub(super) struct Token {
    pub class: Class,
    pub span: Range<usize>,
}

fn starts_name(character: char) -> bool {
    character.is_alphabetic() || character == '_'
}

/// The length of the name without a colon at the start of `text`.
pub(crate) fn name_length(text: &str) -> usize {
    let ends = |character: char| !character.is_alphanumeric() && !matches!(character, '_' | '-' | '.' | '\u{b7}');
    if text.starts_with(starts_name) { text.find(ends).unwrap_or(text.len()) } else { 0 }
}

fn qualified_name_length(text: &str) -> usize {
    let part = |text: &str| if text.starts_with('*') { 1 } else { name_length(text) };
    let first = part(text);
    match text[first..].strip_prefix(':').map(part) {
        Some(second @ 1..) if first > 0 => first + 1 + second,
        _ => name_length(text),
    }
}

fn number_length(text: &str) -> usize {
    let digits = |from: usize| from + text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let whole = digits(0);
    let mantissa = if text[whole..].starts_with('.') { digits(whole + 1) } else { whole };
    let Some(exponent) = text[mantissa..].strip_prefix(['e', 'E']) else { return mantissa };
    digits(mantissa + 1 + usize::from(exponent.starts_with(['+', '-'])))
}

/// A quote within a string is doubled.
fn string_length(text: &str, quote: char) -> Result<usize> {
    let mut length = 0;
    while text[length..].starts_with(quote) {
        length += 2 + text[length + 1..].find(quote).ok_or("a string is never closed")?;
    }
    Ok(length)
}

/// Comments nest.
fn comment_length(text: &str) -> Result<usize> {
    let mut depth = 0;
    let mut at = 0;
    while at < text.len() {
        match &text.as_bytes()[at..] {
            [b'(', b':', ..] => (depth, at) = (depth + 1, at + 2),
            [b':', b')', ..] if depth == 1 => return Ok(at + 2),
            [b':', b')', ..] => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Err("a comment is never closed".into())
}

/// The last token is `End`.
pub(super) fn tokens(source: &str) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut at = 0;
    loop {
        let rest = source[at..].trim_ascii_start();
        at = source.len() - rest.len();
        let (class, length) = match rest.as_bytes() {
            [] => break,
            [b'(', b':', ..] => {
                at += comment_length(rest)?;
                continue;
            }
            [quote @ (b'"' | b'\''), ..] => (Class::String, string_length(rest, char::from(*quote))?),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Class::Number, number_length(rest)),
            _ => match (qualified_name_length(rest), SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol))) {
                (0, Some(symbol)) => (Class::Symbol, symbol.len()),
                (0, None) => return Err(format!("`{rest:.20}` is not XPath 2.0")),
                (length, _) => (Class::Name, length),
            },
        };
        tokens.push(Token { class, span: at..at + length });
        at += length;
    }
    tokens.push(Token { class: Class::End, span: at..at });
    Ok(tokens)
}

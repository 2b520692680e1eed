//! Translates the regular expressions of XPath and XML Schema, and XPath's replacements, for the `regex` crate.

use std::str::Chars;

use regex::{Regex, RegexBuilder};

use super::Result;

const NAME_START: &str = concat!(
    r":A-Z_a-z\xC0-\xD6\xD8-\xF6\xF8-\u02FF\u0370-\u037D\u037F-\u1FFF\u200C\u200D\u2070-\u218F\u2C00-\u2FEF",
    r"\u3001-\uD7FF\uF900-\uFDCF\uFDF0-\uFFFD\U00010000-\U000EFFFF"
);
const NAME_REST: &str = r"\-.0-9\xB7\u0300-\u036F\u203F\u2040";

pub(super) fn compile(pattern: &str, flags: &str) -> Result<Regex> {
    if let Some(flag) = flags.chars().find(|flag| !"smix".contains(*flag)) {
        return Err(refusal(pattern, &format!("has the unknown flag {flag}")));
    }
    let translated = Translator { rest: pattern.chars(), flags, is_facet: false }.translate();
    let translated = translated.map_err(|reason| refusal(pattern, &reason))?;
    let built =
        RegexBuilder::new(&translated).case_insensitive(flags.contains('i')).multi_line(flags.contains('m')).build();
    built.map_err(|error| {
        refusal(pattern, &format!("is wrong: {}", error.to_string().lines().last().unwrap_or_default()))
    })
}

/// The value of a `pattern` facet, as one group that can be anchored.
pub(crate) fn translate_facet(pattern: &str) -> Result<String> {
    let translated = Translator { rest: pattern.chars(), flags: "", is_facet: true }.translate();
    translated.map(|inside| format!("(?:{inside})")).map_err(|reason| refusal(pattern, &reason))
}

fn refusal(pattern: &str, reason: &str) -> String {
    format!("the pattern \"{pattern:.80}\" {reason}")
}

fn literal(character: char) -> String {
    match character {
        '\t' | '\n' | '\r' => character.escape_default().to_string(),
        _ => regex::escape(character.encode_utf8(&mut [0; 4])),
    }
}

fn block(name: &str) -> Option<String> {
    let range = include_str!("blocks.txt").lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?;
    range.split_once(' ').map(|(first, last)| format!(r"\u{first}-\u{last}"))
}

struct Translator<'a> {
    rest: Chars<'a>,
    flags: &'a str,
    /// In a facet, `^` and `$` are plain characters.
    is_facet: bool,
}

impl Translator<'_> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.as_str().strip_prefix(text).map(|rest| self.rest = rest.chars()).is_some()
    }

    fn translate(mut self) -> Result<String> {
        let mut translated = String::new();
        let mut open = 0usize;
        while let Some(character) = self.rest.next() {
            match character {
                '\\' => translated += &self.escape()?,
                '[' => translated += &self.class()?,
                '(' => {
                    open += 1;
                    translated += if self.eat("?:") { "(?:" } else { "(" };
                    if self.eat("?") {
                        return Err("has (?, which is not supported".into());
                    }
                }
                ')' => {
                    open = open.checked_sub(1).ok_or("has an unopened group")?;
                    translated.push(')');
                }
                '.' => translated += if self.flags.contains('s') { "(?s:.)" } else { r"[^\n\r]" },
                ' ' | '\t' | '\n' | '\r' if self.flags.contains('x') => {}
                '^' | '$' if self.is_facet => translated += &literal(character),
                '\t' | '\n' | '\r' => translated += &literal(character),
                _ => translated.push(character),
            }
        }
        if open == 0 { Ok(translated) } else { Err("has an unclosed group".into()) }
    }

    /// What follows a backslash. A set of characters comes in brackets.
    fn escape(&mut self) -> Result<String> {
        let letter = self.rest.next().unwrap_or(' ');
        let set = match letter {
            'n' | 'r' | 't' => return Ok(format!(r"\{letter}")),
            _ if r"\|.?*+(){}-[]^$".contains(letter) => return Ok(literal(letter)),
            // The standard has no `\/`, but schemas do, and it has only one meaning.
            _ if self.is_facet && letter.is_ascii_punctuation() => return Ok(literal(letter)),
            's' | 'S' => r" \t\n\r".to_owned(),
            'd' | 'D' => r"\d".to_owned(),
            'w' | 'W' => r"[^\p{P}\p{Z}\p{C}]".to_owned(),
            'i' | 'I' => NAME_START.to_owned(),
            'c' | 'C' => [NAME_START, NAME_REST].concat(),
            'p' | 'P' if self.eat("{") => {
                let (name, rest) = self.rest.as_str().split_once('}').ok_or(r"has an unclosed \p{")?;
                self.rest = rest.chars();
                match name.strip_prefix("Is") {
                    Some(short) => block(short).ok_or_else(|| format!("names the unknown block {name:.80}"))?,
                    None => format!(r"\p{{{name}}}"),
                }
            }
            _ => return Err(format!(r"has \{letter}, which is not supported")),
        };
        Ok(format!("[{}{set}]", if letter.is_ascii_uppercase() { "^" } else { "" }))
    }

    /// What follows a `[`. A `^` applies before a subtraction, where to the crate it would apply after it.
    fn class(&mut self) -> Result<String> {
        let mut translated = format!("[{}", self.group()?);
        let mut depth = 1;
        while self.eat("-[") {
            translated += &format!("--[{}", self.group()?);
            depth += 1;
        }
        let ends = "]".repeat(depth);
        if self.eat(&ends) { Ok(translated + &ends) } else { Err("has a class that does not end with ]".into()) }
    }

    fn group(&mut self) -> Result<String> {
        let ends = |rest: &str| rest.starts_with(']') || rest.starts_with("-[");
        let mut translated = if self.eat("^") { "[^" } else { "[" }.to_owned();
        loop {
            let first = self.member()?;
            translated += &first;
            let is_range = self.rest.as_str().strip_prefix('-').is_some_and(|end| !ends(end) && !end.starts_with('['));
            if is_range && !first.starts_with('[') && self.eat("-") {
                let last = Some(self.member()?).filter(|last| !last.starts_with('['));
                translated.extend(["-", &last.ok_or("has a range that ends with a set")?]);
            }
            if ends(self.rest.as_str()) {
                return Ok(translated + "]");
            }
        }
    }

    fn member(&mut self) -> Result<String> {
        match self.rest.next().ok_or("has a class that does not end with ]")? {
            '\\' => self.escape(),
            bracket @ ('[' | ']') => Err(format!(r"has {bracket} in a class, where it is written \{bracket}")),
            // The crate would take `[:alpha:]` for a name.
            ':' => Ok(r"\x3A".to_owned()),
            character => Ok(literal(character)),
        }
    }
}

/// `groups` counts the whole match too. A digit after `$1` belongs to the number only if there is such a group.
pub(super) fn replacement(text: &str, groups: usize) -> Result<String> {
    let wrong = || format!("in the replacement \"{text:.80}\", a plain $ or \\ needs a \\ before it");
    let mut translated = String::new();
    let mut rest = text.chars().peekable();
    while let Some(character) = rest.next() {
        match character {
            '\\' => match rest.next() {
                Some('$') => translated += "$$",
                Some('\\') => translated.push('\\'),
                _ => return Err(wrong()),
            },
            '$' => {
                let mut group = rest.next().and_then(|digit| digit.to_digit(10)).ok_or_else(wrong)?;
                while let Some(longer) =
                    rest.peek().and_then(|digit| digit.to_digit(10)).map(|digit| group * 10 + digit)
                    && (longer as usize) < groups
                {
                    group = longer;
                    rest.next();
                }
                translated += &format!("${{{group}}}");
            }
            _ => translated.push(character),
        }
    }
    Ok(translated)
}

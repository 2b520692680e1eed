//! Translates XPath's regular expressions and replacements for the `regex` crate.

use regex::{Regex, RegexBuilder};

use super::Result;

pub(super) fn compile(pattern: &str, flags: &str) -> Result<Regex> {
    let refuse = |reason: &str| format!("the regular expression \"{pattern:.80}\" {reason}");
    if let Some(flag) = flags.chars().find(|flag| !"smix".contains(*flag)) {
        return Err(refuse(&format!("has the unknown flag {flag}")));
    }
    let mut translated = String::new();
    let mut class_depth = 0usize;
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        match character {
            '\\' => match rest.next() {
                Some('s') => translated += r"[ \t\n\r]",
                Some('S') => translated += r"[^ \t\n\r]",
                Some('w') => translated += r"[^\p{P}\p{Z}\p{C}]",
                Some('W') => translated += r"[\p{P}\p{Z}\p{C}]",
                Some('p' | 'P') if rest.as_str().starts_with("{Is") => {
                    return Err(refuse("names a Unicode block, which is not supported"));
                }
                Some(escaped) if r"dDpPnrt\|.?*+(){}-[]^$".contains(escaped) => translated.extend(['\\', escaped]),
                other => return Err(refuse(&format!("has \\{}, which is not supported", other.unwrap_or(' ')))),
            },
            '-' if class_depth > 0 && rest.as_str().starts_with('[') => translated += "--",
            // Doubled, these are operators to the crate.
            '-' if class_depth > 0 && translated.ends_with('-') => translated += r"\-",
            '&' | '~' if class_depth > 0 => translated.extend(['\\', character]),
            '.' if class_depth == 0 => translated += if flags.contains('s') { "(?s:.)" } else { r"[^\n\r]" },
            ' ' | '\t' | '\n' | '\r' if class_depth == 0 && flags.contains('x') => {}
            _ => {
                class_depth =
                    (class_depth + usize::from(character == '[')).saturating_sub(usize::from(character == ']'));
                translated.push(character);
            }
        }
    }
    let built =
        RegexBuilder::new(&translated).case_insensitive(flags.contains('i')).multi_line(flags.contains('m')).build();
    built.map_err(|error| refuse(&format!("is wrong: {}", error.to_string().lines().last().unwrap_or_default())))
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

//! XML.

pub(crate) mod entities;
pub(crate) mod events;
pub(crate) mod json_to_xml;
pub(crate) mod namespaces;
mod reader;
#[cfg(test)]
mod tests;
mod tree;
pub(crate) mod xml_to_json;

pub(super) use reader::{Options, Selection, read};
pub(super) use tree::Element;

/// The key of text beside attributes.
const TEXT: &str = "#text";
/// The key of content whose order an object cannot keep.
const CONTENT: &str = "#content";

/// The `Char` production of XML 1.0.
fn is_allowed(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}

/// The `Name` production of XML 1.0.
fn is_name(name: &str) -> bool {
    let may_start = |character| {
        matches!(character, ':' | '_' | 'A'..='Z' | 'a'..='z' | '\u{c0}'..='\u{d6}' | '\u{d8}'..='\u{f6}'
            | '\u{f8}'..='\u{2ff}' | '\u{370}'..='\u{37d}' | '\u{37f}'..='\u{1fff}' | '\u{200c}'..='\u{200d}'
            | '\u{2070}'..='\u{218f}' | '\u{2c00}'..='\u{2fef}' | '\u{3001}'..='\u{d7ff}' | '\u{f900}'..='\u{fdcf}'
            | '\u{fdf0}'..='\u{fffd}' | '\u{10000}'..='\u{effff}')
    };
    let may_follow = |character| matches!(character, '-' | '.' | '0'..='9' | '\u{b7}' | '\u{300}'..='\u{36f}' | '\u{203f}' | '\u{2040}');
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphabetic() | (byte == b':'));
    is_plain && !name.is_empty()
        || name.starts_with(may_start) && name.chars().all(|character| may_start(character) || may_follow(character))
}

//! Keeps the line feed of a line that has text and ends in a tag.
//!
//! The template engine drops the line feed after every block tag and comment, which would join two rows of a CSV. Only
//! a line with nothing but such tags should lose it. `+%}` tells the engine to keep it.

use std::collections::BTreeSet;

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::values::Outcome;

/// `source` is a template with no syntax error.
pub(super) fn with_line_feeds_kept(source: &str) -> Outcome<String> {
    let untrimmed = SyntaxConfig::builder().keep_trailing_newline(true).build()?;
    let (tokens, spans): (Vec<_>, Vec<_>) = tokenize(source, false, untrimmed).collect::<Outcome<_>>()?;
    // Where a `+` goes.
    let mut marks = BTreeSet::new();
    let mut line_has_output = false;
    // Its value before each open `macro` or `set` block. Those write nothing where they stand.
    let mut before_blocks = Vec::new();
    // For each open `for` or branch of an `if`, where its tag ends.
    let mut openers = Vec::new();
    for (at, span) in spans.iter().enumerate() {
        let start = span.start_offset as usize;
        // `{%-` takes the line feed before it out of the text.
        let starts_line =
            matches!(tokens[at], Token::BlockStart) && source[..start].trim_end_matches([' ', '\t']).ends_with('\n');
        line_has_output &= !starts_line;
        match &tokens[at..] {
            [Token::TemplateData(text), ..] => {
                let tag = source[..start].strip_suffix("%}").or(source[..start].strip_suffix("#}"));
                let keeps = |tag: &&str| line_has_output && !tag.ends_with('+') && text.starts_with(['\r', '\n']);
                marks.extend(tag.filter(keeps).map(str::len));
                line_has_output = match text.rsplit_once('\n') {
                    Some((_, last_line)) => !last_line.trim().is_empty(),
                    None => line_has_output || !text.trim().is_empty(),
                };
            }
            [Token::VariableEnd, ..] | [Token::BlockStart, Token::Ident("endcall"), ..] => line_has_output = true,
            [Token::BlockStart, Token::Ident("macro"), ..]
            | [Token::BlockStart, Token::Ident("set"), _, Token::BlockEnd | Token::Pipe, ..] => {
                before_blocks.push(std::mem::take(&mut line_has_output));
            }
            [Token::BlockStart, Token::Ident("endmacro" | "endset"), ..] => {
                line_has_output = before_blocks.pop().unwrap_or_default();
            }
            [
                Token::BlockStart,
                Token::Ident(word @ ("for" | "if" | "elif" | "else" | "endfor" | "endif")),
                rest @ ..,
            ] => {
                // A body whose lines each end in a line feed needs none before it, which would be an empty line.
                let opener = if matches!(*word, "for" | "if") { None } else { openers.pop() };
                if let Some(opener) = opener.filter(|_| starts_line) {
                    marks.remove(&opener);
                }
                let end =
                    rest.iter().position(|token| matches!(token, Token::BlockEnd)).filter(|_| !word.starts_with("end"));
                openers.extend(end.map(|end| spans[at + 2 + end].end_offset as usize - 2));
            }
            _ => {}
        }
    }
    let mut result = String::new();
    let mut copied = 0;
    for mark in marks {
        result.extend([&source[copied..mark], "+"]);
        copied = mark;
    }
    Ok(result + &source[copied..])
}

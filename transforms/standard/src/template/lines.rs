//! Keeps the line feed of a line that has text and ends in a tag.
//!
//! The template engine drops the line feed after every block tag and comment, which would join two rows of a CSV. Only
//! a line with nothing but such tags should lose it. `+%}` tells the engine to keep it.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::values::Outcome;

/// `source` is a template with no syntax error.
pub(super) fn with_line_feeds_kept(source: &str) -> Outcome<String> {
    let untrimmed = SyntaxConfig::builder().keep_trailing_newline(true).build()?;
    let (tokens, spans): (Vec<_>, Vec<_>) = tokenize(source, false, untrimmed).collect::<Outcome<_>>()?;
    let mut result = String::new();
    let mut copied = 0;
    // Where the last text or `{{ }}` ended.
    let mut output_end: Option<usize> = None;
    // Its value before each open `macro` or `set` block. Those write nothing where they stand.
    let mut before_blocks = Vec::new();
    for (at, span) in spans.iter().enumerate() {
        let start = span.start_offset as usize;
        match &tokens[at..] {
            [Token::TemplateData(text), ..] => {
                let tag = source[..start].strip_suffix("%}").or(source[..start].strip_suffix("#}"));
                if let Some(tag) = tag.filter(|tag| !tag.ends_with('+'))
                    && text.starts_with(['\r', '\n'])
                    && output_end.is_some_and(|end| !source[end..start].contains('\n'))
                {
                    result.extend([&source[copied..tag.len()], "+"]);
                    copied = tag.len();
                }
                if !text.trim_end().is_empty() {
                    output_end = Some(start + text.trim_end().len());
                }
            }
            [Token::VariableEnd, ..] => output_end = Some(span.end_offset as usize),
            [Token::BlockStart, Token::Ident("macro"), ..]
            | [Token::BlockStart, Token::Ident("set"), _, Token::BlockEnd | Token::Pipe, ..] => {
                before_blocks.push(output_end.take());
            }
            [Token::BlockStart, Token::Ident("endmacro" | "endset"), ..] => output_end = before_blocks.pop().flatten(),
            _ => {}
        }
    }
    Ok(result + &source[copied..])
}

//! Cuts a guide's text into lines of words, nested by their indentation.

use std::iter::Peekable;
use std::sync::Arc;

use message_transform_api::prelude::*;

use super::model::{MAX_DEPTH, Origin};

pub struct Line<'a> {
    pub origin: Origin,
    /// There is at least one.
    pub words: Vec<&'a str>,
    pub children: Vec<Line<'a>>,
}

pub fn read<'a>(file: &str, text: &'a str) -> TransformResult<Vec<Line<'a>>> {
    let file = Arc::<str>::from(file);
    let lines = text.trim_end_matches('\u{1a}').lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
    let lines = lines.enumerate().filter_map(|(index, text)| {
        let indentation = &text[..text.len() - text.trim_start().len()];
        let words = text.split(|sign: char| sign.is_whitespace() || sign == ',').filter(|word| !word.is_empty());
        let words: Vec<_> = words.take_while(|word| !word.starts_with('#')).collect();
        let origin = Origin { file: file.clone(), line: index + 1 };
        // Text that is pasted from a page has no-break spaces.
        let indentation: String = indentation.chars().map(|sign| if sign == '\t' { sign } else { ' ' }).collect();
        (!words.is_empty()).then_some((indentation, Line { origin, words, children: Vec::new() }))
    });
    let mut lines = lines.peekable();
    let outline = block(&mut lines, 0)?;
    match lines.next() {
        Some((_, line)) => line.origin.fail("its indentation is that of no line above; check for tabs among spaces"),
        None => Ok(outline),
    }
}

/// The lines that are indented as the next one is, each with the deeper ones that follow it.
fn block<'a>(
    lines: &mut Peekable<impl Iterator<Item = (String, Line<'a>)>>,
    depth: usize,
) -> TransformResult<Vec<Line<'a>>> {
    let own = lines.peek().map(|(indentation, _)| indentation.clone()).unwrap_or_default();
    let mut siblings = Vec::new();
    while let Some((_, mut line)) = lines.next_if(|(indentation, _)| *indentation == own) {
        if line.words.iter().any(|word| word.contains(['\u{fffd}', '\0'])) {
            return line.origin.fail("the text is not UTF-8");
        }
        if depth > MAX_DEPTH + 2 {
            return line.origin.fail(format_args!("loops may nest {MAX_DEPTH} deep"));
        }
        if lines.peek().is_some_and(|(next, _)| next.len() > own.len() && next.starts_with(&own)) {
            line.children = block(lines, depth + 1)?;
        }
        siblings.push(line);
    }
    Ok(siblings)
}

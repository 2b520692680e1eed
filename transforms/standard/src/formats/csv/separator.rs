//! The character between values, and how a file's header decides it.

use std::fmt;

use message_transform_api::prelude::*;

use super::quoting::Quoting;
use super::reader::Reader;
use crate::formats::fail;

const USUAL: [Separator; 3] = [Separator(b','), Separator(b';'), Separator(b'\t')];
/// Separators that are never detected automatically, but are common enough to be suggested in an error.
const PIPE: Separator = Separator(b'|');
/// How many rows a title may take up and still be noticed.
const TITLE_ROWS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "char")]
pub(super) struct Separator(pub u8);

impl Default for Separator {
    fn default() -> Self {
        Self(b',')
    }
}

impl fmt::Display for Separator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", char::from(self.0))
    }
}

impl TryFrom<char> for Separator {
    type Error = String;

    fn try_from(character: char) -> Result<Self, String> {
        if !character.is_ascii() || character.is_alphanumeric() || matches!(character, '"' | '\r' | '\n') {
            return Err(format!("{character:?} cannot separate values; use an ASCII sign, such as ';' or '\\t'"));
        }
        Ok(Self(character as u8))
    }
}

/// How one separator splits the first rows: the line and the width of each.
struct Trial {
    separator: Separator,
    rows: Vec<(u64, usize)>,
}

impl Trial {
    fn new(separator: Separator, text: &str, line: u64, quoting: Quoting) -> Self {
        let mut reader = Reader::new(text, line, separator, quoting);
        Self { separator, rows: std::iter::from_fn(|| reader.next_width()).take(TITLE_ROWS).collect() }
    }

    fn width(&self, row: usize) -> usize {
        self.rows.get(row).map_or(0, |(_, width)| *width)
    }

    fn splits(&self, line: u64) -> bool {
        self.rows.iter().any(|row| row.0 == line && row.1 > 1)
    }
}

impl Separator {
    /// The one that splits the first row. Where several do, the one that gives as many values as there
    /// are `columns`, or else as in the second row. `text` starts on `line`.
    pub fn find(
        text: &str,
        line: u64,
        columns: Option<usize>,
        quoting: Quoting,
        has_trailing: bool,
    ) -> TransformResult<Self> {
        let trials: Vec<_> =
            USUAL.into_iter().chain([PIPE]).map(|sign| Trial::new(sign, text, line, quoting)).collect();
        let fits = |trial: &&Trial| {
            let (header, row) = columns.map_or((trial.width(0), trial.width(1)), |count| (count, trial.width(0)));
            row == header || has_trailing && row == header + 1
        };
        let mut found: Vec<_> = trials[..USUAL.len()].iter().filter(|trial| trial.width(0) > 1).collect();
        if found.iter().any(fits) {
            found.retain(fits);
        }
        let chosen = match found[..] {
            [] => &trials[0],
            [only] => only,
            [Trial { separator: one, .. }, Trial { separator: other, .. }, ..] => {
                return fail(format!("line {line} may be separated by {one} or by {other}; set `separator`"));
            }
        };
        // Under a title, the rows of the table would be mistaken for single values.
        let is_tabular = |index: &usize| *index > 0 && chosen.width(*index) > 1;
        for index in (0..chosen.rows.len()).take_while(|index| !is_tabular(index)) {
            let (line, width) = chosen.rows[index];
            if let Some(Trial { separator, .. }) = trials.iter().find(|trial| width == 1 && trial.splits(line)) {
                let advice = "set `separator`, or `skip_rows` to pass over a title";
                return fail(format!("line {line} seems to be separated by {separator}; {advice}"));
            }
        }
        Ok(chosen.separator)
    }
}

//! Text in a spreadsheet's cell. An apostrophe in front keeps it from being run as a formula, respelt as a
//! number or read as null, and one at each end keeps it from being trimmed.

use message_transform_api::Stage;

/// What may stand between the cells of a row.
pub const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

/// Spaces, and the invisible characters that come with pasted text.
pub fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}')
}

/// What a cell says. An empty or `NULL` one says nothing.
pub fn read(cell: &str) -> Option<&str> {
    let cell = cell.trim_matches(is_padding);
    if cell.is_empty() || cell.eq_ignore_ascii_case("null") {
        return None;
    }
    // `="1.10"` is how other programs keep a number as text.
    let as_text = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).filter(|text| !text.contains('"'));
    let Some(rest) = cell.strip_prefix('\'') else { return as_text.or(Some(cell)) };
    let enclosed = rest.strip_suffix('\'').filter(|inside| ends_blank(inside));
    let core = rest.trim_start_matches('\'');
    enclosed.or(Some(if is_at_risk(core) || is_numeric(core) { rest } else { cell }))
}

/// The cell that [`read`] gives `text` for, and that a spreadsheet leaves alone.
pub fn write(text: &str) -> String {
    if !is_at_risk(text) && read(text) == Some(text) {
        return text.to_owned();
    }
    if ends_blank(text) { format!("'{text}'") } else { format!("'{text}") }
}

/// Whether it looks like the end of one row and the start of another, as between two stray quotes.
pub fn spans_rules(text: &str) -> bool {
    let is_stage = |piece: &str| piece.trim_matches(is_padding).parse::<Stage>().is_ok();
    let as_row = |separator| text.matches(separator).count() >= 2 && text.split([separator, '\r', '\n']).any(is_stage);
    text.contains(['\r', '\n']) && SEPARATORS.into_iter().any(as_row)
}

fn ends_blank(text: &str) -> bool {
    text.trim_end_matches('\'').chars().next_back().is_none_or(is_padding)
}

fn is_numeric(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_digit() || ".,-/:eE".contains(c))
}

fn is_at_risk(text: &str) -> bool {
    // Of numbers, only a short whole one is saved again as it was. `1.5` is a date in some countries.
    let is_kept = text.parse::<u32>().is_ok_and(|number| number.to_string() == text);
    text.starts_with(|c| is_padding(c) || "=+-@＝＋－＠".contains(c))
        || text.eq_ignore_ascii_case("null")
        || is_numeric(text) && !is_kept
        || spans_rules(text)
}

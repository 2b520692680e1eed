//! A few habits of trade documents, for where samples alone cannot tell.

use crate::formats::edi::guide::model::Position;
use crate::formats::edi::standard::Standard;

/// How far a segment's loop reaches. A loop never holds the opener of a wider one.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Reach {
    /// It opens no loop.
    None,
    Unknown,
    Detail,
    Party,
    /// Its loop has all up to the next line or the summary.
    Line,
    Level,
    /// It starts the summary, and is in no loop.
    Summary,
}

/// A tag's reach, and the tags that its loop usually has.
pub fn loop_of(tag: &str, is_in_level: bool) -> (Reach, &'static [&'static str]) {
    match tag {
        "CTT" => (Reach::Summary, &["AMT"]),
        "TDS" | "L3" | "UNS" | "CNT" => (Reach::Summary, &[]),
        "HL" => (Reach::Level, &[]),
        "LIN" if is_in_level => (Reach::None, &[]),
        "PO1" | "POC" | "IT1" | "LIN" | "LX" | "S5" => (Reach::Line, &[]),
        "N1" | "NM1" => (Reach::Party, &["N2", "N3", "N4", "REF", "PER", "G61"]),
        "NAD" => (Reach::Party, &["LOC", "FII", "RFF", "DTM", "CTA", "COM"]),
        "RFF" | "CUX" | "ACK" => (Reach::Detail, &["DTM"]),
        "N9" => (Reach::Detail, &["DTM", "MSG", "MTX"]),
        "CTA" => (Reach::Detail, &["COM"]),
        "TAX" => (Reach::Detail, &["MOA"]),
        "PAT" | "PYT" => (Reach::Detail, &["DTM", "PCD", "MOA"]),
        "ALC" => (Reach::Party, &["PCD", "MOA", "RTE", "TAX"]),
        "DTM" | "REF" | "MOA" | "QTY" | "PRI" | "FTX" | "MSG" | "PER" | "AMT" | "N2" | "N3" | "N4" => {
            (Reach::None, &[])
        }
        _ => (Reach::Unknown, &[]),
    }
}

/// The element that says what kind of thing a segment is about.
pub fn qualifier(tag: &str) -> Option<Position> {
    match tag {
        "HL" => Some(Position::of(2)),
        "N1" | "NM1" | "REF" | "DTM" | "AMT" | "NAD" | "RFF" | "QTY" | "MOA" | "PRI" | "CNT" => Some(Position::of(0)),
        _ => None,
    }
}

/// The type of an element whose digits do not show it.
pub fn kind(standard: Standard, tag: &str, position: Position) -> Option<&'static str> {
    match (standard, tag, position.element + 1, position.component.map(|index| index + 1)) {
        (Standard::X12, "PO1" | "IT1", 2 | 4, None)
        | (Standard::X12, "SN1" | "ACK" | "QTY" | "AMT" | "CTT", 2, None) => Some("R"),
        (Standard::X12, "TDS", 1..=4, None) | (Standard::X12, "SAC", 5, None) => Some("N2"),
        (Standard::X12, "CTT", 1, None) => Some("N0"),
        (Standard::X12, "BSN", 4, None) | (Standard::X12, "DTM", 3, None) => Some("TM"),
        (Standard::Edifact, "QTY" | "MOA" | "PRI" | "CNT" | "PCD", 1, Some(2)) => Some("R"),
        (Standard::X12, "DTM", 2, None)
        | (Standard::X12, "BEG", 5, None)
        | (Standard::X12, "BAK", 4, None)
        | (Standard::X12, "BSN", 3, None)
        | (Standard::X12, "BIG", 1 | 3, None) => Some("DT"),
        // The numbers of lines, articles, documents and parties.
        (Standard::X12, "PO1" | "IT1", element @ 7.., None) | (Standard::X12, "LIN", element @ 3.., None)
            if element % 2 == 1 =>
        {
            Some("AN")
        }
        (_, "PO1" | "IT1" | "LIN" | "PRF", 1, None)
        | (Standard::X12, "REF" | "N9" | "BSN" | "BIG", 2, None)
        | (Standard::X12, "BEG" | "BAK", 3, None)
        | (Standard::X12, "N1" | "BIG", 4, None)
        | (Standard::Edifact, "BGM" | "NAD" | "PIA", 2, None | Some(1))
        | (Standard::Edifact, "LIN", 3, None | Some(1))
        | (Standard::Edifact, "RFF", 1, Some(2)) => Some("AN"),
        _ => None,
    }
}

/// The tags that CTT and CNT may count, and the quantities that CTT may hash.
pub const COUNTED: [&str; 6] = ["HL", "PO1", "POC", "IT1", "LIN", "LX"];
pub const HASHED: [&str; 3] = ["PO1", "IT1", "SN1"];

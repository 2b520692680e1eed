//! The codes of acknowledgements, in plain words. One that is not known here is given as it came.

use crate::formats::edi::segment::Segment;
use crate::formats::quoted;

fn or_code(words: &str, code: &str) -> String {
    if words.is_empty() { format!("code {code:.10}") } else { words.to_owned() }
}

pub fn of_x12_interchange(code: &str) -> Option<String> {
    let words = match code {
        "" | "000" => return None,
        "001" => "ISA and IEA have different control numbers",
        "002" | "003" | "017" => "its standard or version is not supported",
        "004" | "026" | "027" => "a delimiter is not allowed",
        "005" | "006" => "the sender's id or its qualifier is wrong",
        "007" | "008" | "009" => "the receiver's id or its qualifier is wrong",
        "010" | "011" | "012" | "013" => "the authorization or the password is wrong",
        "014" | "015" => "its date or time is wrong",
        "018" => "its control number is wrong",
        "020" => "its test indicator is wrong",
        "021" => "its count of groups is wrong",
        "023" => "it is cut short",
        "025" => "its control number has been used before",
        _ => "",
    };
    Some(or_code(words, code))
}

pub fn of_x12_group(code: &str) -> Option<String> {
    let words = match code {
        "" => return None,
        "1" => "this kind of group is not supported",
        "2" => "the group's version is not supported",
        "3" => "the group has no trailer",
        "4" => "GS and GE have different control numbers",
        "5" => "the group's count of transactions is wrong",
        "6" => "the group's control number is not valid",
        "19" => "the group's control number is repeated",
        _ => "",
    };
    Some(or_code(words, code))
}

pub fn of_x12_transaction(code: &str) -> Option<String> {
    let words = match code {
        "" => return None,
        "1" => "this type of transaction is not supported",
        "2" => "it has no trailer",
        "3" => "ST and SE have different control numbers",
        "4" => "its count of segments is wrong",
        "5" | "I5" => "a segment is wrong",
        "6" => "its type is missing or not valid",
        "7" => "its control number is missing or not valid",
        "18" => "it does not belong in this group",
        "19" | "I6" => "its implementation is not supported",
        "23" => "its control number is repeated",
        _ => "",
    };
    Some(or_code(words, code))
}

/// For an AK3 or IK3. None if it only introduces the faults of its elements.
pub fn of_x12_segment(note: &Segment) -> Option<String> {
    let words = match note.text(3) {
        "" | "8" => return None,
        "1" => "is no known segment",
        "2" => "is not expected there",
        "3" | "I6" => "is missing",
        "4" => "starts a loop that repeats too often",
        "5" => "repeats too often",
        "6" | "I4" | "I9" => "is not allowed in this transaction",
        "7" => "is out of order",
        "I7" | "I8" => "does not repeat often enough",
        code => &format!("has the fault {code:.10}"),
    };
    Some(format!("{:.10} at segment {:.10} {words}", note.text(0), note.text(1)))
}

/// For an AK4 or IK4 of the segment `tag`.
pub fn of_x12_element(tag: &str, note: &Segment) -> String {
    let words = match note.text(2) {
        "1" | "2" | "I9" => "is missing",
        "3" | "13" => "is one too many",
        "4" => "is too short",
        "5" => "is too long",
        "6" => "has a character that is not allowed",
        "7" | "I6" => "is no allowed code",
        "8" => "is no valid date",
        "9" => "is no valid time",
        "10" | "I10" | "I13" => "is not allowed there",
        "12" => "repeats too often",
        "I12" => "does not have the required form",
        code => &format!("has the fault {code:.10}"),
    };
    let component = Some(note.component(0, 1)).filter(|it| !it.is_empty()).map(|it| format!("-{it:.3}"));
    let value = Some(note.text(3)).filter(|it| !it.is_empty()).map(|it| format!(" {}", quoted(it)));
    format!("{tag:.10}{:0>2.3}{}{} {words}", note.text(0), component.unwrap_or_default(), value.unwrap_or_default())
}

/// For a syntax error at a place, which may be empty.
pub fn of_edifact(code: &str, place: &str) -> Option<String> {
    let words = match code {
        "" => return None,
        "2" => "the syntax version is not supported",
        "7" => "the interchange is for someone else",
        "12" => "the value is not valid",
        "13" => "it is missing",
        "14" => "the value is not supported there",
        "15" => "it is not allowed there",
        "16" => "it has too many parts",
        "18" => "it has an error that is not named",
        "21" | "22" | "37" => "it has a character that is not allowed",
        "23" => "the sender is not known",
        "24" => "it is too old",
        "25" => "the test indicator is not supported",
        "26" => "it is a duplicate",
        "28" => "header and trailer have different references",
        "29" => "the count is wrong",
        "35" | "36" => "it repeats too often",
        "39" => "it is too long",
        "40" => "it is too short",
        _ => "",
    };
    Some(if place.is_empty() { or_code(words, code) } else { format!("{place:.60}: {}", or_code(words, code)) })
}

//! Reads the lines of `MLSD` (RFC 3659), and those of `LIST` in the styles of Unix and of Windows.

use chrono::NaiveDateTime;

use crate::files::remote::{Entry, Error, Result, Stamp};

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    File(&'a str),
    Folder(&'a str),
    Other,
}

/// A name may hold a line feed, so that ends a line only where the server ends none properly.
pub fn lines(listing: &str) -> impl Iterator<Item = &str> {
    listing.split(if listing.contains("\r\n") { "\r\n" } else { "\n" })
}

/// Passing over such a line could leave a file unseen for ever.
fn unreadable(line: &str) -> Error {
    Error::down(format!("the server's listing has a line of an unknown form: {:?}", crate::text::brief(line, 200)))
}

/// `time` is like `20250303090000`. A fraction is dropped, since some servers give it in only one of their answers.
pub fn stamp(size: &str, time: &str) -> Option<Stamp> {
    Some(Stamp { size: size.trim().parse().ok()?, version: time.trim().split('.').next()?.to_owned() })
}

pub fn file(stamp: Stamp) -> Entry {
    let modified = NaiveDateTime::parse_from_str(&stamp.version, "%Y%m%d%H%M%S").unwrap_or_default();
    Entry::File(stamp, modified.and_utc())
}

pub fn of_facts(line: &str) -> Result<Option<(String, Entry)>> {
    let Some((facts, name)) = line.split_once(' ') else {
        return if line.is_empty() { Ok(None) } else { Err(unreadable(line)) };
    };
    let facts = facts.to_ascii_lowercase();
    let fact = |wanted: &str| facts.split(';').find_map(|fact| fact.strip_prefix(wanted)?.strip_prefix('='));
    let entry = match fact("type").ok_or_else(|| unreadable(line))? {
        "file" => file(
            fact("size")
                .zip(fact("modify"))
                .and_then(|(size, time)| stamp(size, time))
                .ok_or_else(|| unreadable(line))?,
        ),
        "dir" => Entry::Folder,
        _ => return Ok(None),
    };
    Ok(Some((name.to_owned(), entry)))
}

pub fn of_list(line: &str) -> Result<Line<'_>> {
    let words: Vec<&str> = line.split(' ').filter(|word| !word.is_empty()).take(12).collect();
    let after = |word: &str| &line[word.as_ptr().addr() - line.as_ptr().addr() + word.len()..];
    let is_made_of = |word: &str, others: &str| word.chars().all(|c| c.is_ascii_digit() || others.contains(c));
    match words[..] {
        [] | ["total", _] => Ok(Line::Other),
        [date, _time, "<DIR>", _, ..] if is_made_of(date, "-/") => Ok(Line::Folder(after(words[2]).trim_start())),
        [date, _time, size, _, ..]
            if is_made_of(date, "/-") && date.starts_with(|c: char| c.is_ascii_digit()) && is_made_of(size, "") =>
        {
            Ok(Line::File(after(size).trim_start()))
        }
        _ => {
            let is_size_and_date = |four: &&[&str]| {
                is_made_of(four[0], "")
                    && four[1].chars().all(char::is_alphabetic)
                    && is_made_of(four[2], "")
                    && is_made_of(four[3], ":")
            };
            let name = words.windows(4).find(is_size_and_date).and_then(|four| after(four[3]).get(1..));
            match (line.as_bytes()[0], name) {
                (b'-', Some(name)) => Ok(Line::File(name)),
                (b'd', Some(name)) => Ok(Line::Folder(name)),
                (b'l' | b'b' | b'c' | b'p' | b's', Some(_)) => Ok(Line::Other),
                _ => Err(unreadable(line)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_style_of_listing_gives_the_whole_name() {
        for (line, expected) in [
            (
                "-rw-r--r--    1 0        0              12 Mar 03 09:00 May 5 10:00  a+b.edi",
                Line::File("May 5 10:00  a+b.edi"),
            ),
            ("----------   1 owner group 0 Dec  1  2024  leading", Line::File(" leading")),
            ("drwxr-xr-x 2 ftp 4096 Mär 03 09:00 done", Line::Folder("done")),
            ("lrwxrwxrwx 1 0 0 3 Mar 03 09:00 a -> b", Line::Other),
            ("total 8", Line::Other),
            ("03-03-25  09:00AM                 1234 an order.csv", Line::File("an order.csv")),
            ("03-03-2025  09:00AM       <DIR>          old files", Line::Folder("old files")),
        ] {
            assert_eq!(of_list(line).unwrap(), expected);
        }
        assert_eq!(lines("a\nb\r\nc").collect::<Vec<_>>(), ["a\nb", "c"]);
        assert!(of_list("ORDERS.TXT;1  2  3-MAR-2025 09:00").is_err());
        let stamp = Stamp { size: 7, version: "20250303090000".into() };
        assert_eq!(
            of_facts("Type=File;Size=7;Modify=20250303090000.5; a; b").unwrap(),
            Some(("a; b".into(), file(stamp)))
        );
        assert!(of_facts("type=cdir; .").unwrap().is_none() && of_facts("type=file; a").is_err());
    }
}

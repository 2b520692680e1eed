//! Decides the conditions of a filter that no index can, by reading payloads and envelopes.

use std::borrow::Cow;
use std::collections::BTreeSet;

use foldhash::HashMap;
use regex::bytes::Regex;

use super::compression::{decompress, needs_original};
use super::inspect::messages_of;
use super::sql::Row;
use super::tx::Tx;
use crate::{Envelope, Error, MessageFilter, Result};

const MAX_TEXT_BYTES: usize = 500;

/// The conditions that a row meets, one bit each.
type Met = u8;
const CONTAINS: Met = 1;
const MENTIONS: Met = 2;
const FILE_NAME: Met = 4;
const METADATA: Met = 8;
const TEXT: Met = CONTAINS | MENTIONS;

/// A message or a submission that meets the filter's other conditions.
pub(super) struct Item {
    pub id: i64,
    submission: i64,
    has_body: bool,
    has_siblings: bool,
}

impl Item {
    pub fn read(row: &mut Row) -> Result<Self> {
        Ok(Self { id: row.take()?, submission: row.take()?, has_body: row.take()?, has_siblings: row.take()? })
    }
}

pub(super) struct Scanner<'a> {
    contains: Option<Regex>,
    mentions: Option<Regex>,
    file_name: Option<Regex>,
    metadata: &'a [(String, String)],
    wanted: Met,
    /// For each submission with several messages: what its original meets, and what any of their bodies does.
    split: HashMap<i64, (Met, Met)>,
}

/// The ways to write a character: in either case, as UTF-8 or Latin-1, and with the escapes of JSON and XML.
fn forms(character: char) -> String {
    // Unicode's other forms of `k` and `s` would only slow the search.
    if character.is_ascii_alphanumeric() {
        return format!("(?i-u:{character})");
    }
    let named = [
        ('"', r#"\\"|&quot;"#),
        ('\\', r"\\\\"),
        ('/', r"\\/"),
        ('&', "&amp;"),
        ('<', "&lt;"),
        ('>', "&gt;"),
        ('\'', "&apos;"),
    ];
    let mut forms = vec![format!("(?i:{})", regex::escape(&character.to_string()))];
    forms.extend(named.iter().filter(|(plain, _)| *plain == character).map(|(_, escapes)| (*escapes).to_owned()));
    for other in BTreeSet::from_iter(character.to_lowercase().chain(character.to_uppercase()).chain([character])) {
        let units: String = other.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u{unit:04x}")).collect();
        forms.push(format!("(?i-u:{units}|&#0*{0};|&#x0*{0:x};)", u32::from(other)));
        forms.extend(
            u8::try_from(other).ok().filter(|byte| !byte.is_ascii()).map(|byte| format!(r"(?-u:\x{byte:02x})")),
        );
    }
    format!("(?:{})", forms.join("|"))
}

/// Finds a text in all those forms, with any white space between its words.
fn pattern(text: &str) -> Result<Regex> {
    if text.trim().is_empty() || text.len() > MAX_TEXT_BYTES {
        return Err(Error::Invalid(format!("a text to search for must have 1 to {MAX_TEXT_BYTES} bytes")));
    }
    let words: Vec<String> = text.split_whitespace().map(|word| word.chars().map(forms).collect()).collect();
    Regex::new(&words.join(r"(?:\s|\\[nrt])+"))
        .map_err(|error| Error::Invalid(format!("cannot search for that: {error}")))
}

impl<'a> Scanner<'a> {
    pub fn new(filter: &'a MessageFilter) -> Result<Self> {
        let compile = |text: &Option<String>| text.as_deref().map(pattern).transpose();
        let (contains, mentions, file_name) =
            (compile(&filter.contains)?, compile(&filter.mentions)?, compile(&filter.file_name)?);
        let asked = [contains.is_some(), mentions.is_some(), file_name.is_some(), !filter.metadata.is_empty()];
        let wanted =
            asked.into_iter().zip([CONTAINS, MENTIONS, FILE_NAME, METADATA]).map(|(is, bit)| Met::from(is) * bit).sum();
        Ok(Self { contains, mentions, file_name, metadata: &filter.metadata, wanted, split: HashMap::default() })
    }

    fn met_by_payload(&self, payload: &[u8]) -> Met {
        let has = |text: &Option<Regex>| Met::from(text.as_ref().is_some_and(|text| text.is_match(payload)));
        has(&self.contains) * CONTAINS + has(&self.mentions) * MENTIONS
    }

    fn met_by_envelope(&self, json: &str) -> Met {
        let may_have = |text: &Option<Regex>| text.as_ref().is_some_and(|text| text.is_match(json.as_bytes()));
        if self.metadata.is_empty() && !may_have(&self.mentions) && !may_have(&self.file_name) {
            return 0;
        }
        let Envelope { sender, id, order_key, file_name, source, metadata, references, .. } =
            serde_json::from_str(json).unwrap_or_default();
        let source = source.unwrap_or_default();
        let is_in =
            |text: &Option<Regex>, value: &String| text.as_ref().is_some_and(|text| text.is_match(value.as_bytes()));
        let files = || file_name.iter().chain(&source.path);
        let named = metadata.values().chain(source.metadata.values()).chain(references.values().flatten());
        let mut values = files().chain(&sender).chain(&id).chain(&order_key).chain(named);
        let has_entry = |(name, value): &(String, String)| {
            [&metadata, &source.metadata].iter().any(|it| it.get(name) == Some(value))
        };
        Met::from(values.any(|value| is_in(&self.mentions, value))) * MENTIONS
            + Met::from(files().any(|value| is_in(&self.file_name, value))) * FILE_NAME
            + Met::from(self.metadata.iter().all(has_entry)) * METADATA
    }

    /// Reads rows of `submission` or `body`. Each comes with whether it has a payload.
    fn read(&self, tx: &mut Tx, table: &str, ids: &[i64]) -> Result<HashMap<i64, (Met, bool)>> {
        let key = if table == "body" { "message_id" } else { "id" };
        let envelope = if self.wanted == CONTAINS { "NULL" } else { "envelope" };
        let payload = if self.wanted & TEXT == 0 { "NULL" } else { "stored_payload" };
        let (mut found, mut against_original) = (HashMap::default(), HashMap::default());
        // One damaged payload must not stop every search.
        let met_by = |payload: Result<Cow<[u8]>>| payload.map_or(0, |it| self.met_by_payload(&it));
        tx.rows_for(&format!("SELECT {key}, {envelope}, {payload} FROM {table} WHERE {key} IN ?1"), ids, &[], |row| {
            let (id, envelope, stored): (i64, Option<&str>, Option<&[u8]>) = (row.take()?, row.take()?, row.take()?);
            let mut met = envelope.map_or(0, |it| self.met_by_envelope(it));
            match stored {
                Some(stored) if needs_original(stored) => drop(against_original.insert(id, stored.to_vec())),
                Some(stored) => met |= met_by(decompress(stored, None)),
                None => {}
            }
            found.insert(id, (met, stored.is_some()));
            Ok(())
        })?;
        // Such a message is its submission's first, and so has that id.
        let ids: Vec<i64> = ids.iter().copied().filter(|id| against_original.contains_key(id)).collect();
        tx.rows_for("SELECT id, stored_payload FROM submission WHERE id IN ?1", &ids, &[], |row| {
            let (id, original) = (row.take()?, decompress(row.take()?, None));
            let met = met_by(decompress(&against_original[&id], original.ok().as_deref()));
            found.entry(id).and_modify(|(own, _)| *own |= met);
            Ok(())
        })?;
        Ok(found)
    }

    fn met_by_bodies(&self, tx: &mut Tx, submission: i64) -> Result<Met> {
        let ids = messages_of(tx, submission)?;
        Ok(self.read(tx, "body", &ids)?.values().fold(0, |all, (met, _)| all | met))
    }

    /// Those that pass. A text in a file that was split leads to the messages that have it or, if none has, to all.
    pub fn messages(&mut self, tx: &mut Tx, page: &[Item]) -> Result<Vec<i64>> {
        let bodies =
            self.read(tx, "body", &page.iter().filter(|it| it.has_body).map(|it| it.id).collect::<Vec<_>>())?;
        let mut unread: Vec<i64> =
            page.iter().map(|it| it.submission).filter(|id| !self.split.contains_key(id)).collect();
        unread.dedup();
        let originals = self.read(tx, "submission", &unread)?;
        // A large file is read once, however many pages its messages fill.
        let mut split = HashMap::default();
        let mut passed = Vec::new();
        for Item { id, submission, has_siblings, .. } in page {
            let known = split.get(submission).or(self.split.get(submission)).copied();
            let original = originals.get(submission).map_or(0, |(met, _)| *met);
            let (original, elsewhere) = match known {
                Some(known) => known,
                None if *has_siblings && original & TEXT != 0 => (original, self.met_by_bodies(tx, *submission)?),
                None => (original, 0),
            };
            if *has_siblings {
                split.insert(*submission, (original, elsewhere));
            }
            let (own, has_own_payload) = bodies.get(id).copied().unwrap_or_default();
            let inherited = if has_own_payload { original & !(elsewhere & TEXT) } else { original };
            passed.extend(((own | inherited) & self.wanted == self.wanted).then_some(*id));
        }
        self.split = split;
        Ok(passed)
    }

    /// Those that pass, by themselves or by their messages.
    pub fn submissions(&self, tx: &mut Tx, page: &[Item]) -> Result<Vec<i64>> {
        let ids: Vec<i64> = page.iter().map(|it| it.id).collect();
        let mut met = self.read(tx, "submission", &ids)?;
        let select =
            "SELECT id, submission_id FROM message WHERE submission_id IN ?1 AND submission_id <> id AND has_body = 1";
        let mut owners = tx.rows_for(select, &ids, &[], |row| Ok((row.take::<i64>()?, row.take::<i64>()?)))?;
        owners.extend(ids.iter().map(|id| (*id, *id)));
        owners.sort_unstable();
        let bodies = self.read(tx, "body", &owners.iter().map(|(id, _)| *id).collect::<Vec<_>>())?;
        for (id, submission) in owners {
            met.entry(submission).or_default().0 |= bodies.get(&id).map_or(0, |(met, _)| *met);
        }
        Ok(ids.into_iter().filter(|id| met[id].0 & self.wanted == self.wanted).collect())
    }
}

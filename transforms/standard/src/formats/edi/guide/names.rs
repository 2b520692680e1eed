//! Tells what guides call the segments and elements of a file, for people who read it.

use message_transform_api::prelude::*;

use super::elements::Syntax;
use super::parser::{self, Load};
use super::reader::Reader;
use super::{Choice, Guides, standard_of};
use crate::formats::edi::interchange::Interchange;
use crate::formats::edi::scanner::{Scanner, Source};
use crate::formats::edi::standard::Role;

/// What a guide calls one segment.
#[derive(Serialize)]
pub struct SegmentNames {
    /// Its place in the file, from 1, as errors give it.
    pub segment: u64,
    /// Its name, after those of its loops.
    pub name: String,
    /// The name and value of each element that has both.
    pub elements: Vec<(String, String)>,
}

/// Names up to `most` segments. Files that are no guides are passed over, and so is all from where the EDI is broken.
pub fn segment_names(bytes: &[u8], files: &[&str], load: Load, most: usize) -> Vec<SegmentNames> {
    let mut names = Vec::new();
    let Some(standard) = standard_of(bytes) else { return names };
    let Ok(Source { text, is_bytes }) = Source::decode(standard, bytes, None) else { return names };
    let parsed = files.iter().filter_map(|file| parser::parse(file, load).ok());
    let guides = Guides { standard, guides: parsed.filter(|guide| guide.standard == standard).collect(), warns: true };
    let mut scanner = Scanner::new(standard, &text, is_bytes);
    while let Ok(Some(interchange)) = Interchange::read(&mut scanner) {
        for (group, transaction) in interchange.transactions() {
            let Choice::Guide(guide, _) = guides.choose(group.header(), &transaction.header) else { continue };
            let syntax = Syntax::incoming(standard, Some(&interchange.header), interchange.delimiters);
            let mut reader = Reader::new(guide, syntax, Vec::new(), usize::MAX);
            for segment in transaction.segments() {
                if matches!(standard.role(&segment.tag), Role::Opens(_) | Role::Closes(_)) {
                    continue;
                }
                if names.len() == most || reader.add(&segment).is_err() {
                    return names;
                }
                let Some((node, name)) = reader.latest() else { continue };
                let named =
                    node.fields.iter().filter(|it| !it.name.is_empty() && it.kind != super::model::Kind::Composite);
                let elements = named.map(|it| (it.name.clone(), it.position.value(&segment).to_owned()));
                let elements = elements.filter(|(_, value)| !value.is_empty()).collect();
                names.push(SegmentNames { segment: segment.number, name, elements });
            }
        }
    }
    names
}

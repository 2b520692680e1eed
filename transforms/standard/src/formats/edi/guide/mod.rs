//! Guides: what a partner's transactions must hold. `parser` reads one into the `model`. `reader` checks segments
//! against it and gives their JSON, and `builder` makes segments of that JSON. `incoming` and `outgoing` apply them
//! for the classes, and `infer` drafts a guide from samples.

mod ambiguity;
mod builder;
mod consistency;
mod dates;
mod elements;
mod envelope;
pub(super) mod incoming;
pub(super) mod infer;
mod json;
mod model;
pub(super) mod names;
mod numbers;
pub(super) mod outgoing;
mod outline;
mod parser;
mod reader;
mod totals;
pub(super) mod violation;

use message_transform_api::prelude::*;

use self::model::Guide;
use super::segment::Segment;
use super::standard::Standard;
use crate::formats::{fail, quoted};

pub(super) const OPTION: &str = "A [guide](guides.md), or several: the names of resource files or folders. \
     Each transaction is checked against that of its type and version, and its JSON has the guide's names.";
/// The code of the warnings that `warn` gives.
const STATUS: &str = "GUIDE";

/// An option that is one text or several.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a text or a list of texts")]
pub(super) enum Names {
    One(String),
    Several(Vec<String>),
}

impl Names {
    pub fn all(&self) -> &[String] {
        match self {
            Names::One(name) => std::slice::from_ref(name),
            Names::Several(names) => names,
        }
    }
}

/// The guides of one rule.
pub(super) struct Guides {
    standard: Standard,
    guides: Vec<Guide>,
    /// Whether violations are only warnings.
    warns: bool,
}

impl Guides {
    pub fn load(
        setup: &Setup,
        standard: Standard,
        names: Option<&Names>,
        warns: bool,
    ) -> TransformResult<Option<Self>> {
        let Some(names) = names else { return if warns { fail("`warn` needs `guide`") } else { Ok(None) } };
        let mut guides: Vec<Guide> = Vec::new();
        for name in names.all() {
            let mut files: Vec<_> = setup.resource_files(name)?.into_iter().map(|file| file.name).collect();
            // Reading a file that is not there gives the error that holds the rule's messages.
            files.extend(files.is_empty().then(|| name.clone()));
            for file in files {
                let guide = parser::parse(&file, &|name| setup.resource(name))?;
                if guide.standard != standard {
                    return guide.root.origin.fail("this class is for the other of X12 and EDIFACT");
                }
                if let Some(other) =
                    guides.iter().find(|it| it.type_name == guide.type_name && it.version == guide.version)
                {
                    return fail(format!("{} and {file} are guides for the same type and version", other.name));
                }
                ambiguity::warnings(&guide).into_iter().for_each(|text| setup.warn(text));
                guides.push(guide);
            }
        }
        if guides.is_empty() { fail("`guide` is an empty list") } else { Ok(Some(Self { standard, guides, warns })) }
    }

    /// The guide of this type whose version is the longest start of `version`.
    fn find(&self, type_name: &str, version: &str) -> Option<&Guide> {
        let fitting =
            self.guides.iter().filter(|guide| guide.type_name == type_name && version.starts_with(&guide.version));
        fitting.max_by_key(|guide| guide.version.len())
    }

    fn choose(&self, group: Option<&Segment>, header: &Segment) -> Choice<'_> {
        let (type_name, version) = (self.standard.type_name(header), version(self.standard, group, header));
        match self.find(type_name, &version) {
            Some(guide) => {
                let kind =
                    group.map(|group| group.text(0)).filter(|kind| !guide.group.is_empty() && *kind != guide.group);
                let reason =
                    |kind| format!("its group is of the kind {}, and the guide has {}", quoted(kind), guide.group);
                Choice::Guide(guide, kind.map(reason))
            }
            None if is_acknowledgement(type_name) => Choice::Exempt,
            None => Choice::Unknown(self.none_for(type_name, &version)),
        }
    }

    fn none_for(&self, type_name: &str, version: &str) -> String {
        let known =
            self.guides.iter().map(|guide| format!("{} {}", guide.type_name, guide.version).trim_end().to_owned());
        let known = known.collect::<Vec<_>>().join(", ");
        format!("there is no guide for {} in version {}; the rule has {known}", quoted(type_name), quoted(version))
    }
}

enum Choice<'a> {
    /// With the reason, if the transaction is in the wrong kind of group.
    Guide(&'a Guide, Option<String>),
    /// An acknowledgement needs no guide.
    Exempt,
    Unknown(String),
}

/// By the start of a file.
fn standard_of(bytes: &[u8]) -> Option<Standard> {
    let head = &bytes[..bytes.len().min(4096)];
    let marked = encoding_rs::Encoding::for_bom(head).map(|(encoding, _)| encoding.decode(head).0);
    let (name, _) = super::keys::recognise(head, marked.as_deref())?;
    Some(if name == "x12" { Standard::X12 } else { Standard::Edifact })
}

/// GS08, or the version, release and association's code in UNH.
fn version(standard: Standard, group: Option<&Segment>, header: &Segment) -> String {
    match standard {
        Standard::X12 => group.map_or("", |group| group.text(7)).to_owned(),
        Standard::Edifact => [1, 2, 4].map(|component| header.component(1, component)).concat(),
    }
}

fn is_acknowledgement(type_name: &str) -> bool {
    matches!(type_name, "997" | "999" | "TA1" | "CONTRL")
}

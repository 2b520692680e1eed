//! Drafts a guide that a set of sample transactions satisfies.

mod customs;
mod loops;
mod text;
mod values;

use std::collections::BTreeSet;

use message_transform_api::prelude::*;

use super::elements::Syntax;
use super::reader::Reader;
use super::{parser, version};
use crate::formats::edi::interchange::Interchange;
use crate::formats::edi::keys::sender;
use crate::formats::edi::scanner::{Scanner, Source};
use crate::formats::edi::segment::Segment;
use crate::formats::edi::standard::{Role, Standard};
use crate::formats::encoding::Encoding;
use crate::formats::fail;

/// All are held in memory, cut into their elements.
const MAX_SEGMENTS: usize = 2_000_000;

struct Sample {
    source: String,
    standard: Standard,
    type_name: String,
    version: String,
    group: String,
    syntax: Syntax,
    /// The segments between header and trailer.
    body: Vec<Segment>,
}

/// The transactions from which `msgt guides infer` drafts a guide.
#[derive(Default)]
pub struct GuideSamples {
    type_name: Option<String>,
    partner: Option<String>,
    encoding: Option<Encoding>,
    samples: Vec<Sample>,
    segments: usize,
    /// The types that were left out.
    others: BTreeSet<String>,
}

impl GuideSamples {
    /// It takes only transactions of this type, or else all but acknowledgements, and only from `partner` if given.
    pub fn new(type_name: Option<&str>, partner: Option<&str>, encoding: Option<&str>) -> TransformResult<Self> {
        let named = |label| Encoding::named(label).map_or_else(|| fail(format!("`{label}` is no encoding")), Ok);
        Ok(Self {
            type_name: type_name.map(str::to_uppercase),
            partner: partner.map(str::to_owned),
            encoding: encoding.map(named).transpose()?,
            ..Self::default()
        })
    }

    /// Adds the transactions of a file, or none if it fails. False if it is neither X12 nor EDIFACT.
    pub fn add(&mut self, source: &str, bytes: &[u8]) -> TransformResult<bool> {
        let Some(standard) = super::standard_of(bytes) else { return Ok(false) };
        let Source { text, is_bytes } = Source::decode(standard, bytes, self.encoding.as_ref())?;
        let mut scanner = Scanner::new(standard, &text, is_bytes);
        let (mut samples, mut segments) = (Vec::new(), self.segments);
        while let Some(interchange) = Interchange::read(&mut scanner)? {
            if self.partner.as_ref().is_some_and(|partner| partner != sender(standard, &interchange.header)) {
                continue;
            }
            for (group, transaction) in interchange.transactions() {
                let type_name = standard.type_name(&transaction.header).to_owned();
                let is_wanted =
                    self.type_name.as_ref().map_or(!super::is_acknowledgement(&type_name), |it| *it == type_name);
                if !is_wanted || standard.role(&transaction.header.tag) == Role::Receipt {
                    self.others.insert(type_name);
                    continue;
                }
                if let Some(fault) = transaction.rejection(false) {
                    return fail(&fault.reason);
                }
                let body = transaction.segments().filter(|segment| standard.role(&segment.tag) == Role::Data);
                let body: Vec<_> = body.take(MAX_SEGMENTS + 1 - segments).map(|segment| segment.into_owned()).collect();
                segments += body.len();
                if segments > MAX_SEGMENTS {
                    return fail(format!("the samples may have {MAX_SEGMENTS} segments in all"));
                }
                samples.push(Sample {
                    source: source.to_owned(),
                    standard,
                    type_name,
                    version: version(standard, group.header(), &transaction.header),
                    group: group.header().map_or("", |header| header.text(0)).to_owned(),
                    syntax: Syntax::incoming(standard, Some(&interchange.header), interchange.delimiters),
                    body,
                });
            }
        }
        self.samples.extend(samples);
        self.segments = segments;
        Ok(true)
    }

    /// The text of the guide.
    pub fn draft(&self) -> TransformResult<String> {
        let list = |names: BTreeSet<&String>| {
            names.into_iter().map(|name| format!("{name:.20}")).collect::<Vec<_>>().join(", ")
        };
        let Some(first) = self.samples.first() else {
            let others = list(self.others.iter().collect());
            return fail(if others.is_empty() {
                "there are no samples".to_owned()
            } else {
                format!("the samples have only {others}; choose with --type")
            });
        };
        if self.samples.iter().any(|sample| sample.type_name != first.type_name || sample.standard != first.standard) {
            let types = list(self.samples.iter().map(|sample| &sample.type_name).collect());
            return fail(format!("a guide is for one type, and the samples have {types}; choose with --type"));
        }
        let drafts =
            loops::Finder::default().block(self.samples.iter().map(|sample| &sample.body[..]).collect(), 0, false)?;
        let mut body = text::Text {
            standard: first.standard,
            samples: &self.samples,
            text: String::new(),
            has_leading_zero: false,
        };
        body.block(&drafts, 0);
        let guide = self.heading(first, body.has_leading_zero) + &body.text;
        self.verify(&guide).map(|()| guide)
    }

    fn heading(&self, first: &Sample, has_leading_zero: bool) -> String {
        let count = self.samples.len();
        let mut text = format!(
            "# Drafted from {count} transaction{}. What every one has is required, and lengths are rounded up.\n\
             # Give the segments and elements your own names, and check the lines that are marked.\n{} {}\n",
            if count == 1 { "" } else { "s" },
            if first.standard == Standard::X12 { "x12" } else { "edifact" },
            first.type_name,
        );
        let shared = |of: fn(&Sample) -> &String| self.samples.iter().all(|sample| of(sample) == of(first));
        if shared(|sample| &sample.version) && parser::is_version(first.standard, &first.version) {
            text += &format!("version {}\n", first.version);
        } else {
            text += "# unsure: the samples have no one version, so this is for all\n";
        }
        if shared(|sample| &sample.group) && values::is_code(&first.group) {
            text += &format!("group {}\n", first.group);
        }
        text + if has_leading_zero && first.standard == Standard::X12 { "fractions 0.5\n\n" } else { "\n" }
    }

    /// Some samples break any guide, such as one whose HL names no parent.
    fn verify(&self, text: &str) -> TransformResult {
        let guide = parser::parse("the draft", &|_| Ok(text.into()))?;
        for sample in &self.samples {
            let mut reader = Reader::new(&guide, sample.syntax, Vec::new(), usize::MAX);
            sample.body.iter().try_for_each(|segment| reader.add(segment).map(drop))?;
            if let Some(violation) = reader.finish(&Segment::default()).1.first() {
                return fail(format!("{} fits no guide that could be drafted: {violation}", sample.source));
            }
        }
        Ok(())
    }
}

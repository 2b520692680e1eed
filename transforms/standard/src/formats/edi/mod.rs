//! X12 and EDIFACT. `scanner` cuts text into segments, `interchange` checks their envelopes, and
//! `document` maps them to JSON and back. `envelopes` completes them for `printer`. `guide` knows their content.
//! `control`, `resends` and `acknowledgement` follow an interchange by its control numbers.

mod acknowledgement;
mod combine;
mod control;
mod delimiters;
mod document;
pub(crate) mod edifact_to_json;
mod envelopes;
mod guide;
mod interchange;
mod isa;
pub(crate) mod json_to_edifact;
pub(crate) mod json_to_x12;
mod keys;
mod loops;
mod printer;
mod reading;
mod receivers;
mod resends;
mod scanner;
mod segment;
mod standard;
#[cfg(test)]
mod tests;
mod writing;
pub(crate) mod x12_to_json;

pub use guide::infer::GuideSamples;
pub use guide::names::{SegmentNames, segment_names};
pub(super) use keys::recognise;

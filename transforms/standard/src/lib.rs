//! The standard transform classes. Give [`library()`] to an engine to link them in.
//!
//! ```
//! use message_transform::testing::Harness;
//!
//! let harness = Harness::new().link(message_transform_standard::library());
//! let run = harness.rule("std.Jq", "{program: '.net *= 3'}").run(r#"{"net":12.50}"#)?;
//! assert_eq!(run.texts(), [r#"{"net":37.50}"#]);
//! # Ok::<(), message_transform::Error>(())
//! ```

mod bytes;
mod calendar;
mod compact;
mod edit;
mod errors;
mod exchange;
mod flow;
mod formats;
mod jq;
mod json_text;
mod number;
mod pairs;
mod paths;
#[cfg(test)]
mod reference;
mod search;
mod services;
#[doc(hidden)]
pub mod sheet;
mod tables;
mod template;
#[cfg(test)]
mod testing;
#[cfg(feature = "xml-validation")]
mod xml_validation;
mod zones;

#[doc(hidden)]
pub use formats::edi::{GuideSamples, SegmentNames, segment_names};
pub use zones::{ZoneRules, time_zone, zone_rules};

message_transform_api::link_transforms! {
    "std.CsvToJson" => formats::csv::csv_to_json::CsvToJson,
    "std.JsonToCsv" => formats::csv::json_to_csv::JsonToCsv,
    "std.XlsxToJson" => formats::xlsx::XlsxToJson,
    "std.XmlToCsv" => formats::csv::xml_to_csv::XmlToCsv,
    "std.XmlToJson" => formats::xml::xml_to_json::XmlToJson,
    "std.JsonToXml" => formats::xml::json_to_xml::JsonToXml,
    "std.FixedWidthToJson" => formats::fixed_width::fixed_width_to_json::FixedWidthToJson,
    "std.JsonToFixedWidth" => formats::fixed_width::json_to_fixed_width::JsonToFixedWidth,
    "std.X12ToJson" => formats::edi::x12_to_json::X12ToJson,
    "std.JsonToX12" => formats::edi::json_to_x12::JsonToX12,
    "std.EdifactToJson" => formats::edi::edifact_to_json::EdifactToJson,
    "std.JsonToEdifact" => formats::edi::json_to_edifact::JsonToEdifact,
    "std.Detect" => formats::detect::Detect,
    "std.Recode" => formats::recode::Recode,
    "std.Set" => edit::set::Set,
    "std.Remove" => edit::remove::Remove,
    "std.Rename" => edit::rename::Rename,
    "std.Mask" => edit::mask::Mask,
    "std.Round" => edit::round::Round,
    "std.Number" => edit::number::Number,
    "std.Time" => edit::time::Time,
    "std.Envelope" => edit::envelope::Envelope,
    "std.Fail" => flow::fail::Fail,
    "std.Jq" => jq::map::Jq,
    "std.Filter" => jq::filter::Filter,
    "std.Route" => jq::route::Route,
    "std.Template" => template::Template,
    "std.Split" => flow::split::Split,
    "std.Join" => flow::join::Join,
    "std.Validate" => flow::validate::Validate,
    #[cfg(feature = "xml-validation")]
    "std.ValidateXml" => xml_validation::ValidateXml,
    "std.Deduplicate" => exchange::deduplicate::Deduplicate,
    "std.Expect" => exchange::expect::Expect,
    "std.Fulfil" => exchange::fulfil::Fulfil,
    "std.Lookup" => services::lookup::Lookup,
    "std.Call" => services::call::Call,
    "std.Digest" => bytes::digest::Digest,
    "std.Gzip" => bytes::gzip::Gzip,
    "std.Gunzip" => bytes::gunzip::Gunzip,
    "std.Base64" => bytes::base64::Base64,
}

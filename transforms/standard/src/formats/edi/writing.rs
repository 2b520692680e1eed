//! What `std.JsonToX12` and `std.JsonToEdifact` share.

use message_transform_api::prelude::*;

use super::document::segments_of;
use super::envelopes;
use super::guide::{self, Guides, Names};
use super::printer::Printer;
use super::segment::Segment;
use super::standard::Standard;
use crate::formats::encoding::Encoding;
use crate::formats::lines::LineEnding;
use crate::formats::{fail, yes};

#[derive(Deserialize)]
pub(super) struct Options {
    #[serde(default = "yes")]
    recount: bool,
    #[serde(default)]
    control_numbers: bool,
    line_ending: Option<LineEnding>,
    encoding: Option<Encoding>,
    #[serde(default)]
    una: bool,
    guide: Option<Names>,
    #[serde(default)]
    warn: bool,
    #[serde(skip)]
    guides: Option<Guides>,
}

impl Options {
    pub fn describe(summary: &str) -> Description {
        Description::new(summary)
            .option("guide", guide::OPTION)
            .option("warn", "Writes what breaks the guide, with `GUIDE` warnings. A value that would have to be changed still fails.")
            .option(
                "recount",
                "Sets each trailer's count and control number, adds missing trailers, and fills in empty \
                 envelope dates in UTC. Leaves out segments with no data. Default true.",
            )
            .option(
                "control_numbers",
                "Replaces the control numbers from a durable counter for each sender and receiver. \
                 A retry gets the same ones.",
            )
            .option("line_ending", "What follows each terminator: `none` (default), `lf` or `crlf`.")
    }

    pub fn init(&mut self, setup: &Setup, standard: Standard) -> TransformResult {
        if self.control_numbers && !self.recount {
            return fail("`control_numbers` needs `recount`, which copies them to the trailers");
        }
        if self.una && standard == Standard::X12 {
            return fail("`una` is an option of EDIFACT");
        }
        if self.guide.is_some() && !self.recount {
            return fail("`guide` needs `recount`, which writes the trailers");
        }
        self.guides = Guides::load(setup, standard, self.guide.as_ref(), self.warn)?;
        Ok(())
    }

    pub fn write(
        &self,
        standard: Standard,
        message: &mut Message,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        let (mut segments, mut warnings) = match &self.guides {
            Some(guides) => guides.write(&message.to_json()?, context)?,
            // Without `recount`, leaving a segment out would make the given count wrong.
            None => (segments_of(standard, &message.to_json()?, self.recount)?, Vec::new()),
        };
        if self.recount {
            segments = envelopes::complete(standard, segments, self.control_numbers, context)?;
        }
        let line_ending = self.line_ending.unwrap_or(LineEnding::None);
        let printer =
            Printer { standard, encoding: self.encoding.as_ref(), line_ending, una: self.una, is_reply: false };
        message.set_bytes(printer.print(&segments)?)?;
        warnings.extend(level_a_warning(&segments));
        warnings.into_iter().try_for_each(|status| message.add_status(Severity::Warning, status))
    }
}

/// For the first character that an interchange's UNOA does not allow. Many receivers take it, so it is written.
fn level_a_warning(segments: &[Segment]) -> Option<Status> {
    let is_outside = |character: &char| character.is_ascii_lowercase() || "#$@[\\]^`{|}~".contains(*character);
    let interchanges = segments.chunk_by(|_, next| next.delimiters.is_none());
    let mut in_level_a = interchanges.filter(|all| all[0].tag == "UNB" && all[0].text(0) == "UNOA").flatten();
    in_level_a.find_map(|segment| {
        let character = segment.values().flat_map(str::chars).find(is_outside)?;
        let reason = format!("UNOA has no {character:?}; change the value, or declare UNOC in UNB");
        Some(segment.warning("CHARACTER_SET", reason))
    })
}

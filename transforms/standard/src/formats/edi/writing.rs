//! What `std.JsonToX12` and `std.JsonToEdifact` share.

use message_transform_api::prelude::*;

use super::combine::{Combiner, can_combine};
use super::control::{Numbers, Sent};
use super::document::{MAX_WARNINGS, segments_of};
use super::envelopes::{self, Numbering};
use super::guide::{self, Guides, Names};
use super::printer::Printer;
use super::segment::Segment;
use super::standard::Standard;
use crate::exchange::{Period, References};
use crate::formats::encoding::Encoding;
use crate::formats::lines::LineEnding;
use crate::formats::{check_size, fail, yes};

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
    combine: Option<bool>,
    expect_ack: Option<Period>,
    #[serde(skip)]
    guides: Option<Guides>,
}

/// The messages of a stream that wait for its end, to share interchanges.
pub(crate) struct Combined {
    combiner: Combiner,
    /// Without their payloads.
    messages: Vec<Message>,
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
            .option(
                "combine",
                "Gives one message for all the stream's transactions that can share an interchange, with a group for each \
                 kind. By default it does so in a queue's batch.",
            )
            .option(
                "expect_ack",
                "Expects each transaction's acknowledgement within this time, such as `4h`. One that is overdue or rejects \
                 gives an alert at the port `overdue`, or else in the queue's alerts.",
            )
            .option("line_ending", "What follows each terminator: `none` (default), `lf` or `crlf`.")
    }

    pub fn init(&mut self, setup: &Setup, standard: Standard) -> TransformResult {
        if self.control_numbers && !self.recount {
            return fail("`control_numbers` needs `recount`, which copies them to the trailers");
        }
        if self.combine == Some(true) && !self.recount {
            return fail("`combine` needs `recount`, which writes the trailers");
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

    pub fn start(&self, standard: Standard, context: &MessageTransformContext) -> Option<Combined> {
        let combines = self.combine.unwrap_or_else(|| self.recount && context.is_batch());
        combines.then(|| Combined { combiner: Combiner::new(standard, self.control_numbers), messages: Vec::new() })
    }

    fn numbering(&self, if_replaced: Numbering) -> Numbering {
        if self.control_numbers { if_replaced } else { Numbering::AsGiven }
    }

    fn print(&self, standard: Standard, segments: &[Segment]) -> TransformResult<Vec<u8>> {
        let line_ending = self.line_ending.unwrap_or(LineEnding::None);
        Printer { standard, encoding: self.encoding.as_ref(), line_ending, una: self.una, is_reply: false }
            .print(segments)
    }

    pub fn write(
        &self,
        standard: Standard,
        combined: &mut Option<Combined>,
        message: &mut Message,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        let (mut segments, mut warnings) = match &self.guides {
            Some(guides) => guides.write(&message.to_json()?, context)?,
            // Without `recount`, leaving a segment out would make the given count wrong.
            None => (segments_of(standard, &message.to_json()?, self.recount)?, Vec::new()),
        };
        warnings.extend(level_a_warning(&segments));
        let warn = |message: &mut Message| {
            warnings.into_iter().try_for_each(|status| message.add_status(Severity::Warning, status))
        };
        if let Some(Combined { combiner, messages }) = combined.as_mut().filter(|_| can_combine(standard, &segments)) {
            // What cannot be written fails here, as the fault of this message alone.
            self.print(
                standard,
                &envelopes::complete(standard, segments.clone(), self.numbering(Numbering::Trial), context)?,
            )?;
            warn(message)?;
            message.set_bytes("")?;
            combiner.add(messages.len(), segments);
            messages.push(message.take()?);
            return Ok(());
        }
        if self.recount {
            segments = envelopes::complete(standard, segments, self.numbering(Numbering::FromCounters), context)?;
        }
        message.set_bytes(self.print(standard, &segments)?)?;
        Numbers::of(standard, &segments).set_as_references(message);
        if let Some(within) = self.expect_ack {
            Sent::all(standard, &segments).try_for_each(|sent| sent.expect(message, within, context))?;
        }
        warn(message)
    }

    /// Control numbers are drawn only now, so that a faulty message leaves no gap in them.
    pub fn end(
        &self,
        standard: Standard,
        combined: Option<Combined>,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        let Some(Combined { combiner, mut messages }) = combined else { return Ok(()) };
        for (segments, origins) in combiner.finish() {
            let segments = envelopes::complete(standard, segments, self.numbering(Numbering::FromCounters), context)?;
            let payload = self.print(standard, &segments)?;
            check_size(payload.len(), context.max_payload())?;
            let mut interchange = messages[origins[0]].try_clone()?;
            let (mut references, mut statuses) = (References::of(&interchange)?, interchange.statuses()?);
            for (sent, origin) in Sent::all(standard, &segments).zip(origins) {
                let message = &mut messages[origin];
                Numbers::of(standard, sent.headers()).set_as_references(message);
                self.expect_ack.map_or(Ok(()), |within| sent.expect(message, within, context))?;
                references.gather(message)?;
                for status in if statuses.len() < MAX_WARNINGS { message.statuses()? } else { Vec::new() } {
                    if !statuses.contains(&status) {
                        interchange.add_status_quietly(status.severity, status.clone())?;
                        statuses.push(status);
                    }
                }
            }
            references.give_to(&mut interchange)?;
            interchange.set_bytes(payload)?;
            interchange.clear_line()?;
            context.emit(interchange)?;
        }
        messages.iter_mut().try_for_each(Message::discard)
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

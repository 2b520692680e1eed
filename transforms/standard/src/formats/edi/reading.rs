//! What `std.X12ToJson` and `std.EdifactToJson` share: options, splitting, rejection and acknowledgement.

use std::borrow::Cow;

use encoding_rs::mem::{decode_latin1, encode_latin1_lossy};
use message_transform_api::prelude::*;

use super::delimiters::Delimiters;
use super::document::{Document, MAX_WARNINGS};
use super::interchange::{Fault, FaultKind, Group, Interchange, Transaction};
use super::keys::Keys;
use super::loops::Loops;
use super::printer::Printer;
use super::scanner::Scanner;
use super::segment::Segment;
use super::standard::{Role, Standard};
use super::{acknowledgement, envelopes};
use crate::formats::binary::refuse_binary;
use crate::formats::encoding::{self, Encoding, decode};
use crate::formats::lines::LineEnding;
use crate::formats::records::new_record;
use crate::formats::{VENDOR, fail};

const ACK_PORT: &str = "ack";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Options {
    split: bool,
    keys: bool,
    loops: Loops,
    strict: bool,
    encoding: Option<Encoding>,
}

impl Options {
    pub fn describe(summary: &str) -> Description {
        Description::new(summary)
            .option(
                "split",
                "Gives a message for each transaction, with its own envelopes and its type name. \
                 One that is broken goes to the `error` port.",
            )
            .option(
                "keys",
                "Sets InboundInterface (`850`, `ORDERS`), InboundInterfaceVersion (`004010`, `D96A`) and \
                 InboundQueueEnterpriseName (the interchange's sender). Without `split`, all transactions must agree.",
            )
            .option("loops", "For each tag that opens a loop, the tags to nest in its `segments`. Loops may nest.")
            .option(
                "strict",
                "Fails on a wrong count, and on a wrong, missing or repeated control number. \
                 By default those are warning statuses.",
            )
            .option("encoding", encoding::READ_OPTION)
    }

    pub fn check(&self, standard: Standard) -> TransformResult {
        standard.check_tags(self.loops.keys().chain(self.loops.values().flatten())).map_err(|error| error.at("loops"))
    }

    pub fn read(
        &self,
        standard: Standard,
        message: &mut Message,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        let whole = message.read_bytes(|bytes| {
            refuse_binary(bytes)?;
            // Each EDIFACT interchange declares its own encoding, so the scanner has to decode those.
            let is_bytes =
                standard == Standard::Edifact && self.encoding.is_none() && Encoding::marked(bytes).is_none();
            let text = if is_bytes { decode_latin1(bytes) } else { decode(bytes, self.encoding.as_ref(), "encoding")? };
            let misdecoded =
                self.encoding.as_ref().and_then(|given| Encoding::of(bytes, Some(given)).utf8_warning(bytes));
            Reading { options: self, standard, text, is_bytes, misdecoded, limit: context.max_payload() }.run(context)
        })?;
        let Some(Whole { json, warnings, keys }) = whole else { return message.discard() };
        keys.iter().try_for_each(|keys| keys.set(message))?;
        message.set_bytes(json)?;
        warnings.into_iter().try_for_each(|status| message.add_status(Severity::Warning, status))
    }
}

/// A file that is not split.
struct Whole {
    json: Vec<u8>,
    warnings: Vec<Status>,
    keys: Option<Keys>,
}

struct Reading<'a> {
    options: &'a Options,
    standard: Standard,
    text: Cow<'a, str>,
    is_bytes: bool,
    /// A warning about the option `encoding`, for each result that is not ASCII.
    misdecoded: Option<Status>,
    limit: usize,
}

fn warning(fault: &Fault) -> Status {
    Status::new(VENDOR, if fault.kind == FaultKind::Count { "CONTROL_COUNT" } else { "CONTROL_NUMBER" }, &fault.reason)
}

impl Reading<'_> {
    fn run(&self, context: &mut MessageTransformContext) -> TransformResult<Option<Whole>> {
        let Options { split, strict, ref loops, .. } = *self.options;
        let mut scanner = Scanner::new(self.standard, &self.text, self.is_bytes);
        let is_answered = context.binds(ACK_PORT);
        let mut document = None;
        let mut warnings = Vec::new();
        let mut answers = Vec::new();
        let mut keys = None;
        let mut is_empty = true;
        while let Some(interchange) = Interchange::read(&mut scanner)? {
            is_empty = false;
            let inner = interchange.transactions().filter(|_| !split).flat_map(|(_, transaction)| &transaction.faults);
            for fault in inner.chain(interchange.envelope_faults()) {
                if fault.rejects(strict) {
                    return fail(&fault.reason);
                }
                warnings.extend((warnings.len() < MAX_WARNINGS).then(|| warning(fault)));
            }
            if split {
                interchange.transactions().try_for_each(|(group, one)| self.emit(&interchange, group, one, context))?;
            } else {
                let document = document.get_or_insert_with(|| Document::new(interchange.delimiters, loops, self.limit));
                document.add(interchange.delimiters, interchange.segments())?;
                for (group, transaction) in interchange.transactions().filter(|_| self.options.keys) {
                    let own = || Keys::of(self.standard, &interchange, group, transaction);
                    if *keys.get_or_insert_with(own) != own() {
                        return transaction
                            .header
                            .fail("its type, version or sender is not that of the first, so `keys` needs `split`");
                    }
                }
            }
            if is_answered {
                let keys =
                    |type_name| self.options.keys.then(|| Keys::of_answer(self.standard, &interchange, type_name));
                let own = acknowledgement::answer(self.standard, &interchange, strict).into_iter();
                answers.extend(own.map(|(type_name, segments)| (type_name, segments, keys(type_name))));
            }
        }
        if is_empty {
            return fail("the payload is empty");
        }
        // Last, so that a file that fails draws no control numbers and can still go to the `error` port whole.
        for (type_name, segments, keys) in answers {
            self.acknowledge(type_name, segments, keys, context)
                .map_err(|error| error.at(format_args!("in the {type_name}")))?;
        }
        Ok(document.map(|document| {
            let (json, of_segments) = self.finish(document);
            Whole { json, warnings: [warnings, of_segments].concat(), keys }
        }))
    }

    fn finish(&self, document: Document) -> (Vec<u8>, Vec<Status>) {
        let (json, mut warnings) = document.finish();
        warnings.extend(self.misdecoded.as_ref().filter(|_| !json.is_ascii()).cloned());
        (json, warnings)
    }

    fn printer(&self) -> Printer<'_> {
        Printer {
            standard: self.standard,
            encoding: self.options.encoding.as_ref(),
            line_ending: LineEnding::None,
            una: false,
            is_reply: true,
        }
    }

    fn acknowledge(
        &self,
        type_name: &str,
        segments: Vec<Segment>,
        keys: Option<Keys>,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        let segments = envelopes::complete(self.standard, segments, true, context)?;
        let mut answer = context.new_message()?;
        answer.set_bytes(self.printer().print(&segments)?)?;
        answer.set_type_name(type_name)?;
        keys.iter().try_for_each(|keys| keys.set(&mut answer))?;
        context.emit_to(ACK_PORT, answer)
    }

    /// Emits one transaction as an interchange of its own, or rejects it.
    fn emit(
        &self,
        interchange: &Interchange,
        group: &Group,
        transaction: &Transaction,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        let (first, rejection) = (&transaction.header, transaction.rejection(self.options.strict));
        let headers = interchange.headers().chain(group.header());
        let trailers = group.trailer().into_iter().chain([&interchange.trailer]);
        let (payload, warnings) = if rejection.is_some() {
            (self.as_received(headers, transaction, trailers, &interchange.delimiters)?, Vec::new())
        } else {
            let count = if self.standard.role(&first.tag) == Role::Receipt { "0" } else { "1" };
            let trailers = trailers.cloned().map(|mut trailer| {
                trailer.set(0, count);
                Cow::Owned(trailer)
            });
            let mut document = Document::new(interchange.delimiters, &self.options.loops, self.limit);
            document.add(
                interchange.delimiters,
                headers.map(Cow::Borrowed).chain(transaction.segments()).chain(trailers),
            )?;
            self.finish(document)
        };
        let mut message = new_record(context, first.line, &payload)?;
        message.set_type_name(self.standard.type_name(first))?;
        if self.options.keys {
            Keys::of(self.standard, interchange, group, transaction).set(&mut message)?;
        }
        if let Some(fault) = rejection {
            // The engine names the line on which the transaction starts.
            let reason = fault.reason.strip_prefix(&format!("line {}, ", first.line)).unwrap_or(&fault.reason);
            return context.reject(message, reason);
        }
        let faults = transaction.faults.iter().chain(&group.faults).chain(&interchange.faults);
        faults.map(warning).chain(warnings).try_for_each(|status| message.add_status(Severity::Warning, status))?;
        context.emit(message)
    }

    /// The sender's own text of a rejected transaction, in envelopes, so that it can be mended and sent again.
    fn as_received<'s>(
        &self,
        headers: impl Iterator<Item = &'s Segment>,
        transaction: &Transaction,
        trailers: impl Iterator<Item = &'s Segment>,
        &Delimiters { element, segment: terminator, .. }: &Delimiters,
    ) -> TransformResult<Vec<u8>> {
        let spans = headers.map(|header| &header.span).chain([&transaction.span]);
        let mut text: String = spans.map(|span| &self.text[span.clone()]).collect();
        for trailer in trailers {
            text += &format!("{}{element}1", trailer.tag);
            let source = &self.text[trailer.span.clone()];
            match source.match_indices(element).nth(1) {
                Some((after_count, _)) => text += &source[after_count..],
                None => text.push(terminator),
            }
        }
        match &self.options.encoding {
            None if self.is_bytes => Ok(encode_latin1_lossy(&text).into_owned()),
            // Without its byte order mark, EDIFACT would be read as UNB declares.
            None => Encoding::default().encode(text, self.standard == Standard::Edifact),
            Some(encoding) => encoding.superset().encode(text, false),
        }
    }
}

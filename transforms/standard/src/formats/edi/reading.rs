//! What `std.X12ToJson` and `std.EdifactToJson` share: options, splitting, rejection and acknowledgement.

use std::borrow::Cow;

use encoding_rs::mem::encode_latin1_lossy;
use message_transform_api::prelude::*;

use super::acknowledgement::{self, Functional, Policy};
use super::control::Numbers;
use super::delimiters::Delimiters;
use super::document::{Document, MAX_WARNINGS};
use super::guide::incoming::Outcome;
use super::guide::{self, Guides, Names};
use super::interchange::{Fault, FaultKind, Group, Interchange, Transaction};
use super::keys::Keys;
use super::loops::Loops;
use super::printer::Printer;
use super::resends::{Resends, Sighting};
use super::scanner::{Scanner, Source};
use super::segment::Segment;
use super::standard::{Role, Standard};
use super::{envelopes, receivers};
use crate::exchange::{Period, deduplicate};
use crate::formats::encoding::{self, Encoding};
use crate::formats::lines::LineEnding;
use crate::formats::records::new_record;
use crate::formats::{VENDOR, check_size, fail};

const ACK_PORT: &str = "ack";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Options {
    split: bool,
    keys: bool,
    loops: Loops,
    strict: bool,
    encoding: Option<Encoding>,
    guide: Option<Names>,
    warn: bool,
    receiver: Option<Names>,
    ack: Option<Functional>,
    ta1: Option<bool>,
    deduplicate: Option<Period>,
    #[serde(skip)]
    guides: Option<Guides>,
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
            .option("guide", guide::OPTION)
            .option("warn", "Accepts what breaks the guide or has none, with `GUIDE` warnings.")
            .option("receiver", "Our id, or a list of them. An interchange or group for anyone else is refused.")
            .option(
                "deduplicate",
                "For this long, such as `90d`, an interchange that is sent again is acknowledged again and queues nothing. \
                 One that has its sender and control numbers but other content is rejected.",
            )
            .option("loops", "For each tag that opens a loop, the tags to nest in its `segments`. Loops may nest.")
            .option(
                "strict",
                "Fails on a wrong count, and on a wrong, missing or repeated control number. \
                 By default those are warning statuses.",
            )
            .option("encoding", encoding::READ_OPTION)
    }

    pub fn init(&mut self, setup: &Setup, standard: Standard) -> TransformResult {
        if self.guide.is_some() && !self.loops.is_empty() {
            return fail("give `guide` or `loops`, not both");
        }
        if standard == Standard::Edifact && (self.ack.is_some() || self.ta1.is_some()) {
            return fail("`ack` and `ta1` are options of X12");
        }
        if self.receiver.as_ref().is_some_and(|ids| ids.all().is_empty()) {
            return fail("`receiver` is an empty list, which would refuse everything");
        }
        self.guides = Guides::load(setup, standard, self.guide.as_ref(), self.warn)?;
        standard.check_tags(self.loops.keys().chain(self.loops.values().flatten())).map_err(|error| error.at("loops"))
    }

    pub fn read(
        &self,
        standard: Standard,
        message: &mut Message,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        let mut whole = Whole::default();
        let has_result = message.read_bytes(|bytes| {
            let Source { text, is_bytes } = Source::decode(standard, bytes, self.encoding.as_ref())?;
            let misdecoded =
                self.encoding.as_ref().and_then(|given| Encoding::of(bytes, Some(given)).utf8_warning(bytes));
            let limit = context.max_payload();
            Reading { options: self, standard, message, text, is_bytes, misdecoded, limit }.run(&mut whole, context)
        });
        let Whole { json, warnings, keys, numbers, is_resent } = whole;
        // Also a file that fails or gives nothing can be found by them.
        numbers.set_as_references(message);
        if !has_result? {
            return if is_resent { deduplicate::set_aside(message, context) } else { message.discard() };
        }
        keys.iter().try_for_each(|keys| keys.set(message))?;
        message.set_bytes(json)?;
        warnings.into_iter().try_for_each(|status| message.add_status(Severity::Warning, status))
    }
}

/// A file that is not split.
#[derive(Default)]
struct Whole {
    json: Vec<u8>,
    warnings: Vec<Status>,
    keys: Option<Keys>,
    numbers: Numbers,
    /// Whether all of it has been received before.
    is_resent: bool,
}

impl Whole {
    fn warn(&mut self, warnings: impl IntoIterator<Item = Status>) {
        let room = MAX_WARNINGS.saturating_sub(self.warnings.len());
        self.warnings.extend(warnings.into_iter().take(room));
    }
}

struct Reading<'a> {
    options: &'a Options,
    standard: Standard,
    message: &'a Message,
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
    /// Says whether `whole` has a payload.
    fn run(&self, whole: &mut Whole, context: &mut MessageTransformContext) -> TransformResult<bool> {
        let Options { split, strict, ref loops, ref guides, ref receiver, ack, ta1, .. } = *self.options;
        let mut scanner = Scanner::new(self.standard, &self.text, self.is_bytes);
        let is_answered = context.binds(ACK_PORT);
        let mut document = None;
        let mut answers = Vec::new();
        let (mut is_empty, mut has_news) = (true, false);
        while let Some(mut interchange) = Interchange::read(&mut scanner)? {
            is_empty = false;
            let inner = interchange
                .transactions()
                .filter(|_| !split)
                .flat_map(|(group, it)| group.header().into_iter().chain([&it.header]));
            interchange.headers().chain(inner).for_each(|header| whole.numbers.add(self.standard, header));
            if let Some(ours) = receiver {
                receivers::refuse_others(self.standard, &mut interchange, ours.all());
            }
            let inner = interchange.transactions().filter(|_| !split).flat_map(|(_, transaction)| &transaction.faults);
            for fault in inner.chain(interchange.envelope_faults()) {
                if fault.rejects(strict) {
                    return fail(&fault.reason);
                }
                whole.warn([warning(fault)]);
            }
            let is_resent = !split && self.is_resent(&interchange, context)?;
            has_news |= !is_resent;
            // What is sent again is checked again, for its acknowledgement.
            let mut dropped = Whole::default();
            self.each_transaction(&mut interchange, if is_resent { &mut dropped } else { &mut *whole }, context)?;
            if !split && !is_resent && guides.is_none() {
                let document = document.get_or_insert_with(|| Document::new(interchange.delimiters, loops, self.limit));
                document.add(interchange.delimiters, interchange.segments())?;
            }
            if is_answered {
                let keys =
                    |type_name| self.options.keys.then(|| Keys::of_answer(self.standard, &interchange, type_name));
                let own = acknowledgement::answer(self.standard, &interchange, Policy { strict, functional: ack, ta1 });
                for (type_name, segments) in own {
                    let answered = segments.iter().find(|segment| segment.tag == "AK1").map(|ak1| ak1.text(1));
                    let group =
                        interchange.groups.iter().filter_map(Group::header).find(|gs| Some(gs.text(5)) == answered);
                    let numbers = Numbers::of(self.standard, interchange.headers().chain(group));
                    answers.push((type_name, segments, keys(type_name), numbers));
                }
            }
        }
        if is_empty {
            return fail("the payload is empty");
        }
        // Last, so that a file that fails draws no control numbers and can still go to the `error` port whole.
        for (type_name, segments, keys, numbers) in answers {
            self.acknowledge(type_name, segments, keys, &numbers, context)
                .map_err(|error| error.at(format_args!("in the {type_name}")))?;
        }
        whole.is_resent = !has_news;
        if split || whole.is_resent {
            return Ok(false);
        }
        if let Some(document) = document {
            let (json, warnings) = document.finish();
            whole.json = json;
            whole.warnings.extend(warnings);
        } else {
            whole.json.extend(if whole.json.is_empty() { &b"[]"[..] } else { b"]" });
        }
        whole.warnings.extend(self.encoding_warning(&whole.json));
        Ok(true)
    }

    /// For an interchange that is not split.
    fn is_resent(&self, interchange: &Interchange, context: &mut MessageTransformContext) -> TransformResult<bool> {
        let Some(window) = self.options.deduplicate else { return Ok(false) };
        let content = interchange.transactions().flat_map(|(_, transaction)| transaction.segments());
        match Resends::new(self.standard, window, &interchange.header).look(
            self.message,
            [].into_iter(),
            interchange.groups.iter().filter_map(Group::header),
            content,
            context,
        )? {
            Sighting::New => Ok(false),
            Sighting::Resent(status) => {
                context.log(Level::Warning, status.to_string());
                Ok(true)
            }
            Sighting::Reused(fault) => fail(fault.reason),
        }
    }

    /// Applies any guide to each transaction, and emits it or adds it to the whole.
    fn each_transaction(
        &self,
        interchange: &mut Interchange,
        whole: &mut Whole,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        let header = interchange.header.clone();
        let mut resends = self.options.deduplicate.map(|window| Resends::new(self.standard, window, &header));
        for group in 0..interchange.groups.len() {
            for index in 0..interchange.groups[group].transactions.len() {
                let outcome = match &self.options.guides {
                    Some(guides) => guides.read(interchange, (group, index), context)?,
                    None => Outcome::default(),
                };
                let (own, transaction) = (&interchange.groups[group], &interchange.groups[group].transactions[index]);
                if !self.options.split {
                    self.collect(interchange, own, transaction, outcome, whole)?;
                    acknowledgement::received::fulfil(self.standard, interchange, transaction, self.message, context)?;
                } else if let Some(fault) =
                    self.emit(interchange, own, transaction, outcome, resends.as_mut(), context)?
                {
                    interchange.groups[group].transactions[index].faults.push(fault);
                }
            }
        }
        Ok(())
    }

    /// With guides, a file that is not split is an array of what `split` would give.
    fn collect(
        &self,
        interchange: &Interchange,
        group: &Group,
        transaction: &Transaction,
        outcome: Outcome,
        whole: &mut Whole,
    ) -> TransformResult {
        let own = || Keys::of(self.standard, interchange, group, transaction);
        if self.options.keys && *whole.keys.get_or_insert_with(own) != own() {
            return transaction
                .header
                .fail("its type, version or sender is not that of the first, so `keys` needs `split`");
        }
        if self.options.guides.is_none() {
            return Ok(());
        }
        if let Some(fault) = transaction.rejection(self.options.strict) {
            return fail(&fault.reason);
        }
        let (json, warnings) = self.document(interchange, group, transaction, outcome)?;
        whole.json.push(if whole.json.is_empty() { b'[' } else { b',' });
        whole.json.extend(json);
        whole.warn(warnings);
        check_size(whole.json.len(), self.limit).or_else(|error| transaction.header.fail(error))
    }

    /// The JSON of one transaction, and its warnings. With no guide, it is an interchange of its own.
    fn document(
        &self,
        interchange: &Interchange,
        group: &Group,
        transaction: &Transaction,
        Outcome { json, warnings }: Outcome,
    ) -> TransformResult<(Vec<u8>, Vec<Status>)> {
        if let Some(json) = json {
            return Ok((json, warnings));
        }
        let count = if self.standard.role(&transaction.header.tag) == Role::Receipt { "0" } else { "1" };
        let headers = interchange.headers().chain(group.header()).map(Cow::Borrowed);
        let trailers = group.trailer().into_iter().chain([&interchange.trailer]).cloned().map(|mut trailer| {
            trailer.set(0, count);
            Cow::Owned(trailer)
        });
        let mut document = Document::new(interchange.delimiters, &self.options.loops, self.limit);
        document.add(interchange.delimiters, headers.chain(transaction.segments()).chain(trailers))?;
        let (json, of_segments) = document.finish();
        Ok((json, [warnings, of_segments].concat()))
    }

    fn encoding_warning(&self, json: &[u8]) -> Option<Status> {
        self.misdecoded.as_ref().filter(|_| !json.is_ascii()).cloned()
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
        answered: &Numbers,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        let segments = envelopes::complete(self.standard, segments, envelopes::Numbering::FromCounters, context)?;
        let mut answer = context.new_message()?;
        answer.set_bytes(self.printer().print(&segments)?)?;
        answer.set_type_name(type_name)?;
        keys.iter().try_for_each(|keys| keys.set(&mut answer))?;
        answered.set_as_references(&mut answer);
        context.emit_to(ACK_PORT, answer)
    }

    /// Emits one transaction as an interchange of its own, or rejects it. Gives the fault if that was not known before.
    fn emit(
        &self,
        interchange: &Interchange,
        group: &Group,
        transaction: &Transaction,
        outcome: Outcome,
        resends: Option<&mut Resends>,
        context: &mut MessageTransformContext,
    ) -> TransformResult<Option<Fault>> {
        let (first, rejection) = (&transaction.header, transaction.rejection(self.options.strict));
        let mut message = new_record(context, first.line, b"")?;
        message.set_type_name(self.standard.type_name(first))?;
        if self.options.keys {
            Keys::of(self.standard, interchange, group, transaction).set(&mut message)?;
        }
        let headers = || group.header().into_iter().chain([first]);
        Numbers::of(self.standard, interchange.headers().chain(headers())).set_as_references(&mut message);
        let resends = resends.filter(|_| rejection.is_none());
        let sighting = resends
            .map(|resends| {
                resends.look(&message, headers(), group.header().into_iter(), transaction.segments(), context)
            })
            .transpose()?;
        let (reused, resent) = match sighting {
            Some(Sighting::Reused(fault)) => (Some(fault), None),
            Some(Sighting::Resent(status)) => (None, Some(status)),
            _ => (None, None),
        };
        if let Some(fault) = rejection.or(reused.as_ref()) {
            let headers = interchange.headers().chain(group.header());
            let trailers = group.trailer().into_iter().chain([&interchange.trailer]);
            message.set_bytes(self.as_received(headers, transaction, trailers, &interchange.delimiters)?)?;
            // The engine names the line on which the transaction starts.
            let reason = fault.reason.strip_prefix(&format!("line {}, ", first.line)).unwrap_or(&fault.reason);
            return context.reject(message, reason).map(|()| reused);
        }
        let (payload, mut warnings) = self.document(interchange, group, transaction, outcome)?;
        warnings.extend(self.encoding_warning(&payload));
        message.set_bytes(payload)?;
        if let Some(status) = resent {
            message.add_status(Severity::Warning, status)?;
            return deduplicate::set_aside(&mut message, context).map(|()| None);
        }
        let faults = transaction.faults.iter().chain(&group.faults).chain(&interchange.faults);
        faults.map(warning).chain(warnings).try_for_each(|status| message.add_status(Severity::Warning, status))?;
        acknowledgement::received::fulfil(self.standard, interchange, transaction, &message, context)?;
        context.emit(message).map(|()| None)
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

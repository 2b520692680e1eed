//! `msgt explain`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};
use message_transform::{
    Engine, Explanation, Fate, Mismatch, Miss, OutputMessage, Prediction, QueueName, Rule, Slip, Stage, StepTrace,
    StreamTrace,
};

use super::messages::{find_message, find_submission};
use crate::args::envelope::{EnvelopeArgs, queue_text};
use crate::args::globals::Globals;
use crate::args::values;
use crate::diff::{self, Passage};
use crate::input;
use crate::json;
use crate::print::diff_text;
use crate::print::output::{self, BOLD, JsonFlag, count, or_blank, printable};
use crate::print::report::{self, Exit};
use crate::rule_file::Field;

/// Unless all is asked for, this many are shown of misses, and of messages in one place.
const MOST_MISSES: usize = 5;
const MOST_MESSAGES: usize = 3;

/// Show what the rules would do to a message, and why others do not match. Stores nothing
#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true), after_help = "Examples:
  msgt explain inbox/Orders order.json --inbound-interface Order --inbound-interface-version 1.0
  msgt explain --message 5812
  msgt explain --submission 5810 --json")]
pub struct Explain {
    /// The queue of a new message
    #[arg(group = "subject")]
    queue: Option<String>,
    /// Its payload [default: standard input]
    #[arg(default_value = input::STDIN, hide_default_value = true)]
    file: PathBuf,
    /// The value chain that owns the queue
    #[arg(long, value_name = "ID", default_value = "1", allow_negative_numbers = true)]
    value_chain: i64,
    /// A stored message: its submission through the Enqueue rules, and its stored payload through the Dequeue rules
    #[arg(long, value_name = "ID", value_parser = values::stored_id, group = "subject", conflicts_with_all = flags_of_a_new_message())]
    message: Option<i64>,
    /// A past submission as it was received, also one that was filtered or failed
    #[arg(long, value_name = "ID", value_parser = values::stored_id, group = "subject", conflicts_with_all = flags_of_a_new_message())]
    submission: Option<i64>,
    /// Show every miss, message and change, in full
    #[arg(long)]
    full: bool,
    /// Print the whole explanation as one JSON object, by stream and with its result
    #[arg(long, conflicts_with = "json")]
    trace: bool,
    /// Accepted as by `enqueue`; it changes nothing here
    #[arg(long, hide = true)]
    delay: Option<String>,
    #[command(flatten)]
    form: JsonFlag,
    #[command(flatten)]
    envelope: EnvelopeArgs,
}

fn flags_of_a_new_message() -> Vec<clap::Id> {
    let envelope = EnvelopeArgs::augment_args(clap::Command::default());
    envelope.get_arguments().map(|flag| flag.get_id().clone()).chain(["value_chain".into()]).collect()
}

impl Explain {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let engine = globals.engine()?;
        let forwards = globals.settings_using(&[])?.forwards_or_warn(globals.max_payload());
        forwards.into_iter().for_each(|forwards| engine.follow_forwards(forwards));
        let explanation = self.explain(&engine, globals.max_payload())?;
        if explanation.is_duplicate {
            report::warning("this sender and id were already accepted, so `enqueue` would refuse it as a duplicate");
        }
        match self {
            Self { trace: true, .. } => output::json_lines([json::insight::explanation(&explanation, usize::MAX)]),
            _ if self.form.json => output::json_lines(json::insight::explanation_by_rule(&explanation)),
            _ => self.print(&explanation),
        }
        .map(|()| Exit::Done)
    }

    fn explain(&self, engine: &Engine, max_payload: usize) -> Result<Explanation> {
        let (explanation, then) = match (self.message, self.submission) {
            (Some(id), _) => {
                let then = find_message(engine, id)?.submission.chain;
                (engine.explain_message(id)?, then)
            }
            (_, Some(id)) => {
                let then = find_submission(engine, id)?.chain;
                (engine.explain_submission(id)?, then)
            }
            _ => {
                let queue = QueueName::new(self.value_chain, self.queue.clone().unwrap_or_default());
                let message = self.envelope.message(queue, &input::file_name(&self.file));
                return Ok(engine.explain(message.payload(input::payload(&self.file, max_payload)?))?);
            }
        };
        let now = explanation.streams[0].steps.iter().map(|step| step.rule.revision);
        if !now.eq(then.iter().map(|link| link.revision)) {
            report::note(
                "these are today's Enqueue rules; others ran when it arrived, which `msgt submissions show` names",
            );
        }
        Ok(explanation)
    }

    fn most(&self, usual: usize) -> usize {
        if self.full { usize::MAX } else { usual }
    }

    fn print(&self, explanation: &Explanation) -> Result<()> {
        let (mut routes, mut hidden) = (BTreeSet::new(), explanation.untraced as usize);
        for (at, stream) in explanation.streams.iter().enumerate() {
            // Streams with the same routing keys share one list of misses.
            let is_new_route = routes.insert(std::sync::Arc::as_ptr(&stream.misses).addr());
            if !is_new_route && at > self.most(MOST_MESSAGES) && stream.stop.is_none() {
                hidden += 1;
                continue;
            }
            self.print_stream(stream, stream.stage == Stage::Dequeue && explanation.streams.len() > 2)?;
            if is_new_route {
                self.print_misses(&stream.misses)?;
            }
            output::line("")?;
        }
        if hidden > 0 {
            output::line(format_args!("Not shown: the streams of {}\n", count(hidden, "more message")))?;
        }
        self.print_result(&explanation.prediction)
    }

    fn print_stream(&self, stream: &StreamTrace, is_one_of_many: bool) -> Result<()> {
        let StreamTrace { stage, input, steps, .. } = stream;
        let direction = if *stage == Stage::Enqueue { "to" } else { "from" };
        let queue = queue_text(&QueueName::from(&*input.envelope));
        let which = match stream.reached {
            false => ", which nothing reaches".to_owned(),
            true if self.message.is_some() && *stage == Stage::Dequeue => format!(", message {} as stored", input.id),
            true => or_blank(is_one_of_many.then(|| format!(", message {}", input.id))),
        };
        output::line(format_args!("{BOLD}{stage} {direction} {}{which}{BOLD:#}", printable(&queue)))?;
        if steps.is_empty() {
            output::line("  no rule matches")?;
        }
        for (step, passages) in steps.iter().zip(diff::passages(input, steps)) {
            let time = or_blank(step.tally.filter(|it| it.received > 0).map(|tally| format!(", {:.1?}", tally.time)));
            let precedence = or_blank(step.rule.definition.precedence.map(|it| format!(", Precedence {it}")));
            let rematch = if step.rule.definition.rematch { ", Rematch" } else { "" };
            output::line(format_args!("  {}{precedence}{rematch}{time}", printable(&name(&step.rule))))?;
            self.print_step(stream, step, &passages)?;
        }
        match stream.stop.as_ref().filter(|stop| stop.failure.is_none()) {
            Some(stop) => output::line(format_args!("  {}: {}", stop.fate.name(), printable(&stop.reason))),
            None => Ok(()),
        }
    }

    fn print_step(&self, stream: &StreamTrace, step: &StepTrace, passages: &[Passage]) -> Result<()> {
        let say = |text: &str| output::line(format_args!("    {}", printable(text)));
        let failure = stream.stop.as_ref().and_then(|stop| stop.failure.as_ref()).filter(|it| it.rule == step.rule.id);
        let is_simple = step.tally.map_or(passages.len() == 1, |it| (it.received, it.onward, it.to_ports) == (1, 1, 0));
        match step.tally {
            _ if is_simple || failure.is_some() && passages.is_empty() => {}
            Some(tally) if tally.received + tally.onward + tally.to_ports > 0 => {
                let ported = or_blank((tally.to_ports > 0).then(|| format!(", {} to ports", tally.to_ports)));
                say(&format!("{} in, {} onward{ported}", tally.received, tally.onward))?;
            }
            _ if passages.is_empty() => say("matches, but is not reached")?,
            _ => {}
        }
        let (ported, onward): (Vec<_>, Vec<_>) = passages.iter().partition(|passage| passage.output.port.is_some());
        let shown = [onward, ported].into_iter().flat_map(|some| some.into_iter().take(self.most(MOST_MESSAGES)));
        for Passage { output, changes } in shown {
            let label = if is_simple { String::new() } else { format!("{}: ", output.id) };
            match (&output.port, changes) {
                (Some(port), _) => {
                    say(&format!("{label}by port `{port}` to {}: {}", output.envelope.queue, self.payload(output)))?
                }
                (_, None) => say(&format!("{label}{}", self.payload(output)))?,
                (_, Some(changes)) if changes.is_empty() => say(&format!("{label}no change"))?,
                (_, Some(changes)) if is_simple => diff_text::print(changes, 4, self.full)?,
                (_, Some(changes)) => say(label.trim_end()).and_then(|()| diff_text::print(changes, 6, self.full))?,
            }
        }
        step.log.iter().take(self.most(20)).try_for_each(|line| say(&format!("{:?}: {}", line.level, line.text)))?;
        failure.map_or(Ok(()), |failure| {
            say(&format!("fails: {}{}", or_blank(failure.line.map(|line| format!("line {line}: "))), failure.reason))
        })
    }

    fn print_misses(&self, misses: &[Miss]) -> Result<()> {
        let near = misses.iter().take_while(|miss| miss.is_near()).count();
        let shown = misses.len().min(self.most(near.clamp(MOST_MISSES, 4 * MOST_MISSES)));
        for miss in &misses[..shown] {
            let disabled = (!miss.rule.definition.enabled).then(|| "it is disabled".to_owned());
            let ran = miss.already_ran.then(|| "it ran before the message left by a port".to_owned());
            let later = miss.would_match_after.map(|rule| format!("it would match if rule {rule} had Rematch"));
            let reasons: Vec<String> =
                ran.into_iter().chain(disabled).chain(miss.mismatches.iter().map(reason)).chain(later).collect();
            let (label, style) = if miss.is_near() { ("near miss", BOLD) } else { ("miss", anstyle::Style::new()) };
            let text = format!("{}: {}", name(&miss.rule), reasons.join("; "));
            output::line(format_args!("  {style}{label}:{style:#} {}", printable(&text)))?;
        }
        match misses.len() - shown {
            0 => Ok(()),
            more => output::line(format_args!("  and {more} more that miss; --full shows all")),
        }
    }

    fn print_result(&self, prediction: &Prediction) -> Result<()> {
        output::line(format_args!("{BOLD}Result{BOLD:#}"))?;
        let mut lines = Vec::new();
        for stop in prediction.stops.iter().take(self.most(MOST_MESSAGES)) {
            let fate = match (stop.stage, stop.fate) {
                (Stage::Enqueue, Fate::Failed) => "refused and journalled",
                (Stage::Enqueue, _) => "refused, to be sent again",
                (_, fate) => fate.name(),
            };
            lines.push(format!("{fate}: {}", stop.reason));
        }
        if prediction.stops.len() > lines.len() {
            lines.push(format!("and {} more that do not get through", prediction.stops.len() - lines.len()));
        }
        lines.extend(
            (prediction.filtered > 0).then(|| format!("{} filtered", count(prediction.filtered as usize, "message"))),
        );
        for (queue, messages) in diff::deliveries_by_queue(prediction) {
            lines.push(format!("{} delivered from {queue}", count(messages.len(), "message")));
            lines.extend(messages.iter().take(self.most(MOST_MESSAGES)).map(|it| format!("  {}", self.payload(it))));
        }
        lines.iter().try_for_each(|line| output::line(format_args!("  {}", printable(line))))
    }

    fn payload(&self, message: &OutputMessage) -> String {
        let text = diff::text_of(message.payload());
        if self.full { text } else { diff_text::window(text.trim_end(), 0) }
    }
}

fn name(rule: &Rule) -> String {
    format!("rule {} ({})", rule.id, rule.definition.class)
}

fn reason(Mismatch { key, wanted, found, slip, .. }: &Mismatch) -> String {
    let remark = match slip {
        Some(Slip::Case) => " (case counts)",
        Some(Slip::Punctuation) => " (spaces and punctuation count)",
        Some(Slip::Number) => " (these are compared as text)",
        Some(Slip::Direction) => " (it has that value in the other direction)",
        Some(_) => " (a typing error?)",
        None => "",
    };
    let found = found.as_ref().map_or("none".to_owned(), |found| format!("{found:?}"));
    format!("it wants {} {wanted:?}, and the message has {found}{remark}", Field::Key(*key))
}

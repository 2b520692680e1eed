//! `msgt messages replay`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use message_transform::{Engine, Error, Repeats, ReplayOptions, Replayed};
use serde_json::json;

use super::{Choice, find_submission, id_list};
use crate::json;
use crate::print::output::{self, count, printable};
use crate::print::report::{self, Exit, Problem};
use crate::{input, signals};

/// Run submissions through today's Enqueue rules, in place of what they gave before
///
/// Each can be replayed once. Its undelivered messages are cancelled, and its delivered ones are reported.
#[derive(Args)]
#[command(after_help = "Examples:
  msgt messages replay --revision 31
  msgt messages replay --outcome failed --since 2h --yes
  msgt messages replay 5812 --payload corrected.json")]
pub struct Replay {
    /// Use this payload in place of the original, for one submission
    #[arg(long, value_name = "FILE")]
    payload: Option<PathBuf>,
    /// Send to ports again what was sent there before, such as acknowledgements
    #[arg(long)]
    repeat_ports: bool,
    /// With a filter, also take replays, and failed submissions that their sender has sent again since
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    choice: Choice,
}

impl Replay {
    pub fn run(self, engine: &Engine, max_payload: usize) -> Result<Exit> {
        let (choice, mut options) = (&self.choice, ReplayOptions::default());
        let (mut filter, ids) = (choice.filter(engine)?, choice.ids());
        ensure!(self.payload.is_none() || ids.len() == 1, Problem::new(Exit::Usage, "--payload needs exactly one id"));
        (options.repeat_ports, options.again) = (self.repeat_ports, self.again || !ids.is_empty());
        let mut corrected = self.payload.as_deref().map(|file| input::payload(file, max_payload)).transpose()?;

        let found = engine.count_replayable(&filter, options)?;
        let Repeats { delivered: repeats, partly_purged, corrections, .. } = engine.count_repeats(&filter, options)?;
        let mut effects = repetition(repeats, partly_purged);
        if corrections > 0 {
            effects += &format!(", discarding {} of single messages", count(corrections as usize, "correction"));
        }
        let action = format!("replay {}{effects}", count(found as usize, "submission"));
        if choice.dry_run && choice.form.json {
            output::json_lines([
                json!({"count": found, "delivered": repeats, "partly_purged": partly_purged, "corrections": corrections}),
            ])?;
            return Ok(Exit::Done);
        } else if choice.dry_run {
            return choice.print_dry_run(&action, found);
        }
        choice.confirm_bulk(&action, found, &mut filter)?;
        let mut counts = ReplayCounts { json: choice.form.json, partly_purged, ..ReplayCounts::default() };
        if ids.is_empty() {
            let mut printed = Ok(());
            signals::watch();
            engine.replay_all(&filter, options, |submission, result| {
                printed = counts.record(submission.id, &result);
                if printed.is_err() || signals::should_stop() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            })?;
            printed?;
            if signals::should_stop() {
                counts.exit = counts
                    .exit
                    .max(Problem::new(Exit::Retry, "stopped by a signal; run it again for the rest").print());
            }
            return counts.finish();
        }
        let passing = engine.submissions(&filter)?;
        let mut most_messages = 0;
        for &id in &ids {
            most_messages = most_messages.max(find_submission(engine, id)?.messages.len());
            ensure!(passing.iter().any(|it| it.id == id), "submission {id} does not pass the filters");
        }
        // A submission has the id of its first message, so the user may have meant one record of a whole file.
        if corrected.is_some() && most_messages > 1 {
            let whole = format!("replace all of submission {}, which has {most_messages} messages", ids[0]);
            report::note("`msgt messages correct` corrects one message alone");
            choice.confirm(&(whole + &effects))?;
        } else if repeats > 0 && most_messages > 1 || partly_purged > 0 || corrections > 0 {
            choice.confirm(&action)?;
        }
        let mut careful = options;
        careful.unless_resent = !self.again;
        for id in ids {
            let mut result = engine.replay(id, corrected.clone(), careful);
            if let Err(Error::Duplicate { .. }) = result {
                report::warning(format_args!("the sender has sent submission {id} again since, and that was accepted"));
                result = engine.replay(id, corrected.take(), options);
            }
            counts.record(id, &result)?;
        }
        counts.finish()
    }
}

/// What consumers would get a second time, as the end of a sentence.
fn repetition(repeats: u64, partly_purged: u64) -> String {
    let kept = (repeats > 0).then(|| format!("{} already delivered", count(repeats as usize, "message")));
    let gone = (partly_purged > 0).then(|| {
        format!("whatever was delivered and has since been purged of {}", count(partly_purged as usize, "submission"))
    });
    let parts: Vec<String> = kept.into_iter().chain(gone).collect();
    if parts.is_empty() { String::new() } else { format!(", repeating {}", parts.join(" and ")) }
}

#[derive(Default)]
struct ReplayCounts {
    json: bool,
    partly_purged: u64,
    replayed: usize,
    queued: usize,
    cancelled: usize,
    delivered: usize,
    withheld: usize,
    refused: usize,
    exit: Exit,
}

impl ReplayCounts {
    fn record(&mut self, id: i64, result: &Result<Replayed, Error>) -> Result<()> {
        match result {
            Ok(replayed) => {
                self.replayed += 1;
                self.queued += replayed.enqueued.messages.len();
                self.cancelled += replayed.cancelled.len();
                self.delivered += replayed.delivered.len();
                self.withheld += usize::from(!replayed.withheld_ports.is_empty());
            }
            Err(error @ Error::Duplicate { .. }) => {
                report::note(format_args!("submission {id} is passed over as a {error}"))
            }
            Err(error) => {
                self.refused += 1;
                let problem = Problem::new(Exit::of(error), format!("submission {id} is left as it was: {error}"));
                self.exit = self.exit.max(problem.print());
            }
        }
        match result {
            _ if self.json => output::json_lines([json::insight::replayed(id, result)]),
            Ok(replayed) => output::line(printable(&sentence(id, replayed))),
            Err(_) => Ok(()),
        }
    }

    fn finish(self) -> Result<Exit> {
        let Self { replayed, queued, cancelled, delivered, refused, .. } = self;
        if !self.json && replayed + refused != 1 {
            let (replayed, queued) = (count(replayed, "submission"), count(queued, "message"));
            let refused = if refused > 0 { format!("; {refused} refused") } else { String::new() };
            output::line(format_args!(
                "{replayed} replayed: {queued} queued, {cancelled} cancelled, {delivered} already delivered{refused}"
            ))?;
        }
        if delivered > 0 {
            report::warning("a consumer that got the earlier version of a message will get the new one too");
        }
        if self.partly_purged > 0 && replayed > 0 {
            report::warning("messages that were delivered and have since been purged are repeated too, but not listed");
        }
        if self.withheld > 0 {
            report::note("to repeat port output after all, replay the new submission with --repeat-ports");
        }
        Ok(self.exit)
    }
}

fn sentence(id: i64, Replayed { enqueued, cancelled, delivered, withheld_ports, .. }: &Replayed) -> String {
    let queued: Vec<i64> = enqueued.messages.iter().map(|message| message.id).collect();
    let parts = [
        ("queued", if queued.is_empty() { "nothing".to_owned() } else { id_list(&queued) }),
        ("cancelled", id_list(cancelled)),
        ("already delivered", id_list(delivered)),
        ("did not repeat port", withheld_ports.join(", ")),
    ];
    let parts = parts.into_iter().filter(|(_, what)| !what.is_empty()).map(|(verb, what)| format!("{verb} {what}"));
    format!("submission {id} replayed as {}: {}", enqueued.submission, parts.collect::<Vec<_>>().join("; "))
}

//! Enqueues a message at the times of a cron expression.
//!
//! A firing's id is its time, and the cursor is the last one that was stored. So none is lost or doubled by a restart,
//! or when another node takes over.

use std::time::Duration;

use anyhow::{Context, Error, Result};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use message_transform::NewMessage;
use message_transform::cron::Cron;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{Incoming, Kind, Open, OptionInfo, Options, Outcome, Source};

pub(super) const SOURCE: Kind = Kind {
    name: "schedule",
    summary: "Enqueues a message at set times. Its metadata entry `scheduled_at` has the time, with the zone's offset.",
    options: &[&[
        OptionInfo::required(
            "cron",
            "Minute, hour, day, month and weekday, as in `30 6 * * mon-fri`. Seconds may go in front.",
        ),
        OptionInfo::optional("zone", "`UTC`", "The time zone, such as `Europe/Berlin`."),
        OptionInfo::optional("payload", "`{\"scheduled_at\": ...}`", "The text of each message."),
        OptionInfo::optional(
            "missed",
            "`each`",
            "Of the firings that fell due while no node ran it, `each` enqueues all, and `last` only the latest.",
        ),
    ]],
    open: Open::Source(open),
};

/// The system's clock may be set while the source sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// How far back missed firings are made up for.
const LOOK_BACK: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Deserialize)]
struct Settings {
    cron: String,
    zone: Option<String>,
    payload: Option<String>,
    #[serde(default)]
    missed: Missed,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Missed {
    #[default]
    Each,
    Last,
}

struct Schedule {
    cron: Cron,
    zone: TimeZone,
    payload: Option<String>,
    missed: Missed,
    message: NewMessage,
    /// It outlasts an edit of the message, which must neither repeat a firing nor lose one.
    identity: String,
    /// Every firing up to this time has been dealt with.
    done_until: Timestamp,
    offered: Vec<Timestamp>,
    /// Until when the next firing waits after a retryable error, and why.
    retry: Option<(Timestamp, String)>,
}

fn open(options: &mut Options) -> Result<Box<dyn Source>> {
    let Settings { cron, zone, payload, missed } = options.read()?;
    let identity = serde_json::to_vec(&(options.queue.value_chain, &options.queue.name, &cron, &zone, options.twins))?;
    let cron = Cron::parse(&cron).map_err(Error::msg).context("`cron`")?;
    let zone = zone.as_deref().map(message_transform_standard::time_zone).transpose().map_err(Error::msg)?;
    Ok(Box::new(Schedule {
        cron,
        zone: zone.unwrap_or(TimeZone::UTC),
        payload,
        missed,
        message: options.message.clone(),
        identity: hex::encode(&Sha256::digest(identity)[..8]),
        done_until: Timestamp::now(),
        offered: Vec::new(),
        retry: None,
    }))
}

impl Schedule {
    fn firings(&self) -> impl Iterator<Item = Timestamp> {
        let next = |after: &Timestamp| self.cron.next_after(*after, &self.zone);
        std::iter::successors(next(&self.done_until), next)
    }

    fn item(&self, at: Timestamp) -> Incoming {
        let time = at.display_with_offset(self.zone.to_offset(at)).to_string();
        let payload = self.payload.clone().unwrap_or_else(|| serde_json::json!({"scheduled_at": time}).to_string());
        Incoming {
            id: format!("{}@{at}", self.identity),
            name: format!("the firing of {time}"),
            message: Ok(self.message.clone().payload(payload).metadata("scheduled_at", time)),
            overtakes: false,
        }
    }
}

impl Source for Schedule {
    fn lease_name(&mut self) -> Result<Option<String>> {
        Ok(Some(format!("schedule {}", self.identity)))
    }

    fn start(&mut self, cursor: Option<&str>) -> Result<()> {
        self.done_until =
            cursor.map(str::parse).transpose().context("its cursor is damaged")?.unwrap_or(self.done_until);
        let earliest = Timestamp::now() - LOOK_BACK;
        let too_old = self.firings().next().filter(|at| *at <= earliest);
        if let Some(missed) = too_old {
            tracing::warn!("a schedule's firings from {missed} to {earliest} are too old to be made up for");
            self.done_until = earliest;
        }
        Ok(())
    }

    fn poll(&mut self, max: usize) -> Result<Vec<Incoming>> {
        let now = Timestamp::now();
        if self.retry.as_ref().is_some_and(|(until, _)| *until > now) {
            return Ok(Vec::new());
        }
        let due = self.firings().take_while(|at| *at <= now);
        // One at a time after an error, since later firings would be offered again with it.
        let most = if self.retry.is_some() { 1 } else { max };
        self.offered =
            if self.missed == Missed::Last { due.last().into_iter().collect() } else { due.take(most).collect() };
        Ok(self.offered.iter().map(|at| self.item(*at)).collect())
    }

    fn settle(&mut self, outcomes: &[Outcome]) -> Result<()> {
        self.retry = None;
        for (at, outcome) in self.offered.iter().zip(outcomes) {
            match outcome {
                Outcome::Stored { .. } | Outcome::Refused { .. } => self.done_until = *at,
                Outcome::Retry { after, reason } => {
                    self.retry = Some((Timestamp::now() + *after, reason.clone()));
                    break;
                }
                Outcome::OutOfOrder | Outcome::Unavailable => break,
            }
        }
        Ok(())
    }

    fn idle_time(&self) -> Duration {
        let next = self.retry.as_ref().map(|(until, _)| *until).or_else(|| self.firings().next());
        let until = |next: Timestamp| next.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        next.map_or(LONGEST_SLEEP, until).min(LONGEST_SLEEP)
    }

    fn cursor(&self) -> Option<String> {
        Some(self.done_until.to_string())
    }

    fn problem(&self) -> Option<String> {
        self.retry.as_ref().map(|(_, reason)| reason.clone())
    }

    /// There is nothing to connect to.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Connectors, Environment};

    fn schedules(payloads: &[&str]) -> Vec<Box<dyn Source>> {
        let table =
            |payload: &&str| toml::toml! { kind = "schedule"  queue = "q"  cron = "@daily"  payload = (*payload) };
        let environment = Environment::new(".", 100);
        let connectors = Connectors::open(&[SOURCE], payloads.iter().map(table).collect(), Vec::new(), &environment);
        connectors.unwrap().sources.into_iter().map(|open| open.source).collect()
    }

    #[test]
    fn an_edit_keeps_the_cursor_and_twins_have_one_each() {
        let leases = |payloads| schedules(payloads).iter_mut().map(|it| it.lease_name().unwrap()).collect::<Vec<_>>();
        let (before, after) = (leases(&["a", "b"]), leases(&["edited", "b"]));
        assert_eq!(before, after);
        assert_ne!(after[0], after[1]);
    }

    #[test]
    fn firings_are_made_up_for_thirty_days() {
        let mut schedule = schedules(&["a"]).remove(0);
        schedule.start(Some(&(Timestamp::now() - LOOK_BACK * 2).to_string())).unwrap();
        assert_eq!(schedule.poll(100).unwrap().len(), 30);
    }
}

//! Enqueues a message at the times of a cron expression.
//!
//! A firing's id is its time, and the cursor is the last one that was stored. So none is lost or doubled by a restart,
//! or when another node takes over.

mod cron;

use std::time::Duration;

use anyhow::{Context, Error, Result};
use cron::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use message_transform::NewMessage;
use serde::Deserialize;

use crate::{Incoming, Kind, Open, OptionInfo, Options, Outcome, Source};

pub(super) const SOURCE: Kind = Kind {
    name: "schedule",
    summary: "Enqueues a message at set times. Its metadata entry `scheduled_at` has the time, with the zone's offset.",
    options: &[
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
    ],
    open: Open::Source(open),
};

/// The system's clock may be set while the source sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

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
    fingerprint: String,
    /// Every firing up to this time has been dealt with.
    done_until: Timestamp,
    offered: Vec<Timestamp>,
    /// Until when the next firing waits after a retryable error, and why.
    retry: Option<(Timestamp, String)>,
}

fn open(options: &mut Options) -> Result<Box<dyn Source>> {
    let Settings { cron, zone, payload, missed } = options.read()?;
    let cron = Cron::parse(&cron).map_err(Error::msg).context("`cron`")?;
    let zone = zone.as_deref().map(message_transform_standard::time_zone).transpose().map_err(Error::msg)?;
    Ok(Box::new(Schedule {
        cron,
        zone: zone.unwrap_or(TimeZone::UTC),
        payload,
        missed,
        message: options.message.clone(),
        fingerprint: options.fingerprint.clone(),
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
            id: format!("{:.16}@{at}", self.fingerprint),
            name: format!("the firing of {time}"),
            message: Ok(self.message.clone().payload(payload).metadata("scheduled_at", time)),
            overtakes: false,
        }
    }
}

impl Source for Schedule {
    fn lease_name(&mut self) -> Result<Option<String>> {
        Ok(Some(format!("schedule {}", self.fingerprint)))
    }

    fn start(&mut self, cursor: Option<&str>) -> Result<()> {
        self.done_until =
            cursor.map(str::parse).transpose().context("its cursor is damaged")?.unwrap_or(self.done_until);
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

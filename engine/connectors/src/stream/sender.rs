//! A destination that writes to a connection. With replies, only one message at a time is on its way.

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::text::brief;
use crate::{Context, Destination, DestinationFactory, OptionInfo, Options, Outgoing, Verdict, options};

pub const OPTIONS: &[OptionInfo] = &[
    OptionInfo::optional(
        "reply",
        "None is awaited",
        "A message is delivered once a reply comes that begins with this text.",
    ),
    OptionInfo::optional(
        "error_reply",
        "",
        "A reply that begins with this fails the message. Any other is passed over.",
    ),
    OptionInfo::optional("timeout", "`30s`", "For connecting, for a write, and for a reply."),
];

/// What the other end says of a message.
#[derive(Clone, Deserialize)]
pub struct Replies {
    pub reply: Option<String>,
    pub error_reply: Option<String>,
}

impl Replies {
    pub fn read(options: &Options) -> Result<Self> {
        let replies: Self = options.read()?;
        if let Some(error_reply) = &replies.error_reply {
            let differs = replies.reply.as_ref().is_some_and(|reply| !reply.starts_with(error_reply));
            ensure!(differs, "`error_reply` needs a `reply`, which must not begin with it");
        }
        Ok(replies)
    }

    pub fn judge(&self, answer: &[u8]) -> Reply {
        let begins_with = |text: &Option<String>| text.as_ref().is_some_and(|text| answer.starts_with(text.as_bytes()));
        match (begins_with(&self.error_reply), begins_with(&self.reply)) {
            (true, _) => Ok(Verdict::Refused(format!("the reply is `{}`", quote(answer)))),
            (_, true) => Ok(Verdict::Delivered),
            _ => Err(quote(answer)),
        }
    }
}

/// A verdict, or else the start of what came: a greeting, a heartbeat, or the reply to another message.
pub type Reply = Result<Verdict, String>;

pub fn quote(answer: &[u8]) -> String {
    brief(&String::from_utf8_lossy(answer), 500)
}

pub fn timeout(options: &Options) -> Result<Duration> {
    options::timeout(options, Duration::from_secs(30))
}

/// Where messages go, and how.
pub trait Target: Clone + Send + 'static {
    type Link: Send;

    fn connect(&self) -> Result<Self::Link>;
    /// Why a payload cannot be carried.
    fn vet(&self, payload: &[u8]) -> Result<(), String>;
    fn awaits_replies(&self) -> bool;
    /// Whether each message needs a connection of its own.
    fn is_single_use(&self) -> bool {
        false
    }
    /// Drops what has come unasked. An error means that the other end has gone.
    fn prepare(&self, link: &mut Self::Link) -> io::Result<()>;
    fn write(&self, link: &mut Self::Link, payload: &[u8]) -> io::Result<()>;
    /// Where there are no replies, waits for the best sign that all that was written has arrived.
    fn confirm(&self, link: &mut Self::Link) -> io::Result<()>;
    /// Waits a moment for the reply to this payload.
    fn read_reply(&self, link: &mut Self::Link, payload: &[u8]) -> io::Result<Option<Reply>>;
    /// Comes after each batch.
    fn rest(&self, _link: &mut Self::Link) {}
    /// Makes sure that a reply which is still to come is credited to no message.
    fn abandon(&self, _link: Self::Link) {}
}

struct Sender<T: Target> {
    target: T,
    timeout: Duration,
    link: Option<T::Link>,
}

pub fn destination(target: impl Target, options: &Options) -> Result<DestinationFactory> {
    let timeout = timeout(options)?;
    Ok(Box::new(move || Box::new(Sender { target: target.clone(), timeout, link: None })))
}

pub fn closed() -> io::Error {
    io::Error::other("the other end closed the connection")
}

fn describe(error: &io::Error) -> String {
    if super::is_quiet(error) { "the other end took nothing within `timeout`".to_owned() } else { error.to_string() }
}

impl<T: Target> Sender<T> {
    /// The last connection if it is still open, and else a new one.
    fn link(&mut self) -> Result<T::Link, Verdict> {
        let prepared = |mut link| self.target.prepare(&mut link).map(|()| link);
        match self.link.take().map(prepared) {
            Some(Ok(link)) => return Ok(link),
            Some(Err(error)) if error.kind() == io::ErrorKind::ConnectionReset && !self.target.awaits_replies() => {
                tracing::warn!(
                    "a receiver has reset its connection, so it may not have read the last messages that were delivered"
                );
            }
            _ => {}
        }
        let link = self.target.connect().and_then(|link| Ok(prepared(link)?));
        link.map_err(|error| Verdict::outage(format!("{error:#}")))
    }

    fn ask(&mut self, context: &Context, payload: &[u8]) -> Result<Verdict, Verdict> {
        self.target.vet(payload).map_err(Verdict::Refused)?;
        let mut link = self.link()?;
        let unanswered = |why: String, other: Option<String>| {
            let other = other.map(|other| format!("; the last that came instead was `{other}`"));
            Verdict::retry(format!("no reply came{why}{}", other.unwrap_or_default()))
        };
        self.target.write(&mut link, payload).map_err(|error| Verdict::retry(describe(&error)))?;
        let (started, mut other) = (Instant::now(), None);
        while started.elapsed() < self.timeout {
            match self.target.read_reply(&mut link, payload) {
                Ok(Some(Ok(verdict))) => {
                    self.link = Some(link).filter(|_| !self.target.is_single_use());
                    return Ok(verdict);
                }
                Err(error) => return Err(unanswered(format!(": {error}"), other)),
                _ if context.is_abandoning() => return Err(Verdict::Abandoned),
                Ok(read) => other = read.and_then(Result::err).or(other),
            }
        }
        self.target.abandon(link);
        Err(unanswered(" within `timeout`".to_owned(), other))
    }

    /// None of them counts as delivered unless all that were written are confirmed.
    fn tell(&mut self, context: &Context, batch: &[Outgoing]) -> Result<Vec<Verdict>, Verdict> {
        self.target.vet(batch[0].message.payload()).map_err(Verdict::Refused)?;
        let mut link = self.link()?;
        let broken = |error| Verdict::doubtful_outage(describe(&error));
        let (mut written, most) = (0, if self.target.is_single_use() { 1 } else { batch.len() });
        for payload in batch[..most].iter().map(|outgoing| outgoing.message.payload()) {
            if written > 0 && (context.should_return() || self.target.vet(payload).is_err()) {
                break;
            }
            self.target.write(&mut link, payload).map_err(broken)?;
            written += 1;
        }
        self.target.confirm(&mut link).map_err(broken)?;
        self.link = Some(link).filter(|_| !self.target.is_single_use());
        Ok(vec![Verdict::Delivered; written])
    }
}

impl<T: Target> Destination for Sender<T> {
    fn send(&mut self, context: &Context, batch: &[Outgoing]) -> Vec<Verdict> {
        let verdicts = match self.target.awaits_replies() {
            true => {
                context.in_turn(batch, |one| self.ask(context, one.message.payload()).unwrap_or_else(|verdict| verdict))
            }
            false => self.tell(context, batch).unwrap_or_else(|verdict| vec![verdict]),
        };
        self.link.iter_mut().for_each(|link| self.target.rest(link));
        verdicts
    }

    fn check(&mut self) -> Result<()> {
        self.target.connect().map(drop)
    }
}

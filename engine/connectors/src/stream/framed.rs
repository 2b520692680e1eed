//! Messages and their replies in frames, over TCP or a serial line.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use message_transform::NewMessage;

use super::framing::{Decoder, Frame, Framing};
use super::reader::Relay;
use super::sender::{Replies, Reply, closed};
use super::{hl7, is_quiet, max_frame};
use crate::{Duplex, Incoming, OptionInfo, Options, Outcome};

pub const SOURCE_OPTIONS: &[OptionInfo] = &[
    OptionInfo::optional("reply", "With `mllp` its acknowledgement", "The text to answer with, after the commit."),
    OptionInfo::optional("error_reply", "No answer", "The text to answer with when a rule fails the message."),
];

#[derive(Clone)]
pub struct Protocol {
    pub framing: Framing,
    max_frame: usize,
    replies: Replies,
    queue: String,
}

/// What it means that no bytes come for so long.
#[derive(Clone, Copy)]
pub enum Silence {
    /// On a connection.
    #[cfg_attr(not(feature = "tcp"), expect(dead_code))]
    Closes(Duration),
    /// On a serial line, for the framings that have no mark of their own.
    #[cfg_attr(not(feature = "serial"), expect(dead_code))]
    EndsFrame(Duration),
}

/// The error of a read that has met a damaged byte. It costs only that frame.
#[derive(Debug, thiserror::Error)]
#[error("a byte has a parity or framing error")]
pub struct Garbled;

/// The frames that come from the other end.
pub struct Frames {
    pub decoder: Decoder,
    /// See [`Silence::EndsFrame`].
    gap: Option<Duration>,
    heard_at: Instant,
    /// Whether bytes have come since the last gap.
    is_busy: bool,
    has_ended: bool,
}

impl Frames {
    /// Reads once, unless it has a frame already. The end of the connection is an error.
    pub fn read(&mut self, stream: &mut dyn Read) -> io::Result<Option<Frame>> {
        if let Some(frame) = self.decoder.next() {
            return Ok(Some(frame));
        } else if self.has_ended {
            return Err(closed());
        }
        let mut bytes = [0; 16 << 10];
        match stream.read(&mut bytes) {
            Ok(0) => {
                self.has_ended = true;
                Ok(self.decoder.end(self.gap.is_none()))
            }
            Ok(count) => {
                (self.heard_at, self.is_busy) = (Instant::now(), true);
                self.decoder.push(&bytes[..count]);
                Ok(self.decoder.next())
            }
            Err(error) if is_quiet(&error) => {
                if self.gap.is_none_or(|gap| self.heard_at.elapsed() < gap) || !std::mem::take(&mut self.is_busy) {
                    return Ok(None);
                }
                let frame = self.decoder.end(true);
                self.decoder.is_skipping = matches!(frame, Some(Err(_)));
                Ok(frame.map(|frame| frame.map_err(|why| format!("{why}, and what comes next is taken for its rest"))))
            }
            Err(error) if error.get_ref().is_some_and(|cause| cause.is::<Garbled>()) => {
                let is_known = self.decoder.is_skipping;
                self.decoder.end(false);
                (self.decoder.is_skipping, self.is_busy, self.heard_at) = (true, true, Instant::now());
                Ok((!is_known).then(|| Err(error.to_string())))
            }
            Err(error) => Err(error),
        }
    }
}

impl Protocol {
    pub fn read(options: &Options) -> Result<Self> {
        let (framing, replies) = (Framing::read(options)?, Replies::read(options)?);
        for text in replies.reply.iter().chain(&replies.error_reply).filter(|text| !text.is_empty()) {
            framing.encode(text.as_bytes()).map_err(|why| anyhow!("a reply does not fit a frame: {why}"))?;
        }
        Ok(Self { framing, replies, max_frame: max_frame(options)?, queue: options.queue.name.clone() })
    }

    /// For a source, which sends its replies rather than comparing them.
    pub fn read_for_source(options: &Options) -> Result<Self> {
        let protocol = Self::read(options)?;
        anyhow::ensure!(protocol.replies.reply.as_deref() != Some(""), "`reply` cannot be empty");
        Ok(protocol)
    }

    pub fn has_replies(&self) -> bool {
        self.replies.reply.is_some() || self.framing == Framing::Mllp
    }

    pub fn frames(&self, silence: Silence) -> Frames {
        let gap = match (silence, &self.framing) {
            (Silence::EndsFrame(gap), Framing::Length(_) | Framing::Connection) => Some(gap),
            _ => None,
        };
        Frames {
            decoder: Decoder::new(&self.framing, self.max_frame),
            gap,
            heard_at: Instant::now(),
            is_busy: false,
            has_ended: false,
        }
    }

    /// Waits a moment for the reply to a payload.
    pub fn read_reply(&self, frames: &mut Frames, stream: &mut dyn Read, payload: &[u8]) -> io::Result<Option<Reply>> {
        let Some(answer) = frames.read(stream)?.transpose().map_err(io::Error::other)? else { return Ok(None) };
        Ok(Some(if self.replies.reply.is_some() { self.replies.judge(&answer) } else { hl7::judge(payload, &answer) }))
    }

    /// Takes messages until the connection ends, or should be closed. `peer` names the other end.
    pub fn receive(
        &self,
        stream: &mut dyn Duplex,
        mut frames: Frames,
        silence: Silence,
        (relay, message, peer): (&Relay, &NewMessage, &str),
    ) -> io::Result<()> {
        let report = |why| relay.report(format!("something from {peer} is not queued: {why}"));
        let can_close = matches!(silence, Silence::Closes(_));
        let (mut result, mut was_quiet) = (Ok(()), false);
        loop {
            let heard_at = frames.heard_at;
            let frame = match frames.decoder.next() {
                Some(frame) => Ok(Some(frame)),
                None if relay.may_read(was_quiet && frames.decoder.is_empty()) => frames.read(stream),
                None => break,
            };
            was_quiet = frames.heard_at == heard_at && matches!(frame, Ok(None));
            match frame {
                Ok(Some(Ok(payload))) if !self.has_replies() => {
                    relay.push(format!("a message from {peer}"), message, payload)
                }
                Ok(Some(Ok(payload))) => {
                    // Otherwise the sender would wait in vain, or its next message would pass this one.
                    if !self.answer(stream, relay, message, peer, payload)? && can_close {
                        return Ok(());
                    }
                    frames.heard_at = Instant::now();
                }
                Ok(Some(Err(why))) => {
                    report(why);
                    if can_close && (self.has_replies() || self.framing == Framing::Connection) {
                        return Ok(());
                    }
                }
                Ok(None) if matches!(silence, Silence::Closes(idle) if frames.heard_at.elapsed() > idle) => break,
                Ok(None) => {}
                Err(error) => {
                    result = Err(error);
                    break;
                }
            }
        }
        frames.decoder.end(false).into_iter().filter_map(Result::err).for_each(report);
        result
    }

    /// Gives whether the sender has been told that it need not send the message again.
    fn answer(
        &self,
        stream: &mut dyn Duplex,
        relay: &Relay,
        message: &NewMessage,
        peer: &str,
        payload: Vec<u8>,
    ) -> io::Result<bool> {
        let outcome = match (self.framing == Framing::Mllp).then(|| hl7::id(&payload, &self.queue)).flatten() {
            Some(id) => {
                let (name, message) = (format!("the message {id} from {peer}"), message.clone().payload(&payload[..]));
                relay.handoff.submit(Incoming { id, name, message: Ok(message), overtakes: false })
            }
            None => relay.handoff.submit_unnamed(format!("a message from {peer}"), message, &payload),
        };
        let answer = match (&self.replies, &outcome) {
            (Replies { reply: None, .. }, _) => hl7::acknowledge(&payload, &outcome),
            (Replies { reply: Some(text), .. }, Outcome::Stored { .. })
            | (Replies { error_reply: Some(text), .. }, Outcome::Refused { .. }) => text.clone().into_bytes(),
            _ => return Ok(false),
        };
        let Ok(frame) = self.framing.encode(&answer) else { return Ok(false) };
        stream.write_all(&frame)?;
        stream.flush().map(|()| outcome.is_final())
    }
}

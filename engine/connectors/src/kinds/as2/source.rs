//! Receives one partner's messages, and answers after the commit.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use message_transform::{Engine, NewMessage, http};
use parking_lot::Mutex;
use serde::Deserialize;

use super::agreement::Agreement;
use super::algorithms::Digest;
use super::mdn::{self, Asked};
use super::mdn_sender::{self, MdnSender};
use super::mime::Entity;
use super::smime::Document;
use super::{FaultKind, PATH, Result};
use crate::handoff::Handoff;
use crate::{Endpoint, Incoming, Options, Outcome, Post, Records, Source, options, origin};

const UNSENT_MDNS: &str = "as2 unsent MDNs";

#[derive(Deserialize)]
struct Settings {
    #[serde(default, deserialize_with = "options::one_or_many")]
    mdn_urls: Vec<String>,
}

pub(super) fn open(options: &mut Options) -> anyhow::Result<Box<dyn Source>> {
    let Settings { mdn_urls } = options.read()?;
    for url in &mdn_urls {
        http::parse_url(url, &mut options.secrets).map_err(|why| anyhow::anyhow!("`mdn_urls`: {why}"))?;
    }
    let agreement = Arc::new(Agreement::read(options)?);
    agreement.require_certificates(agreement.encrypt, agreement.sign)?;
    options.exclusive = Some(format!("the AS2 messages of `{}` for `{}`", agreement.partner_id, agreement.as2_id));
    let sender = if options.sender.is_empty() { &agreement.partner_id } else { &options.sender };
    Ok(Box::new(As2Source(
        Arc::new(Receiver {
            message: options.message.clone().sender(sender),
            max_payload: options.environment.max_payload,
            agreement,
            mdn_urls,
            handoff: Handoff::default(),
            unwrapping: Mutex::default(),
            mdn_sender: Mutex::default(),
            refusal: Mutex::default(),
        }),
        None,
    )))
}

struct Receiver {
    agreement: Arc<Agreement>,
    mdn_urls: Vec<String>,
    message: NewMessage,
    max_payload: usize,
    handoff: Handoff,
    /// One message is unwrapped at a time, since a stranger's small request may unpack to a large one.
    unwrapping: Mutex<()>,
    mdn_sender: Mutex<Option<MdnSender>>,
    /// Why the last request was refused, if it was.
    refusal: Mutex<Option<String>>,
}

impl Endpoint for Receiver {
    fn path(&self) -> &str {
        PATH
    }

    fn claims(&self, post: &Post) -> bool {
        self.agreement.is_named_in(&Entity::of(post)) && !mdn::is_mdn(post)
    }

    fn answer(&self, engine: &Engine, post: &Post) -> (u16, Post) {
        if !self.claims(post) {
            return mdn::refuse_stranger(post);
        }
        let request = Entity::of(post);
        let (asked, id) = (Asked::of(&request), mdn::bare(request.header("message-id").unwrap_or_default()));
        let url = asked.url.filter(|url| self.mdn_urls.iter().any(|allowed| allowed == url));
        let result = match asked.url.filter(|_| url.is_none()) {
            Some(other) => {
                Err(FaultKind::Authentication.because(format!("the address {other} for its MDN is not in `mdn_urls`")))
            }
            None => self.receive(&request, id, asked.digest(&self.agreement)),
        };
        let refusal =
            result.as_ref().err().map(|fault| mdn::printable(&format!("the message {id} was refused: {fault}")));
        refusal.iter().for_each(|refusal| tracing::warn!(partner = self.agreement.partner_id, "{refusal}"));
        *self.refusal.lock() = refusal;
        let later = || mdn::text(503, "the message cannot be stored just now; send it again later");
        let outcome = match (&result, url) {
            (Ok(None), _) => return later(),
            (Ok(Some(_)), _) if !asked.is_wanted => return (200, Post::default()),
            (Err(fault), None) => return asked.refusal(Some(&self.agreement), fault),
            (Ok(Some(mic)), _) => Ok(mic),
            (Err(fault), Some(_)) => Err(fault),
        };
        let Ok(mdn) = asked.answer(Some(&self.agreement), outcome) else { return later() };
        let Some(url) = url else { return (200, mdn) };
        // Anybody can cause a refusal, so those share 256 records.
        let key = if outcome.is_ok() { Records::key(id) } else { Records::key(id)[..2].to_owned() };
        if mdn_sender::keep(&Records::new(engine, &self.agreement.subject(UNSENT_MDNS)), key, url, &mdn).is_err() {
            return later();
        }
        self.mdn_sender.lock().iter().for_each(MdnSender::wake);
        (200, Post::default())
    }
}

impl Receiver {
    /// Gives the MIC once the message is stored, and nothing if it cannot be just now.
    fn receive(&self, request: &Entity, id: &str, digest: Digest) -> Result<Option<(Digest, Vec<u8>)>> {
        if id.is_empty() || mdn::printable(id) != id {
            return Err(FaultKind::Processing.because("it needs a Message-ID of up to 998 ASCII characters"));
        }
        let turn = self.unwrapping.lock();
        let Document { payload, file_name, content_type, mic } =
            self.agreement.unwrap(request, digest, self.max_payload)?;
        drop(turn);
        if payload.len() > self.max_payload {
            return Err(FaultKind::Processing.because(format!("it is over the limit of {} bytes", self.max_payload)));
        }
        let source = origin([
            ("MessageId", id.to_owned()),
            ("AS2From", self.agreement.partner_id.clone()),
            ("AS2To", self.agreement.as2_id.clone()),
            ("Subject", mdn::printable(request.header("subject").unwrap_or_default())),
            ("ContentType", mdn::printable(&content_type)),
            ("MIC", format!("{}, {}", BASE64_STANDARD.encode(&mic.1), mic.0.name())),
        ]);
        let file_name: String =
            file_name.unwrap_or_default().replace(char::is_control, "_").chars().take(255).collect();
        let message = self.message.clone().payload(payload).file_name(file_name).source(source);
        match self.handoff.submit(Incoming {
            id: id.to_owned(),
            name: format!("the AS2 message {id}"),
            message: Ok(message),
            overtakes: false,
        }) {
            Outcome::Stored { .. } => Ok(Some(mic)),
            // The reason may quote our rules and tables, so only the log has it.
            Outcome::Refused { .. } => {
                Err(FaultKind::Processing
                    .because("its content was not accepted, or its Message-ID was used for another"))
            }
            _ => Ok(None),
        }
    }
}

/// With the records of its unsent MDNs.
struct As2Source(Arc<Receiver>, Option<Records>);

impl Source for As2Source {
    fn attach(&mut self, engine: &Engine) {
        self.1 = Some(Records::new(engine, &self.0.agreement.subject(UNSENT_MDNS)));
    }

    fn endpoint(&self) -> Option<Arc<dyn Endpoint>> {
        Some(self.0.clone())
    }

    /// Every node may receive, since the receipt refuses a repeat.
    fn lease_name(&mut self) -> anyhow::Result<Option<String>> {
        Ok(None)
    }

    fn start(&mut self, _: Option<&str>) -> anyhow::Result<()> {
        let Receiver { agreement, mdn_urls, mdn_sender, .. } = &*self.0;
        let mut sender = mdn_sender.lock();
        if let Some(records) = self.1.clone().filter(|_| sender.is_none() && !mdn_urls.is_empty()) {
            *sender = Some(MdnSender::start(agreement.clone(), records, mdn_urls.clone())?);
        }
        Ok(())
    }

    fn poll(&mut self, max: usize) -> anyhow::Result<Vec<Incoming>> {
        Ok(self.0.handoff.take(max))
    }

    fn settle(&mut self, outcomes: &[Outcome]) -> anyhow::Result<()> {
        self.0.handoff.settle(outcomes);
        Ok(())
    }

    fn idle_time(&self) -> Duration {
        Duration::ZERO
    }

    fn problem(&self) -> Option<String> {
        self.0.mdn_sender.lock().as_ref().and_then(MdnSender::problem).or_else(|| self.0.refusal.lock().clone())
    }

    /// There is nothing to connect to, and its certificates have been read.
    fn check(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}

impl Drop for As2Source {
    fn drop(&mut self) {
        self.0.handoff.settle(&[]);
        let sender = self.0.mdn_sender.lock().take();
        drop(sender);
    }
}

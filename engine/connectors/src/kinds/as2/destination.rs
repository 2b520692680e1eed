//! Sends messages to one partner. Each is delivered once its MDN says so.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use message_transform::Engine;
use message_transform::http::{self, Uri};
use serde::Deserialize;

use super::agreement::{self, Agreement};
use super::mdn::{self, Receipt};
use super::mime::{self, Entity};
use super::{FaultKind, PATH};
use crate::kinds::http::{judge_error, judge_status};
use crate::{Context, Destination, DestinationFactory, Endpoint, Options, Outgoing, Post, Records, Verdict, options};

/// A record is empty while its MDN is awaited, and then holds it. So the MDN may come to any node, also after a crash.
const AWAITED_MDNS: &str = "as2 awaited MDNs";
const KEEP: Duration = Duration::from_secs(7 * 24 * 3600);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Sync,
    Async,
    None,
}

#[derive(Deserialize)]
#[serde(default)]
struct Settings {
    url: String,
    compress: bool,
    content_type: String,
    subject: String,
    mdn: Mode,
    signed_mdn: Option<bool>,
    mdn_url: Option<String>,
    #[serde(deserialize_with = "options::positive_duration")]
    mdn_timeout: Duration,
    #[serde(deserialize_with = "options::positive_duration")]
    timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: String::new(),
            compress: false,
            content_type: "application/octet-stream".to_owned(),
            subject: "AS2 message".to_owned(),
            mdn: Mode::Sync,
            signed_mdn: None,
            mdn_url: None,
            mdn_timeout: Duration::from_secs(600),
            timeout: Duration::from_secs(120),
        }
    }
}

struct Partner {
    agreement: Agreement,
    settings: Settings,
    url: Uri,
    is_mdn_signed: bool,
}

pub(super) fn open(options: &mut Options) -> anyhow::Result<DestinationFactory> {
    let settings: Settings = options.read()?;
    let url = http::parse_url(&settings.url, &mut options.secrets).map_err(anyhow::Error::msg)?;
    ensure!((settings.mdn == Mode::Async) == settings.mdn_url.is_some(), "`mdn = \"async\"` and `mdn_url` go together");
    if let Some(url) = &settings.mdn_url {
        http::parse_url(url, &mut options.secrets).map_err(|why| anyhow!("`mdn_url`: {why}"))?;
    }
    let is_printable = mime::is_printable(&settings.content_type) && mime::is_printable(&settings.subject);
    ensure!(is_printable, "`content_type` and `subject` take only printable ASCII");
    let agreement = Agreement::read(options)?;
    let is_mdn_signed = settings.mdn != Mode::None && settings.signed_mdn.unwrap_or(agreement.sign);
    agreement.require_certificates(agreement.sign, agreement.encrypt || is_mdn_signed)?;
    let partner = Arc::new(Partner { agreement, settings, url, is_mdn_signed });
    Ok(Box::new(move || Box::new(partner.clone())))
}

impl Destination for Arc<Partner> {
    fn send(&mut self, context: &Context, batch: &[Outgoing]) -> Vec<Verdict> {
        context.in_turn(batch, |outgoing| {
            self.deliver(context, outgoing).unwrap_or_else(|error| Verdict::outage(format!("{error:#}")))
        })
    }

    fn check(&mut self) -> anyhow::Result<()> {
        Ok(self.agreement.client.connect(&self.url, self.settings.timeout)?)
    }

    fn endpoint(&self) -> Option<Arc<dyn Endpoint>> {
        (self.settings.mdn == Mode::Async).then(|| self.clone() as _)
    }
}

impl Partner {
    /// Gives the request, and what its MIC covers. That is the same on every attempt.
    fn request(&self, outgoing: &Outgoing, id: &str) -> super::Result<(Post, Vec<u8>)> {
        let Self { agreement, settings, .. } = self;
        let message = outgoing.message;
        let name =
            mime::attachment(&message.envelope.file_name.clone().unwrap_or_else(|| format!("{}.msg", message.id)));
        let headers = [
            ("Content-Type", &*settings.content_type),
            ("Content-Transfer-Encoding", "binary"),
            ("Content-Disposition", &name),
        ];
        let (mut post, covered) =
            agreement.wrap(mime::entity(&headers, message.payload().to_vec()), settings.compress)?;
        agreement::address(&mut post, &agreement.as2_id, &agreement.partner_id, id);
        let signed = format!(
            "signed-receipt-protocol=optional, pkcs7-signature; signed-receipt-micalg=optional, {}",
            agreement.digest.name()
        );
        let headers = [
            ("Subject", Some(settings.subject.clone())),
            // Only its presence counts.
            ("Disposition-Notification-To", (settings.mdn != Mode::None).then(|| agreement.as2_id.clone())),
            ("Disposition-Notification-Options", self.is_mdn_signed.then_some(signed)),
            ("Receipt-Delivery-Option", settings.mdn_url.clone()),
        ];
        post.headers.extend(headers.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        Ok((post, covered))
    }

    /// An error is not the message's fault.
    fn deliver(&self, context: &Context, outgoing: &Outgoing) -> anyhow::Result<Verdict> {
        let id = agreement::message_id(&outgoing.idempotency_key(), &self.agreement.as2_id);
        let (request, covered) = self.request(outgoing, &id)?;
        let conclude = |mdn: &Post| {
            let Some(receipt) =
                Receipt::read(mdn, &self.agreement).filter(|receipt| receipt.message_id == mdn::bare(&id))
            else {
                return Ok(Verdict::retry("the partner's answer is no MDN for this message"));
            };
            context.keep_evidence(outgoing, "MDN", &mime::to_bytes(mdn))?;
            anyhow::Ok(self.judge(&receipt, &covered, outgoing))
        };
        let (records, key) = (context.records(&self.agreement.subject(AWAITED_MDNS)), Records::key(mdn::bare(&id)));
        let arrived = || {
            records
                .get(&key)?
                .filter(|it| !it.is_empty())
                .map(|it| conclude(&Entity::parse(&it)?.to_post()))
                .transpose()
        };
        // It lasts while the MDN of an accepted request is due. A resend meanwhile could be answered as a duplicate.
        let accepted = [(format!("{key} accepted"), Vec::new())];
        let await_mdn = || {
            let verdict = self.await_mdn(context, arrived, || Ok(records.get(&accepted[0].0)?.is_some()))?;
            records.put(&accepted, Duration::ZERO)?;
            Ok(verdict)
        };
        if self.settings.mdn == Mode::Async {
            if records.get(&accepted[0].0)?.is_some() {
                return await_mdn();
            } else if arrived()? == Some(Verdict::Delivered) {
                return Ok(Verdict::Delivered);
            }
            records.put(&[(key.clone(), Vec::new())], KEEP)?;
        }
        let response = match self.agreement.post(&self.url, &request, self.settings.timeout) {
            Ok(response) => response,
            Err(error) => return Ok(judge_error(&error)),
        };
        drop(request);
        let headers = response
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
        let answer = Post { headers: headers.collect(), body: response.body.clone() };
        match self.settings.mdn {
            // A partner that does not know us has no address to send its refusal to.
            Mode::Sync | Mode::Async if mdn::is_mdn(&answer) => conclude(&answer),
            _ if !response.status.is_success() => Ok(judge_status(&self.agreement.client, &response)),
            Mode::None => Ok(Verdict::Delivered),
            Mode::Sync => conclude(&answer),
            Mode::Async => {
                records.put(&accepted, self.settings.mdn_timeout.min(KEEP))?;
                await_mdn()
            }
        }
    }

    fn await_mdn(
        &self,
        context: &Context,
        arrived: impl Fn() -> anyhow::Result<Option<Verdict>>,
        is_due: impl Fn() -> anyhow::Result<bool>,
    ) -> anyhow::Result<Verdict> {
        let started = Instant::now();
        loop {
            if let Some(verdict) = arrived()? {
                return Ok(verdict);
            } else if !is_due()? {
                return Ok(Verdict::retry("its MDN has not come within `mdn_timeout`"));
            }
            ensure!(!context.is_stopping(), "the program stopped while an MDN was awaited");
            std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(10), LONGEST_PAUSE));
        }
    }

    /// Why an MDN cannot be taken for the partner's.
    fn doubt(&self, receipt: &Receipt) -> Option<String> {
        match &receipt.is_signed {
            _ if !self.is_mdn_signed => None,
            Ok(true) => None,
            Ok(false) => Some("the MDN is not signed".to_owned()),
            Err(fault) => Some(format!("the MDN cannot be trusted: {fault}")),
        }
    }

    fn judge(&self, receipt: &Receipt, covered: &[u8], outgoing: &Outgoing) -> Verdict {
        use FaultKind::{Authentication, Decryption, InsufficientSecurity};
        let Receipt { disposition, text, mic, .. } = receipt;
        let said = format!("the partner's MDN says `{disposition}`: {text}");
        let failed = |reason| Verdict::Rejected { reason, is_final: true, retry_after: None };
        if let Some(doubt) = self.doubt(receipt) {
            return Verdict::doubtful_outage(format!("{doubt}; {said}"));
        } else if disposition != "processed" && !disposition.starts_with("processed/warning") {
            // These are to AS2 what a wrong password is to other protocols.
            let mut of_set_up = [Authentication, Decryption, InsufficientSecurity]
                .map(FaultKind::name)
                .into_iter()
                .chain(["unknown-trading", "unsupported"]);
            return if of_set_up.any(|name| disposition.contains(name)) {
                Verdict::doubtful_outage(said)
            } else {
                failed(said)
            };
        }
        // Software differs in what the MIC of a message without a signature covers, and some gives none.
        let is_unsigned_match =
            || mic.is_none() && disposition == "processed" || receipt.confirms(outgoing.message.payload());
        if receipt.confirms(covered) || !self.agreement.sign && is_unsigned_match() {
            return Verdict::Delivered;
        }
        let mic = if mic.is_some() { "another MIC than that of the message" } else { "no MIC" };
        Verdict::Refused(format!(
            "the MDN has {mic}, so the partner may lack the message. Ask them, and then skip it or replay its submission; {said}"
        ))
    }
}

impl Endpoint for Partner {
    fn path(&self) -> &str {
        PATH
    }

    fn claims(&self, post: &Post) -> bool {
        self.agreement.is_named_in(&Entity::of(post)) && mdn::is_mdn(post)
    }

    fn answer(&self, engine: &Engine, post: &Post) -> (u16, Post) {
        if !self.claims(post) {
            return mdn::refuse_stranger(post);
        }
        let Some(receipt) = Receipt::read(post, &self.agreement) else { return mdn::text(400, "the MDN is malformed") };
        if let Some(doubt) = self.doubt(&receipt) {
            let Receipt { message_id, disposition, .. } = &receipt;
            tracing::warn!(
                partner = self.agreement.partner_id,
                "{doubt}; it says `{disposition}` of {}",
                mdn::printable(message_id)
            );
            return mdn::text(403, &doubt);
        }
        let (records, key) =
            (Records::new(engine, &self.agreement.subject(AWAITED_MDNS)), Records::key(&receipt.message_id));
        // One that nobody waits for is taken too, or the partner would send it again and again.
        let is_success = |mdn: &[u8]| {
            let receipt = Entity::parse(mdn).ok().and_then(|mdn| Receipt::read(&mdn.to_post(), &self.agreement));
            receipt.is_some_and(|receipt| receipt.disposition == "processed")
        };
        let replace = |_| records.put(&[(key.clone(), mime::to_bytes(post))], KEEP);
        let kept = records.get(&key).and_then(|earlier| earlier.filter(|mdn| !is_success(mdn)).map_or(Ok(()), replace));
        kept.map_or_else(|_| mdn::text(503, "the MDN cannot be stored just now"), |()| (200, Post::default()))
    }
}

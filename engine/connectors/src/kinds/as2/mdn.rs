//! Writes and reads Message Disposition Notifications.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::agreement::{self, Agreement};
use super::algorithms::Digest;
use super::mime::{self, Entity};
use super::{Fault, FaultKind, Result, random, smime};
use crate::Post;

const REPORT: &str = "multipart/report";
const NOTIFICATION: &str = "message/disposition-notification";

/// The report of an MDN that may be signed. The signature is not checked.
fn report<'a>(post: &'a Post) -> Option<Entity<'a>> {
    let outer = Entity::of(post);
    let entity = if outer.media_type() == "multipart/signed" {
        Entity::parse(outer.parts().ok()?.first()?).ok()?
    } else {
        outer
    };
    (entity.media_type() == REPORT).then_some(entity)
}

pub fn is_mdn(post: &Post) -> bool {
    post.body.len() <= agreement::LONGEST_MDN && report(post).is_some()
}

/// A stranger's text goes into what we sign, and into the log.
pub fn printable(text: &str) -> String {
    text.chars().take(998).map(|c| if matches!(c, ' '..='~') { c } else { '?' }).collect()
}

/// What the sender of a message asks for.
pub struct Asked<'a> {
    request: &'a Entity<'a>,
    pub is_wanted: bool,
    /// Where it is to be sent, if not in the response.
    pub url: Option<&'a str>,
    is_signed: bool,
    /// The names of digests, the preferred first.
    digests: Vec<&'a str>,
}

impl<'a> Asked<'a> {
    pub fn of(request: &'a Entity<'a>) -> Self {
        let options = request.header("disposition-notification-options").unwrap_or_default();
        let is_wanted = request.header("disposition-notification-to").is_some();
        Self {
            request,
            is_wanted,
            url: request.header("receipt-delivery-option").filter(|url| is_wanted && !url.is_empty()),
            is_signed: options.to_ascii_lowercase().contains("pkcs7-signature"),
            digests: options
                .split([';', ',', '='])
                .map(str::trim)
                .filter(|name| Digest::named(name).is_some())
                .collect(),
        }
    }

    pub fn digest(&self, agreement: &Agreement) -> Digest {
        let mut digests = self.digests.iter().filter_map(|name| Digest::named(name));
        digests.find(|digest| agreement.allows(*digest)).unwrap_or(agreement.digest)
    }

    /// The MDN for a message with this MIC, or for a refused one. It is signed only for a known partner.
    pub fn answer(
        &self,
        agreement: Option<&Agreement>,
        outcome: std::result::Result<&(Digest, Vec<u8>), &Fault>,
    ) -> Result<Post> {
        let [partner, us] = agreement::names(self.request).map(|name| printable(&name));
        let id = printable(self.request.header("message-id").unwrap_or_default());
        let (text, disposition) = match outcome {
            Ok((digest, mic)) => {
                // Some senders compare the whole field as text.
                let name = self
                    .digests
                    .iter()
                    .copied()
                    .find(|name| Digest::named(name) == Some(*digest))
                    .unwrap_or(digest.name());
                let fields = format!("processed\r\nReceived-Content-MIC: {}, {name}", BASE64_STANDARD.encode(mic));
                ("The message has been received and stored.".to_owned(), fields)
            }
            Err(fault) => (
                format!("The message was refused: {}.", printable(&fault.text)),
                format!("processed/error: {}", fault.kind.name()),
            ),
        };
        let fields = format!(
            "Reporting-UA: MessageTransform\r\nOriginal-Recipient: rfc822; {us}\r\nFinal-Recipient: rfc822; {us}\r\n\
             Original-Message-ID: {id}\r\nDisposition: automatic-action/MDN-sent-automatically; {disposition}\r\n"
        );
        let part = |kind, body: String| {
            mime::to_bytes(&mime::entity(&[("Content-Type", kind), ("Content-Transfer-Encoding", "7bit")], body.into()))
        };
        let parts = [part("text/plain", text + "\r\n"), part(NOTIFICATION, fields)];
        let mut mdn =
            mime::multipart(&format!("{REPORT}; report-type=disposition-notification"), &[&parts[0], &parts[1]]);
        if let Some(agreement) = agreement.filter(|_| self.is_signed)
            && let Some(identity) = agreement.identities.first()
        {
            mdn = smime::sign(&mime::to_bytes(&mdn), identity, self.digest(agreement))?;
        }
        agreement::address(&mut mdn, &us, &partner, &agreement::message_id(&hex::encode(random(16)), &us));
        Ok(mdn)
    }

    /// The status and the response that carry the MDN, or say in text what it would.
    pub fn refusal(&self, agreement: Option<&Agreement>, fault: &Fault) -> (u16, Post) {
        match self.answer(agreement, Err(fault)) {
            // A sender that waits for its MDN elsewhere looks only at the status.
            Ok(mdn) if self.is_wanted => (if self.url.is_some() { 403 } else { 200 }, mdn),
            _ => text(if fault.kind == FaultKind::Processing { 400 } else { 403 }, &fault.text),
        }
    }
}

pub fn text(status: u16, text: &str) -> (u16, Post) {
    (status, mime::entity(&[("Content-Type", "text/plain")], format!("{}\r\n", printable(text)).into()))
}

/// The answer to a request that no connector claims.
pub fn refuse_stranger(post: &Post) -> (u16, Post) {
    let request = Entity::of(post);
    let [from, to] = agreement::names(&request).map(|name| printable(&name));
    let what = if is_mdn(post) { "MDNs" } else { "messages" };
    let fault = FaultKind::Authentication.because(format!("no {what} are taken from the AS2 name `{from}` for `{to}`"));
    tracing::warn!("an AS2 request was refused: {fault}");
    Asked::of(&request).refusal(None, &fault)
}

/// What an MDN says.
pub struct Receipt {
    /// Without its angle brackets.
    pub message_id: String,
    /// Such as `processed` or `processed/error: decryption-failed`, in lower case.
    pub disposition: String,
    pub mic: Option<String>,
    /// The part for people.
    pub text: String,
    /// Whether it has the partner's signature. The error is that of one which it has.
    pub is_signed: Result<bool>,
}

impl Receipt {
    pub fn read(post: &Post, agreement: &Agreement) -> Option<Self> {
        let parts: Vec<Entity> =
            report(post)?.parts().ok()?.into_iter().filter_map(|part| Entity::parse(part).ok()).collect();
        let body = |kind: &str| parts.iter().find(|part| part.media_type() == kind)?.decoded().ok();
        let notification = [body(NOTIFICATION)?.trim_ascii(), b"\r\n\r\n"].concat();
        let fields = Entity::parse(&notification).ok()?;
        let outer = Entity::of(post);
        Some(Self {
            message_id: bare(fields.header("original-message-id")?).to_owned(),
            disposition: printable(fields.header("disposition")?.split_once(';')?.1.trim()).to_ascii_lowercase(),
            mic: fields.header("received-content-mic").map(str::to_owned),
            text: crate::text::brief(&String::from_utf8_lossy(&body("text/plain").unwrap_or_default()), 500),
            is_signed: if outer.media_type() == REPORT { Ok(false) } else { agreement.verify(&outer).map(|_| true) },
        })
    }

    /// Whether its MIC is that of these bytes.
    pub fn confirms(&self, covered: &[u8]) -> bool {
        let Some((mic, name)) = self.mic.as_ref().and_then(|field| field.split_once(',')) else { return false };
        Digest::named(name)
            .zip(mime::from_base64(mic.as_bytes()).ok())
            .is_some_and(|(digest, mic)| digest.hash(covered) == mic)
    }
}

pub fn bare(message_id: &str) -> &str {
    message_id.trim_matches(['<', '>'])
}

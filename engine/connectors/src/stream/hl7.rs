//! The acknowledgements of MLLP: those of HL7 version 2, and for any other payload those of MLLP's release 2.

use sha2::{Digest, Sha256};

use super::sender::{Reply, quote};
use crate::handoff::new_id;
use crate::{Outcome, Verdict};

const ACK: &[u8] = b"\x06";
const NAK: &[u8] = b"\x15";

/// A message, which may be in any encoding that keeps ASCII.
struct Message<'a> {
    separator: u8,
    text: &'a [u8],
}

impl<'a> Message<'a> {
    fn of(payload: &'a [u8]) -> Option<Self> {
        let text = payload.strip_prefix("\u{feff}".as_bytes()).unwrap_or(payload).trim_ascii_start();
        Some(Self { separator: *text.strip_prefix(b"MSH")?.first()?, text })
    }

    fn segments(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.text.split(|byte| b"\r\n".contains(byte))
    }

    /// In the header, the separator itself is field 1.
    fn field(&self, segment: &str, number: usize) -> &'a [u8] {
        let found = self.segments().find(|it| it.starts_with(segment.as_bytes())).unwrap_or_default();
        found.split(|byte| *byte == self.separator).nth(number - usize::from(segment == "MSH")).unwrap_or_default()
    }
}

/// The control id, with a hash of the queue, the sender and the content. Senders do use a control id again.
pub fn id(payload: &[u8], queue: &str) -> Option<String> {
    let message = Message::of(payload)?;
    let control = Some(message.field("MSH", 10)).filter(|control| !control.is_empty())?;
    let header = [3, 4, 5, 6, 9, 10, 11].map(|number| message.field("MSH", number));
    let parts = [queue.as_bytes()].into_iter().chain(header).chain(message.segments().skip(1));
    let hash = parts.fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update("\r")).finalize();
    let control = String::from_utf8_lossy(control).replace(char::is_control, "_");
    Some(format!("{control:.200}@{}", hex::encode(&hash[..8])))
}

/// The reason for a failure may quote our rules and tables, so only the log has it.
pub fn acknowledge(payload: &[u8], outcome: &Outcome) -> Vec<u8> {
    let (code, text) = match outcome {
        Outcome::Stored { .. } => ("AA", None),
        Outcome::Refused { .. } => ("AE", Some("The content was not accepted")),
        _ => ("AR", Some("It cannot be stored just now")),
    };
    let Some(message) = Message::of(payload) else { return if text.is_none() { ACK } else { NAK }.to_vec() };
    let field = |number| message.field("MSH", number);
    let component = field(2).first().copied().unwrap_or(b'^');
    let event = field(9).split(|byte| *byte == component).nth(1);
    let kind = [&b"ACK"[..]].into_iter().chain(event).collect::<Vec<_>>().join(&component);
    let (now, id) = (chrono::Utc::now().format("%Y%m%d%H%M%S+0000").to_string(), new_id());
    let (now, id) = (now.as_bytes(), &id.as_bytes()[..20]);
    let header = [b"MSH", field(2), field(5), field(6), field(3), field(4), now, b"", &kind, id, field(11), field(12)];
    let verdict: Vec<_> = [b"MSA", code.as_bytes(), field(10)].into_iter().chain(text.map(str::as_bytes)).collect();
    [header.join(&message.separator), verdict.join(&message.separator), Vec::new()].join(&b'\r')
}

pub fn judge(payload: &[u8], answer: &[u8]) -> Reply {
    let Some(reply) = Message::of(answer) else {
        return match answer {
            ACK => Ok(Verdict::Delivered),
            NAK => Ok(Verdict::retry("the receiver answered NAK")),
            _ => Err(quote(answer)),
        };
    };
    let (sent, named) = (Message::of(payload).map(|message| message.field("MSH", 10)), reply.field("MSA", 2));
    // A receiver that cannot read a message does not know its control id either.
    let is_anonymous_refusal = named.is_empty() && !matches!(reply.field("MSA", 1), b"AA" | b"CA");
    if sent.is_some_and(|sent| sent != named) && !is_anonymous_refusal {
        return Err(quote(answer));
    }
    let details: Vec<_> = reply.segments().filter(|it| it.starts_with(b"MSA") || it.starts_with(b"ERR")).collect();
    let reason = format!("the acknowledgement is `{}`", quote(&details.join(&b' ')));
    Ok(match reply.field("MSA", 1) {
        b"AA" | b"CA" => Verdict::Delivered,
        b"AE" | b"CR" => Verdict::Refused(reason),
        _ => Verdict::retry(reason),
    })
}

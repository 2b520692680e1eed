//! `std.Detect`.

use encoding_rs::Encoding;
use message_transform_api::prelude::*;

use super::binary::is_xlsx;
use super::edi::recognise;

/// How much of a payload is looked at.
const HEAD_BYTES: usize = 4096;

#[derive(Deserialize)]
pub(crate) struct Detect {}

/// The format, and the sender of an interchange.
fn detect(bytes: &[u8]) -> (&'static str, Option<String>) {
    if is_xlsx(bytes) {
        return ("xlsx", None);
    } else if bytes.starts_with(&[0x1F, 0x8B, 8]) {
        return ("gzip", None);
    }
    let bytes = bytes.trim_ascii_start();
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    let marked = Encoding::for_bom(head).map(|(encoding, _)| encoding.decode(head).0);
    if let Some(interchange) = recognise(head, marked.as_deref()) {
        return interchange;
    }
    let text = marked.as_deref().map_or(head, str::as_bytes).trim_ascii_start();
    let format = match (text, text.get(1..).unwrap_or_default().trim_ascii_start()) {
        ([b'<', b'?' | b'!' | b'_' | b':' | b'a'..=b'z' | b'A'..=b'Z' | 0x80.., ..], _) => "xml",
        ([b'{', ..], [b'"' | b'}', ..]) => "json",
        ([b'[', ..], [b'"' | b'{' | b'[' | b']' | b'-' | b'0'..=b'9', ..]) => "json",
        ([b'[', ..], rest) if ["true", "false", "null"].iter().any(|word| rest.starts_with(word.as_bytes())) => "json",
        _ => "text",
    };
    (format, None)
}

impl MessageTransform for Detect {
    fn describe() -> Description {
        Description::new(
            "Sets InboundInterface to `x12`, `edifact`, `xml`, `json`, `xlsx`, `gzip` or else `text`, by how the payload \
             starts, and InboundQueueEnterpriseName to the sender of its first interchange. The bytes stay as they are, \
             and no encoding is guessed. Give the rule Rematch, so that those keys choose the next rules.",
        )
        .example(Example::new("{}", "sku;quantity").gives("sku;quantity"))
    }

    fn transform(&self, message: &mut Message, _: &mut MessageTransformContext) -> TransformResult {
        let (format, sender) = message.read_bytes(|bytes| Ok(detect(bytes)))?;
        message.set_key(Key::InboundInterface, format)?;
        sender.map_or(Ok(()), |sender| message.set_key(Key::InboundQueueEnterpriseName, &sender))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{bytes, rule, utf16};

    const ISA: &str = "ISA*00*          *00*          *ZZ*SHOP           *ZZ*MILL           *250115*0900*U*00401*000000007*0*T*>~GS*PO";
    const UNB: &str = "UNB+UNOC:3+SHOP:14+MILL+250115:0900+7'UNH+1";

    #[test]
    fn a_payload_is_known_by_its_start() {
        let text = |text: &str| text.as_bytes().to_vec();
        let cases = [
            (text(ISA), "x12", Some("SHOP")),
            (text(&format!("\u{feff}\r\n{}", ISA.replace('*', "|"))), "x12", Some("SHOP")),
            (utf16(&format!("\u{feff}{ISA}")), "x12", Some("SHOP")),
            (text(&ISA[..50]), "x12", None),
            ([&ISA.as_bytes()[..35], b"M\xfc", &ISA.as_bytes()[37..]].concat(), "x12", None),
            (text(UNB), "edifact", Some("SHOP")),
            (text(&format!("UNA:+.? '\n{UNB}")), "edifact", Some("SHOP")),
            (b"UNB+UNOC:3+M\xfcHLE+MILL+250115:0900+7'".to_vec(), "edifact", Some("M\u{fc}HLE")),
            (text("ISA,name\n00,x"), "text", None),
            (text("UNAVAILABLE;UNB"), "text", None),
            (text(" <?xml version=\"1.0\"?><a/>"), "xml", None),
            (utf16("\u{feff}<order/>"), "xml", None),
            (text("< 5;a"), "text", None),
            (text("\u{feff}{\n  \"a\": 1}"), "json", None),
            (text("[null]"), "json", None),
            (text("[Header]"), "text", None),
            (utf16("{}"), "text", None),
            (bytes("Gzip", "{}", "a"), "gzip", None),
            (b"PK\x03\x04..xl/workbook.xml".to_vec(), "xlsx", None),
            (Vec::new(), "text", None),
        ];
        let harness = rule("Detect", "{}");
        for (payload, format, sender) in cases {
            let output = harness.run(&payload[..]).unwrap().outputs.remove(0);
            let keys =
                [Key::InboundInterface, Key::InboundQueueEnterpriseName].map(|key| output.envelope.keys.get(key));
            assert_eq!(keys, [Some(format), sender], "{}", String::from_utf8_lossy(&payload));
            assert_eq!(output.payload(), payload);
        }
    }
}

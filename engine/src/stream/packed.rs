//! A message as bytes: `MT`, a version byte, the envelope's JSON, a line feed, the payload.

use crate::Envelope;
use crate::failure::Fault;

const MAGIC: &[u8] = b"MT";
const VERSION: u8 = 1;

pub(super) fn pack(envelope: &Envelope, payload: &[u8]) -> Vec<u8> {
    [MAGIC, &[VERSION], envelope.to_json().as_bytes(), b"\n", payload].concat()
}

pub(super) fn unpack(packed: &[u8]) -> Result<(Envelope, &[u8]), Fault> {
    let refuse = |why: &dyn std::fmt::Display| Fault::failed(format!("the bytes are no packed message: {why}"));
    match packed.strip_prefix(MAGIC).and_then(<[u8]>::split_first) {
        Some((&VERSION, rest)) => {
            let end =
                rest.iter().position(|byte| *byte == b'\n').ok_or_else(|| refuse(&"the envelope is cut short"))?;
            Ok((serde_json::from_slice(&rest[..end]).map_err(|error| refuse(&error))?, &rest[end + 1..]))
        }
        Some((version, _)) => Err(refuse(&format_args!("version {version} is unknown to this release"))),
        None => Err(refuse(&"the mark at the start is missing")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_stays_readable() {
        let packed = b"MT\x01{\"value_chain\":1,\"queue\":\"q\",\"keys\":{\"inbound_interface\":\"a\\nb\"}}\n\xff\n";
        let (envelope, payload) = unpack(packed).unwrap();
        assert_eq!((envelope.keys.get(crate::Key::InboundInterface), payload), (Some("a\nb"), &b"\xff\n"[..]));
        assert_eq!(pack(&envelope, payload), packed);
        assert!(unpack(b"MT\x02{}\n").unwrap_err().reason.contains("version 2"));
    }
}

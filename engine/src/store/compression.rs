//! The form in which `submission` and `body` hold a payload.
//!
//! It is either the payload itself, or a header and an LZ4 block. The header is `MARK`, a `method`, and the payload's
//! length in four bytes, lowest first. A payload that happens to start with `MARK` always gets a header.

use bytes::Bytes;
use lz4_flex::block;

use crate::{Error, Result};

/// No text in UTF-8 starts like this.
const MARK: [u8; 8] = *b"\xf5MT\x9c\xd1\x07z4";
pub(super) const HEADER_BYTES: usize = MARK.len() + 5;

/// Less gains too little. More would be held in memory twice, when it is written and when it is read.
const COMPRESSED_SIZES: std::ops::RangeInclusive<usize> = 200..=MAX_COMPRESSED_BYTES;
pub(super) const MAX_COMPRESSED_BYTES: usize = 8 << 20;
/// LZ4 looks no further back.
const MAX_ORIGINAL_BYTES: usize = 64 << 10;

mod method {
    pub const PLAIN: u8 = 0;
    pub const ALONE: u8 = 1;
    /// Its submission's payload is the dictionary. Rules leave most of a message as it came.
    pub const AGAINST_ORIGINAL: u8 = 2;
}

fn header(method: u8, payload: &[u8]) -> Vec<u8> {
    [&MARK[..], &[method], &(payload.len() as u32).to_le_bytes()].concat()
}

/// The method, the payload's length, and what follows the header.
fn parts(stored: &[u8]) -> Option<(u8, usize, &[u8])> {
    let (&[method, length @ ..], rest) = stored.strip_prefix(&MARK)?.split_first_chunk::<5>()?;
    Some((method, u32::from_le_bytes(length) as usize, rest))
}

/// `original` is the payload of the submission, if this is its only message.
pub(super) fn compress(payload: &Bytes, original: Option<&[u8]>) -> Bytes {
    if COMPRESSED_SIZES.contains(&payload.len()) {
        let (method, block) = match original.filter(|original| original.len() <= MAX_ORIGINAL_BYTES) {
            Some(original) => (method::AGAINST_ORIGINAL, block::compress_with_dict(payload, original)),
            None => (method::ALONE, block::compress(payload)),
        };
        if HEADER_BYTES + block.len() < payload.len() - payload.len() / 8 {
            return [header(method, payload), block].concat().into();
        }
    }
    if payload.starts_with(&MARK) {
        [&header(method::PLAIN, payload), &payload[..]].concat().into()
    } else {
        payload.clone()
    }
}

pub(super) fn needs_original(stored: &[u8]) -> bool {
    parts(stored).is_some_and(|(method, ..)| method == method::AGAINST_ORIGINAL)
}

/// The payload's length, if the start of its stored form has a header.
pub(super) fn length_in(start: &[u8]) -> Option<usize> {
    parts(start).map(|(_, length, _)| length)
}

/// The payload. It is lent if it was stored as it is.
pub(super) fn decompress<'a>(stored: &'a [u8], original: Option<&[u8]>) -> Result<std::borrow::Cow<'a, [u8]>> {
    let Some((method, length, block)) = parts(stored) else { return Ok(stored.into()) };
    let dictionary = match (method, original) {
        (method::PLAIN, _) => return Ok(block.into()),
        (method::ALONE, _) => Some(&[][..]),
        (method::AGAINST_ORIGINAL, original) => original,
        _ => None,
    };
    let dictionary = dictionary.filter(|_| length <= MAX_COMPRESSED_BYTES);
    let payload = dictionary.and_then(|dictionary| block::decompress_with_dict(block, length, dictionary).ok());
    let whole = payload.filter(|payload| payload.len() == length);
    whole.map(Into::into).ok_or_else(|| Error::damaged("a payload cannot be decompressed"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn payloads() -> impl Strategy<Value = Vec<u8>> {
        let piece =
            prop_oneof![Just(MARK.to_vec()), Just(b"{\"sku\":".repeat(20)), prop::collection::vec(any::<u8>(), 0..300)];
        prop::collection::vec(piece, 0..6).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_payload_comes_back(payload in payloads(), original in prop::option::of(payloads())) {
            let stored = compress(&payload.clone().into(), original.as_deref());
            let original = original.as_deref().filter(|_| needs_original(&stored));
            prop_assert_eq!(decompress(&stored, original).unwrap(), &payload[..]);
            prop_assert_eq!(length_in(&stored).unwrap_or(stored.len()), payload.len());
        }
    }

    #[test]
    fn the_stored_forms_stay_readable() {
        let stored = |method: u8, length: u8, rest: &[u8]| {
            [b"\xf5MT\x9c\xd1\x07z4", &[method, length, 0, 0, 0][..], rest].concat()
        };
        assert_eq!(decompress(&stored(0, 2, b"ab"), None).unwrap(), &b"ab"[..]);
        assert_eq!(decompress(&stored(1, 15, b"\x24ab\x02\x00\x50ABCDE"), None).unwrap(), &b"abababababABCDE"[..]);
        let against = stored(2, 13, b"\x04\x08\x00\x50ABCDE");
        assert_eq!(decompress(&against, Some(b"original")).unwrap(), &b"originalABCDE"[..]);
        for damaged in
            [&against[..], &stored(3, 0, b""), &stored(1, 16, b"\x24ab\x02\x00\x50ABCDE"), &stored(1, 15, b"\x24a")]
        {
            assert!(decompress(damaged, None).is_err());
        }
    }
}

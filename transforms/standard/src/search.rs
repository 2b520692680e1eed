//! Finds bytes 16 at a time. Keys, values and segments are too short for the set-up of `memchr` to pay.

use wide::u8x16;

/// Sixteen bytes of a text. Past its end they are zero.
#[derive(Clone, Copy)]
pub(crate) struct Block(u8x16);

/// Each method gives a bit for each byte that passes, the first byte lowest.
impl Block {
    pub const BYTES: usize = 16;

    #[inline(always)]
    pub fn at(text: &[u8], at: usize) -> Self {
        let rest = text.get(at..).unwrap_or_default();
        Self(u8x16::from_array(rest.first_chunk().copied().unwrap_or_else(|| padded(rest))))
    }

    #[inline(always)]
    pub fn any_of<const N: usize>(self, wanted: [u8; N]) -> u32 {
        wanted.into_iter().fold(u8x16::splat(0), |found, byte| found | self.0.simd_eq(u8x16::splat(byte))).to_bitmask()
    }

    #[inline(always)]
    pub fn within(self, least: u8, most: u8) -> u32 {
        let above = self.0 - u8x16::splat(least);
        above.simd_eq(above.min(u8x16::splat(most - least))).to_bitmask()
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u8; Block::BYTES] {
    let mut bytes = [0; Block::BYTES];
    bytes[..rest.len()].copy_from_slice(rest);
    bytes
}

/// The offset of the first byte from `at` on that `test` passes, or else the length.
#[inline(always)]
pub(crate) fn first(text: &[u8], mut at: usize, test: impl Fn(Block) -> u32) -> usize {
    while at < text.len() {
        match test(Block::at(text, at)) {
            0 => at += Block::BYTES,
            found => return text.len().min(at + found.trailing_zeros() as usize),
        }
    }
    text.len()
}

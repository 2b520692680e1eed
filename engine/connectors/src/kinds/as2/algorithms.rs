//! The digests and ciphers, with their names and object identifiers.

use aes::cipher::block_padding::{NoPadding, Pkcs7};
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Digest {
    Sha1,
    #[default]
    Sha256,
    Sha384,
    Sha512,
}

/// Evaluates an expression in which `D` is the type of a digest.
macro_rules! with_digest {
    ($digest:expr, $d:ident => $body:expr) => {
        match $digest {
            Digest::Sha1 => {
                type $d = sha1::Sha1;
                $body
            }
            Digest::Sha256 => {
                type $d = sha2::Sha256;
                $body
            }
            Digest::Sha384 => {
                type $d = sha2::Sha384;
                $body
            }
            Digest::Sha512 => {
                type $d = sha2::Sha512;
                $body
            }
        }
    };
}
pub(super) use with_digest;

impl Digest {
    const ALL: [Self; 4] = [Self::Sha1, Self::Sha256, Self::Sha384, Self::Sha512];

    pub fn name(self) -> &'static str {
        ["sha1", "sha-256", "sha-384", "sha-512"][self as usize]
    }

    /// Partners spell them in several ways, such as `SHA256` and `rsa-sha1`.
    pub fn named(name: &str) -> Option<Self> {
        let bare = |name: &str| name.trim().to_ascii_lowercase().replace("rsa", "").replace(['-', '_'], "");
        Self::ALL.into_iter().find(|digest| bare(digest.name()) == bare(name))
    }

    pub fn oid(self) -> &'static [u8] {
        match self {
            Self::Sha1 => b"\x2b\x0e\x03\x02\x1a",
            Self::Sha256 => b"\x60\x86\x48\x01\x65\x03\x04\x02\x01",
            Self::Sha384 => b"\x60\x86\x48\x01\x65\x03\x04\x02\x02",
            Self::Sha512 => b"\x60\x86\x48\x01\x65\x03\x04\x02\x03",
        }
    }

    pub fn of_oid(oid: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|digest| digest.oid() == oid)
    }

    pub fn hash(self, bytes: &[u8]) -> Vec<u8> {
        with_digest!(self, D => <D as sha2::Digest>::digest(bytes).to_vec())
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Cipher {
    Aes128,
    Aes192,
    #[default]
    Aes256,
    #[serde(rename = "3des")]
    TripleDes,
}

macro_rules! with_cipher {
    ($cipher:expr, $c:ident => $body:expr) => {
        match $cipher {
            Cipher::Aes128 => {
                type $c = aes::Aes128;
                $body
            }
            Cipher::Aes192 => {
                type $c = aes::Aes192;
                $body
            }
            Cipher::Aes256 => {
                type $c = aes::Aes256;
                $body
            }
            Cipher::TripleDes => {
                type $c = des::TdesEde3;
                $body
            }
        }
    };
}

impl Cipher {
    pub fn oid(self) -> &'static [u8] {
        match self {
            Self::Aes128 => b"\x60\x86\x48\x01\x65\x03\x04\x01\x02",
            Self::Aes192 => b"\x60\x86\x48\x01\x65\x03\x04\x01\x16",
            Self::Aes256 => b"\x60\x86\x48\x01\x65\x03\x04\x01\x2a",
            Self::TripleDes => b"\x2a\x86\x48\x86\xf7\x0d\x03\x07",
        }
    }

    pub fn of_oid(oid: &[u8]) -> Option<Self> {
        [Self::Aes128, Self::Aes192, Self::Aes256, Self::TripleDes].into_iter().find(|cipher| cipher.oid() == oid)
    }

    pub fn key_bytes(self) -> usize {
        [16, 24, 32, 24][self as usize]
    }

    pub fn block_bytes(self) -> usize {
        if self == Self::TripleDes { 8 } else { 16 }
    }

    pub fn encrypt(self, key: &[u8], iv: &[u8], plain: &[u8]) -> Option<Vec<u8>> {
        with_cipher!(self, C => Some(cbc::Encryptor::<C>::new_from_slices(key, iv).ok()?.encrypt_padded_vec::<Pkcs7>(plain)))
    }

    /// Gives whether the padding was sound, and then removes it.
    pub fn decrypt(self, key: &[u8], iv: &[u8], bytes: &mut Vec<u8>) -> Option<bool> {
        with_cipher!(self, C => cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?.decrypt_padded::<NoPadding>(bytes).ok()?);
        let count = *bytes.last()?;
        let is_sound = (1..=self.block_bytes()).contains(&count.into()) && bytes.ends_with(&vec![count; count.into()]);
        bytes.truncate(bytes.len() - if is_sound { count.into() } else { 0 });
        Some(is_sound)
    }
}

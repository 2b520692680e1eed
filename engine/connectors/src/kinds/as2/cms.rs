//! Signed, enveloped and compressed data in the Cryptographic Message Syntax (RFC 5652 and 3274).

use std::io::Read;

use chrono::{Datelike, Utc};
use flate2::Compression;
use flate2::read::{ZlibDecoder, ZlibEncoder};

use super::algorithms::{Cipher, Digest, with_digest};
use super::ber::{
    self, Element, FIELD, INTEGER, NULL, OCTETS, OID, PRIMITIVE_FIELD, Reader, SEQUENCE, SET, element, identified,
};
use super::certificates::{Certificate, Identity};
use super::{FaultKind, Result, random};

const DATA: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
const SIGNED: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02";
const ENVELOPED: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x07\x03";
const COMPRESSED: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x10\x01\x09";
const ZLIB: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x10\x03\x08";
const CONTENT_TYPE: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x03";
const MESSAGE_DIGEST: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x04";
const SIGNING_TIME: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x05";
const RSA: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01";
const RSA_OAEP: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x07";
const RSA_PSS: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0a";
/// A stranger must not make us hash the content, or use a key, without end.
const MOST_SIGNERS: usize = 4;

fn version(number: u8) -> Vec<u8> {
    element(INTEGER, &[&[number]])
}

fn content_info(kind: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    identified(kind, &[&element(FIELD, &[&element(SEQUENCE, parts)])])
}

/// A structure, from after its version on.
pub enum Content<'a> {
    Signed(Reader<'a>),
    Enveloped(Reader<'a>),
    Compressed(Reader<'a>),
}

pub fn read(bytes: &[u8]) -> Result<Content<'_>> {
    let (kind, mut rest) = Reader::new(bytes).identified()?;
    let mut body = rest.enter(FIELD)?.enter(SEQUENCE)?;
    body.take(INTEGER)?;
    match kind {
        SIGNED => Ok(Content::Signed(body)),
        ENVELOPED => Ok(Content::Enveloped(body)),
        COMPRESSED => Ok(Content::Compressed(body)),
        _ => Err(FaultKind::Decryption.because("its kind of CMS content is not supported; use AES in CBC mode")),
    }
}

/// A signature that does not hold the content.
pub fn sign(content: &[u8], Identity { certificate, key }: &Identity, digest: Digest) -> Result<Vec<u8>> {
    let now = Utc::now();
    let (tag, form) =
        if now.year() < 2050 { (ber::UTC_TIME, "%y%m%d%H%M%SZ") } else { (ber::GENERALIZED_TIME, "%Y%m%d%H%M%SZ") };
    let attribute = |kind, tag, value: &[u8]| identified(kind, &[&element(SET, &[&element(tag, &[value])])]);
    // In the order of their encodings, as DER wants.
    let attributes = [
        attribute(CONTENT_TYPE, OID, DATA),
        attribute(SIGNING_TIME, tag, now.format(form).to_string().as_bytes()),
        attribute(MESSAGE_DIGEST, OCTETS, &digest.hash(content)),
    ]
    .concat();
    let signature = with_digest!(digest, D => key.pkcs1v15_sign::<D>(&element(SET, &[&attributes])));
    let signature =
        element(OCTETS, &[&signature.map_err(|why| FaultKind::Processing.because(format!("cannot sign: {why}")))?]);
    let (algorithm, attributes) = (identified(digest.oid(), &[NULL]), element(FIELD, &[&attributes]));
    let signer = [
        &version(1)[..],
        &certificate.issuer_and_serial,
        &algorithm,
        &attributes,
        &identified(RSA, &[NULL]),
        &signature,
    ];
    let (algorithms, signers) = (element(SET, &[&algorithm]), element(SET, &[&element(SEQUENCE, &signer)]));
    Ok(content_info(
        SIGNED,
        &[&version(1), &algorithms, &identified(DATA, &[]), &element(FIELD, &[&certificate.der]), &signers],
    ))
}

/// Gives the digest of a signature that one of the trusted has made of the content.
pub fn verify(mut signed: Reader, content: &[u8], trusted: &[Certificate]) -> Result<Digest> {
    let _passed_over =
        (signed.take(SET)?, signed.take(SEQUENCE)?, signed.optional(FIELD)?, signed.optional(FIELD + 1)?);
    let mut signers = signed.enter(SET)?;
    let mut result = verify_signer(signers.enter(SEQUENCE)?, content, trusted);
    for _ in 1..MOST_SIGNERS {
        let Some(signer) = signers.optional(SEQUENCE)? else { break };
        result = result.or_else(|_| verify_signer(signer.inside(), content, trusted));
    }
    result
}

fn verify_signer(mut signer: Reader, content: &[u8], trusted: &[Certificate]) -> Result<Digest> {
    let _version_and_name = (signer.any()?, signer.any()?);
    let unknown =
        || FaultKind::InsufficientSecurity.because("its digest is none of SHA-1, SHA-256, SHA-384 and SHA-512");
    let digest = Digest::of_oid(signer.identified()?.0).ok_or_else(unknown)?;
    let mut hash = digest.hash(content);
    if let Some(attributes) = signer.optional(FIELD)? {
        if message_digest(attributes.inside())? != hash {
            return Err(FaultKind::Integrity.because("its content is not that which was signed"));
        }
        hash = digest.hash(&element(SET, &[attributes.content]));
    }
    let ((scheme, mut parameters), signature) = (signer.identified()?, signer.any()?.octets()?);
    let salt_bytes = if scheme == RSA_PSS { Some(salt_bytes(parameters.enter(SEQUENCE)?)?) } else { None };
    let is_signer = |Certificate { key, .. }: &Certificate| match salt_bytes {
        Some(length) => {
            with_digest!(digest, D => key.verify(rsa::Pss::<D>::new_with_salt(length), &hash, &signature)).is_ok()
        }
        None => with_digest!(digest, D => key.pkcs1v15_verify_prehash::<D>(&hash, &signature)).is_ok(),
    };
    let stranger = || FaultKind::Authentication.because("it is not signed with the agreed certificate");
    trusted.iter().any(is_signer).then_some(digest).ok_or_else(stranger)
}

fn message_digest<'a>(mut attributes: Reader<'a>) -> Result<&'a [u8]> {
    loop {
        if let (MESSAGE_DIGEST, mut values) = attributes.identified()? {
            return Ok(values.enter(SET)?.take(OCTETS)?.content);
        }
    }
}

fn salt_bytes(mut parameters: Reader) -> Result<usize> {
    let _digest_and_mask = (parameters.optional(FIELD)?, parameters.optional(FIELD + 1)?);
    let Some(length) = parameters.optional(FIELD + 2)? else { return Ok(20) };
    Ok(length.inside().take(INTEGER)?.content.iter().take(2).fold(0, |length, byte| length << 8 | usize::from(*byte)))
}

pub fn encrypt(content: &[u8], recipient: &Certificate, cipher: Cipher) -> Result<Vec<u8>> {
    let (key, iv) = (random(cipher.key_bytes()), random(cipher.block_bytes()));
    let sealed = recipient.key.pkcs1v15_encrypt(&key).ok().zip(cipher.encrypt(&key, &iv, content));
    let (key, content) = sealed.ok_or_else(|| FaultKind::Processing.because("cannot encrypt for the partner's key"))?;
    let recipient =
        [&version(0)[..], &recipient.issuer_and_serial, &identified(RSA, &[NULL]), &element(OCTETS, &[&key])];
    let content = identified(
        DATA,
        &[&identified(cipher.oid(), &[&element(OCTETS, &[&iv])]), &element(PRIMITIVE_FIELD, &[&content])],
    );
    Ok(content_info(ENVELOPED, &[&version(0), &element(SET, &[&element(SEQUENCE, &recipient)]), &content]))
}

pub struct Decrypted {
    pub cipher: Cipher,
    pub content: Vec<u8>,
    /// Whether its padding was sound. Telling a stranger so would let him decrypt a message that he has recorded.
    pub is_padded: bool,
}

pub fn decrypt(mut enveloped: Reader, identities: &[Identity]) -> Result<Decrypted> {
    let failed = |why: &str| FaultKind::Decryption.because(why);
    enveloped.optional(FIELD)?;
    let key = content_key(enveloped.enter(SET)?, identities)?
        .ok_or_else(|| failed("it is not encrypted for our certificate"))?;
    let (_, mut encrypted) = enveloped.identified()?;
    let (cipher, mut parameters) = encrypted.identified()?;
    let cipher = Cipher::of_oid(cipher).ok_or_else(|| failed("its cipher is neither AES nor 3DES in CBC mode"))?;
    // A bad key must look like bad content, as RFC 3218 says.
    let key =
        if key.len() == cipher.key_bytes() { key } else { Digest::Sha256.hash(&key)[..cipher.key_bytes()].to_vec() };
    let mut content = encrypted.any()?.octets()?;
    let is_padded = cipher.decrypt(&key, parameters.take(OCTETS)?.content, &mut content);
    Ok(Decrypted { cipher, content, is_padded: is_padded.ok_or_else(|| failed("it is cut short"))? })
}

fn content_key(mut recipients: Reader, identities: &[Identity]) -> Result<Option<Vec<u8>>> {
    while !recipients.is_empty() {
        let Some(mut recipient) = Some(recipients.any()?).filter(|it| it.tag == SEQUENCE).map(Element::inside) else {
            continue;
        };
        let (_version, name) = (recipient.any()?, recipient.any()?);
        let is_named = |it: &&Identity| is_name_of(name, &it.certificate);
        // Certificates that people make themselves often have the same serial number.
        let exact = identities.iter().find(|it| it.certificate.issuer_and_serial == name.whole);
        let Some(Identity { key, .. }) = exact.or_else(|| identities.iter().find(is_named)) else { continue };
        let ((scheme, mut parameters), sealed) = (recipient.identified()?, recipient.any()?.octets()?);
        let opened = if scheme == RSA_OAEP {
            let named = parameters.optional(SEQUENCE)?.map(|it| it.inside().optional(FIELD)).transpose()?.flatten();
            let digest = named.map(|it| it.inside().identified()).transpose()?.and_then(|(oid, _)| Digest::of_oid(oid));
            with_digest!(digest.unwrap_or(Digest::Sha1), D => key.oaep_decrypt::<D>(&sealed))
        } else {
            key.pkcs1v15_decrypt(&sealed)
        };
        return Ok(Some(opened.unwrap_or_else(|_| random(32))));
    }
    Ok(None)
}

/// By its serial number alone, since software spells an issuer in several ways, or by the key identifier within it.
fn is_name_of(name: Element, certificate: &Certificate) -> bool {
    let mut parts = name.inside();
    match name.tag {
        SEQUENCE => {
            parts.any().and_then(|_issuer| parts.any()).is_ok_and(|serial| serial.content == certificate.serial)
        }
        _ => memchr::memmem::find(&certificate.der, name.content).is_some(),
    }
}

pub fn compress(content: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    ZlibEncoder::new(content, Compression::default()).read_to_end(&mut packed).expect("it is all in memory");
    let packed = identified(DATA, &[&element(FIELD, &[&element(OCTETS, &[&packed])])]);
    content_info(COMPRESSED, &[&version(0), &identified(ZLIB, &[]), &packed])
}

pub fn decompress(mut compressed: Reader, limit: usize) -> Result<Vec<u8>> {
    let _algorithm = compressed.identified()?;
    let packed = compressed.identified()?.1.enter(FIELD)?.any()?.octets()?;
    let mut content = Vec::new();
    match ZlibDecoder::new(&packed[..]).take(limit as u64 + 1).read_to_end(&mut content) {
        Ok(length) if length <= limit => Ok(content),
        Ok(_) => Err(FaultKind::Decompression.because("it unpacks to more than the limit of a payload")),
        Err(why) => Err(FaultKind::Decompression.because(format!("it cannot be unpacked: {why}"))),
    }
}

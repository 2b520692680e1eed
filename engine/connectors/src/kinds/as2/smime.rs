//! Wraps a payload in compression, a signature and encryption, and unwraps it.
//!
//! The MIC covers what is signed. Without a signature it covers the payload with its MIME headers, or the bare payload
//! if that is not wrapped at all.

use super::agreement::Agreement;
use super::algorithms::{Cipher, Digest};
use super::certificates::Identity;
use super::cms::{self, Content};
use super::mime::{self, Entity};
use super::{FaultKind, Result, ber};
use crate::Post;

fn pkcs7(smime_type: &str, name: &str, body: Vec<u8>) -> Post {
    let content_type = format!("application/pkcs7-mime; smime-type={smime_type}; name={name}");
    mime::entity(
        &[
            ("Content-Type", &content_type),
            ("Content-Transfer-Encoding", "binary"),
            ("Content-Disposition", &mime::attachment(name)),
        ],
        body,
    )
}

pub fn sign(entity: &[u8], identity: &Identity, digest: Digest) -> Result<Post> {
    let headers = [
        ("Content-Type", "application/pkcs7-signature; name=smime.p7s; smime-type=signed-data"),
        ("Content-Transfer-Encoding", "base64"),
        ("Content-Disposition", &mime::attachment("smime.p7s")),
    ];
    let signature = mime::entity(&headers, mime::to_base64(&cms::sign(entity, identity, digest)?).into());
    let content_type = format!("multipart/signed; protocol=\"application/pkcs7-signature\"; micalg={}", digest.name());
    Ok(mime::multipart(&content_type, &[entity, &mime::to_bytes(&signature)]))
}

/// A payload that has been unwrapped.
pub struct Document {
    pub payload: Vec<u8>,
    pub file_name: Option<String>,
    pub content_type: String,
    pub mic: (Digest, Vec<u8>),
}

/// The layers that have been removed so far.
#[derive(Default)]
struct Layers {
    is_encrypted: bool,
    is_badly_padded: bool,
    is_compressed: bool,
    /// The MIC, if there was a signature.
    signed: Option<(Digest, Vec<u8>)>,
}

impl Agreement {
    /// Gives the request, and what its MIC covers.
    pub fn wrap(&self, mut post: Post, compress: bool) -> Result<(Post, Vec<u8>)> {
        let mut covered = if self.sign || self.encrypt || compress { mime::to_bytes(&post) } else { post.body.clone() };
        if compress {
            post = pkcs7("compressed-data", "smime.p7z", cms::compress(&covered));
            if self.sign {
                covered = mime::to_bytes(&post);
            }
        }
        if self.sign {
            post = sign(&covered, &self.identities[0], self.digest)?;
        }
        if self.encrypt {
            post = pkcs7(
                "enveloped-data",
                "smime.p7m",
                cms::encrypt(&mime::to_bytes(&post), &self.partner_certificates[0], self.cipher)?,
            );
        }
        Ok((post, covered))
    }

    /// Checks a `multipart/signed` entity. Gives what is signed, and with which digest.
    pub fn verify<'a>(&self, entity: &Entity<'a>) -> Result<(&'a [u8], Digest)> {
        let [content, signature] = entity.parts()?[..] else {
            return Err(FaultKind::Integrity.because("it has not two parts, the content and its signature"));
        };
        let signature = Entity::parse(signature)?.decoded()?;
        let Content::Signed(signed) = cms::read(&signature)? else { return Err(ber::malformed()) };
        match cms::verify(signed, content, &self.partner_certificates)? {
            digest if self.allows(digest) => Ok((content, digest)),
            _ => Err(FaultKind::InsufficientSecurity.because("it is signed with SHA-1, which was not agreed")),
        }
    }

    /// `digest` is for the MIC of a message without a signature. `limit` is that of a payload.
    pub fn unwrap(&self, request: &Entity, digest: Digest, limit: usize) -> Result<Document> {
        Unwrapper { agreement: self, digest, limit, layers: Layers::default() }.open(request, request.body)
    }
}

struct Unwrapper<'a> {
    agreement: &'a Agreement,
    digest: Digest,
    limit: usize,
    layers: Layers,
}

impl Unwrapper<'_> {
    fn open(mut self, entity: &Entity, covered: &[u8]) -> Result<Document> {
        let unsupported =
            || FaultKind::Processing.because("it has several documents, or layers in an order that AS2 lacks");
        let Layers { is_encrypted, is_compressed, signed, .. } = &self.layers;
        match &*entity.media_type() {
            "multipart/signed" if signed.is_none() => {
                let (content, digest) = self.agreement.verify(entity)?;
                self.layers.signed = Some((digest, digest.hash(content)));
                self.open(&Entity::parse_content(content)?, content)
            }
            "application/pkcs7-mime" => match cms::read(&entity.decoded()?)? {
                Content::Enveloped(enveloped) if !is_encrypted && !is_compressed && signed.is_none() => {
                    let cms::Decrypted { cipher, content, is_padded } =
                        cms::decrypt(enveloped, &self.agreement.identities)?;
                    if cipher == Cipher::TripleDes && cipher != self.agreement.cipher {
                        return Err(
                            FaultKind::InsufficientSecurity.because("it is encrypted with 3DES, which was not agreed")
                        );
                    }
                    (self.layers.is_encrypted, self.layers.is_badly_padded) = (true, !is_padded);
                    let inner = Entity::parse_content(&content).ok();
                    self.open(
                        &inner.ok_or_else(|| FaultKind::Decryption.because("decrypting it gives no MIME"))?,
                        &content,
                    )
                }
                Content::Compressed(compressed) if !is_compressed => {
                    let content = cms::decompress(compressed, self.limit.saturating_add(mime::LONGEST_HEAD))?;
                    self.layers.is_compressed = true;
                    self.open(&Entity::parse_content(&content)?, &content)
                }
                _ => Err(unsupported()),
            },
            other if other.starts_with("multipart/") => Err(unsupported()),
            _ => self.finish(entity, covered),
        }
    }

    fn finish(self, entity: &Entity, covered: &[u8]) -> Result<Document> {
        let Layers { is_encrypted, is_badly_padded, signed, .. } = self.layers;
        if self.agreement.sign && signed.is_none() {
            return Err(FaultKind::InsufficientSecurity.because("it is not signed"));
        } else if self.agreement.encrypt && !is_encrypted {
            return Err(FaultKind::InsufficientSecurity.because("it is not encrypted"));
        } else if is_badly_padded && signed.is_none() {
            return Err(FaultKind::Decryption.because("it is damaged"));
        }
        Ok(Document {
            payload: entity.decoded()?.into_owned(),
            file_name: entity.file_name(),
            content_type: entity.media_type(),
            mic: signed.unwrap_or_else(|| (self.digest, self.digest.hash(covered))),
        })
    }
}

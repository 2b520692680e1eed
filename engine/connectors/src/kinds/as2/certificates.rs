//! Certificates and keys. A partner's certificate is trusted because the operator names it, whoever issued it.

use anyhow::{Context, Result, anyhow, ensure};
use chrono::{DateTime, NaiveDateTime, Utc};
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::{DecodePrivateKey, DecodePublicKey};
use rsa::{PrivateKey, PublicKey};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::ber::{self, FIELD, INTEGER, Reader, SEQUENCE};

#[derive(Clone)]
pub struct Certificate {
    pub der: Vec<u8>,
    pub issuer_and_serial: Vec<u8>,
    pub serial: Vec<u8>,
    pub key: PublicKey,
    pub not_after: DateTime<Utc>,
}

/// One of our certificates with its key.
pub struct Identity {
    pub certificate: Certificate,
    pub key: PrivateKey,
}

/// The parts of a certificate that matter here, each in DER.
struct Fields<'a> {
    serial: ber::Element<'a>,
    issuer: &'a [u8],
    not_after: ber::Element<'a>,
    subject: &'a [u8],
    key: &'a [u8],
}

fn fields(der: &[u8]) -> super::Result<Fields<'_>> {
    let mut body = Reader::new(der).enter(SEQUENCE)?.enter(SEQUENCE)?;
    body.optional(FIELD)?;
    let (serial, _algorithm, issuer) = (body.take(INTEGER)?, body.take(SEQUENCE)?, body.take(SEQUENCE)?.whole);
    let mut validity = body.enter(SEQUENCE)?;
    let (_not_before, not_after) = (validity.any()?, validity.any()?);
    Ok(Fields { serial, issuer, not_after, subject: body.take(SEQUENCE)?.whole, key: body.take(SEQUENCE)?.whole })
}

fn time(element: ber::Element) -> Option<DateTime<Utc>> {
    let text = std::str::from_utf8(element.content).ok()?;
    let century = if element.tag != ber::UTC_TIME {
        ""
    } else if text < "50" {
        "20"
    } else {
        "19"
    };
    Some(NaiveDateTime::parse_from_str(&format!("{century}{text}"), "%Y%m%d%H%M%SZ").ok()?.and_utc())
}

fn text_of(file: &[u8]) -> String {
    String::from_utf8_lossy(file).replace('\u{feff}', "")
}

/// Those of a file, without the authorities that issued them, whose keys must not speak for the partner.
pub fn certificates(file: &[u8]) -> Result<Vec<Certificate>> {
    const FORM: &str = "it has no certificate in PEM or DER form; convert a .p7b with `openssl pkcs7 -print_certs`, \
        and a .pfx with `openssl pkcs12`";
    let ders: Vec<_> = match file.first() {
        Some(&SEQUENCE) => vec![CertificateDer::from(file)],
        _ => CertificateDer::pem_slice_iter(text_of(file).as_bytes()).collect::<Result<_, _>>().ok().context(FORM)?,
    };
    let all: Vec<Fields> = ders.iter().map(|der| fields(der).ok()).collect::<Option<_>>().context(FORM)?;
    let is_authority =
        |one: &Fields| all.iter().any(|other| other.issuer == one.subject && other.subject != one.subject);
    let read = |(der, fields): (&CertificateDer, &Fields)| {
        Ok(Certificate {
            der: der.to_vec(),
            issuer_and_serial: ber::element(SEQUENCE, &[fields.issuer, fields.serial.whole]),
            serial: fields.serial.content.to_vec(),
            key: PublicKey::from_public_key_der(fields.key)
                .map_err(|why| anyhow!("its key is no usable RSA key: {why}"))?,
            not_after: time(fields.not_after).context(FORM)?,
        })
    };
    let leaves: Vec<_> =
        ders.iter().zip(&all).filter(|(_, fields)| !is_authority(fields)).map(read).collect::<Result<_>>()?;
    ensure!(!leaves.is_empty(), FORM);
    Ok(leaves)
}

/// Those of a PEM file.
pub fn private_keys(file: &[u8], passphrase: Option<&str>) -> Result<Vec<PrivateKey>> {
    let text = text_of(file);
    let mut keys = Vec::new();
    for block in text.split("-----BEGIN ").skip(1) {
        let label = block.split("-----").next().unwrap_or_default();
        let body = block.split("-----").nth(1).unwrap_or_default();
        let der = || super::mime::from_base64(body.as_bytes()).ok();
        let key = match label {
            "PRIVATE KEY" => der().and_then(|der| PrivateKey::from_pkcs8_der(&der).ok()),
            "RSA PRIVATE KEY" => der().and_then(|der| PrivateKey::from_pkcs1_der(&der).ok()),
            "ENCRYPTED PRIVATE KEY" => {
                der().and_then(|der| PrivateKey::from_pkcs8_encrypted_der(&der, passphrase?).ok())
            }
            _ => continue,
        };
        keys.push(key.context(
            "its key is not RSA, or `passphrase` is missing or wrong; convert an older encryption with `openssl pkcs8 -topk8`",
        )?);
    }
    Ok(keys)
}

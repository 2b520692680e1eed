//! What we and one partner have agreed: names, certificates and protection.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::Utc;
use message_transform::http::{self, Client, Method, Request, Response, Uri};
use serde::Deserialize;

use super::algorithms::{Cipher, Digest};
use super::certificates::{self, Certificate, Identity};
use super::mime::{self, Entity};
use crate::{Options, Post, options};

const WARN_BEFORE: Duration = Duration::from_secs(30 * 24 * 3600);
pub const LONGEST_MDN: usize = 1 << 20;

#[derive(Deserialize)]
struct Settings {
    as2_id: String,
    partner_id: String,
    #[serde(default, deserialize_with = "options::one_or_many")]
    certificate: Vec<PathBuf>,
    #[serde(default, deserialize_with = "options::one_or_many")]
    private_key: Vec<PathBuf>,
    passphrase: Option<String>,
    #[serde(default, deserialize_with = "options::one_or_many")]
    partner_certificate: Vec<PathBuf>,
    sign: Option<bool>,
    encrypt: Option<bool>,
    #[serde(default)]
    digest: Digest,
    #[serde(default)]
    cipher: Cipher,
    authority: Option<PathBuf>,
}

pub struct Agreement {
    pub as2_id: String,
    pub partner_id: String,
    pub identities: Vec<Identity>,
    pub partner_certificates: Vec<Certificate>,
    pub sign: bool,
    pub encrypt: bool,
    pub digest: Digest,
    pub cipher: Cipher,
    pub client: Client,
    value_chain: i64,
}

/// An expired certificate is still used: its key is as secret as before, and refusing it would stop the orders.
fn read_certificates(files: &[PathBuf], options: &mut Options) -> Result<Vec<Certificate>> {
    let mut all = Vec::new();
    for file in files {
        let found =
            certificates::certificates(&options.read_file(file)?).with_context(|| file.display().to_string())?;
        for Certificate { not_after, .. } in found.iter().filter(|it| it.not_after < Utc::now() + WARN_BEFORE) {
            let verb = if *not_after < Utc::now() { "expired" } else { "expires" };
            options.warnings.push(format!(
                "the certificate in {} {verb} on {}",
                file.display(),
                not_after.date_naive()
            ));
        }
        all.extend(found);
    }
    Ok(all)
}

impl Agreement {
    pub fn read(options: &mut Options) -> Result<Self> {
        let settings: Settings = options.read()?;
        let Settings { as2_id, partner_id, certificate, private_key, passphrase, digest, cipher, authority, .. } =
            settings;
        let is_name = |name: &String| (1..=128).contains(&name.len()) && mime::is_printable(name);
        ensure!(is_name(&as2_id) && is_name(&partner_id), "an AS2 name has 1 to 128 printable ASCII characters");
        passphrase.iter().for_each(|passphrase| options.secrets.add(passphrase));
        let mut keys = Vec::new();
        for file in if private_key.is_empty() { &certificate } else { &private_key } {
            let found = certificates::private_keys(&options.read_file(file)?, passphrase.as_deref());
            keys.extend(found.with_context(|| file.display().to_string())?);
        }
        let pair = |certificate: Certificate| {
            let key = keys.iter().find(|key| *key.as_public_key() == certificate.key).cloned();
            Ok(Identity {
                certificate,
                key: key.context("`private_key` has no key in PEM form that belongs to `certificate`")?,
            })
        };
        let connection = http::Options { authority, ..http::Options::default() };
        Ok(Self {
            identities: read_certificates(&certificate, options)?.into_iter().map(pair).collect::<Result<_>>()?,
            partner_certificates: read_certificates(&settings.partner_certificate, options)?,
            client: Client::new(&connection, &options.environment.folder, &options.secrets)
                .map_err(anyhow::Error::msg)?,
            sign: settings.sign.unwrap_or(true),
            encrypt: settings.encrypt.unwrap_or(true),
            value_chain: options.queue.value_chain,
            as2_id,
            partner_id,
            digest,
            cipher,
        })
    }

    pub fn require_certificates(&self, ours: bool, partners: bool) -> Result<()> {
        ensure!(!ours || !self.identities.is_empty(), "missing field `certificate`");
        ensure!(!partners || !self.partner_certificates.is_empty(), "missing field `partner_certificate`");
        Ok(())
    }

    pub fn allows(&self, digest: Digest) -> bool {
        digest != Digest::Sha1 || digest == self.digest
    }

    /// Whether a request says that it is from the partner to us.
    pub fn is_named_in(&self, request: &Entity) -> bool {
        names(request) == [&*self.partner_id, &*self.as2_id]
    }

    /// Names what is recorded of one kind for this partner.
    pub fn subject(&self, kind: &str) -> String {
        serde_json::json!([kind, self.value_chain, self.as2_id, self.partner_id]).to_string()
    }

    pub fn post(&self, url: &Uri, Post { headers, body }: &Post, timeout: Duration) -> Result<Response, http::Error> {
        // Every value has been checked or encoded where it was made.
        let headers =
            headers.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?))).collect();
        let url = url.clone();
        self.client.send(&Request {
            method: Method::POST,
            url,
            headers,
            body: Some(body),
            timeout,
            max_response_bytes: LONGEST_MDN,
        })
    }
}

/// Those of the sender and the receiver. pyas2lib quotes a name twice in an MDN.
pub fn names(request: &Entity) -> [String; 2] {
    ["as2-from", "as2-to"].map(|header| mime::unquote(&mime::unquote(request.header(header).unwrap_or_default())))
}

/// `unique` becomes the first part of the Message-ID.
pub fn message_id(unique: &str, from: &str) -> String {
    let atom = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("<{}@{}>", atom(unique), atom(from))
}

/// Adds the headers that messages and MDNs have alike.
pub fn address(post: &mut Post, from: &str, to: &str, message_id: &str) {
    let name = |name: &str| if name.contains([' ', '"', '\\']) { mime::quote(name) } else { name.to_owned() };
    let headers = [
        // This version says that we take compressed messages.
        ("AS2-Version", "1.1".to_owned()),
        ("AS2-From", name(from)),
        ("AS2-To", name(to)),
        ("Message-ID", message_id.to_owned()),
        ("MIME-Version", "1.0".to_owned()),
        ("Date", Utc::now().format("%a, %d %b %Y %H:%M:%S GMT").to_string()),
    ];
    post.headers.extend(headers.map(|(name, value)| (name.to_owned(), value)));
}

//! The settings that HTTP services and connectors have in common.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use crate::tls::{self, Check, Identity, Trust};
use crate::variables::{ExpandError, Secrets};

/// How to trust a server and log in to it.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Where to get a bearer token.
    pub oauth: Option<OAuth>,
    /// A PEM file with our certificate, followed by any intermediate ones.
    pub client_certificate: Option<PathBuf>,
    /// A PEM file with its key. The default is the certificate's file.
    pub client_key: Option<PathBuf>,
    /// A PEM file of certificates to trust besides the system's.
    pub authority: Option<PathBuf>,
}

/// The OAuth 2 client credentials grant.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    /// The token endpoint.
    pub token_url: String,
    /// Who we are.
    pub client_id: String,
    /// Our password.
    pub client_secret: String,
    /// The scopes to ask for, separated by spaces.
    pub scope: Option<String>,
    /// Where the id and secret go. By default the header is tried first, then the body.
    pub client_auth: Option<ClientAuth>,
    /// More fields for the token request, such as `audience`.
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
}

/// How the token endpoint is given the client's id and secret.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum ClientAuth {
    /// In an `Authorization: Basic` header.
    Basic,
    /// As fields of the form.
    Body,
}

impl Options {
    /// Expands the variables in every text and path.
    pub(crate) fn expand(mut self, secrets: &mut Secrets, folder: &Path) -> Result<Self, ExpandError> {
        if let Some(OAuth { token_url, client_id, client_secret, scope, parameters, .. }) = &mut self.oauth {
            for text in [token_url, client_id, client_secret].into_iter().chain(scope).chain(parameters.values_mut()) {
                *text = secrets.expand(text, folder)?;
            }
        }
        for file in [&mut self.client_certificate, &mut self.client_key, &mut self.authority].into_iter().flatten() {
            *file = secrets.expand(&file.to_string_lossy(), folder)?.into();
        }
        Ok(self)
    }

    /// The TLS settings, for another protocol too. Files are relative to `folder`.
    pub fn tls(&self, folder: &Path) -> Result<rustls::ClientConfig, String> {
        let identity = match (&self.client_certificate, &self.client_key) {
            (Some(certificate), key) => {
                let key = folder.join(key.as_ref().unwrap_or(certificate));
                let identity = Identity::read(&folder.join(certificate), &key);
                Some(identity.map_err(|why| format!("client_certificate: {why}"))?)
            }
            (None, Some(_)) => return Err("`client_key` needs `client_certificate`".to_owned()),
            (None, None) => None,
        };
        let authorities = self.authority.as_ref().map(|file| tls::read_certificates(&folder.join(file))).transpose();
        let authorities = authorities.map_err(|why| format!("authority: {why}"))?.unwrap_or_default();
        Ok(tls::client_config(Trust::new(authorities, true, Check::All), identity))
    }
}

/// Reads a configured URL, and adds its password to `secrets`. The error does not quote it.
pub fn parse_url(url: &str, secrets: &mut Secrets) -> Result<Uri, String> {
    let is_whole = |uri: &Uri| {
        let has_host = uri.host().is_some_and(|host| !host.is_empty());
        // A port that is no number would be taken for the default one.
        let has_good_port =
            uri.port().is_some() || host_and_port(uri).trim_end_matches(':') == uri.host().unwrap_or("");
        matches!(uri.scheme_str(), Some("http" | "https")) && has_host && has_good_port
    };
    // All that follows a `#` would be dropped without a word.
    let uri = url.parse::<Uri>().ok().filter(|uri| is_whole(uri) && !url.contains('#'));
    let uri = uri.ok_or("the URL is not like https://host/path")?;
    hide_login(&uri, secrets);
    Ok(uri)
}

/// Reads configured headers, and adds the credential in `Authorization` to `secrets`.
pub fn parse_headers(headers: &BTreeMap<String, String>, secrets: &mut Secrets) -> Result<HeaderMap, String> {
    let mut parsed = HeaderMap::new();
    for (name, text) in headers {
        let header = name.parse::<HeaderName>().ok().zip(text.trim().parse::<HeaderValue>().ok());
        let (name, mut value) = header.ok_or_else(|| format!("header `{name}` has a character that HTTP forbids"))?;
        if name == header::AUTHORIZATION || name == header::PROXY_AUTHORIZATION {
            secrets.add(text.split_whitespace().last().unwrap_or_default());
        }
        value.set_sensitive(true);
        parsed.insert(name, value);
    }
    Ok(parsed)
}

/// The URL's authority without its user and password.
pub(super) fn host_and_port(url: &Uri) -> &str {
    url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default()
}

/// The URL's user and password, still percent-encoded.
fn login(url: &Uri) -> Option<(&str, &str)> {
    let (login, _) = url.authority()?.as_str().rsplit_once('@')?;
    Some(login.split_once(':').unwrap_or((login, "")))
}

/// The basic authentication that the URL's user and password stand for.
pub(super) fn authorization(url: &Uri) -> Option<HeaderValue> {
    let (user, password) = login(url)?;
    Some(basic(&percent_decode_str(&format!("{user}:{password}")).collect::<Vec<_>>()))
}

pub(super) fn basic(user_and_password: &[u8]) -> HeaderValue {
    let value = format!("Basic {}", BASE64_STANDARD.encode(user_and_password));
    let mut value = HeaderValue::try_from(value).expect("Base64 is visible ASCII");
    value.set_sensitive(true);
    value
}

/// Adds the part of an `Authorization` value that follows its scheme.
pub(super) fn hide_credential(value: &HeaderValue, secrets: &mut Secrets) {
    secrets.add(value.to_str().ok().and_then(|text| text.split_once(' ')).unwrap_or_default().1);
}

pub(super) fn hide_login(url: &Uri, secrets: &mut Secrets) {
    let Some(((user, password), header)) = login(url).zip(authorization(url)) else { return };
    // A user with no password is often an API key.
    let secret = if password.is_empty() { user } else { password };
    secrets.add(secret);
    secrets.add(&percent_decode_str(secret).decode_utf8_lossy());
    hide_credential(&header, secrets);
}

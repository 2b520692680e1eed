//! AWS Signature Version 4.

use chrono::{DateTime, Utc};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::credentials::Credentials;
use crate::text::encode;

/// The path and the query are as they are sent.
pub struct Request<'a> {
    pub service: &'a str,
    pub method: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub body: &'a [u8],
}

/// In the order and the spelling that are signed.
pub fn query(arguments: &[(&str, &str)]) -> String {
    let mut arguments = arguments.to_vec();
    arguments.sort_unstable();
    arguments.iter().map(|(name, value)| format!("{name}={}", encode(value))).collect::<Vec<_>>().join("&")
}

fn hmac(key: Vec<u8>, text: &str) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(&key)
        .expect("any length will do")
        .chain_update(text)
        .finalize()
        .into_bytes()
        .to_vec()
}

impl Request<'_> {
    /// Adds to the headers, whose names are in lower case.
    pub(super) fn sign(
        &self,
        headers: &mut Vec<(&'static str, String)>,
        credentials: &Credentials,
        region: &str,
        now: DateTime<Utc>,
    ) {
        let Self { service, method, path, query, body } = self;
        let (time, body_hash) = (now.format("%Y%m%dT%H%M%SZ").to_string(), hex::encode(Sha256::digest(body)));
        headers.extend([("x-amz-date", time.clone()), ("x-amz-content-sha256", body_hash.clone())]);
        headers.extend(credentials.token.clone().map(|token| ("x-amz-security-token", token)));
        headers.sort_unstable();
        let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let request_hash =
            hex::encode(Sha256::digest(format!("{method}\n{path}\n{query}\n{lines}\n{names}\n{body_hash}")));
        let scope = [&time[..8], region, service, "aws4_request"];
        let key = scope.into_iter().fold(format!("AWS4{}", credentials.secret_access_key).into_bytes(), hmac);
        let (id, scope) = (&credentials.access_key_id, scope.join("/"));
        let signature = hex::encode(hmac(key, &format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{request_hash}")));
        headers.push((
            "authorization",
            format!("AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}"),
        ));
    }
}

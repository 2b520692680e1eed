//! Where a bucket is, and what its answers mean.

use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use chrono::Utc;
use message_transform::http::{self, Client, Method, Response};
use serde::Deserialize;

use super::credentials::{Credentials, Provider};
use super::signature;
use crate::Options;
use crate::files::remote::web::{Web, encode, encode_path};
use crate::files::remote::{self, Error, Result};

/// These say that no request will work, whatever object it is about.
const OUTAGES: [&str; 9] = [
    "AuthorizationHeaderMalformed",
    "ConditionalRequestConflict",
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidToken",
    "NoSuchBucket",
    "RequestTimeTooSkewed",
    "RequestTimeout",
    "SignatureDoesNotMatch",
];

#[derive(Deserialize)]
struct Settings {
    bucket: String,
    region: Option<String>,
    endpoint: Option<String>,
    access_key: Option<String>,
    secret_key: Option<String>,
    session_token: Option<String>,
    authority: Option<PathBuf>,
    conditional: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Complaint {
    code: String,
    #[serde(default)]
    message: String,
}

#[derive(Clone)]
pub struct Bucket {
    web: Web,
    credentials: Provider,
    region: String,
    scheme: String,
    host: String,
    /// The path of the bucket on its host.
    base: String,
    pub name: String,
    pub place: String,
    pub is_conditional: bool,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Bucket {
    pub fn open(options: &mut Options) -> anyhow::Result<Self> {
        let Settings { bucket, region, endpoint, access_key, secret_key, session_token, authority, conditional } =
            options.read()?;
        let region = region.or_else(|| variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")));
        let region = region.unwrap_or_else(|| "us-east-1".to_owned());
        ensure!(
            !bucket.is_empty() && encode(&bucket) == bucket,
            "`bucket` is only the name, without `s3://` or a folder"
        );
        ensure!(!region.is_empty() && encode(&region) == region, "`region` is not like eu-central-1");
        secret_key.iter().chain(&session_token).for_each(|secret| options.secrets.add(secret));
        ensure!(access_key.is_some() == secret_key.is_some(), "give both `access_key` and `secret_key`, or neither");
        let given = access_key.zip(secret_key).map(|(id, secret)| Credentials::lasting(id, secret, session_token));
        let url = match &endpoint {
            Some(endpoint) => format!("{}/{bucket}", endpoint.trim_end_matches('/')),
            // AWS's certificate does not cover a host name with further dots.
            None if bucket.contains('.') => format!("https://s3.{region}.amazonaws.com/{bucket}"),
            None => format!("https://{bucket}.s3.{region}.amazonaws.com"),
        };
        let uri = http::parse_url(&url, &mut options.secrets).map_err(|why| anyhow!("`endpoint`: {why}"))?;
        ensure!(!url.contains(['@', '?']), "`endpoint` takes no user and no query");
        let connection = http::Options { authority, ..http::Options::default() };
        let client =
            Client::new(&connection, &options.environment.folder, &options.secrets).map_err(anyhow::Error::msg)?;
        Ok(Self {
            web: Web::new(client.clone(), remote::timeout(options)?),
            credentials: Provider::new(given, client, &region, variable),
            region,
            scheme: uri.scheme_str().unwrap_or_default().to_owned(),
            host: uri.authority().map(ToString::to_string).unwrap_or_default(),
            base: uri.path().trim_end_matches('/').to_owned(),
            place: if endpoint.is_some() { url } else { format!("s3://{bucket}") },
            name: bucket,
            is_conditional: conditional.unwrap_or(true),
        })
    }

    /// Gives the answer if it is a success.
    pub fn call(
        &mut self,
        method: Method,
        key: &str,
        query: &[(&str, &str)],
        mut headers: Vec<(&'static str, String)>,
        body: Option<&[u8]>,
    ) -> Result<Response> {
        let path = format!("{}/{}", self.base, encode_path(key));
        let query = signature::query(query);
        let is_creation = headers.iter().any(|(name, _)| *name == "if-none-match");
        headers.push(("host", self.host.clone()));
        let request =
            signature::Request { method: method.as_str(), path: &path, query: &query, body: body.unwrap_or_default() };
        request.sign(&mut headers, &self.credentials.get()?, &self.region, Utc::now());
        let url = format!("{}://{}{path}{}{query}", self.scheme, self.host, if query.is_empty() { "" } else { "?" });
        let response = self.web.send(method.clone(), &url, &headers, body)?;
        let is_success = response.status.is_success();
        // A copy, and the end of an upload, can fail after the status 200 has been sent.
        let complaint =
            (!is_success || method != Method::GET).then(|| quick_xml::de::from_reader(&response.body[..]).ok());
        let Complaint { code, message } = complaint.flatten().unwrap_or_default();
        let detail = if code.is_empty() { code.clone() } else { format!("{code}: {message}") };
        match response.status.as_u16() {
            _ if is_success && code.is_empty() => Ok(response),
            _ if is_success || OUTAGES.contains(&&*code) => Err(Error::down(detail)),
            412 if is_creation => Err(Error::Exists),
            // The version that was asked for has gone.
            412 | 416 => Err(Error::NotFound),
            _ => Err(self.web.failure(&response, &detail)),
        }
    }
}

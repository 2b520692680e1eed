//! Where a bucket is, and what its answers mean.

use anyhow::{anyhow, ensure};
use message_transform::http::{self, Method, Response};
use serde::Deserialize;

use crate::Options;
use crate::aws::{self, Account};
use crate::files::remote::web::{Web, encode_path};
use crate::files::remote::{self, Error, Result};
use crate::text::encode;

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
    endpoint: Option<String>,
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
    account: Account,
    scheme: String,
    host: String,
    /// The path of the bucket on its host.
    base: String,
    pub name: String,
    pub place: String,
    pub is_conditional: bool,
}

impl Bucket {
    pub fn open(options: &mut Options) -> anyhow::Result<Self> {
        let Settings { bucket, endpoint, conditional } = options.read()?;
        let account = Account::open(options, None)?;
        let region = &account.region;
        ensure!(
            !bucket.is_empty() && encode(&bucket) == bucket,
            "`bucket` is only the name, without `s3://` or a folder"
        );
        let url = match &endpoint {
            Some(endpoint) => format!("{}/{bucket}", endpoint.trim_end_matches('/')),
            // AWS's certificate does not cover a host name with further dots.
            None if bucket.contains('.') => format!("https://s3.{region}.amazonaws.com/{bucket}"),
            None => format!("https://{bucket}.s3.{region}.amazonaws.com"),
        };
        let uri = http::parse_url(&url, &mut options.secrets).map_err(|why| anyhow!("`endpoint`: {why}"))?;
        ensure!(!url.contains(['@', '?']), "`endpoint` takes no user and no query");
        Ok(Self {
            web: Web::new(account.client.clone(), remote::timeout(options)?),
            account,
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
        let query = aws::query(query);
        let is_creation = headers.iter().any(|(name, _)| *name == "if-none-match");
        headers.push(("host", self.host.clone()));
        let request = aws::Request {
            service: "s3",
            method: method.as_str(),
            path: &path,
            query: &query,
            body: body.unwrap_or_default(),
        };
        self.account.sign(&request, &mut headers).map_err(|why| Error::down(format!("{why:#}")))?;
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

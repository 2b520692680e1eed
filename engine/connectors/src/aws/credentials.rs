//! Finds credentials where AWS's own tools look, in their order.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use message_transform::http::{Client, HeaderMap, HeaderName, Method, Request};
use serde::Deserialize;

use super::signature;

const RENEW_BEFORE: Duration = Duration::from_secs(240);
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: String,
    #[serde(alias = "SessionToken")]
    pub token: Option<String>,
    expiration: Option<DateTime<Utc>>,
}

impl Credentials {
    pub fn lasting(access_key_id: String, secret_access_key: String, token: Option<String>) -> Self {
        Self { access_key_id, secret_access_key, token, expiration: None }
    }
}

#[derive(Clone)]
pub struct Provider {
    known: Option<Credentials>,
    client: Client,
    region: String,
    variable: fn(&str) -> Option<String>,
}

impl Provider {
    pub fn new(given: Option<Credentials>, client: Client, region: &str, variable: fn(&str) -> Option<String>) -> Self {
        Self { known: given, client, region: region.to_owned(), variable }
    }

    pub fn get(&mut self) -> Result<Credentials> {
        let known =
            self.known.take().filter(|known| known.expiration.is_none_or(|end| Utc::now() + RENEW_BEFORE < end));
        let found = known.map_or_else(|| self.find(), Ok).context("no AWS credentials")?;
        Ok(self.known.insert(found).clone())
    }

    fn find(&mut self) -> Result<Credentials> {
        let variable = self.variable;
        let container =
            variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("http://169.254.170.2{path}"));
        if let Some((id, secret)) = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY")) {
            Ok(Credentials::lasting(id, secret, variable("AWS_SESSION_TOKEN")))
        } else if let Some((file, role)) = variable("AWS_WEB_IDENTITY_TOKEN_FILE").zip(variable("AWS_ROLE_ARN")) {
            self.of_web_identity(&file, &role).context("the web identity")
        } else if let Some(credentials) = self.of_profile()? {
            Ok(credentials)
        } else if let Some(url) = container.or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")) {
            self.of_container(&url).context("the container's role")
        } else if variable("AWS_EC2_METADATA_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
            bail!("set `access_key` and `secret_key`")
        } else {
            self.of_instance().context("set `access_key` and `secret_key`, or give the instance a role")
        }
    }

    fn fetch(&mut self, method: Method, url: &str, headers: &[(&str, String)], body: Option<&[u8]>) -> Result<String> {
        let header = |(name, value): &(&str, String)| Ok((name.parse::<HeaderName>()?, value.parse()?));
        let (url, headers) = (url.parse()?, headers.iter().map(header).collect::<Result<HeaderMap>>()?);
        let request = Request { method, url, headers, body, timeout: TIMEOUT, max_response_bytes: 1 << 20 };
        let response = self.client.send(&request)?;
        ensure!(response.status.is_success(), "HTTP {}", response.status);
        Ok(String::from_utf8(response.body)?)
    }

    fn of_web_identity(&mut self, file: &str, role: &str) -> Result<Credentials> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Answer {
            assume_role_with_web_identity_result: Assumed,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Assumed {
            credentials: Credentials,
        }
        let form = signature::query(&[
            ("Action", "AssumeRoleWithWebIdentity"),
            ("Version", "2011-06-15"),
            ("RoleArn", role),
            ("RoleSessionName", (self.variable)("AWS_ROLE_SESSION_NAME").as_deref().unwrap_or("msgt")),
            ("WebIdentityToken", std::fs::read_to_string(file)?.trim()),
        ]);
        let url = (self.variable)("AWS_ENDPOINT_URL_STS")
            .unwrap_or_else(|| format!("https://sts.{}.amazonaws.com", self.region));
        let headers = [("content-type", "application/x-www-form-urlencoded".to_owned())];
        let answer: Answer =
            quick_xml::de::from_str(&self.fetch(Method::POST, &url, &headers, Some(form.as_bytes()))?)?;
        Ok(answer.assume_role_with_web_identity_result.credentials)
    }

    fn of_profile(&self) -> Result<Option<Credentials>> {
        let variable = self.variable;
        let profile = variable("AWS_PROFILE");
        let name = profile.as_deref().unwrap_or("default");
        for (setting, file) in [("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")] {
            let path = variable(setting)
                .map(PathBuf::from)
                .or_else(|| Some(PathBuf::from(variable("HOME")?).join(".aws").join(file)));
            let text = path.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
            let is_heading = |line: &&str| line.trim_matches(['[', ']']).trim_start_matches("profile ") == name;
            let section =
                text.trim_start_matches('\u{feff}').lines().map(str::trim).skip_while(|line| !is_heading(line)).skip(1);
            let settings: Vec<_> =
                section.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('=')).collect();
            let get = |wanted| {
                settings.iter().find(|(name, _)| name.trim() == wanted).map(|(_, value)| value.trim().to_owned())
            };
            if let Some((id, secret)) = get("aws_access_key_id").zip(get("aws_secret_access_key")) {
                // Another program may renew the file, so it is read again after a while.
                let expiration = Some(Utc::now() + RENEW_BEFORE + Duration::from_secs(60));
                return Ok(Some(Credentials {
                    expiration,
                    ..Credentials::lasting(id, secret, get("aws_session_token"))
                }));
            }
        }
        ensure!(
            profile.is_none(),
            "the profile `{name}` has no access key; one that assumes a role or uses SSO is not supported"
        );
        Ok(None)
    }

    fn of_container(&mut self, url: &str) -> Result<Credentials> {
        let of_file =
            (self.variable)("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(std::fs::read_to_string).transpose()?;
        let token = of_file.or_else(|| (self.variable)("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
        let headers: Vec<_> = token.map(|token| ("authorization", token.trim().to_owned())).into_iter().collect();
        Ok(serde_json::from_str(&self.fetch(Method::GET, url, &headers, None)?)?)
    }

    fn of_instance(&mut self) -> Result<Credentials> {
        let service =
            (self.variable)("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or_else(|| "http://169.254.169.254".to_owned());
        let service = service.trim_end_matches('/');
        let lifetime = [("x-aws-ec2-metadata-token-ttl-seconds", "60".to_owned())];
        let token = self.fetch(Method::PUT, &format!("{service}/latest/api/token"), &lifetime, Some(&[]))?;
        let headers = [("x-aws-ec2-metadata-token", token)];
        let roles = format!("{service}/latest/meta-data/iam/security-credentials/");
        let role = self.fetch(Method::GET, &roles, &headers, None)?;
        Ok(serde_json::from_str(&self.fetch(Method::GET, &format!("{roles}{}", role.trim()), &headers, None)?)?)
    }
}

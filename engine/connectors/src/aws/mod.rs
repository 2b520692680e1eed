//! What the kinds share that talk to AWS: the options for an account, and signed requests.

mod credentials;
mod signature;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use chrono::Utc;
use credentials::{Credentials, Provider};
use message_transform::http::{self, Client};
use serde::Deserialize;
pub use signature::Request;
#[cfg(feature = "s3")]
pub use signature::query;

use crate::{OptionInfo, Options};

pub const OPTIONS: &[OptionInfo] = &[
    OptionInfo::optional("access_key", "[AWS's usual sources](partners.md#s3)", "The key's id."),
    OptionInfo::optional("secret_key", "", "Its secret."),
    OptionInfo::optional("session_token", "", "That of a temporary key."),
    OptionInfo::optional("authority", "", "A PEM file of certificates to trust besides the system's."),
];

#[derive(Deserialize)]
struct Settings {
    region: Option<String>,
    access_key: Option<String>,
    secret_key: Option<String>,
    session_token: Option<String>,
    authority: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Account {
    pub client: Client,
    pub region: String,
    credentials: Provider,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Account {
    /// `implied_region` is the one that a URL names.
    pub fn open(options: &mut Options, implied_region: Option<String>) -> Result<Self> {
        let Settings { region, access_key, secret_key, session_token, authority } = options.read()?;
        let region = region.or(implied_region).or_else(|| variable("AWS_REGION"));
        let region = region.or_else(|| variable("AWS_DEFAULT_REGION")).unwrap_or_else(|| "us-east-1".to_owned());
        ensure!(!region.is_empty() && crate::text::encode(&region) == region, "`region` is not like eu-central-1");
        secret_key.iter().chain(&session_token).for_each(|secret| options.secrets.add(secret));
        ensure!(access_key.is_some() == secret_key.is_some(), "give both `access_key` and `secret_key`, or neither");
        let given = access_key.zip(secret_key).map(|(id, secret)| Credentials::lasting(id, secret, session_token));
        let connection = http::Options { authority, ..http::Options::default() };
        let client =
            Client::new(&connection, &options.environment.folder, &options.secrets).map_err(anyhow::Error::msg)?;
        Ok(Self { credentials: Provider::new(given, client.clone(), &region, variable), client, region })
    }

    /// Adds to the headers, whose names are in lower case.
    pub fn sign(&mut self, request: &Request, headers: &mut Vec<(&'static str, String)>) -> Result<()> {
        request.sign(headers, &self.credentials.get()?, &self.region, Utc::now());
        Ok(())
    }
}

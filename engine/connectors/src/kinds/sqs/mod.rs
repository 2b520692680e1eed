//! A queue of Amazon SQS, through its JSON protocol.

mod destination;
mod source;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use message_transform::http::{self, HeaderMap, HeaderName, Method, Uri};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::aws::{self, Account};
use crate::text::brief;
use crate::{Kind, Open, OptionInfo, Options, options};

const OPTIONS: &[OptionInfo] = &[
    OptionInfo::required("url", "The queue's URL. Its host is the endpoint."),
    OptionInfo::optional(
        "region",
        "That in `url`, `AWS_REGION`, `AWS_DEFAULT_REGION` or `us-east-1`",
        "The queue's region.",
    ),
    OptionInfo::optional("timeout", "`30s`", "For one request, besides the wait of a long poll."),
];

pub(super) const SOURCE: Kind = Kind {
    name: "sqs",
    summary: "Takes the messages of an [SQS queue](streams.md#sqs).",
    options: &[
        OPTIONS,
        aws::OPTIONS,
        &[OptionInfo::optional(
            "visibility",
            "`30s`",
            "How long a message stays hidden after a crash. It is extended while the rules run.",
        )],
    ],
    open: Open::Source(source::open),
};

pub(super) const DESTINATION: Kind = Kind {
    name: "sqs",
    summary: "Sends each message to an [SQS queue](streams.md#sqs).",
    options: &[
        OPTIONS,
        aws::OPTIONS,
        &[OptionInfo::optional("group", "The queue's name", "The FIFO group of messages without an order key.")],
    ],
    open: Open::Destination { open: destination::open, batch: 64 },
};

/// Of one request.
const MOST_ENTRIES: usize = 10;
const LONG_POLL: Duration = Duration::from_secs(20);
const ATTRIBUTE: &str = "sqs.attribute.";
const ATTRIBUTE_TYPE: &str = "sqs.attribute_type.";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Attribute {
    data_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    string_value: Option<String>,
    /// In Base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    binary_value: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
struct Failure {
    reason: String,
    cause: Cause,
}

#[derive(Debug, PartialEq)]
enum Cause {
    /// No request would work.
    Outage,
    /// The request may or may not have been carried out.
    Unknown,
    /// What was sent will never be accepted.
    Content,
}

#[derive(Default, Deserialize)]
struct Complaint {
    #[serde(rename = "__type")]
    code: String,
    #[serde(default, alias = "Message")]
    message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BatchAnswer {
    #[serde(default)]
    successful: Vec<EntryAnswer>,
    #[serde(default)]
    failed: Vec<EntryAnswer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EntryAnswer {
    id: String,
    #[serde(default)]
    sender_fault: bool,
    #[serde(default)]
    code: String,
    message: Option<String>,
}

#[derive(Clone)]
struct Queue {
    account: Account,
    url: String,
    endpoint: Uri,
    timeout: Duration,
}

impl Queue {
    fn open(options: &mut Options) -> Result<Self> {
        #[derive(Deserialize)]
        struct Settings {
            url: String,
        }
        let url = options.read::<Settings>()?.url.trim_end_matches('/').to_owned();
        let uri = http::parse_url(&url, &mut options.secrets).map_err(|why| anyhow!("`url`: {why}"))?;
        let is_whole = uri.path().len() > 1 && !url.contains(['@', '?']);
        ensure!(is_whole, "`url` is not like https://sqs.eu-central-1.amazonaws.com/123456789012/orders");
        let labels: Vec<&str> = uri.host().unwrap_or_default().split('.').collect();
        let region =
            labels.windows(3).find(|it| it[0].starts_with("sqs") && matches!(it[2], "amazonaws" | "vpce" | "api"));
        Ok(Self {
            account: Account::open(options, region.map(|labels| labels[1].to_owned()))?,
            endpoint: url.strip_suffix(uri.path()).unwrap_or(&url).parse()?,
            timeout: options::timeout(options, Duration::from_secs(30))?,
            url,
        })
    }

    fn is_fifo(&self) -> bool {
        self.url.ends_with(".fifo")
    }

    fn call<T: DeserializeOwned>(&mut self, action: &str, mut arguments: Value) -> Result<T, Failure> {
        let fail = |cause, reason: String| Failure { reason: format!("{action}: {reason}"), cause };
        let wait = Duration::from_secs(arguments["WaitTimeSeconds"].as_u64().unwrap_or(0));
        arguments["QueueUrl"] = json!(self.url);
        let body = arguments.to_string().into_bytes();
        let headers = self.signed_headers(action, &body).map_err(|why| fail(Cause::Outage, format!("{why:#}")))?;
        let (url, timeout) = (self.endpoint.clone(), self.timeout + wait);
        // Ten messages of 1 MiB, which escapes can make six times as long.
        let max_response_bytes = 64 << 20;
        let request =
            http::Request { method: Method::POST, url, headers, body: Some(&body), timeout, max_response_bytes };
        let response = self.account.client.send(&request).map_err(|error| {
            fail(if error.kind == http::ErrorKind::NotSent { Cause::Outage } else { Cause::Unknown }, error.to_string())
        })?;
        if response.status.is_success() {
            let unreadable = |why| fail(Cause::Unknown, format!("the answer is not that of SQS: {why}"));
            return serde_json::from_slice(&response.body).map_err(unreadable);
        }
        let Complaint { code, message } = serde_json::from_slice(&response.body).unwrap_or_default();
        let code = code.rsplit(['#', '.']).next().unwrap_or_default().trim_end_matches("Exception");
        let cause = match (response.status.as_u16(), code) {
            (413, _) | (_, "BatchRequestTooLong" | "InvalidMessageContents" | "InvalidParameterValue") => {
                Cause::Content
            }
            (500, _) => Cause::Unknown,
            _ => Cause::Outage,
        };
        Err(fail(cause, brief(&format!("HTTP {} {code} {}", response.status, self.account.client.hide(&message)), 400)))
    }

    fn signed_headers(&mut self, action: &str, body: &[u8]) -> Result<HeaderMap> {
        let mut headers = vec![
            ("content-type", "application/x-amz-json-1.0".to_owned()),
            ("host", self.endpoint.authority().map(ToString::to_string).unwrap_or_default()),
            ("x-amz-target", format!("AmazonSQS.{action}")),
        ];
        self.account
            .sign(&aws::Request { service: "sqs", method: "POST", path: "/", query: "", body }, &mut headers)?;
        headers.into_iter().map(|(name, value)| Ok((HeaderName::from_static(name), value.parse()?))).collect()
    }

    /// Gives a result for each entry, since a batch can fail in part under a status of 200.
    fn call_batch(&mut self, action: &str, mut entries: Vec<Value>) -> Result<Vec<Result<(), Failure>>, Failure> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        entries.iter_mut().enumerate().for_each(|(at, entry)| entry["Id"] = json!(at.to_string()));
        let BatchAnswer { successful, failed } = self.call(action, json!({"Entries": entries}))?;
        let mut results: BTreeMap<_, _> = successful.into_iter().map(|entry| (entry.id, Ok(()))).collect();
        for EntryAnswer { id, sender_fault, code, message } in failed {
            let reason = brief(&format!("{action}: {code} {}", message.unwrap_or_default()), 400);
            let cause = match sender_fault {
                // Throttling and a key that cannot be used are the account's faults, and not a message's.
                _ if code.contains("Throttl") || code.to_lowercase().contains("kms") => Cause::Outage,
                true => Cause::Content,
                false => Cause::Unknown,
            };
            results.insert(id, Err(Failure { reason, cause }));
        }
        let missing = || Err(Failure { reason: format!("{action}: the answer leaves it out"), cause: Cause::Unknown });
        Ok((0..entries.len()).map(|at| results.remove(&at.to_string()).unwrap_or_else(missing)).collect())
    }

    fn check(&mut self) -> Result<()> {
        Ok(self.call::<Value>("GetQueueAttributes", json!({"AttributeNames": ["QueueArn"]})).map(drop)?)
    }
}

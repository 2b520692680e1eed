//! The objects under a prefix in an S3 bucket.

mod bucket;

use bucket::Bucket;
use chrono::{DateTime, Utc};
use message_transform::http::{Method, Response, header};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::files::remote::web::{PART_BYTES, encode_path, read_in_parts};
use crate::files::remote::{
    self, DESTINATION_OPTIONS, Entry, Error, FileStore, Result, SOURCE_OPTIONS, Stamp, TIMEOUT,
};
use crate::files::selection;
use crate::{Kind, Open, OptionInfo, aws};

const OPTIONS: &[OptionInfo] = &[
    OptionInfo::required("bucket", "The bucket's name."),
    OptionInfo::optional("region", "`AWS_REGION`, `AWS_DEFAULT_REGION` or `us-east-1`", "The bucket's region."),
    OptionInfo::optional("endpoint", "That of AWS", "Another vendor's URL. The bucket's name is added to its path."),
    OptionInfo::optional(
        "conditional",
        "`true`",
        "`false` is for a vendor that refuses `If-None-Match` or `If-Match` on a write.",
    ),
];

pub(super) const SOURCE: Kind = Kind {
    name: "s3",
    summary: "Takes the objects of a folder in an [S3 bucket](partners.md#s3).",
    options: &[OPTIONS, aws::OPTIONS, SOURCE_OPTIONS, selection::OPTIONS, TIMEOUT],
    open: Open::Source(|options| remote::source(Bucket::open(options)?, options)),
};

pub(super) const DESTINATION: Kind = Kind {
    name: "s3",
    summary: "Writes each message as an object in an [S3 bucket](partners.md#s3).",
    options: &[OPTIONS, aws::OPTIONS, DESTINATION_OPTIONS, TIMEOUT],
    open: Open::Destination {
        open: |options| {
            let bucket = Bucket::open(options)?;
            remote::destination(move || bucket.clone(), options)
        },
        batch: 64,
    },
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    is_truncated: bool,
    encoding_type: Option<String>,
    next_continuation_token: Option<String>,
    #[serde(default)]
    contents: Vec<Object>,
    #[serde(default)]
    common_prefixes: Vec<Prefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Object {
    key: String,
    size: u64,
    e_tag: String,
    last_modified: DateTime<Utc>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Prefix {
    prefix: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Upload {
    upload_id: String,
}

fn xml<T: DeserializeOwned>(response: &Response) -> Result<T> {
    quick_xml::de::from_reader(&response.body[..])
        .map_err(|why| Error::down(format!("the answer is not that of S3: {why}")))
}

fn header_text(response: &Response, name: header::HeaderName) -> Result<&str> {
    let text = response.headers.get(&name).and_then(|value| value.to_str().ok());
    text.ok_or_else(|| Error::down(format!("the answer has no {name}, so it is not that of S3")))
}

fn stamp(size: u64, tag: &str) -> Stamp {
    Stamp { size, version: tag.trim_matches('"').to_owned() }
}

fn quoted(stamp: &Stamp) -> String {
    format!("\"{}\"", stamp.version)
}

impl Bucket {
    fn condition(&self, name: &'static str, value: String) -> Vec<(&'static str, String)> {
        self.is_conditional.then_some((name, value)).into_iter().collect()
    }

    fn upload_parts(&mut self, path: &str, id: &str, content: &[u8]) -> Result<()> {
        let mut parts = String::new();
        for (number, part) in (1..).zip(content.chunks(PART_BYTES)) {
            let query = [("partNumber", &*format!("{number}")), ("uploadId", id)];
            let response = self.call(Method::PUT, path, &query, Vec::new(), Some(part))?;
            let tag = quick_xml::escape::escape(header_text(&response, header::ETAG)?);
            parts += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>");
        }
        let list = format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>");
        let condition = self.condition("if-none-match", "*".to_owned());
        self.call(Method::POST, path, &[("uploadId", id)], condition, Some(list.as_bytes())).map(drop)
    }
}

impl FileStore for Bucket {
    const CREATES_WHOLE: bool = true;

    fn url(&self) -> String {
        self.place.clone()
    }

    fn list(&mut self, folder: &str) -> Result<Vec<(String, Entry)>> {
        let prefix = format!("{folder}/").trim_start_matches('/').to_owned();
        let (mut entries, mut token, mut pages) = (Vec::new(), None::<String>, 0);
        loop {
            let mut query = vec![("list-type", "2"), ("delimiter", "/"), ("encoding-type", "url"), ("prefix", &prefix)];
            query.extend(token.as_deref().map(|token| ("continuation-token", token)));
            let page: Page = xml(&self.call(Method::GET, "", &query, Vec::new(), None)?)?;
            let files =
                page.contents.into_iter().map(|it| (it.key, Entry::File(stamp(it.size, &it.e_tag), it.last_modified)));
            for (mut key, entry) in files.chain(page.common_prefixes.into_iter().map(|it| (it.prefix, Entry::Folder))) {
                if page.encoding_type.is_some() {
                    key = percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned();
                }
                // An object with the folder's own name only marks the folder.
                let name = key.strip_prefix(&prefix).filter(|name| !name.is_empty());
                entries.extend(name.map(|name| (name.strip_suffix('/').unwrap_or(name).to_owned(), entry)));
            }
            pages += 1;
            remote::check_count(entries.len() + pages)?;
            token = page.next_continuation_token;
            match (page.is_truncated, &token) {
                (false, _) => return Ok(entries),
                (true, None) => return Err(Error::down("the listing breaks off; the server may lack ListObjectsV2")),
                (true, Some(_)) => {}
            }
        }
    }

    fn stat(&mut self, path: &str) -> Result<Stamp> {
        let response = self.call(Method::HEAD, path, &[], Vec::new(), None)?;
        let size = header_text(&response, header::CONTENT_LENGTH)?.parse().map_err(Error::down)?;
        Ok(stamp(size, header_text(&response, header::ETAG)?))
    }

    fn read(&mut self, path: &str, stamp: &Stamp) -> Result<Vec<u8>> {
        read_in_parts(stamp.size, |range| {
            self.call(Method::GET, path, &[], vec![("if-match", quoted(stamp)), ("range", range)], None)
        })
    }

    fn create(&mut self, path: &str, content: &[u8]) -> Result<()> {
        if content.len() <= PART_BYTES {
            return self
                .call(Method::PUT, path, &[], self.condition("if-none-match", "*".to_owned()), Some(content))
                .map(drop);
        }
        let Upload { upload_id } = xml(&self.call(Method::POST, path, &[("uploads", "")], Vec::new(), Some(&[]))?)?;
        // Parts that are left behind are paid for.
        self.upload_parts(path, &upload_id, content).inspect_err(|_| {
            _ = self.call(Method::DELETE, path, &[("uploadId", &upload_id)], Vec::new(), None);
        })
    }

    /// S3 can only copy and delete. The same object at `to` is taken for the copy of a try that was cut short.
    fn rename(&mut self, from: &str, to: &str, stamp: &Stamp) -> Result<()> {
        match remote::check_is_free(self, to) {
            Err(Error::Exists) if self.stat(to)? == *stamp => {}
            Err(error) => return Err(error),
            Ok(()) => {
                let source = format!("/{}/{}", self.name, encode_path(from));
                let headers = vec![("x-amz-copy-source", source), ("x-amz-copy-source-if-match", quoted(stamp))];
                self.call(Method::PUT, to, &[], headers, Some(&[]))?;
            }
        }
        self.delete(from, stamp)
    }

    fn delete(&mut self, path: &str, stamp: &Stamp) -> Result<()> {
        self.call(Method::DELETE, path, &[], self.condition("if-match", quoted(stamp)), None).map(drop)
    }

    /// A folder is only a part of its objects' names.
    fn make_folder(&mut self, _: &str) -> Result<()> {
        Ok(())
    }
}

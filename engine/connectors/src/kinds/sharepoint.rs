//! A folder of a SharePoint library or of OneDrive, through Microsoft Graph.

use std::path::PathBuf;

use anyhow::anyhow;
use chrono::{DateTime, Utc};
use message_transform::http::{self, Client, ClientAuth, Method, OAuth, Response, header};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::files::remote::web::{PART_BYTES, Web, encode_path, read_in_parts};
use crate::files::remote::{
    self, DESTINATION_OPTIONS, Entry, Error, FileStore, Result, SOURCE_OPTIONS, Stamp, TIMEOUT,
};
use crate::files::selection;
use crate::text::encode;
use crate::{Kind, Open, OptionInfo, Options};

const OPTIONS: &[OptionInfo] = &[
    OptionInfo::required("drive", "The drive's id, or its path in Graph, such as `users/edi@example.com/drive`."),
    OptionInfo::required("tenant", "The directory's id or domain."),
    OptionInfo::required("client_id", "The application's id."),
    OptionInfo::required("client_secret", "Its secret."),
    OptionInfo::optional("endpoint", "`https://graph.microsoft.com`", "That of a national cloud."),
    OptionInfo::optional("login_endpoint", "`https://login.microsoftonline.com`", "That of a national cloud."),
    OptionInfo::optional("authority", "", "A PEM file of certificates to trust besides the system's."),
];

pub(super) const SOURCE: Kind = Kind {
    name: "sharepoint",
    summary: "Takes the files of a folder in [SharePoint or OneDrive](partners.md#sharepoint-and-onedrive).",
    options: &[OPTIONS, SOURCE_OPTIONS, selection::OPTIONS, TIMEOUT],
    open: Open::Source(|options| remote::source(Drive::open(options)?, options)),
};

pub(super) const DESTINATION: Kind = Kind {
    name: "sharepoint",
    summary: "Writes each message as a file in [SharePoint or OneDrive](partners.md#sharepoint-and-onedrive).",
    options: &[OPTIONS, DESTINATION_OPTIONS, TIMEOUT],
    open: Open::Destination {
        open: |options| {
            let drive = Drive::open(options)?;
            remote::destination(move || drive.clone(), options)
        },
        batch: 64,
    },
};

const ON_CONFLICT: &str = "@microsoft.graph.conflictBehavior";

#[derive(Deserialize)]
struct Settings {
    drive: String,
    tenant: String,
    client_id: String,
    client_secret: String,
    endpoint: Option<String>,
    login_endpoint: Option<String>,
    authority: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    id: String,
    name: String,
    #[serde(default)]
    size: u64,
    #[serde(default)]
    e_tag: String,
    /// It changes only with the content.
    c_tag: Option<String>,
    #[serde(default)]
    last_modified_date_time: DateTime<Utc>,
    file: Option<IgnoredAny>,
    folder: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Page {
    value: Vec<Item>,
    #[serde(rename = "@odata.nextLink")]
    next: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UploadSession {
    upload_url: String,
}

#[derive(Clone)]
struct Drive {
    graph: Web,
    /// For the URLs of content. They carry their own authorisation and lead to other hosts, which must not get our token.
    content: Web,
    endpoint: String,
    url: String,
}

fn parse<T: DeserializeOwned>(response: Response) -> Result<T> {
    serde_json::from_slice(&response.body).map_err(|why| Error::down(format!("the answer is not that of Graph: {why}")))
}

/// Gives the answer if it is a success, or the redirect that leads to a file's content.
fn call(web: &mut Web, method: Method, url: &str, headers: &[(&str, String)], body: Option<&[u8]>) -> Result<Response> {
    let response = web.send(method, url, headers, body)?;
    let error = || serde_json::from_slice::<Value>(&response.body).unwrap_or_default()["error"].take();
    match response.status.as_u16() {
        200..300 => Ok(response),
        302 if url.ends_with("/content") => Ok(response),
        409 if error()["code"] == "nameAlreadyExists" => Err(Error::Exists),
        // The version that was asked for has gone.
        412 | 416 => Err(Error::NotFound),
        _ => Err(web.failure(&response, error()["message"].as_str().unwrap_or_default())),
    }
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

impl Drive {
    fn open(options: &mut Options) -> anyhow::Result<Self> {
        let Settings { drive, tenant, client_id, client_secret, endpoint, login_endpoint, authority } =
            options.read()?;
        let endpoint = endpoint.as_deref().unwrap_or("https://graph.microsoft.com").trim_end_matches('/').to_owned();
        let login = login_endpoint.as_deref().unwrap_or("https://login.microsoftonline.com").trim_end_matches('/');
        let drive = if drive.contains('/') { drive.trim_matches('/').to_owned() } else { format!("drives/{drive}") };
        let url = format!("{endpoint}/v1.0/{drive}");
        http::parse_url(&url, &mut options.secrets).map_err(|why| anyhow!("`endpoint` and `drive`: {why}"))?;
        let oauth = OAuth {
            token_url: format!("{login}/{}/oauth2/v2.0/token", encode(&tenant)),
            client_id,
            client_secret,
            scope: Some(format!("{endpoint}/.default")),
            client_auth: Some(ClientAuth::Body),
            parameters: Default::default(),
        };
        let web = |oauth| {
            let connection = http::Options { oauth, authority: authority.clone(), ..http::Options::default() };
            let client =
                Client::new(&connection, &options.environment.folder, &options.secrets).map_err(anyhow::Error::msg)?;
            anyhow::Ok(Web::new(client, remote::timeout(options)?))
        };
        Ok(Self { graph: web(Some(oauth))?, content: web(None)?, endpoint, url })
    }

    /// The URL of an item, or of an action on it such as `/children`.
    fn address(&self, path: &str, action: &str) -> String {
        match (&*encode_path(path), action) {
            ("", _) => format!("{}/root{action}", self.url),
            (path, "") => format!("{}/root:/{path}", self.url),
            (path, _) => format!("{}/root:/{path}:{action}", self.url),
        }
    }

    fn item(&mut self, path: &str) -> Result<Item> {
        let url = self.address(path, "");
        parse(call(&mut self.graph, Method::GET, &url, &[], None)?)
    }

    fn send_json(&mut self, method: Method, url: &str, if_match: Option<&Stamp>, body: Value) -> Result<Response> {
        let mut headers = vec![("content-type", "application/json".to_owned())];
        headers.extend(if_match.map(|stamp| ("if-match", stamp.version.clone())));
        call(&mut self.graph, method, url, &headers, Some(body.to_string().as_bytes()))
    }

    fn upload_parts(&mut self, url: &str, content: &[u8]) -> Result<()> {
        for (start, part) in (0..).step_by(PART_BYTES).zip(content.chunks(PART_BYTES)) {
            let end = start + part.len();
            let range = [("content-range", format!("bytes {start}-{}/{}", end - 1, content.len()))];
            if call(&mut self.content, Method::PUT, url, &range, Some(part))?.status == 202 && end == content.len() {
                return Err(Error::down("the server has every part, but has not made the file"));
            }
        }
        Ok(())
    }
}

impl FileStore for Drive {
    const CREATES_WHOLE: bool = true;
    const FORBIDDEN: &[char] = &['"', '*', ':', '<', '>', '?', '|'];

    fn url(&self) -> String {
        self.url.clone()
    }

    fn list(&mut self, folder: &str) -> Result<Vec<(String, Entry)>> {
        let mut next = Some(
            self.address(folder, "/children?$top=1000&$select=id,name,size,cTag,eTag,lastModifiedDateTime,file,folder"),
        );
        let (mut entries, mut pages) = (Vec::new(), 0);
        while let Some(url) = next {
            if !url.starts_with(&format!("{}/", self.endpoint)) {
                return Err(Error::down("the listing goes on at another host"));
            }
            let page: Page = parse(call(&mut self.graph, Method::GET, &url, &[], None)?)?;
            for Item { name, size, c_tag, e_tag, last_modified_date_time, file, folder, .. } in page.value {
                let file =
                    file.map(|_| Entry::File(Stamp { size, version: c_tag.unwrap_or(e_tag) }, last_modified_date_time));
                entries.extend(file.or(folder.map(|_| Entry::Folder)).map(|entry| (name, entry)));
            }
            (next, pages) = (page.next, pages + 1);
            remote::check_count(entries.len() + pages)?;
        }
        Ok(entries)
    }

    fn stat(&mut self, path: &str) -> Result<Stamp> {
        self.item(path).map(|item| Stamp { size: item.size, version: item.c_tag.unwrap_or(item.e_tag) })
    }

    fn read(&mut self, path: &str, stamp: &Stamp) -> Result<Vec<u8>> {
        let url = self.address(path, "/content");
        let response = call(&mut self.graph, Method::GET, &url, &[], None)?;
        match response.headers.get(header::LOCATION).and_then(|url| url.to_str().ok()) {
            Some(url) => {
                read_in_parts(stamp.size, |range| call(&mut self.content, Method::GET, url, &[("range", range)], None))
            }
            None => Ok(response.body),
        }
    }

    fn create(&mut self, path: &str, content: &[u8]) -> Result<()> {
        if content.len() <= PART_BYTES {
            let url = self.address(path, &format!("/content?{ON_CONFLICT}=fail"));
            let headers = [("content-type", "application/octet-stream".to_owned())];
            return call(&mut self.graph, Method::PUT, &url, &headers, Some(content)).map(drop);
        }
        let url = self.address(path, "/createUploadSession");
        let UploadSession { upload_url } =
            parse(self.send_json(Method::POST, &url, None, json!({"item": {ON_CONFLICT: "fail"}}))?)?;
        self.upload_parts(&upload_url, content)
            .inspect_err(|_| _ = self.content.send(Method::DELETE, &upload_url, &[], None))
    }

    fn rename(&mut self, from: &str, to: &str, stamp: &Stamp) -> Result<()> {
        let (folder, name) = split(to);
        let change = json!({"parentReference": {"id": self.item(folder)?.id}, "name": name});
        self.send_json(Method::PATCH, &format!("{}?{ON_CONFLICT}=fail", self.address(from, "")), Some(stamp), change)
            .map(drop)
    }

    fn delete(&mut self, path: &str, stamp: &Stamp) -> Result<()> {
        let url = self.address(path, "");
        call(&mut self.graph, Method::DELETE, &url, &[("if-match", stamp.version.clone())], None).map(drop)
    }

    fn make_folder(&mut self, path: &str) -> Result<()> {
        let (parent, name) = split(path);
        let folder = json!({"name": name, "folder": {}, ON_CONFLICT: "fail"});
        self.send_json(Method::POST, &self.address(parent, "/children"), None, folder).map(drop)
    }
}

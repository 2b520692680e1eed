//! A folder on an FTP server, with or without TLS.

mod client;
mod listing;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use client::{Client, Server};
use listing::Line;

use crate::files::remote::session::Reconnecting;
use crate::files::remote::{
    self, DESTINATION_OPTIONS, Entry, Error, FileStore, Result, SOURCE_OPTIONS, Stamp, TIMEOUT, join,
};
use crate::files::selection;
use crate::{Kind, Open, OptionInfo};

const OPTIONS: &[OptionInfo] = &[
    OptionInfo::required(
        "url",
        "`ftp://user@host:21`. With implicit TLS the default port is 990. The default user is `anonymous`.",
    ),
    OptionInfo::optional("password", "", "The user's password."),
    OptionInfo::optional(
        "tls",
        "`explicit`",
        "Or `implicit`; or `none`, which sends the password and the files unencrypted.",
    ),
    OptionInfo::optional("authority", "", "A PEM file of certificates to trust besides the system's."),
    OptionInfo::optional("client_certificate", "", "A PEM file with our certificate."),
    OptionInfo::optional("client_key", "The certificate's file", "A PEM file with its key."),
];

pub(super) const SOURCE: Kind = Kind {
    name: "ftp",
    summary: "Takes the files of a folder on an [FTP server](partners.md#ftp).",
    options: &[OPTIONS, SOURCE_OPTIONS, selection::OPTIONS, TIMEOUT],
    open: Open::Source(|options| remote::source(Ftp::new(Server::read(options)?), options)),
};

pub(super) const DESTINATION: Kind = Kind {
    name: "ftp",
    summary: "Writes each message as a file on an [FTP server](partners.md#ftp).",
    options: &[OPTIONS, DESTINATION_OPTIONS, TIMEOUT],
    open: Open::Destination {
        open: |options| {
            let server = Server::read(options)?;
            remote::destination(move || Ftp::new(server.clone()), options)
        },
        batch: 64,
    },
};

/// A line of `LIST` tells the minute. Once that has passed, any change of the file changes the line.
const MINUTE: Duration = Duration::from_secs(65);

/// What was asked about a line of `LIST`.
struct Known {
    first_seen: Instant,
    /// Absent while the file may change and keep its line.
    stamp: Option<Stamp>,
}

struct Ftp {
    client: Reconnecting<Client>,
    /// By folder and line.
    known: HashMap<String, HashMap<String, Known>>,
}

impl Ftp {
    fn new(server: Server) -> Self {
        Self { client: Reconnecting::new(server), known: HashMap::new() }
    }

    /// `LIST` has no seconds and no zone, so each new line costs two more questions.
    fn complete(&mut self, folder: &str, listing: &str) -> Result<Vec<(String, Entry)>> {
        let mut earlier = self.known.remove(folder).unwrap_or_default();
        let (mut entries, mut known) = (Vec::new(), HashMap::new());
        for line in listing::lines(listing) {
            match listing::of_list(line)? {
                Line::Other => {}
                Line::Folder(name) => entries.push((name.to_owned(), Entry::Folder)),
                Line::File(name) => {
                    let Known { first_seen, stamp } =
                        earlier.remove(line).unwrap_or(Known { first_seen: Instant::now(), stamp: None });
                    let is_final = first_seen.elapsed() > MINUTE;
                    let stamp = match stamp.map_or_else(|| self.stat(&join(folder, name)), Ok) {
                        Err(error @ Error::Down(_)) => return Err(error),
                        // Listed all the same, so that a file that cannot be read is reported.
                        Err(_) => None,
                        Ok(stamp) => Some(stamp),
                    };
                    known.insert(line.to_owned(), Known { first_seen, stamp: stamp.clone().filter(|_| is_final) });
                    entries.push((
                        name.to_owned(),
                        listing::file(stamp.unwrap_or(Stamp { size: 0, version: String::new() })),
                    ));
                }
            }
        }
        self.known.extend((!known.is_empty()).then(|| (folder.to_owned(), known)));
        Ok(entries)
    }
}

impl FileStore for Ftp {
    fn url(&self) -> String {
        self.client.server.login.url()
    }

    fn list(&mut self, folder: &str) -> Result<Vec<(String, Entry)>> {
        match self.client.with(|client| Ok((client.list(folder)?, client.has_mlst)))? {
            (listing, true) => {
                listing::lines(&listing).filter_map(|line| listing::of_facts(line).transpose()).collect()
            }
            (listing, false) => self.complete(folder, &listing),
        }
    }

    fn stat(&mut self, path: &str) -> Result<Stamp> {
        self.client.with(|client| client.stat(path))
    }

    fn read(&mut self, path: &str, stamp: &Stamp) -> Result<Vec<u8>> {
        self.client.with(|client| client.read(path, stamp.size))
    }

    fn create(&mut self, path: &str, content: &[u8]) -> Result<()> {
        remote::check_is_free(self, path)?;
        self.client.with(|client| client.store(path, content))
    }

    fn rename(&mut self, from: &str, to: &str, _: &Stamp) -> Result<()> {
        remote::check_is_free(self, to)?;
        self.client.with(|client| client.order_on("RNFR", from).and_then(|_| client.order_on("RNTO", to)).map(drop))
    }

    fn delete(&mut self, path: &str, _: &Stamp) -> Result<()> {
        self.client.with(|client| client.order_on("DELE", path).map(drop))
    }

    fn make_folder(&mut self, path: &str) -> Result<()> {
        self.client.with(|client| client.order_on("MKD", path).map(drop))
    }
}

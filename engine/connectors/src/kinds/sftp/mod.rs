//! A folder on an SFTP server.

mod client;
mod known_hosts;
mod packet;
mod ssh;

use client::Client;
use packet::Request;
use ssh::Server;

use crate::files::remote::session::Reconnecting;
use crate::files::remote::{
    self, DESTINATION_OPTIONS, Entry, Error, FileStore, Result, SOURCE_OPTIONS, Stamp, TIMEOUT,
};
use crate::files::selection;
use crate::{Kind, Open, OptionInfo};

const OPTIONS: &[OptionInfo] = &[
    OptionInfo::required("url", "`sftp://user@host:22`."),
    OptionInfo::optional(
        "password",
        "",
        "The user's password. With `private_key` too, it is given if the server wants both.",
    ),
    OptionInfo::optional("private_key", "", "A file with the user's key, in OpenSSH's, PEM or PuTTY's form."),
    OptionInfo::optional("passphrase", "", "That of `private_key`."),
    OptionInfo::optional("host_key", "", "The server's fingerprint, `SHA256:…`, or its public key; or a list of them."),
    OptionInfo::optional(
        "known_hosts",
        "",
        "A file in OpenSSH's form that has the server's key. It or `host_key` is needed.",
    ),
];

pub(super) const SOURCE: Kind = Kind {
    name: "sftp",
    summary: "Takes the files of a folder on an [SFTP server](partners.md#sftp).",
    options: &[OPTIONS, SOURCE_OPTIONS, selection::OPTIONS, TIMEOUT],
    open: Open::Source(|options| remote::source(Sftp::new(Server::read(options)?), options)),
};

pub(super) const DESTINATION: Kind = Kind {
    name: "sftp",
    summary: "Writes each message as a file on an [SFTP server](partners.md#sftp).",
    options: &[OPTIONS, DESTINATION_OPTIONS, TIMEOUT],
    open: Open::Destination {
        open: |options| {
            let server = Server::read(options)?;
            remote::destination(move || Sftp::new(server.clone()), options)
        },
        batch: 64,
    },
};

type Sftp = Reconnecting<Client>;

impl FileStore for Sftp {
    fn url(&self) -> String {
        self.server.login.url()
    }

    fn list(&mut self, folder: &str) -> Result<Vec<(String, Entry)>> {
        self.with(|client| client.list(if folder.is_empty() { "." } else { folder }))
    }

    fn stat(&mut self, path: &str) -> Result<Stamp> {
        self.with(|client| client.stat(path))
    }

    fn read(&mut self, path: &str, stamp: &Stamp) -> Result<Vec<u8>> {
        self.with(|client| client.read(path, stamp.size as usize))
    }

    fn create(&mut self, path: &str, content: &[u8]) -> Result<()> {
        self.with(|client| client.create(path, content))
    }

    /// The protocol forbids a rename to replace a file, but some servers do it.
    fn rename(&mut self, from: &str, to: &str, _: &Stamp) -> Result<()> {
        remote::check_is_free(self, to)?;
        match self.with(|client| client.order(Request::new(packet::RENAME).text(from).text(to))) {
            // Version 3 has no status for a name that is taken.
            Err(error @ Error::Refused(_)) => remote::check_is_free(self, to).and(Err(error)),
            other => other,
        }
    }

    fn delete(&mut self, path: &str, _: &Stamp) -> Result<()> {
        self.with(|client| client.order(Request::new(packet::REMOVE).text(path)))
    }

    fn make_folder(&mut self, path: &str) -> Result<()> {
        self.with(|client| client.order(Request::new(packet::MKDIR).text(path).number(packet::NO_ATTRIBUTES)))
    }
}

//! Writes each message as a file on a server.

use std::time::Duration;

use chrono::Utc;
use serde::Deserialize;

use super::reservations::Reservations;
use super::{Entry, Error, FileStore, Folders, Result, Stamp, join, places, tidy, unless_missing};
use crate::files::names::{PART_PREFIX, PART_SUFFIX, Placement};
use crate::{Context, Destination, DestinationFactory, OptionInfo, Options, Outage, Outgoing, Verdict};

pub const DESTINATION_OPTIONS: &[OptionInfo] = &[
    OptionInfo::required("path", "The folder on the server, which is created if it is missing."),
    OptionInfo::optional(
        "direct",
        "`false`",
        "Writes under the final name, for a server that allows no rename. The receiver may then see a part of a file. S3 and SharePoint have no use for it.",
    ),
];

/// A part of this age is taken for what a crash left. The server's clock may be hours off.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Deserialize)]
struct Settings {
    path: String,
    #[serde(default)]
    direct: bool,
}

/// Each worker gets a store of its own from `new_store`.
pub fn destination<S: FileStore + 'static>(
    new_store: impl Fn() -> S + 'static,
    options: &Options,
) -> anyhow::Result<DestinationFactory> {
    let Settings { path, direct } = options.read()?;
    let root = tidy(&path)?;
    let value_chain = options.queue.value_chain;
    Ok(Box::new(move || {
        let store = new_store();
        let subject = serde_json::json!(["written", value_chain, store.url()]).to_string();
        let uses_parts = !direct && !S::CREATES_WHOLE;
        Box::new(DropFolder { store, root: root.clone(), uses_parts, subject, folders: Folders::default() })
    }))
}

struct DropFolder<S> {
    store: S,
    root: String,
    /// Whether a file is written under a hidden name, and then renamed.
    uses_parts: bool,
    subject: String,
    folders: Folders,
}

impl<S: FileStore> DropFolder<S> {
    /// Gives the file's path.
    fn write(&mut self, names: &Reservations, outgoing: &Outgoing, key: &str) -> Result<String> {
        let (message, earlier) = (outgoing.message, names.earlier(key)?);
        if let Some(path) = &earlier
            && self.is_there(path, message.payload())?
        {
            return Ok(path.clone());
        }
        let envelope = &message.envelope;
        let to = Placement {
            subfolder: envelope.output_path.as_deref(),
            name: envelope.file_name.as_deref(),
            id: &message.id,
        };
        let (folder, paths) = places::<S>(&self.root, to);
        if self.folders.make(&mut self.store, &folder)? && self.uses_parts {
            self.remove_abandoned_parts(&folder)?;
        }
        let reserve = |path: &str| Ok(names.reserve(path, key)?);
        let stamp = Stamp { size: message.payload().len() as u64, version: String::new() };
        if !self.uses_parts {
            return self.take_name(paths, reserve, |store, path| {
                let created = store.create(path, message.payload());
                if matches!(created, Err(Error::Refused(_))) && !S::CREATES_WHOLE {
                    _ = store.delete(path, &stamp);
                }
                created
            });
        }
        // It is random, since a worker that has lost its lease may still be writing.
        let part = join(&folder, &format!("{PART_PREFIX}{:016x}{PART_SUFFIX}", fastrand::u64(..)));
        let written = self.store.create(&part, message.payload());
        let rename = |store: &mut S, path: &str| match store.rename(&part, path, &stamp) {
            Err(Error::Refused(why)) => {
                Err(Error::Refused(format!("{why}; a server that allows no rename needs `direct`")))
            }
            other => other,
        };
        let renamed = written.and_then(|()| self.take_name(paths, reserve, rename));
        if renamed.as_ref().is_err_and(|error| !matches!(error, Error::Down(_))) {
            _ = self.store.delete(&part, &stamp);
        }
        renamed
    }

    fn take_name(
        &mut self,
        paths: impl Iterator<Item = String>,
        reserve: impl Fn(&str) -> Result<bool>,
        put: impl Fn(&mut S, &str) -> Result<()>,
    ) -> Result<String> {
        for path in paths {
            // Some servers replace a file whatever they are told, so it is looked for first.
            if unless_missing(self.store.stat(&path))?.is_none() && reserve(&path)? {
                match put(&mut self.store, &path) {
                    Err(Error::Exists) => {}
                    other => return other.map(|()| path),
                }
            }
        }
        Err(Error::Exists)
    }

    /// Whether an earlier try has written the whole file. The start that a direct write left is removed.
    fn is_there(&mut self, path: &str, payload: &[u8]) -> Result<bool> {
        let stamp = unless_missing(self.store.stat(path))?.filter(|stamp| stamp.size <= payload.len() as u64);
        let Some(stamp) = stamp else { return Ok(false) };
        // Where we may not read, the reservation and the size have to do.
        let is_ours = unless_missing(self.store.read(path, &stamp))?.is_none_or(|found| payload.starts_with(&found));
        let is_whole = stamp.size == payload.len() as u64;
        if is_ours && !is_whole && !self.uses_parts && !S::CREATES_WHOLE {
            self.store.delete(path, &stamp).map_err(|error| match error {
                Error::Refused(why) => {
                    Error::Refused(format!("{path} was cut short, and must be removed first: {why}"))
                }
                other => other,
            })?;
        }
        Ok(is_ours && is_whole)
    }

    fn remove_abandoned_parts(&mut self, folder: &str) -> Result<()> {
        for (name, entry) in unless_missing(self.store.list(folder))?.unwrap_or_default() {
            let random = name.strip_prefix(PART_PREFIX).and_then(|rest| rest.strip_suffix(PART_SUFFIX));
            if let Entry::File(stamp, modified) = entry
                && random.is_some_and(|random| random.bytes().all(|byte| byte.is_ascii_hexdigit()))
                && modified < Utc::now() - ABANDONED_AFTER
            {
                unless_missing(self.store.delete(&join(folder, &name), &stamp))?;
            }
        }
        Ok(())
    }
}

impl<S: FileStore> Destination for DropFolder<S> {
    fn send(&mut self, context: &Context, batch: &[Outgoing]) -> Vec<Verdict> {
        let mut names = Reservations::new(context.records(&self.subject));
        let verdicts = context.in_turn(batch, |outgoing| {
            let key = outgoing.idempotency_key();
            let error = match self.write(&names, outgoing, &key) {
                Ok(path) => {
                    // In a drop box that shows us nothing, only the reservation keeps the next file from replacing this.
                    if S::CREATES_WHOLE || self.store.stat(&path).is_ok() {
                        names.release(&path, &key);
                    }
                    return Verdict::Delivered;
                }
                Err(error) => error,
            };
            // A folder may have been removed.
            self.folders = Folders::default();
            let reason = format!("cannot write message {} to {}: {error}", outgoing.message.id, self.store.url());
            match error {
                Error::Down(outage) => Verdict::Outage(Outage { reason, ..outage }),
                // It may be only this message's name, subfolder or size that is refused.
                _ => Verdict::doubtful_outage(reason),
            }
        });
        names.save();
        verdicts
    }

    /// It writes nothing, since the receiver may take whatever appears.
    fn check(&mut self) -> anyhow::Result<()> {
        Ok(unless_missing(self.store.list(&self.root)).map(drop)?)
    }
}

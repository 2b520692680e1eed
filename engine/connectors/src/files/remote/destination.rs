//! Writes each message as a file on a server.
//!
//! The name that a file is about to get is recorded first. So a repeat finds what an earlier try left, and never takes
//! another message's file of the same name and bytes for its own.

use std::time::Duration;

use chrono::Utc;
use serde::Deserialize;

use super::{Entry, Error, FileStore, Folders, Result, Stamp, join, places, tidy, unless_missing};
use crate::files::names::{PART_PREFIX, PART_SUFFIX, Placement};
use crate::{Context, Destination, DestinationFactory, OptionInfo, Options, Outage, Outgoing, Records, Verdict};

pub const DESTINATION_OPTIONS: &[OptionInfo] = &[
    OptionInfo::required("path", "The folder on the server, which is created if it is missing."),
    OptionInfo::optional(
        "direct",
        "`false`",
        "Writes under the final name, for a server that allows no rename. The receiver may then see a part of a file.",
    ),
];

/// How long a repeat can find its file.
const KEEP_NAMES: Duration = Duration::from_secs(7 * 24 * 3600);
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
    fn write(&mut self, records: &Records, outgoing: &Outgoing) -> Result<()> {
        let message = outgoing.message;
        let key = outgoing.idempotency_key();
        if let Some(path) = records.get(&key)?
            && self.is_there(&String::from_utf8_lossy(&path), message.payload())?
        {
            return Ok(());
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
        let claim = |path: &str| Ok(records.put(&[(key.clone(), path.into())], KEEP_NAMES)?);
        if !self.uses_parts {
            return self.take_name(paths, claim, |store, path| store.create(path, message.payload()));
        }
        // It is random, since a worker that has lost its lease may still be writing.
        let part = join(&folder, &format!("{PART_PREFIX}{:016x}{PART_SUFFIX}", fastrand::u64(..)));
        let stamp = Stamp { size: message.payload().len() as u64, version: String::new() };
        let written = self.store.create(&part, message.payload());
        let rename = |store: &mut S, path: &str| match store.rename(&part, path, &stamp) {
            Err(Error::Refused(why)) => {
                Err(Error::Refused(format!("{why}; a server that allows no rename needs `direct`")))
            }
            other => other,
        };
        let renamed = written.and_then(|()| self.take_name(paths, claim, rename));
        if renamed.as_ref().is_err_and(|error| !matches!(error, Error::Down(_))) {
            _ = self.store.delete(&part, &stamp);
        }
        renamed
    }

    fn take_name(
        &mut self,
        paths: impl Iterator<Item = String>,
        claim: impl Fn(&str) -> Result<()>,
        put: impl Fn(&mut S, &str) -> Result<()>,
    ) -> Result<()> {
        for path in paths {
            // Some servers replace a file whatever they are told, so it is looked for first.
            if unless_missing(self.store.stat(&path))?.is_none() {
                claim(&path)?;
                match put(&mut self.store, &path) {
                    Err(Error::Exists) => {}
                    other => return other,
                }
            }
        }
        Err(Error::Exists)
    }

    /// Whether an earlier try has written the whole file. The start that a direct write left is removed.
    fn is_there(&mut self, path: &str, payload: &[u8]) -> Result<bool> {
        let stamp = unless_missing(self.store.stat(path))?.filter(|stamp| stamp.size <= payload.len() as u64);
        let Some(stamp) = stamp else { return Ok(false) };
        match unless_missing(self.store.read(path, &stamp))? {
            Some(found) if found == payload => return Ok(true),
            Some(start) if payload.starts_with(&start) && !self.uses_parts && !S::CREATES_WHOLE => {
                unless_missing(self.store.delete(path, &stamp))?;
            }
            _ => {}
        }
        Ok(false)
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
        let records = context.records(&self.subject);
        context.in_turn(batch, |outgoing| {
            let Err(error) = self.write(&records, outgoing) else { return Verdict::Delivered };
            // A folder may have been removed.
            self.folders = Folders::default();
            let reason = format!("cannot write message {} to {}: {error}", outgoing.message.id, self.store.url());
            match error {
                Error::Down(outage) => Verdict::Outage(Outage { reason, ..outage }),
                // It may be only this message's name, subfolder or size that is refused.
                _ => Verdict::doubtful_outage(reason),
            }
        })
    }

    /// It writes nothing, since the receiver may take whatever appears.
    fn check(&mut self) -> anyhow::Result<()> {
        Ok(unless_missing(self.store.list(&self.root)).map(drop)?)
    }
}

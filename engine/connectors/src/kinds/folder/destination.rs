//! Writes each message as a file.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use message_transform::OutputMessage;
use serde::Deserialize;

use super::OutFolder;
use crate::{Context, Destination, DestinationFactory, Kind, Open, OptionInfo, Options, Outgoing, Verdict};

pub const DESTINATION: Kind = Kind {
    name: "folder",
    summary: "Writes each message as a file, which appears whole and replaces no other.",
    options: &[&[OptionInfo::required("path", "The folder, which is created if it is missing.").once_literal()]],
    open: Open::Destination { open, batch: 64 },
};

#[derive(Deserialize)]
struct Settings {
    path: PathBuf,
}

fn open(options: &mut Options) -> Result<DestinationFactory> {
    let Settings { path } = options.read()?;
    ensure!(!path.as_os_str().is_empty(), "the path is empty");
    let path = options.environment.folder.join(path);
    let folder = OutFolder::open(&path).with_context(|| format!("cannot create {}", path.display()))?;
    Ok(Box::new(move || Box::new(folder.clone())))
}

impl Destination for OutFolder {
    fn send(&mut self, context: &Context, batch: &[Outgoing]) -> Vec<Verdict> {
        let verdicts = context.in_turn(batch, |outgoing| match self.write(outgoing.message) {
            Ok(_) => Verdict::Delivered,
            Err(error) => verdict_on(outgoing.message, &error),
        });
        match self.sync() {
            Ok(()) => verdicts,
            Err(error) => vec![Verdict::outage(format!("cannot sync the output folder: {error}"))],
        }
    }

    fn check(&mut self) -> Result<()> {
        self.probe().with_context(|| format!("cannot write to {}", self.root().display()))
    }
}

/// Whose fault it is that a message's file could not be written.
pub fn verdict_on(message: &OutputMessage, error: &io::Error) -> Verdict {
    let reason = format!("cannot write message {} as a file: {error}", message.id);
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem => Verdict::outage(reason),
        ErrorKind::InvalidFilename | ErrorKind::InvalidInput | ErrorKind::FileTooLarge => Verdict::retry(reason),
        // It may be only this message's subfolder that refuses.
        _ => Verdict::doubtful_outage(reason),
    }
}

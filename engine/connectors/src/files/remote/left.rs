//! Remembers the files that were taken and left in place, for `after = "leave"`.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use message_transform::Result;

use crate::Records;

/// A file is forgotten once it has not been listed for so long. An empty listing may be a server's mistake.
const KEEP: Duration = Duration::from_secs(366 * 24 * 3600);
const RENEW_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);
/// So many records share a commit.
const AT_ONCE: usize = 1000;

pub struct LeftFiles {
    records: Records,
    /// By the key of each file's name: the version that was taken, and when that is forgotten.
    known: HashMap<String, (Vec<u8>, DateTime<Utc>)>,
    unsaved: Vec<(String, Vec<u8>)>,
}

impl LeftFiles {
    pub fn new(records: Records) -> Self {
        Self { records, known: HashMap::new(), unsaved: Vec::new() }
    }

    pub fn load(&mut self) -> Result<()> {
        self.save()?;
        self.known = self.records.all()?.into_iter().map(|it| (it.key, (it.content, it.expires_at))).collect();
        Ok(())
    }

    /// Whether this version of a listed file has been taken.
    pub fn has(&mut self, name: &str, version: &str) -> bool {
        let known = self.known.get(&Records::key(name)).filter(|(taken, _)| taken == version.as_bytes());
        let is_old = known.map(|(_, expires_at)| *expires_at < Utc::now() + (KEEP - RENEW_AFTER));
        if is_old == Some(true) {
            self.add(name, version);
        }
        is_old.is_some()
    }

    pub fn add(&mut self, name: &str, version: &str) {
        self.known.insert(Records::key(name), (version.into(), Utc::now() + KEEP));
        self.unsaved.push((Records::key(name), version.into()));
    }

    /// Until this has succeeded, only its receipt keeps another node from taking a file again.
    pub fn save(&mut self) -> Result<()> {
        while !self.unsaved.is_empty() {
            let rest = self.unsaved.len().saturating_sub(AT_ONCE);
            self.records.put(&self.unsaved[..self.unsaved.len() - rest], KEEP)?;
            self.unsaved.drain(..self.unsaved.len() - rest);
        }
        Ok(())
    }
}

//! The resource files of one moment, which classes read when they are configured.
//!
//! A folder has no entry of its own: it is the files whose names start with its name and a slash.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use message_transform_api::did_you_mean;
use sha2::{Digest, Sha256};

use crate::failure::Fault;
use crate::limits::Limits;
use crate::{Error, ResourceRevision, Result};

const MAX_NAME_BYTES: usize = 500;

/// New bytes for files, by value chain and name. None removes the file.
pub(crate) type ResourceChanges = BTreeMap<(i64, String), Option<Bytes>>;

/// Each name that a class asked for when it was configured, with the files that the name stood for, if any.
pub(crate) type ResourceUses = BTreeMap<String, Vec<ResourceRevision>>;

/// Where the bytes of saved files are. They are read only when a class asks, and are not kept.
pub(crate) trait ResourceStore: Send + Sync {
    fn read(&self, file: &ResourceRevision) -> Result<Bytes>;
}

#[derive(Clone)]
struct File {
    head: ResourceRevision,
    /// Present if it is not saved.
    content: Option<Bytes>,
}

#[derive(Clone, Default)]
pub(crate) struct Resources {
    files: Arc<BTreeMap<(i64, String), File>>,
    store: Option<Arc<dyn ResourceStore>>,
}

pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let is_part = |part: &str| !matches!(part, "" | "." | "..") && part.trim() == part;
    let is_forbidden = |character: char| character.is_control() || character == '\\';
    if name.len() <= MAX_NAME_BYTES && name.split('/').all(is_part) && !name.contains(is_forbidden) {
        return Ok(());
    }
    Err(format!(
        "{name:?} cannot name a resource: write a relative path such as `tables/items.csv`, of at most \
         {MAX_NAME_BYTES} bytes, without `.`, `..`, backslashes, control characters or outer spaces"
    ))
}

pub(crate) fn sha256(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

/// Checks a file that is to be saved, and describes it with the revision 0.
pub(crate) fn unsaved(value_chain: i64, name: &str, content: &[u8], limits: &Limits) -> Result<ResourceRevision> {
    check_name(name).map_err(Error::Invalid)?;
    if content.len() > limits.max_payload {
        let most = limits.max_payload;
        return Err(Error::Invalid(format!("the resource `{name}` is over the payload limit of {most} bytes")));
    }
    Ok(ResourceRevision {
        value_chain,
        name: name.to_owned(),
        revision: 0,
        at: Default::default(),
        actor: None,
        size: content.len() as u64,
        sha256: Some(sha256(content)),
    })
}

/// Whether `file` is the file `name`, or is in the folder `name`. The empty name is the folder of all files.
pub(crate) fn is_under(file: &str, name: &str) -> bool {
    name.is_empty() || file.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Resources {
    pub fn saved(heads: Vec<ResourceRevision>, store: Arc<dyn ResourceStore>) -> Self {
        let entry = |head: ResourceRevision| ((head.value_chain, head.name.clone()), File { head, content: None });
        Self { files: Arc::new(heads.into_iter().map(entry).collect()), store: Some(store) }
    }

    /// The file of that name, or the files in the folder of that name, in order.
    pub fn under<'a>(&'a self, value_chain: i64, name: &'a str) -> impl Iterator<Item = &'a ResourceRevision> {
        let heads = self.files.range((value_chain, name.to_owned())..).map(|(_, file)| &file.head);
        heads
            .take_while(move |head| head.value_chain == value_chain && head.name.starts_with(name))
            .filter(move |head| is_under(&head.name, name))
    }

    /// Whether a class would be given the same files again.
    pub fn still_has(&self, value_chain: i64, uses: &ResourceUses) -> bool {
        uses.iter().all(|(name, files)| self.under(value_chain, name).eq(files))
    }

    /// Whether both are copies of one value, and so have the same files.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.files, &other.files)
    }

    pub fn read(&self, value_chain: i64, name: &str) -> Result<Bytes, Fault> {
        let Some(file) = self.files.get(&(value_chain, name.to_owned())) else {
            return Err(Fault::retry(self.why_no_file(value_chain, name)));
        };
        match (&file.content, &self.store) {
            (Some(content), _) => Ok(content.clone()),
            (None, Some(store)) => store.read(&file.head).map_err(Fault::retry),
            (None, None) => unreachable!("only `saved` makes a file without content"),
        }
    }

    pub fn why_no_file(&self, value_chain: i64, name: &str) -> String {
        match self.under(value_chain, name).next() {
            Some(file) => format!("the resource `{name}` is a folder; name a file in it, such as `{}`", file.name),
            None => {
                let known = self.under(value_chain, "").map(|file| &file.name);
                format!("there is no resource `{name}`{}", did_you_mean(name, known))
            }
        }
    }

    /// Leaves out the changes that would change nothing.
    pub fn effective(&self, mut changes: ResourceChanges) -> ResourceChanges {
        changes.retain(|key, content| {
            self.files.get(key).and_then(|file| file.head.sha256.clone()) != content.as_deref().map(sha256)
        });
        changes
    }

    /// The files as the changes would leave them. A file that is not saved has the revision 0.
    pub fn with(&self, changes: &ResourceChanges, limits: &Limits) -> Result<Self> {
        if changes.is_empty() {
            return Ok(self.clone());
        }
        let mut files = BTreeMap::clone(&self.files);
        for (key @ (value_chain, name), content) in changes {
            let Some(content) = content else {
                files.remove(key);
                continue;
            };
            let head = unsaved(*value_chain, name, content, limits)?;
            files.insert(key.clone(), File { head, content: Some(content.clone()) });
        }
        for (value_chain, name) in files.keys() {
            let mut folders = name.match_indices('/').map(|(at, _)| &name[..at]);
            if let Some(file) = folders.find(|folder| files.contains_key(&(*value_chain, (*folder).to_owned()))) {
                return Err(Error::Invalid(format!("`{file}` cannot be both a file and the folder of `{name}`")));
            }
        }
        Ok(Self { files: Arc::new(files), store: self.store.clone() })
    }
}

//! The classes that are available at one moment.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use message_transform_api::{Description, did_you_mean};
use serde::{Deserialize, Serialize};

use super::{Code, PrivateCopy};

/// One class as its library gives it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Export {
    pub name: String,
    /// JSON.
    pub description: String,
    pub runs_program: bool,
    /// Absent where only workers load the library.
    #[serde(skip)]
    pub code: Option<Code>,
}

pub(crate) struct Library {
    /// The file, or for a linked library its crate.
    pub name: String,
    /// SHA-256 of the file, or for a linked library its crate and version.
    pub hash: String,
    /// What workers load. It outlives changes to the operator's file.
    pub copy: Option<PrivateCopy>,
    pub exports: Vec<Export>,
}

#[derive(Clone)]
pub(crate) struct Class {
    pub library: Arc<Library>,
    at: usize,
}

impl Class {
    pub fn export(&self) -> &Export {
        &self.library.exports[self.at]
    }

    /// Whether it always runs in a worker: it comes from a plug-in folder, or runs a user's program.
    pub fn wants_isolation(&self) -> bool {
        self.library.copy.is_some() || self.export().runs_program
    }
}

/// A class that rules can name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ClassInfo {
    /// The name that rules use.
    pub name: String,
    /// The file that it comes from, or for a linked library its crate.
    pub library: String,
    /// SHA-256 of that file, or for a linked library its crate and version.
    pub library_hash: String,
    /// What it says about itself.
    pub description: Description,
}

/// A library that is linked in, or a file in a plug-in folder.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LibraryInfo {
    /// The file, or for a linked library its crate.
    pub name: String,
    /// The hash of the version that is serving, if one is.
    pub hash: Option<String>,
    /// What is wrong with it.
    pub problem: Option<String>,
}

#[derive(Default)]
pub(crate) struct Catalog {
    /// By name. Two classes of one name are a conflict.
    classes: BTreeMap<String, Vec<Class>>,
    libraries: Vec<Arc<Library>>,
    problems: BTreeMap<PathBuf, String>,
}

impl Catalog {
    pub fn new(libraries: Vec<Arc<Library>>, problems: BTreeMap<PathBuf, String>) -> Self {
        let mut classes = BTreeMap::<String, Vec<Class>>::new();
        for library in &libraries {
            for (at, export) in library.exports.iter().enumerate() {
                let holders = classes.entry(export.name.clone()).or_default();
                // The same bytes under two names are one library.
                if !holders.iter().any(|other| other.library.hash == library.hash && other.at == at) {
                    holders.push(Class { library: library.clone(), at });
                }
            }
        }
        Self { classes, libraries, problems }
    }

    /// The class, or why there is none to run.
    pub fn class(&self, name: &str) -> Result<&Class, String> {
        match self.classes.get(name).map_or(&[][..], Vec::as_slice) {
            [class] => Ok(class),
            [] => {
                let broken =
                    self.problems.iter().map(|(file, why)| format!("; {} is not loaded: {why}", file.display()));
                let hint = did_you_mean(name, self.classes.keys());
                Err(format!("no library has the class `{name}`{}{hint}", broken.collect::<String>()))
            }
            several => {
                let names: Vec<&str> = several.iter().map(|class| class.library.name.as_str()).collect();
                Err(format!("the class `{name}` is in both {}; remove one of them", names.join(" and ")))
            }
        }
    }

    pub fn classes(&self) -> Vec<ClassInfo> {
        let info = |class: &Class| ClassInfo {
            name: class.export().name.clone(),
            library: class.library.name.clone(),
            library_hash: class.library.hash.clone(),
            description: serde_json::from_str(&class.export().description).unwrap_or_default(),
        };
        self.classes.values().flatten().map(info).collect()
    }

    pub fn libraries(&self) -> Vec<LibraryInfo> {
        let mut problems: BTreeMap<String, String> =
            self.problems.iter().map(|(file, why)| (file.display().to_string(), why.clone())).collect();
        let mut all = Vec::new();
        for library in &self.libraries {
            let stale =
                problems.remove(&library.name).map(|why| format!("the earlier version is still serving: {why}"));
            let problem = stale.or_else(|| library.exports.iter().find_map(|export| self.class(&export.name).err()));
            all.push(LibraryInfo { name: library.name.clone(), hash: Some(library.hash.clone()), problem });
        }
        all.extend(problems.into_iter().map(|(name, why)| LibraryInfo { name, hash: None, problem: Some(why) }));
        all
    }
}

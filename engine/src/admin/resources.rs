//! Reads and changes resources.

use bytes::Bytes;

use crate::queue::Engine;
use crate::resources::{ResourceChanges, Resources, check_name, is_under};
use crate::runner::Plan;
use crate::stream::{MemoryCounters, RunContext};
use crate::{Error, ResourceRevision, Result};

/// How often a change is checked again because another got in between.
const MAX_TRIES: usize = 10;

impl Engine {
    /// The resource files of a value chain that are in force, by name.
    pub fn resources(&self, value_chain: i64) -> Result<Vec<ResourceRevision>> {
        Ok(self.inner.plan()?.resources.under(value_chain, "").cloned().collect())
    }

    /// The bytes of a resource file: those in force, or those of a revision in its history.
    pub fn resource(&self, value_chain: i64, name: &str, revision: Option<i64>) -> Result<Vec<u8>> {
        let in_force = || {
            let resources = &self.inner.plan()?.resources;
            let file = resources.under(value_chain, name).find(|file| file.name == name);
            file.map(|file| file.revision).ok_or_else(|| Error::NotFound(resources.why_no_file(value_chain, name)))
        };
        let revision = revision.map_or_else(in_force, Ok)?;
        self.inner.store.resource_content(value_chain, name, revision).map(Vec::from)
    }

    /// The kept changes to one file or folder, or to all, oldest first.
    ///
    /// The last 10 of each file are kept. Those of a removed file go with the first change after 90 days.
    pub fn resource_history(&self, value_chain: i64, name: Option<&str>) -> Result<Vec<ResourceRevision>> {
        let mut history = self.inner.store.resource_history(value_chain)?;
        history.retain(|file| is_under(&file.name, name.unwrap_or_default()));
        Ok(history)
    }

    /// Adds or replaces a resource that is one file. It gives what changed, which is nothing for the same bytes.
    ///
    /// A change that would stop a rule that can run now is refused with [`Error::Invalid`].
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = message_transform::Engine::builder(folder.path().join("orders.db")).open()?;
    /// let changed = engine.set_resource(1, "items.csv", "code,sku\n007,A-1\n")?;
    /// assert_eq!(engine.resource(1, "items.csv", Some(changed[0].revision))?, b"code,sku\n007,A-1\n");
    /// # Ok::<(), message_transform::Error>(())
    /// ```
    pub fn set_resource(
        &self,
        value_chain: i64,
        name: &str,
        content: impl Into<Vec<u8>>,
    ) -> Result<Vec<ResourceRevision>> {
        let file = ((value_chain, name.to_owned()), Some(Bytes::from(content.into())));
        self.replace_resource(value_chain, name, [file].into())
    }

    /// As [`Engine::set_resource`] if the file is still at `revision`, where 0 means that there is none. Otherwise it
    /// changes nothing and gives none.
    #[doc(hidden)]
    pub fn set_resource_at(
        &self,
        value_chain: i64,
        name: &str,
        revision: i64,
        content: Vec<u8>,
    ) -> Result<Option<Vec<ResourceRevision>>> {
        let file = ((value_chain, name.to_owned()), Some(Bytes::from(content)));
        self.replace_resource_at(value_chain, name, Some(revision), [file].into())
    }

    /// Adds or replaces a resource that is a folder, all or nothing. Files that it had and that are not given are removed.
    ///
    /// Each file comes with its path within the folder. Otherwise it is as [`Engine::set_resource`].
    pub fn set_resource_folder(
        &self,
        value_chain: i64,
        name: &str,
        files: impl IntoIterator<Item = (String, Vec<u8>)>,
    ) -> Result<Vec<ResourceRevision>> {
        let mut changes = ResourceChanges::new();
        for (path, content) in files {
            if changes.insert((value_chain, format!("{name}/{path}")), Some(content.into())).is_some() {
                return Err(Error::Invalid(format!("the folder `{name}` has two files named `{path}`")));
            }
        }
        if changes.is_empty() {
            return Err(Error::Invalid(format!("the folder for the resource `{name}` has no files")));
        }
        self.replace_resource(value_chain, name, changes)
    }

    /// Removes a file or a folder, unless that would stop a rule. It gives the removals.
    pub fn remove_resource(&self, value_chain: i64, name: &str) -> Result<Vec<ResourceRevision>> {
        let removed = self.replace_resource(value_chain, name, ResourceChanges::new())?;
        if removed.is_empty() {
            return Err(Error::NotFound(self.inner.plan()?.resources.why_no_file(value_chain, name)));
        }
        Ok(removed)
    }

    /// Makes `files` all that there is under `name`.
    fn replace_resource(&self, value_chain: i64, name: &str, files: ResourceChanges) -> Result<Vec<ResourceRevision>> {
        self.replace_resource_at(value_chain, name, None, files).map(Option::unwrap_or_default)
    }

    fn replace_resource_at(
        &self,
        value_chain: i64,
        name: &str,
        revision: Option<i64>,
        files: ResourceChanges,
    ) -> Result<Option<Vec<ResourceRevision>>> {
        check_name(name).map_err(Error::Invalid)?;
        for _ in 0..MAX_TRIES {
            let generation = self.inner.store.generation()?;
            let plan = self.inner.plan()?;
            let newest = plan.resources.under(value_chain, name).map(|file| file.revision).max();
            if revision.is_some_and(|revision| revision != newest.unwrap_or(0)) {
                return Ok(None);
            }
            let removals = plan.resources.under(value_chain, name).map(|file| ((value_chain, file.name.clone()), None));
            let mut changes: ResourceChanges = removals.collect();
            changes.extend(files.clone());
            let changes = plan.resources.effective(changes);
            if changes.is_empty() {
                return Ok(Some(Vec::new()));
            }
            self.refuse_if_a_rule_stops(&plan, value_chain, plan.resources.with(&changes, self.limits())?)?;
            if let Some(saved) = self.inner.store.change_resources(&self.actor, generation, &changes)? {
                return Ok(Some(saved));
            }
        }
        let reason = format!("rules or resources kept changing while `{name}` was checked; try again");
        Err(Error::System { reason, retryable: true })
    }

    fn refuse_if_a_rule_stops(&self, current: &Plan, value_chain: i64, resources: Resources) -> Result<()> {
        let mut proposed = Plan::new(current.rules.clone(), current.types.clone(), resources, current.catalog.clone());
        proposed.inherit(current);
        let counters = MemoryCounters::default();
        let why_not = |plan: &Plan, at: usize| {
            let context = RunContext { is_muted: true, ..plan.context(&counters, true) };
            plan.step(&self.inner.runner, context, at).err().map(|unavailable| unavailable.reason)
        };
        let mut stopped = Vec::new();
        for (at, rule) in current.rules.iter().enumerate() {
            if !rule.definition.enabled || rule.definition.value_chain != value_chain {
                continue;
            }
            let Some(reason) = why_not(&proposed, at) else { continue };
            let named = format!("rule {} ({})", rule.id, rule.definition.class);
            match why_not(current, at) {
                None => stopped.push(format!("{named}: {reason}")),
                // A rule may need several resources, which are set one after another.
                Some(before) if before != reason => tracing::warn!("{named} still cannot run: {reason}"),
                Some(_) => {}
            }
        }
        if stopped.is_empty() {
            return Ok(());
        }
        Err(Error::Invalid(format!("nothing was changed, because it would stop {}", stopped.join("; and "))))
    }
}

//! Makes rules, resources, types and queue settings equal to a [`Deployment`] in one transaction, and undoes that.

mod check;
mod difference;
pub(crate) mod item;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use difference::Draft;
use item::{Edit, Items};

use crate::insight::Proposal;
use crate::store::HistoryEntry;
use crate::{
    DeployOptions, Deployment, DeploymentChange, DeploymentRecord, Difference, Engine, Error, Finding, MessageFilter,
    Preview, Result, Rule,
};

/// How often a deployment starts again because somebody changed the database while it was being checked.
const MAX_ATTEMPTS: usize = 5;

/// What a deployment or an undo did, or in a dry run would do.
#[derive(Clone)]
#[non_exhaustive]
pub struct DeploymentReport {
    /// The id of the deployment that was recorded or undone. A dry run, or one that changes nothing, records none.
    pub id: Option<i64>,
    /// What was added, changed or removed.
    pub changes: Vec<DeploymentChange>,
    /// How many things were already as given.
    pub unchanged: usize,
    /// The rules of its value chains that no deployment owns, and that it left alone.
    pub unmanaged: Vec<Rule>,
    /// What its classes warn of, and rules whose order only their age decides.
    pub warnings: Vec<Finding>,
    proposal: Arc<Proposal>,
}

impl fmt::Debug for DeploymentReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeploymentReport").field("id", &self.id).field("changes", &self.changes).finish_non_exhaustive()
    }
}

impl Engine {
    /// Makes the database equal to a deployment, in one transaction. What it names becomes its own, and what it owned
    /// and no longer names is removed.
    ///
    /// [`Error::DeploymentRefused`] has every mistake, and then nothing has changed.
    ///
    /// ```
    /// use message_transform::{DeployOptions, Deployment, QueueSettings};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = message_transform::Engine::builder(folder.path().join("orders.db")).open()?;
    /// let mut settings = QueueSettings::default();
    /// settings.max_attempts = 9;
    /// let mut deployment = Deployment::new("shop");
    /// deployment.queues.insert("inbox/Orders".into(), settings);
    /// assert_eq!(engine.deploy(&deployment, DeployOptions::default())?.changes.len(), 1);
    /// engine.undo_deployment("shop", DeployOptions::default())?;
    /// assert_eq!(engine.queues()?[0].settings.max_attempts, 5);
    /// # Ok::<(), message_transform::Error>(())
    /// ```
    pub fn deploy(&self, deployment: &Deployment, options: DeployOptions) -> Result<DeploymentReport> {
        let Deployment { name, note, rules, .. } = deployment;
        if name.is_empty() || name.len() > 200 || name.contains(char::is_control) {
            return Err(Error::Invalid(
                "a deployment's name must have 1 to 200 bytes, and no control characters".into(),
            ));
        }
        let refusals = self.refusals(rules, false)?;
        self.save_draft(options, |stored| {
            let mut draft = Draft::of_deployment(stored, deployment, options, self.limits());
            draft.read_files(|file| Ok(deployment.resources[&(file.value_chain, file.name.clone())].clone().into()))?;
            draft.mistakes.extend(refusals.iter().map(|(at, why)| (Some(*at), why.clone())));
            Ok((draft, HistoryEntry::New { name, note: note.as_deref() }))
        })
    }

    /// Puts back what the latest deployment of this name changed, in one transaction. Another call undoes the one
    /// before that. A rule that it had removed returns under a new id.
    pub fn undo_deployment(&self, name: &str, options: DeployOptions) -> Result<DeploymentReport> {
        self.save_draft(options, |stored| {
            let missing = || Error::NotFound(format!("there is no deployment `{name}` left to undo"));
            let (id, edits) = self.inner.store.latest_deployment(name)?.ok_or_else(missing)?;
            let mut draft = Draft::of_undo(stored, &edits, options);
            draft.read_files(|file| self.inner.store.resource_content(file.value_chain, &file.name, file.revision))?;
            Ok((draft, HistoryEntry::Undo(id)))
        })
    }

    /// The last 50 deployments of each name, oldest first.
    pub fn deployments(&self) -> Result<Vec<DeploymentRecord>> {
        self.inner.store.deployments()
    }

    /// As [`Engine::preview`], for the report of a dry run of a deployment or an undo.
    pub fn preview_deployment(
        &self,
        dry_run: &DeploymentReport,
        filter: &MessageFilter,
        report: impl FnMut(Difference) -> ControlFlow<()>,
    ) -> Result<Preview> {
        self.compare(&dry_run.proposal, self.inner.forwarding(), filter, report)
    }

    /// Classes may be slow to take their Config, so they are asked before the transaction, which then makes sure that
    /// nothing has changed meanwhile.
    fn save_draft<'a>(
        &self,
        options: DeployOptions,
        draft: impl Fn(&Items) -> Result<(Draft, HistoryEntry<'a>)>,
    ) -> Result<DeploymentReport> {
        for _ in 0..MAX_ATTEMPTS {
            let stored = self.inner.store.items()?;
            let (mut draft, entry) = draft(&stored)?;
            let proposal = Arc::new(self.propose_draft(&stored, &mut draft)?);
            let warnings = if options.unchecked { Vec::new() } else { self.check_classes(&proposal, &mut draft) };
            let Draft { edits, files, mut mistakes, unchanged, unmanaged, .. } = draft;
            if !mistakes.is_empty() {
                mistakes.sort();
                return Err(Error::DeploymentRefused(mistakes));
            }
            let saved = match entry {
                HistoryEntry::Undo(id) if options.dry_run => Some((Some(id), edits)),
                _ if options.dry_run => Some((None, edits)),
                _ => self.inner.store.save_deployment(&self.actor, &stored, &edits, &files, entry)?,
            };
            if let Some((id, edits)) = saved {
                let changes = edits.iter().filter_map(Edit::change).collect();
                return Ok(DeploymentReport { id, changes, unchanged, unmanaged, warnings, proposal });
            }
        }
        Err(Error::System { reason: "others keep changing what is to be deployed; try again".into(), retryable: true })
    }
}

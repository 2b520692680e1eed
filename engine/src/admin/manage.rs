//! What operators ask of queues, messages, types, libraries and the database.

use std::collections::BTreeMap;
use std::path::Path;

use crate::queue::Engine;
use crate::{
    ClassInfo, Error, LibraryInfo, MessageDetails, MessageFilter, MessageSummary, QueueInfo, QueueName, QueueSettings,
    Result, Rule, SubmissionDetails, types,
};

impl Engine {
    /// Every queue with its counts, by value chain and name.
    pub fn queues(&self) -> Result<Vec<QueueInfo>> {
        self.inner.store.queues()
    }

    /// Changes a queue's settings, creating it if need be, and gives them as they then are.
    ///
    /// `change` runs inside a transaction, so it must not call the engine.
    ///
    /// ```
    /// use message_transform::{NewMessage, State};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = message_transform::Engine::builder(folder.path().join("orders.db")).open()?;
    /// engine.configure_queue("inbox/Orders", |settings| settings.max_attempts = 1)?;
    /// engine.enqueue(NewMessage::new("inbox/Orders", "{}"))?;
    /// assert_eq!(engine.dequeue("inbox/Orders")?.unwrap().retry("the ERP is down")?, State::Failed);
    /// # Ok::<(), message_transform::Error>(())
    /// ```
    pub fn configure_queue(
        &self,
        queue: impl Into<QueueName>,
        change: impl Fn(&mut QueueSettings),
    ) -> Result<QueueSettings> {
        let name = queue.into();
        QueueName::check(&name.name)?;
        self.inner.store.configure_queue(&name, &change)
    }

    /// The stored messages that pass a filter, by id.
    pub fn messages(&self, filter: &MessageFilter) -> Result<Vec<MessageSummary>> {
        self.inner.store.messages(filter)
    }

    /// A stored message with its payload, original and audit trail.
    pub fn message(&self, id: i64) -> Result<MessageDetails> {
        self.inner.store.message(id)?.ok_or_else(|| Error::no_message(id))
    }

    /// A submission as it was received, whether it was queued or is in the journal.
    pub fn submission(&self, id: i64) -> Result<SubmissionDetails> {
        self.inner.store.submission(id)?.ok_or_else(|| Error::no_submission(id))
    }

    /// A value chain's message types: each one's JSON Schema, by name.
    pub fn types(&self, value_chain: i64) -> Result<BTreeMap<String, String>> {
        let own = self.inner.store.rule_book()?.types.into_iter().filter(|((owner, _), _)| *owner == value_chain);
        Ok(own.map(|((_, name), schema)| (name, schema)).collect())
    }

    /// Registers or replaces a message type.
    pub fn set_type(&self, value_chain: i64, name: &str, json_schema: &str) -> Result<()> {
        self.inner.store.set_type(value_chain, name, Some(types::check(name, json_schema)?)).map(drop)
    }

    /// Removes a message type. Rules that need it can then no longer run.
    pub fn remove_type(&self, value_chain: i64, name: &str) -> Result<()> {
        let existed = self.inner.store.set_type(value_chain, name, None)?;
        existed.then_some(()).ok_or_else(|| Error::NotFound(format!("there is no type `{name}`")))
    }

    /// The classes that rules can name.
    pub fn classes(&self) -> Vec<ClassInfo> {
        self.inner.runner.catalog().classes()
    }

    /// The linked libraries and the files in the plug-in folders, with what is wrong with each.
    pub fn libraries(&self) -> Vec<LibraryInfo> {
        self.inner.runner.catalog().libraries()
    }

    /// The enabled rules that cannot run here, each with the reason: a missing class, a refused Config, an unbound port.
    pub fn unrunnable_rules(&self) -> Result<Vec<(Rule, String)>> {
        let (engine, plan) = (&*self.inner, self.inner.plan()?);
        let enabled = (0..plan.rules.len()).filter(|at| plan.rules[*at].definition.enabled);
        let refused = enabled.filter_map(|at| plan.step(&engine.runner, plan.context(&*engine.store, true), at).err());
        Ok(refused.map(|unavailable| (Rule::clone(&unavailable.rule), unavailable.reason)).collect())
    }

    /// Writes a consistent copy of the database to a new file, while work goes on.
    pub fn back_up(&self, file: impl AsRef<Path>) -> Result<()> {
        self.inner.store.back_up(file.as_ref())
    }

    /// Whether the database answers. If a write has failed since the last call, also whether it takes one now.
    pub fn check_writable(&self) -> Result<()> {
        self.inner.store.check_writable()
    }

    /// Reads the whole database, and gives whatever is wrong with it.
    pub fn check_integrity(&self) -> Result<Vec<String>> {
        self.inner.store.check_integrity()
    }
}

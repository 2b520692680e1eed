//! Finds stored messages and submissions, and applies remedies to them in bounded memory.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use crate::queue::{Engine, Inner};
use crate::{MessageFilter, Remedy, Result, SubmissionSummary};

/// How many ids one transaction of a bulk operation takes.
const PAGE: usize = 1000;
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

impl Inner {
    /// Gives the ids that `find` finds for a filter, a page at a time. What is stored meanwhile is left out.
    pub(crate) fn each_page(
        &self,
        filter: &MessageFilter,
        find: impl Fn(&MessageFilter) -> Result<Vec<i64>>,
        mut take: impl FnMut(&[i64]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let end = self.store.last_id()? + 1;
        let mut rest = MessageFilter { before: Some(filter.before.unwrap_or(end).min(end)), ..filter.clone() };
        loop {
            let ids = find(&rest.page(PAGE))?;
            let Some(last) = ids.last() else { return Ok(()) };
            if take(&ids)?.is_break() || ids.len() < PAGE {
                return Ok(());
            }
            rest.turn(*last, ids.len());
        }
    }
}

impl Engine {
    /// The submissions that pass a filter, by id, whether they were queued or are in the journal.
    pub fn submissions(&self, filter: &MessageFilter) -> Result<Vec<SubmissionSummary>> {
        self.inner.store.submissions(filter)
    }

    /// How many messages pass a filter.
    pub fn count_messages(&self, filter: &MessageFilter) -> Result<u64> {
        self.inner.store.count_messages(filter)
    }

    /// How many submissions pass a filter.
    pub fn count_submissions(&self, filter: &MessageFilter) -> Result<u64> {
        self.inner.store.count_submissions(filter)
    }

    /// How many messages [`Engine::recover`] would take as things stand.
    pub fn count_recoverable(&self, remedy: Remedy, filter: &MessageFilter) -> Result<u64> {
        self.inner.store.count_remediable(remedy, filter)
    }

    /// Applies a remedy to the messages that pass a filter and that it suits, and says how many they were.
    ///
    /// It commits a thousand at a time and gives `done` their ids. After an error, those that it gave stay done.
    ///
    /// ```
    /// use message_transform::{MessageFilter, NewMessage, Remedy};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = message_transform::Engine::builder(folder.path().join("orders.db")).open()?;
    /// engine.enqueue(NewMessage::new("inbox/Orders", "{}").sender("acme"))?;
    /// engine.dequeue("inbox/Orders")?.unwrap().fail("unknown article")?;
    ///
    /// let mut filter = MessageFilter::default();
    /// filter.sender = Some("acme".into());
    /// assert_eq!(engine.recover(Remedy::Retry, &filter, |_| {})?, 1);
    /// # Ok::<(), message_transform::Error>(())
    /// ```
    pub fn recover(&self, remedy: Remedy, filter: &MessageFilter, mut done: impl FnMut(&[i64])) -> Result<u64> {
        let store = &self.inner.store;
        let mut count = 0;
        self.inner.each_page(
            filter,
            |page| store.find_remediable(remedy, page),
            |ids| {
                let cured = store.apply_remedy(&self.actor, remedy, filter, ids)?;
                count += cured.len() as u64;
                done(&cured);
                Ok(ControlFlow::Continue(()))
            },
        )?;
        Ok(count)
    }

    /// Deletes the journalled submissions that pass a filter, and says how many they were.
    pub fn purge_journal(&self, filter: &MessageFilter) -> Result<u64> {
        let store = &self.inner.store;
        let mut count = 0;
        self.inner.each_page(
            &MessageFilter { journalled: true, ..filter.clone() },
            |page| store.submission_ids(page),
            |ids| {
                count += store.purge_journal(ids)?;
                Ok(ControlFlow::Continue(()))
            },
        )?;
        Ok(count)
    }

    /// Waits until every message that passes a filter is done, failed or gone. Gives false if `timeout` came first.
    pub fn wait_for(&self, filter: &MessageFilter, timeout: Duration) -> Result<bool> {
        let started = Instant::now();
        let mut pause = Duration::from_millis(5);
        while self.inner.store.has_unsettled(filter)? {
            let left = timeout.saturating_sub(started.elapsed());
            if left.is_zero() {
                return Ok(false);
            }
            std::thread::sleep(pause.min(left));
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(true)
    }
}

//! Follows documents that belong together: searches, traces, expectations, batches and alerts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::queue::Engine;
use crate::{
    BatchInfo, Error, Expectation, ExpectationFilter, ExpectationState, MessageFilter, QueueName, Result, Search, Trace,
};

/// A search looks at the clock after each range of at most so many ids.
const WIDEST_RANGE: i64 = 20_000;

impl Engine {
    /// One timeline of all in a value chain that has a reference: what came, what it became, and each answer.
    ///
    /// An empty `name` stands for any.
    ///
    /// ```
    /// use message_transform::NewMessage;
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = message_transform::Engine::builder(folder.path().join("orders.db")).open()?;
    /// engine.enqueue(NewMessage::new("inbox/Orders", "{}").reference("po", "4500012345"))?;
    /// engine.dequeue("inbox/Orders")?.unwrap().ack()?;
    /// let events: Vec<_> = engine.trace(1, "po", "4500012345")?.entries.iter().map(|entry| entry.event).collect();
    /// assert_eq!(events, ["received", "queued", "delivered"]);
    /// # Ok::<(), message_transform::Error>(())
    /// ```
    pub fn trace(&self, value_chain: i64, name: &str, value: &str) -> Result<Trace> {
        self.inner.store.trace(value_chain, name, value)
    }

    /// Looks for a text among the messages and journalled submissions that pass a filter, newest first.
    ///
    /// If the text is an id or a reference's value, the first call gives what has that, and reads nothing. Otherwise it
    /// reads payloads, originals and envelopes until it has the filter's `limit`, or has taken about `at_most`.
    /// [`Search::before`] says how to go on.
    pub fn search(&self, text: &str, filter: &MessageFilter, at_most: Duration) -> Result<Search> {
        let (store, started) = (&self.inner.store, Instant::now());
        let limit = filter.limit.unwrap_or(usize::MAX).max(1);
        let filter = MessageFilter { newest_first: true, limit: Some(limit), ..filter.clone() };
        let mut search = Search::default();
        let add = |search: &mut Search, filter: MessageFilter| {
            search.messages.extend(store.messages(&filter)?);
            search.journal.extend(store.submissions(&MessageFilter { journalled: true, ..filter })?);
            Ok::<_, Error>(search.messages.len() + search.journal.len())
        };
        let mut found = 0;
        if filter.before.is_none() {
            let references = [filter.references.clone(), vec![(String::new(), text.to_owned())]].concat();
            found = add(&mut search, MessageFilter { references, ..filter.clone() })?;
            if let (0, None, Ok(id)) = (found, &filter.ids, text.trim().parse()) {
                found = add(&mut search, MessageFilter { ids: Some(vec![id]), ..filter.clone() })?;
            }
        }
        let (mut before, mut range, mut may_go_on) = (filter.before.unwrap_or(i64::MAX), 100, found == 0);
        loop {
            let next = store.newest_before(before)?.filter(|(id, _)| filter.after.is_none_or(|after| *id > after));
            let Some((newest, stored_at)) = next else { return Ok(search) };
            if !may_go_on {
                return Ok(Search { before: Some(newest + 1), reached: Some(stored_at), ..search });
            }
            let after = (newest - range).max(filter.after.unwrap_or(0));
            let (mentions, limit_left) = (Some(text.to_owned()), Some(limit - found));
            found = add(
                &mut search,
                MessageFilter {
                    mentions,
                    before: Some(newest + 1),
                    after: Some(after),
                    limit: limit_left,
                    ..filter.clone()
                },
            )?;
            before = after + 1;
            if found >= limit {
                let mut ids: Vec<i64> =
                    search.messages.iter().map(|it| it.id).chain(search.journal.iter().map(|it| it.id)).collect();
                ids.sort_unstable();
                before = ids[found - limit];
                search.messages.retain(|it| it.id >= before);
                search.journal.retain(|it| it.id >= before);
            }
            (range, may_go_on) = (WIDEST_RANGE.min(range * 4), found < limit && started.elapsed() < at_most);
        }
    }

    /// The expectations that pass a filter, by id.
    pub fn expectations(&self, filter: &ExpectationFilter) -> Result<Vec<Expectation>> {
        self.inner.store.expectations(filter)
    }

    /// How many expectations of each queue are open, overdue, rejected or unmatched.
    pub fn count_expectations(&self) -> Result<BTreeMap<(QueueName, ExpectationState), u64>> {
        self.inner.store.count_expectations()
    }

    /// Closes those that pass a filter and are not accepted, so that they raise no alert and no longer count. Gives
    /// their ids.
    pub fn close_expectations(&self, filter: &ExpectationFilter) -> Result<Vec<i64>> {
        let ids: Vec<i64> = self.expectations(filter)?.iter().map(|expectation| expectation.id).collect();
        let pages = ids.chunks(1000).map(|page| self.inner.store.close_expectations(page));
        Ok(pages.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The batches that have not left yet, oldest first. It puts messages that are ready into theirs first.
    pub fn batches(&self) -> Result<Vec<BatchInfo>> {
        for queue in self.inner.store.watched_queues()?.0.iter().filter(|queue| queue.settings.has_batches()) {
            self.inner.collect_in(&queue.name)?;
        }
        self.inner.store.batches()
    }

    /// Makes a queue's open batches due now, and says how many they were.
    pub fn flush(&self, queue: impl Into<QueueName>) -> Result<u64> {
        let name = queue.into();
        match self.inner.collect_in(&name)? {
            Some(queue) if queue.settings.has_batches() => self.inner.store.flush(&queue),
            Some(_) => Err(Error::Invalid(format!("the queue `{}` makes no batches", name.name))),
            None => Err(Error::NotFound(format!("there is no queue `{}`", name.name))),
        }
    }

    /// Raises the alerts that come with time, such as those for overdue answers.
    ///
    /// Every registered node and every consumer does this once a second, and each alert is still raised once.
    pub fn raise_alerts(&self) -> Result<()> {
        self.inner.raise_alerts()
    }
}

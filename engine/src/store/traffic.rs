//! What dry runs and lint read: past submissions, the routing keys and rules in use, and the numbers that come next.

use std::sync::Arc;

use bytes::Bytes;

use super::Store;
use super::compression::{HEADER_BYTES, MAX_COMPRESSED_BYTES, decompress, length_in};
use super::inspect::{SUBMISSION_COLUMNS, read_submission};
use super::selection::{MESSAGE_ENVELOPE, MESSAGES, as_json};
use super::sql::values;
use super::tx::index_key;
use crate::{ChainLink, Envelope, Result, RoutingKeys, Stage, SubmissionSummary};

/// A page of originals takes no further one once it has this much.
const MAX_PAGE_BYTES: u64 = 16 << 20;

/// A submission as it was received.
pub(crate) struct Original {
    pub summary: SubmissionSummary,
    pub envelope: Arc<Envelope>,
    pub payload: Bytes,
}

/// What the audit trail says of a value chain's kept traffic at one stage.
pub(crate) struct RulesRun {
    /// The rules that ran.
    pub ids: foldhash::HashSet<i64>,
    /// The newest revision of any rule when the last of them ran.
    pub last_revision: i64,
}

impl Store {
    pub fn rules_run(&self, value_chain: i64, stage: Stage) -> Result<RulesRun> {
        let (time, tables) = match stage {
            Stage::Enqueue => ("received_at", "submission"),
            Stage::Dequeue => ("recorded_at", "audit_entry JOIN message ON id = message_id"),
        };
        let select = format!(
            "SELECT links, latest FROM chain JOIN (
                 SELECT chain_id, max({time}) AS latest FROM {tables}
                 WHERE queue_id IN (SELECT id FROM queue WHERE value_chain_id = ?1) GROUP BY chain_id
             ) used ON id = chain_id"
        );
        self.read(|tx| {
            let chains: Vec<(Vec<ChainLink>, i64)> =
                tx.rows(&select, &values![value_chain], |row| Ok((row.take_json()?, row.take()?)))?;
            let latest = chains.iter().map(|(_, latest)| *latest).max().unwrap_or(0);
            let revision = "SELECT max(revision) FROM rule_history WHERE changed_at <= ?1";
            let revision = tx.row(revision, &values![latest], |row| row.take::<Option<i64>>())?;
            let ids = chains.iter().flat_map(|(links, _)| links).map(|link| link.rule).collect();
            Ok(RulesRun { ids, last_revision: revision.flatten().unwrap_or(0) })
        })
    }

    /// Takes ids off the front of a list, at least one, and gives those of their submissions that are still kept.
    pub fn take_originals(&self, ids: &mut &[i64]) -> Result<Vec<Original>> {
        let wanted = *ids;
        let (taken, originals) = self.read(|tx| {
            // SQLite would read all of a large payload to give its start.
            let select = format!(
                "SELECT id, length(stored_payload), CASE WHEN length(stored_payload) <= {MAX_COMPRESSED_BYTES}
                 THEN substr(stored_payload, 1, {HEADER_BYTES}) END FROM submission WHERE id IN ?1"
            );
            let sizes = tx.rows(&select, &values![wanted], |row| {
                let (id, stored, start): (i64, u64, Option<&[u8]>) = (row.take()?, row.take()?, row.take()?);
                Ok((id, start.and_then(length_in).map_or(stored, |length| length as u64)))
            })?;
            let (sizes, mut bytes): (foldhash::HashMap<_, _>, _) = (sizes.into_iter().collect(), 0);
            let fits = |id: &&i64| {
                let before = bytes;
                bytes += sizes.get(id).unwrap_or(&0);
                before < MAX_PAGE_BYTES
            };
            let page = &wanted[..wanted.iter().take_while(fits).count()];
            let select = format!("SELECT {SUBMISSION_COLUMNS}, s.stored_payload FROM submission s WHERE s.id IN ?1");
            let found = tx.rows(&select, &values![page], |row| {
                let summary = read_submission(row)?;
                let payload = decompress(row.take()?, None)?.into_owned().into();
                Ok((summary.id, Original { envelope: Arc::new(summary.envelope.clone()), summary, payload }))
            })?;
            let mut found: foldhash::HashMap<_, _> = found.into_iter().collect();
            Ok((page.len(), page.iter().filter_map(|id| found.remove(id)).collect()))
        })?;
        *ids = &wanted[taken..];
        Ok(originals)
    }

    /// Those of the ids whose messages are still kept.
    pub fn kept_messages(&self, ids: &[i64]) -> Result<foldhash::HashSet<i64>> {
        let kept =
            self.quick_read(|tx| tx.rows("SELECT id FROM message WHERE id IN ?1", &values![ids], |row| row.take()))?;
        Ok(kept.into_iter().collect())
    }

    /// Gives each distinct set of routing keys that a value chain's kept traffic has at one stage.
    pub fn each_route(&self, value_chain: i64, stage: Stage, mut take: impl FnMut(RoutingKeys)) -> Result<()> {
        let (envelope, tables) =
            if stage == Stage::Enqueue { ("s.envelope", "submission s") } else { (MESSAGE_ENVELOPE, MESSAGES) };
        let select = format!(
            "SELECT DISTINCT {} ->> 'keys' FROM {tables} WHERE s.queue_id IN (SELECT id FROM queue WHERE value_chain_id = ?1)",
            as_json(envelope)
        );
        self.read(|tx| tx.sql.query(&select, &values![value_chain], &mut |mut row| row.take_json().map(&mut take)))
    }

    /// The highest id of a kept message or submission.
    pub fn last_id(&self) -> Result<i64> {
        self.highest("SELECT (SELECT max(id) FROM submission), (SELECT max(id) FROM message)")
    }

    /// The highest id that a rule has had.
    pub fn last_rule_id(&self) -> Result<i64> {
        self.highest("SELECT (SELECT max(rule_id) FROM rule_history), (SELECT max(id) FROM message_transform)")
    }

    fn highest(&self, select: &str) -> Result<i64> {
        let found = self.quick_read(|tx| tx.row(select, &[], |row| Ok(row.take::<Option<i64>>()?.max(row.take()?))))?;
        Ok(found.flatten().unwrap_or(0))
    }

    /// The number that `key` was granted, if it was, and the counter's last number. It draws nothing.
    pub fn peek_counter(&self, value_chain: i64, counter: &str, key: Option<&str>) -> Result<(Option<u64>, u64)> {
        let name = index_key(counter);
        let found = self.quick_read(|tx| {
            tx.row(
                "SELECT (SELECT number FROM counter_grant WHERE value_chain_id = ?1 AND name = ?2 AND stream_key = ?3),
                 last_number FROM counter WHERE value_chain_id = ?1 AND name = ?2",
                &values![value_chain, &*name, key],
                |row| Ok((row.take()?, row.take()?)),
            )
        })?;
        Ok(found.unwrap_or_default())
    }
}

//! Checks that the database is whole, and that it can be written.

use std::sync::atomic::Ordering;

use super::Store;
use super::sql::values;
use crate::Result;

/// More than a usual enqueue writes.
const PROBE_BYTES: usize = 256 << 10;

impl Store {
    /// After a write has failed, tries another. Otherwise it only reads.
    pub fn check_writable(&self) -> Result<()> {
        if !self.has_failed_to_write.load(Ordering::Relaxed) {
            return self.generation().map(drop);
        }
        // Random bytes cannot be compressed.
        let filler: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(PROBE_BYTES).collect();
        self.write(|tx| tx.insert("write_probe", &["filler"], &[values![&filler[..]]]))?;
        self.write(|tx| tx.change("DELETE FROM write_probe", &[]))?;
        self.has_failed_to_write.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// What is wrong with the storage, or with how its rows fit together.
    pub fn check_integrity(&self) -> Result<Vec<String>> {
        const FAULTS: [(&str, &str); 7] = [
            (
                "batches have other members than they count",
                "batch b WHERE members <> (SELECT count(*) FROM message WHERE batch_id = b.id AND state <> 'done')",
            ),
            (
                "messages are in a batch that is gone",
                "message m WHERE batch_id IS NOT NULL AND state <> 'done' AND NOT EXISTS (SELECT 1 FROM batch WHERE id = m.batch_id)",
            ),
            ("messages have no submission", "message m WHERE NOT EXISTS (SELECT 1 FROM submission WHERE id = m.submission_id)"),
            ("messages have no body", "message m WHERE has_body = 1 AND NOT EXISTS (SELECT 1 FROM body WHERE message_id = m.id)"),
            (
                "submissions have no message",
                "submission s WHERE outcome = 'queued' AND NOT EXISTS (SELECT 1 FROM message WHERE id = s.id)
                 AND NOT EXISTS (SELECT 1 FROM message WHERE submission_id = s.id AND submission_id <> id)",
            ),
            (
                "messages are out of step with their order key",
                "message m WHERE order_key IS NOT NULL AND state <> 'done' AND (blocked = 1) <> EXISTS (SELECT 1 FROM message
                 WHERE queue_id = m.queue_id AND order_key = m.order_key AND state <> 'done' AND id < m.id)",
            ),
            (
                "messages are held without a cause",
                "message m WHERE state = 'held' AND NOT EXISTS (SELECT 1 FROM hold WHERE queue_id = m.queue_id AND id = m.due_at)",
            ),
        ];
        let mut found = self.database.check_storage()?;
        for (fault, rows) in FAULTS {
            let count =
                self.read(|tx| tx.row(&format!("SELECT count(*) FROM {rows}"), &[], |row| row.take::<u64>()))?;
            found.extend(count.filter(|count| *count > 0).map(|count| format!("{count} {fault}")));
        }
        Ok(found)
    }
}

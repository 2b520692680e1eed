//! Vacuums the table of messages while this engine is busy.
//!
//! Each claim passes over the dead index entries at the head of its queue. Autovacuum looks once a minute, in which
//! a busy queue leaves millions.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio_postgres::Client;

use super::site::Site;

/// An engine is busy once it has made this many writes since it last looked, as a short command never has.
const BUSY_WRITES: u64 = 100;
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How many times as long as a vacuum took it rests afterwards.
const REST: u32 = 9;

const IS_DUE: &str = "SELECT 1 FROM pg_class WHERE oid = 'message'::regclass
    AND pg_stat_get_dead_tuples(oid) >= 20000 AND pg_has_role(relowner, 'USAGE')";

/// It works on a connection of its own until the reactor stops.
pub(super) async fn run(site: Arc<Site>, writes: Arc<AtomicU64>) {
    loop {
        until_busy(&writes).await;
        let why = site.attend(|client| keep_clean(client, &writes), drop).await;
        tracing::debug!("cannot vacuum: {why}");
    }
}

async fn until_busy(writes: &AtomicU64) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        if writes.load(Ordering::Relaxed) >= BUSY_WRITES {
            return writes.store(0, Ordering::Relaxed);
        }
    }
}

async fn keep_clean(client: Client, writes: &AtomicU64) -> Result<Infallible, tokio_postgres::Error> {
    loop {
        if !client.query(IS_DUE, &[]).await?.is_empty() {
            let started = Instant::now();
            client.batch_execute("VACUUM (SKIP_LOCKED, PARALLEL 0) message").await?;
            tokio::time::sleep(started.elapsed() * REST).await;
        }
        until_busy(writes).await;
    }
}

//! Sends asynchronous MDNs. Each is in the database until the partner has taken it, so a crash loses none.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::agreement::Agreement;
use super::mime::{self, Entity};
use crate::{Post, Records};

const KEEP: Duration = Duration::from_secs(24 * 3600);
const TIMEOUT: Duration = Duration::from_secs(20);
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// So often it looks for what another node has left.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// It gives the response to the message a start, since some senders cannot take an MDN before that.
const DELAY: Duration = Duration::from_millis(50);

/// A record is the URL, a line feed, and the MDN with its headers.
pub fn keep(records: &Records, key: String, url: &str, mdn: &Post) -> message_transform::Result<()> {
    records.put(&[(key, [url.as_bytes(), b"\n", &mime::to_bytes(mdn)].concat())], KEEP)
}

/// Dropping it ends its thread.
pub struct MdnSender {
    orders: SyncSender<Order>,
    thread: Option<JoinHandle<()>>,
    problem: Arc<Mutex<Option<String>>>,
}

#[derive(PartialEq)]
enum Order {
    Send,
    Stop,
}

struct Worker {
    agreement: Arc<Agreement>,
    records: Records,
    allowed: Vec<String>,
    orders: Receiver<Order>,
    is_stopped: bool,
}

impl MdnSender {
    pub fn start(agreement: Arc<Agreement>, records: Records, allowed: Vec<String>) -> std::io::Result<Self> {
        let (orders, received) = mpsc::sync_channel(1);
        let problem = Arc::<Mutex<Option<String>>>::default();
        let (worker, reported) =
            (Worker { agreement, records, allowed, orders: received, is_stopped: false }, problem.clone());
        let thread = std::thread::Builder::new().name("msgt-mdn".into()).spawn(move || worker.run(&reported))?;
        Ok(Self { orders, thread: Some(thread), problem })
    }

    pub fn wake(&self) {
        _ = self.orders.try_send(Order::Send);
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }
}

impl Drop for MdnSender {
    fn drop(&mut self) {
        _ = self.orders.send(Order::Stop);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Worker {
    fn run(mut self, problem: &Mutex<Option<String>>) {
        let mut backoff = SHORTEST_WAIT;
        while !self.is_stopped {
            let failure = self.send_all().err().map(|why| format!("an asynchronous MDN is still to be sent: {why:#}"));
            let wait = if failure.is_some() { backoff } else { LONGEST_WAIT };
            backoff = if failure.is_some() { LONGEST_WAIT.min(2 * backoff) } else { SHORTEST_WAIT };
            *problem.lock() = failure;
            self.is_stopped = self.is_stopped
                || !matches!(self.orders.recv_timeout(wait), Ok(Order::Send) | Err(RecvTimeoutError::Timeout));
            std::thread::sleep(DELAY);
        }
    }

    fn send_all(&mut self) -> Result<()> {
        let mut result = Ok(());
        let mut has_more = true;
        while std::mem::take(&mut has_more) {
            for record in self.records.all()? {
                match self.orders.try_recv() {
                    Ok(Order::Stop) => self.is_stopped = true,
                    Ok(Order::Send) => has_more = result.is_ok(),
                    Err(_) => {}
                }
                if self.is_stopped {
                    return result;
                }
                let sent = self
                    .send(&record.content)
                    .and_then(|()| Ok(self.records.put(&[(record.key, Vec::new())], Duration::ZERO)?));
                result = result.and(sent);
            }
        }
        result
    }

    fn send(&self, record: &[u8]) -> Result<()> {
        let Some(end) = record.iter().position(|byte| *byte == b'\n') else { return Ok(()) };
        // The operator may have withdrawn the address since.
        let Some(url) = self.allowed.iter().find(|url| url.as_bytes() == &record[..end]) else { return Ok(()) };
        let mdn = Entity::parse(&record[end + 1..])?.to_post();
        let status = self.agreement.post(&url.parse()?, &mdn, TIMEOUT).context("the request failed")?.status;
        ensure!(status.is_success(), "the partner answered HTTP {status}");
        Ok(())
    }
}

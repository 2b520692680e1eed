//! Each connector's state, and the thread that writes those to the database and reads pauses from it.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use chrono::Utc;
use message_transform::variables::Secrets;
use message_transform::{ConnectorInfo, ConnectorState, Engine, Error, NodeRegistration, QueueName, Result};
use parking_lot::Mutex;

const REPORT_EVERY: Duration = Duration::from_millis(500);

/// One connector's state. It logs each change, and shows no secret.
pub struct Status {
    pub secrets: Secrets,
    cell: Mutex<Cell>,
}

struct Cell {
    /// As it is reported: a pause covers the connector's own state.
    info: ConnectorInfo,
    own_state: ConnectorState,
    is_paused: bool,
}

impl Cell {
    fn update(&mut self) {
        let state = if self.is_paused { ConnectorState::Paused } else { self.own_state };
        if state != self.info.state {
            (self.info.state, self.info.since) = (state, Utc::now());
        }
    }
}

impl Status {
    pub fn new(info: &ConnectorInfo, secrets: &Secrets) -> Arc<Self> {
        let cell = Cell { info: info.clone(), own_state: info.state, is_paused: false };
        Arc::new(Self { secrets: secrets.clone(), cell: Mutex::new(cell) })
    }

    pub fn queue(&self) -> QueueName {
        let info = &self.cell.lock().info;
        QueueName::new(info.value_chain, &info.queue)
    }

    pub fn name(&self) -> String {
        self.cell.lock().info.name.clone()
    }

    pub fn is_paused(&self) -> bool {
        self.cell.lock().is_paused
    }

    pub fn set(&self, state: ConnectorState, error: Option<&str>) {
        let error = error.map(|error| self.secrets.hide(error));
        let mut cell = self.cell.lock();
        let ConnectorInfo { name, direction, queue, .. } = &cell.info;
        match (cell.own_state, state, &error) {
            (before, ConnectorState::Down, Some(why)) if before != state || cell.info.error != error => {
                tracing::warn!(queue, "the {direction} {name} is down, and keeps trying: {why}");
            }
            (ConnectorState::Down, ConnectorState::Up, _) => {
                tracing::warn!(queue, "the {direction} {name} is up again")
            }
            _ => {}
        }
        (cell.own_state, cell.info.error) = (state, error);
        cell.update();
    }
}

/// Keeps this process listed as a node, with its connectors.
pub struct Reporter {
    node: Arc<Node>,
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Node {
    engine: Engine,
    registration: NodeRegistration,
    reports: Mutex<Reports>,
}

#[derive(Default)]
struct Reports {
    statuses: Vec<Arc<Status>>,
    /// Value chains and names, as they were last read.
    paused: Vec<(i64, String)>,
    written: Vec<ConnectorInfo>,
}

impl Reporter {
    pub fn start(engine: &Engine, role: &str) -> Result<Self> {
        let reports = Mutex::new(Reports { paused: engine.paused_connectors()?, ..Reports::default() });
        let node = Arc::new(Node { engine: engine.clone(), registration: engine.register_node(role)?, reports });
        let (stop, stopped) = mpsc::channel();
        let reporting = node.clone();
        let thread = std::thread::Builder::new().name("msgt-status".into()).spawn(move || {
            while stopped.recv_timeout(REPORT_EVERY) == Err(RecvTimeoutError::Timeout) {
                reporting.exchange(&mut reporting.reports.lock());
            }
        });
        let thread = thread.map_err(|error| Error::Invalid(format!("cannot start a thread: {error}")))?;
        Ok(Self { node, thread: Some((stop, thread)) })
    }

    pub fn node_id(&self) -> i64 {
        self.node.registration.id()
    }

    /// Reports these from now on.
    pub fn replace(&self, statuses: Vec<Arc<Status>>) {
        let mut reports = self.node.reports.lock();
        reports.statuses = statuses;
        self.node.exchange(&mut reports);
    }
}

impl Node {
    /// An outage of the database is logged by the connectors themselves.
    fn exchange(&self, Reports { statuses, paused, written }: &mut Reports) {
        if let Some(Ok(latest)) = (!statuses.is_empty()).then(|| self.engine.paused_connectors()) {
            *paused = latest;
        }
        let current = statuses.iter().map(|status| {
            let mut cell = status.cell.lock();
            cell.is_paused =
                paused.iter().any(|(chain, name)| *chain == cell.info.value_chain && *name == cell.info.name);
            cell.update();
            cell.info.clone()
        });
        let current: Vec<ConnectorInfo> = current.collect();
        if current != *written && self.registration.report_connectors(current.clone()).is_ok() {
            *written = current;
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

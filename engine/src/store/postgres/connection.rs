//! One connection, on which statements go out without waiting for the answers to earlier ones.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use foldhash::HashMap;
use futures_util::TryStreamExt;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{Client, Statement};

use super::dialect;
use super::reactor::Reactor;
use super::site::{DriverError, Site};
use super::values::{Answer, Parameter};
use crate::postgres::{Wire, describe, may_pass};
use crate::store::sql::Row;
use crate::{Error, Result};

const MAX_STATEMENTS: usize = 256;
const MAX_UNANSWERED: usize = 256;
const MAX_UNANSWERED_BYTES: usize = 8 << 20;

/// A queue's tables go from empty to huge and back faster than their statistics follow, so the planner is left only
/// what is good at any size: index scans in nested loops. Unlike bitmap scans, they also mark dead entries as such.
/// The time-outs keep a frozen node from holding up the others for ever.
const SETTINGS: &str = "
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off; SET enable_memoize = off;
    SET default_transaction_isolation = 'read committed';
    SET jit = off; SET lock_timeout = '120s'; SET idle_in_transaction_session_timeout = '60s';
    SET tcp_user_timeout = '60s'";

/// A server that waits for its standbys keeps doing so.
const DURABLE: &str =
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

type Unanswered = Pin<Box<dyn Future<Output = Result<(), DriverError>> + Send>>;

/// Why the server refused or failed, where running the transaction again may help.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    Lost,
    /// The server said that it was ending the connection, so all that it had to say before has arrived.
    Dismissed,
    Conflict,
}

impl Fault {
    pub fn is_hang_up(self) -> bool {
        self != Self::Conflict
    }
}

pub(super) struct Connection {
    pub site: Arc<Site>,
    pub fault: Option<Fault>,
    pub in_transaction: bool,
    /// The server has refused a statement of this transaction, and would answer COMMIT by rolling back.
    pub is_aborted: bool,
    /// When its plans were last discarded.
    pub planned_at: Instant,
    pub answered_at: Instant,
    client: Arc<Client>,
    statements: HashMap<String, Statement>,
    unanswered: VecDeque<Unanswered>,
    unanswered_bytes: usize,
    // In this order: once the client is gone, the line has a goodbye to send, and needs its reactor for that.
    line: Line,
    pub reactor: Reactor,
}

/// The socket, until it has closed.
struct Line(Option<Wire>);

impl Line {
    /// Moves what bytes it can, and gives the error that ended the connection.
    fn drive(&mut self, context: &mut Context) -> Option<DriverError> {
        while let Poll::Ready(event) = self.0.as_mut()?(context) {
            if !matches!(event, Some(Ok(_))) {
                self.0 = None;
                return event?.err();
            }
        }
        None
    }

    /// As `drive`, for a caller that will not wait.
    fn nudge(&mut self) {
        let once = pin!(tokio::task::coop::unconstrained(poll_fn(|context| Poll::Ready(self.drive(context)))));
        let _ = once.poll(&mut Context::from_waker(Waker::noop()));
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.nudge();
    }
}

impl Connection {
    pub fn open(site: &Arc<Site>) -> Result<Self> {
        let mut reactor = Reactor::new()?;
        reactor.suit_caller()?;
        let (client, wire) = reactor.block_on(site.dial())?;
        let mut connection = Self {
            site: site.clone(),
            fault: None,
            in_transaction: false,
            is_aborted: false,
            planned_at: Instant::now(),
            answered_at: Instant::now(),
            client: Arc::new(client),
            statements: HashMap::default(),
            unanswered: VecDeque::new(),
            unanswered_bytes: 0,
            line: Line(Some(wire)),
            reactor,
        };
        let commits = if site.fast_commits { "SET synchronous_commit = off" } else { DURABLE };
        connection.send_script(format!("{SETTINGS}; {commits}"));
        connection.finish().map(|()| connection)
    }

    /// False once the server is known to have hung up. It costs no round trip.
    pub fn is_open(&mut self) -> bool {
        self.reactor.catch_up();
        self.line.nudge();
        self.line.0.is_some()
    }

    fn explain(&mut self, error: &DriverError) -> Error {
        let refusal = error.as_db_error().filter(|error| error.parsed_severity() == Some(Severity::Error));
        let state = refusal.map(|error| error.code());
        self.is_aborted = true;
        let is_lost = refusal.is_none() && (error.as_db_error().is_some() || self.line.0.is_none());
        // After a failover, a new connection may lead to the new primary.
        if is_lost || state == Some(&SqlState::READ_ONLY_SQL_TRANSACTION) {
            self.line.0 = None;
        }
        match state.and_then(|state| state.code().get(..2)) {
            // Data, a constraint, or a limit such as that on an index entry.
            Some("22" | "23" | "54") => return Error::Invalid(describe(error)),
            Some("40") => self.fault = Some(Fault::Conflict),
            _ if error.code() == Some(&SqlState::ADMIN_SHUTDOWN) => self.fault = Some(Fault::Dismissed),
            _ if is_lost => self.fault = Some(Fault::Lost),
            _ => {}
        }
        let retryable = is_lost || state.is_some_and(may_pass);
        Error::System { reason: format!("{}: {}", self.site.name, describe(error)), retryable }
    }

    /// Waits for `request`, and for all that was sent before it. The earliest error is the one that counts.
    fn wait<T>(&mut self, request: impl Future<Output = Result<T, DriverError>>) -> Result<T> {
        let (mut request, mut answer, mut earliest, mut ending) = (pin!(request), None, None, None);
        let answer = self.reactor.block_on(poll_fn(|context| {
            loop {
                while let Some(Poll::Ready(result)) =
                    self.unanswered.front_mut().map(|sent| sent.as_mut().poll(context))
                {
                    self.unanswered.pop_front();
                    earliest = earliest.take().or(result.err());
                }
                if answer.is_none()
                    && let Poll::Ready(result) = request.as_mut().poll(context)
                {
                    answer = Some(result);
                }
                if let Some(answer) = answer.take_if(|_| self.unanswered.is_empty()) {
                    return Poll::Ready(answer);
                }
                let Some(error) = self.line.drive(context) else { return Poll::Pending };
                ending = Some(error);
            }
        }));
        (self.unanswered_bytes, self.answered_at) = (0, Instant::now());
        // Requests that were cut off know only that the connection closed, and not why.
        let cause = |error: DriverError| ending.filter(|_| error.is_closed()).unwrap_or(error);
        earliest.map_or(answer, Err).map_err(|error| self.explain(&cause(error)))
    }

    /// Waits for every answer.
    pub fn finish(&mut self) -> Result<()> {
        self.wait(async { Ok(()) })
    }

    fn send_ahead(&mut self, request: impl Future<Output = Result<(), DriverError>> + Send + 'static) {
        // The first poll puts the request in line.
        let mut request: Unanswered = Box::pin(request);
        if let Poll::Ready(result) = request.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            // It never went out, so nothing after it may: that could be the COMMIT.
            self.line.0 = None;
            request = Box::pin(std::future::ready(result));
        }
        self.unanswered.push_back(request);
    }

    /// A failure is reported by the next call that waits.
    pub fn send_script(&mut self, script: impl AsRef<str> + Send + 'static) {
        let client = self.client.clone();
        self.send_ahead(async move { client.batch_execute(script.as_ref()).await });
    }

    /// It goes out at once, and nobody hears how it fared.
    pub fn send_and_forget(&mut self, script: String) {
        let client = self.client.clone();
        self.send_ahead(async move { client.batch_execute(&script).await.or(Ok(())) });
        self.line.nudge();
    }

    /// A failure may be reported by a later call.
    pub fn send(&mut self, sql: &str, parameters: Vec<Parameter>) -> Result<()> {
        let (statement, client) = (self.prepare(sql, &parameters)?, self.client.clone());
        self.unanswered_bytes += parameters.iter().map(Parameter::size).sum::<usize>();
        self.send_ahead(async move { client.execute_raw(&statement, parameters).await.map(drop) });
        let has_room = self.unanswered.len() < MAX_UNANSWERED && self.unanswered_bytes < MAX_UNANSWERED_BYTES;
        if has_room { Ok(()) } else { self.finish() }
    }

    pub fn execute(&mut self, sql: &str, parameters: Vec<Parameter>) -> Result<u64> {
        let (statement, client) = (self.prepare(sql, &parameters)?, self.client.clone());
        self.wait(client.execute_raw(&statement, parameters))
    }

    pub fn query(
        &mut self,
        sql: &str,
        parameters: Vec<Parameter>,
        take: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let (statement, client) = (self.prepare(sql, &parameters)?, self.client.clone());
        self.wait(async {
            let mut rows = pin!(client.query_raw(&statement, parameters).await?);
            while let Some(row) = rows.try_next().await? {
                if let Err(error) = Answer::new(&row).and_then(|answer| take(Row::new(&answer))) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        })?
    }

    pub fn prepare(&mut self, sql: &str, parameters: &[Parameter]) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        if self.statements.len() >= MAX_STATEMENTS {
            self.statements.clear();
        }
        let (types, client): (Vec<_>, _) = (parameters.iter().map(Parameter::kind).collect(), self.client.clone());
        let statement = self.wait(client.prepare_typed(&dialect::translate(sql), &types))?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

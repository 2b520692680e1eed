//! A PostgreSQL database as a service.

mod values;

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use message_transform_api::Json;
use postgres::Client;

use super::pool::Database;
use super::sql::{Dialect, Statement};
use super::{Secrets, Spec, parameter};
use crate::failure::Fault;
use crate::postgres::{Server, describe};

/// The server's own time-out gives the better error and keeps the connection, so ours waits this much longer.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Postgres {
    server: Server,
    timeout: Duration,
    functions: HashMap<String, Arc<Statement>>,
}

/// The client blocks without limit on a server that has frozen, so it has a thread that can be left behind.
pub(super) struct Connection {
    /// Absent once the server has failed to answer.
    jobs: Option<mpsc::Sender<Job>>,
    in_transaction: bool,
}

type Job = Box<dyn FnOnce(&mut Result<Backend, Fault>) + Send>;

struct Backend {
    client: Client,
    prepared: HashMap<String, postgres::Statement>,
    in_transaction: bool,
    /// The savepoint of the last call is the newest one, and not yet released.
    has_savepoint: bool,
}

impl Postgres {
    pub fn new(url: &str, spec: &Spec, secrets: &mut Secrets) -> Result<Self, String> {
        let mut server = Server::parse(url)?;
        let config = &mut server.config;
        if let Some(password) = &spec.password {
            config.password(password);
        }
        secrets.add(&String::from_utf8_lossy(config.get_password().unwrap_or_default()));
        config.connect_timeout(spec.timeout);
        let functions = spec.compile(|text| Statement::parse(text, Dialect::Postgres).map(Arc::new))?;
        Ok(Self { server, timeout: spec.timeout, functions })
    }

    fn run<T: Send + 'static>(
        &self,
        connection: &mut Connection,
        work: impl FnOnce(&mut Backend) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (reply, answer) = mpsc::channel();
        let job: Job = Box::new(move |backend| {
            let result = backend.as_mut().map_err(|fault| fault.clone()).and_then(work);
            let _ = reply.send((result, backend.as_ref().is_ok_and(|backend| backend.in_transaction)));
        });
        let sent = connection.jobs.as_ref().and_then(|jobs| jobs.send(job).ok());
        let Some((result, in_transaction)) = sent.and_then(|()| answer.recv_timeout(self.timeout + GRACE).ok()) else {
            *connection = Connection { jobs: None, in_transaction: false };
            return Err(Fault::retry(format!("timed out: the server did not answer within {:?}", self.timeout)));
        };
        connection.in_transaction = in_transaction;
        result
    }
}

impl Database for Postgres {
    type Connection = Connection;

    fn connect(&self) -> Result<Connection, Fault> {
        let ((jobs, inbox), server) = (mpsc::channel::<Job>(), self.server.clone());
        let serve = move || {
            let new =
                |client| Backend { client, prepared: HashMap::new(), in_transaction: false, has_savepoint: false };
            let mut backend = server.connect().map(new).map_err(|error| Fault::retry(describe(&error)));
            inbox.into_iter().for_each(|job| job(&mut backend));
        };
        std::thread::Builder::new().name("postgres service".to_owned()).spawn(serve).map_err(Fault::retry)?;
        let mut connection = Connection { jobs: Some(jobs), in_transaction: false };
        let limit = format!("SET statement_timeout = {}", self.timeout.as_millis());
        self.run(&mut connection, move |backend| backend.client.batch_execute(&limit).map_err(fault))?;
        Ok(connection)
    }

    fn is_current(&self, connection: &mut Connection) -> bool {
        self.run(connection, |backend| backend.client.check_connection().map_err(fault)).is_ok()
    }

    fn begin(&self, connection: &mut Connection) -> Result<(), Fault> {
        self.execute(connection, "BEGIN")
    }

    fn execute(&self, connection: &mut Connection, sql: &'static str) -> Result<(), Fault> {
        self.run(connection, move |backend| {
            let result = backend.control(sql);
            backend.in_transaction = result.is_ok() && !matches!(sql, "COMMIT" | "ROLLBACK");
            result
        })
    }

    fn call(&self, connection: &mut Connection, function: &str, parameters: &Json) -> Result<String, Fault> {
        let statement = self.functions[function].clone();
        let values = statement.binds.iter().map(|name| parameter(parameters, name).cloned());
        let values = values.collect::<Result<Vec<_>, _>>()?;
        self.run(connection, move |backend| backend.call(&statement, &values))
    }

    fn in_transaction(&self, connection: &Connection) -> bool {
        connection.in_transaction
    }
}

impl Backend {
    /// After a failure no transaction is open: COMMIT would take an aborted one for a rollback, and report success.
    fn control(&mut self, sql: &str) -> Result<(), Fault> {
        self.has_savepoint = false;
        self.client.batch_execute(sql).map_err(fault).inspect_err(|_| {
            self.in_transaction = false;
            let _ = self.client.batch_execute("ROLLBACK");
        })
    }

    fn call(&mut self, statement: &Statement, values: &[Json]) -> Result<String, Fault> {
        if !self.in_transaction {
            // Otherwise the write would stay even if its rows cannot be given.
            self.control("BEGIN")?;
            let rows = self.query(statement, values);
            let ended = self.control(if rows.is_ok() { "COMMIT" } else { "ROLLBACK" });
            return rows.and_then(|rows| ended.map(|()| rows));
        }
        // Any error aborts the whole transaction, unless there is a savepoint to go back to.
        self.control(if self.has_savepoint { "RELEASE call; SAVEPOINT call" } else { "SAVEPOINT call" })?;
        let result = self.query(statement, values);
        self.has_savepoint = result.is_ok() || self.control("ROLLBACK TO call").is_ok();
        result
    }

    fn query(&mut self, Statement { sql, binds }: &Statement, values: &[Json]) -> Result<String, Fault> {
        let prepared = match self.prepared.remove_entry(sql) {
            Some(prepared) => prepared,
            None => (sql.clone(), self.client.prepare(sql).map_err(|error| Fault::retry(describe(&error)))?),
        };
        let result = values::query(&mut self.client, &prepared.1, binds, values);
        // After a failure it is prepared afresh, as a table may have changed under it.
        self.prepared.extend(result.is_ok().then_some(prepared));
        result
    }
}

fn fault(error: postgres::Error) -> Fault {
    // By class of SQLSTATE: cardinality, data, constraint, check option, a limit, and RAISE in a function.
    let class = error.code().and_then(|state| state.code().get(..2));
    match class {
        Some("21" | "22" | "23" | "44" | "54" | "P0") => Fault::failed(describe(&error)),
        _ => Fault::retry(describe(&error)),
    }
}

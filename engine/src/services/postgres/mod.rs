//! A PostgreSQL database as a service.

mod backend;
mod values;

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use backend::Backend;
use message_transform_api::Json;

use super::pool::Database;
use super::sql::{Dialect, Statement};
use super::{Secrets, Spec, parameter};
use crate::failure::Fault;
use crate::postgres::{Purpose, Server, describe};

/// The server's own time-out gives the better error and keeps the connection, so ours waits this much longer.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Postgres {
    server: Server,
    timeout: Duration,
    functions: HashMap<String, Arc<Statement>>,
}

/// It has a thread of its own, since the caller's may belong to the application's async runtime.
pub(super) struct Connection {
    /// Absent once the server has failed to answer.
    jobs: Option<mpsc::Sender<Job>>,
    in_transaction: bool,
}

type Job = Box<dyn FnOnce(&mut Backend) + Send>;

impl Postgres {
    pub fn new(url: &str, spec: &Spec, secrets: &mut Secrets) -> Result<Self, String> {
        let mut server = Server::parse(url, Purpose::Service)?;
        let config = &mut server.config;
        if let Some(password) = &spec.password {
            config.password(password);
        }
        secrets.add(&String::from_utf8_lossy(config.get_password().unwrap_or_default()));
        server.timeout = config.get_connect_timeout().map_or(spec.timeout, |own| spec.timeout.min(*own));
        let functions = spec.compile(|text| Statement::parse(text, Dialect::Postgres).map(Arc::new))?;
        Ok(Self { server, timeout: spec.timeout, functions })
    }

    fn run<T: Send + 'static>(
        &self,
        connection: &mut Connection,
        work: impl FnOnce(&mut Backend) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (reply, answer) = mpsc::channel();
        let job: Job = Box::new(move |backend| drop(reply.send((work(backend), backend.in_transaction))));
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
        let (jobs, inbox) = mpsc::channel::<Job>();
        let (reply, connected) = mpsc::channel();
        let server = self.server.clone();
        let serve = move || match Backend::connect(&server) {
            Ok(mut backend) => {
                let _ = reply.send(Ok(()));
                inbox.into_iter().for_each(|job| job(&mut backend));
                backend.close();
            }
            Err(fault) => drop(reply.send(Err(fault))),
        };
        std::thread::Builder::new().name("postgres service".to_owned()).spawn(serve).map_err(Fault::retry)?;
        // Each host has a time-out of its own.
        connected.recv().map_err(Fault::retry)??;
        let mut connection = Connection { jobs: Some(jobs), in_transaction: false };
        let limit = format!("SET statement_timeout = {}", self.timeout.as_millis());
        self.run(&mut connection, move |backend| backend.control(&limit))?;
        Ok(connection)
    }

    fn is_current(&self, connection: &mut Connection) -> bool {
        self.run(connection, Backend::check).is_ok()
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

fn fault(error: tokio_postgres::Error) -> Fault {
    // By class of SQLSTATE: cardinality, data, constraint, check option, a limit, and RAISE in a function.
    let class = error.code().and_then(|state| state.code().get(..2));
    match class {
        Some("21" | "22" | "23" | "44" | "54" | "P0") => Fault::failed(describe(&error)),
        _ => Fault::retry(describe(&error)),
    }
}

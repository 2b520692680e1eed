//! One connection of a service, on the thread that owns it.

use std::collections::HashMap;
use std::future::poll_fn;
use std::task::{Poll, ready};

use message_transform_api::Json;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Column};

use super::{GRACE, fault, values};
use crate::failure::Fault;
use crate::postgres::{Server, describe};
use crate::services::sql::Statement;

/// The server cannot send these in binary, or cannot read them back to write them as JSON.
const NEEDS_CONVERSION: [Type; 4] = [Type::RECORD, Type::RECORD_ARRAY, Type::ACLITEM, Type::ACLITEM_ARRAY];

pub(super) struct Backend {
    pub in_transaction: bool,
    /// The savepoint of the last call is the newest one, and not yet released.
    has_savepoint: bool,
    prepared: HashMap<String, tokio_postgres::Statement>,
    client: Client,
    /// Moves the connection's bytes whenever the runtime runs.
    wire: JoinHandle<()>,
    runtime: Runtime,
}

impl Backend {
    pub fn connect(server: &Server) -> Result<Self, Fault> {
        let runtime = Builder::new_current_thread().enable_io().enable_time().build().map_err(Fault::retry)?;
        let (client, mut wire) = match runtime.block_on(server.connect()) {
            Ok(connection) => connection,
            Err(failure) => {
                // A look-up of a host name may still be waiting.
                runtime.shutdown_background();
                return Err(Fault::retry(failure.reason));
            }
        };
        let wire = runtime.spawn(poll_fn(move |context| {
            while let Some(Ok(_notice)) = ready!(wire(context)) {}
            Poll::Ready(())
        }));
        Ok(Self { in_transaction: false, has_savepoint: false, prepared: HashMap::new(), client, wire, runtime })
    }

    /// Says goodbye, so that the server logs no error.
    pub fn close(self) {
        drop(self.client);
        let _ = self.runtime.block_on(async { tokio::time::timeout(GRACE, self.wire).await });
    }

    pub fn check(&mut self) -> Result<(), Fault> {
        self.runtime.block_on(self.client.check_connection()).map_err(fault)
    }

    /// After a failure no transaction is open: COMMIT would take an aborted one for a rollback, and report success.
    pub fn control(&mut self, sql: &str) -> Result<(), Fault> {
        self.has_savepoint = false;
        self.runtime.block_on(self.client.batch_execute(sql)).map_err(fault).inspect_err(|_| {
            self.in_transaction = false;
            let _ = self.runtime.block_on(self.client.batch_execute("ROLLBACK"));
        })
    }

    pub fn call(&mut self, statement: &Statement, values: &[Json]) -> Result<String, Fault> {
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
            None => (sql.clone(), self.prepare(sql)?),
        };
        let result = self.runtime.block_on(values::query(&self.client, &prepared.1, binds, values));
        // After a failure it is prepared afresh, as a table may have changed under it.
        self.prepared.extend(result.is_ok().then_some(prepared));
        result
    }

    fn prepare(&self, sql: &str) -> Result<tokio_postgres::Statement, Fault> {
        let prepare = |sql: &str| self.runtime.block_on(self.client.prepare(sql)).map_err(|error| describe(&error));
        let statement = prepare(sql).map_err(Fault::retry)?;
        match statement.columns().iter().find(|column| NEEDS_CONVERSION.contains(column.type_())) {
            None => Ok(statement),
            Some(column) => prepare(&with_conversions(sql, statement.columns())).map_err(|why| {
                Fault::retry(format!(
                    "put the column `{}` in to_json(), as it cannot be read here: {why}",
                    column.name()
                ))
            }),
        }
    }
}

/// The same statement, with `to_json` around each column that needs it.
fn with_conversions(sql: &str, columns: &[Column]) -> String {
    let aliases: Vec<String> = (0..columns.len()).map(|at| format!("c{at}")).collect();
    let select = |(column, alias): (&Column, &String)| {
        let conversion = if NEEDS_CONVERSION.contains(column.type_()) { "to_json" } else { "" };
        format!(r#"{conversion}({alias}) AS "{}""#, column.name().replace('"', r#""""#))
    };
    let selected: Vec<String> = columns.iter().zip(&aliases).map(select).collect();
    // The statement may end in a comment.
    format!("WITH msgt_rows ({}) AS ({sql}\n) SELECT {} FROM msgt_rows", aliases.join(", "), selected.join(", "))
}

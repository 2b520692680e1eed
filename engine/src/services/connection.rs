//! A connection to a service for a connector, which calls it outside any stream.

use message_transform_api::{Json, abi};

use super::{Action, Link, ServiceDeclaration, Target};
use crate::failure::Fault;

/// Dropping it rolls back.
pub struct ServiceConnection<'a> {
    declaration: &'a ServiceDeclaration,
    link: Box<dyn Link>,
}

/// Why a call failed. It shows no secret.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct ServiceError {
    /// What happened.
    pub reason: String,
    /// The same parameters will always fail.
    pub is_final: bool,
}

#[doc(hidden)]
impl ServiceDeclaration {
    /// A function's statement or request, as it was declared.
    pub fn function_text(&self, function: &str) -> Result<&str, ServiceError> {
        self.service.require(function).map_err(|fault| self.error(fault))?;
        Ok(&self.service.spec.functions[function])
    }

    /// Whether it has transactions.
    pub fn is_database(&self) -> bool {
        !matches!(self.service.spec.target, Target::Http(_))
    }

    /// Whether it is an SQLite file.
    pub fn is_sqlite(&self) -> bool {
        matches!(self.service.spec.target, Target::Sqlite(_))
    }

    /// Takes an idle connection, or makes one.
    pub fn connect(&self) -> Result<ServiceConnection<'_>, ServiceError> {
        Ok(ServiceConnection { declaration: self, link: self.service.open().map_err(|fault| self.error(fault))? })
    }

    fn error(&self, fault: Fault) -> ServiceError {
        let Fault { code, reason } = self.service.report(&self.name, fault);
        ServiceError { reason, is_final: code == abi::FAILED }
    }
}

impl ServiceConnection<'_> {
    /// Begins a transaction.
    pub fn begin(&mut self) -> Result<(), ServiceError> {
        self.link.control(Action::Begin).map_err(|fault| self.declaration.error(fault))
    }

    /// Commits it.
    pub fn commit(&mut self) -> Result<(), ServiceError> {
        self.link.control(Action::Commit).map_err(|fault| self.declaration.error(fault))
    }

    /// Calls a function with an object, and gives its rows.
    pub fn call(&mut self, function: &str, parameters: &Json) -> Result<Vec<Json>, ServiceError> {
        self.declaration.function_text(function)?;
        match self.link.call(function, parameters).and_then(|rows| rows.parse().map_err(Fault::retry)) {
            Ok(Json::Array(rows)) => Ok(rows),
            Ok(row) => Ok(vec![row]),
            Err(Fault { code, reason }) => {
                Err(self.declaration.error(Fault { code, reason: format!("{function}: {reason}") }))
            }
        }
    }
}

//! What describes one operation of the API.

use std::pin::Pin;

use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use message_transform::Role;
use serde::Serialize;

use super::arguments::Argument;
use super::call::Call;
use super::guard::Access;
use super::problem::Result;

pub struct Route {
    /// Its `operationId`, and its label in the metrics and the log.
    pub name: &'static str,
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub access: Access,
    pub arguments: Vec<Argument>,
    pub ignores_other_arguments: bool,
    pub body: Option<Content>,
    pub answer: Content,
    /// Runs on a thread that may block.
    pub handler: fn(Call) -> Result<Reply>,
}

#[derive(Clone, Copy)]
pub enum Content {
    /// By the name of its schema in `schemas.json`.
    Json(&'static str),
    /// An object whose one member, named first, is a list of the second.
    List(&'static str, &'static str),
    /// Any bytes, with what they are.
    Bytes(&'static str),
}

impl Route {
    /// `target` is like `GET /v1/rules`. It is for admins, unless it says otherwise.
    pub fn new(name: &'static str, target: &'static str, handler: fn(Call) -> Result<Reply>, answer: Content) -> Self {
        let (method, path) = target.split_once(' ').expect("a method and a path");
        let (method, access) = (method.parse().expect("a method"), Access::Role(Role::Admin));
        let (arguments, ignores_other_arguments) = (vec![VALUE_CHAIN], false);
        Self {
            name,
            method,
            path,
            summary: "",
            access,
            arguments,
            ignores_other_arguments,
            body: None,
            answer,
            handler,
        }
    }

    pub fn summary(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }

    pub fn role(self, role: Role) -> Self {
        Self { access: Access::Role(role), ..self }
    }

    pub fn access(self, access: Access) -> Self {
        match access {
            Access::Instant | Access::Public => {
                Self { access, arguments: Vec::new(), ignores_other_arguments: true, ..self }
            }
            _ => Self { access, ..self },
        }
    }

    pub fn takes(mut self, arguments: impl IntoIterator<Item = Argument>) -> Self {
        self.arguments.extend(arguments);
        self
    }

    pub fn body(self, body: Content) -> Self {
        Self { body: Some(body), ..self }
    }
}

pub const VALUE_CHAIN: Argument =
    Argument::integer("value_chain", "The value chain. A token implies its own, and reaches no other.");

pub enum Reply {
    Now(Response),
    /// A wait that needs no thread and counts against no limit but that on connections.
    Later(Pin<Box<dyn Future<Output = Result<Response>> + Send>>),
}

pub fn json_response(value: &impl Serialize) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], serde_json::to_vec(value).expect("forms are plain data"))
        .into_response()
}

impl Reply {
    pub fn json(value: impl Serialize) -> Result<Self> {
        Ok(Self::Now(json_response(&value)))
    }

    pub fn list<T: Serialize>(name: &str, items: impl IntoIterator<Item = T>) -> Result<Self> {
        Self::json(std::collections::BTreeMap::from([(name, items.into_iter().collect::<Vec<_>>())]))
    }

    /// The outcomes of a batch. The status is 207 unless all went well, so that a failure is not overlooked.
    pub fn results(results: Vec<Result<serde_json::Value>>) -> Result<Self> {
        let status = if results.iter().all(Result::is_ok) { StatusCode::OK } else { StatusCode::MULTI_STATUS };
        let form = |result: Result<_>| result.unwrap_or_else(|problem| serde_json::json!({"problem": problem.form()}));
        let results: Vec<_> = results.into_iter().map(form).collect();
        Ok(Self::Now((status, json_response(&serde_json::json!({"results": results}))).into_response()))
    }

    pub fn bytes(media_type: &'static str, bytes: impl Into<axum::body::Body>) -> Result<Self> {
        Ok(Self::Now(([(header::CONTENT_TYPE, media_type)], bytes.into()).into_response()))
    }
}

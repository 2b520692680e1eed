//! A durable message queue whose messages are rewritten by rules.
//!
//! Applications and integrators start from [`Engine`]. Authors of transform libraries need only [`testing`], which
//! builds without the `sqlite` feature.
//!
//! | To | Start from |
//! |---|---|
//! | Send | [`NewMessage`], [`Engine::enqueue`] |
//! | Receive | [`Engine::dequeue`], [`Delivery`] |
//! | Register rules | [`RuleDefinition`], [`Engine::import_rules`] |
//! | Keep rules, resources, types and queue settings together | [`Deployment`], [`Engine::deploy`] |
//! | See what rules would do | [`Engine::explain`], [`Engine::preview`], [`Engine::lint`] |
//! | Follow a document to its end | [`Engine::trace`], [`Engine::search`], [`Engine::expectations`] |
//! | Mend what went wrong | [`MessageFilter`], [`Engine::recover`], [`Engine::replay`] |
//! | Contain a library's crashes | [`Isolation`] |
// Without the queue, much of what it calls goes unused.
#![cfg_attr(not(feature = "sqlite"), allow(dead_code, unused_imports, rustdoc::broken_intra_doc_links))]

#[cfg(feature = "sqlite")]
mod admin;
mod chain;
#[cfg(feature = "sqlite")]
mod chunked;
mod clock;
#[cfg(feature = "sqlite")]
#[doc(hidden)]
pub mod cron;
#[cfg(feature = "sqlite")]
mod deploy;
mod document;
mod envelope;
mod error;
mod failure;
mod file_place;
#[cfg(feature = "http")]
#[doc(hidden)]
pub mod http;
#[cfg(feature = "sqlite")]
mod insight;
mod limits;
mod model;
mod new_message;
mod plugins;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod process;
#[cfg(feature = "sqlite")]
mod queue;
mod resources;
mod rules;
mod runner;
mod services;
#[cfg(feature = "sqlite")]
mod store;
mod stream;
pub mod testing;
#[cfg(feature = "tls")]
mod tls;
mod types;
#[doc(hidden)]
pub mod variables;
mod workers;

#[cfg(feature = "sqlite")]
pub use admin::{ImportOptions, ImportReport, NodeRegistration, RuleConflict};
pub use chain::ChainLink;
pub use chrono;
#[cfg(feature = "sqlite")]
pub use chunked::{Chunk, ChunkEvent, ChunkedBuilder, ChunkedMessage, Publication};
#[cfg(feature = "sqlite")]
pub use deploy::DeploymentReport;
pub use envelope::{Envelope, QueueName, RoutingKeys, Source};
pub use error::{Error, Result};
pub use failure::{Failure, FailureKind};
pub use file_place::FilePlace;
#[cfg(feature = "sqlite")]
pub use insight::Preview;
#[cfg(feature = "sqlite")]
#[doc(hidden)]
pub use insight::{Forwarding, Hop};
pub use message_transform_api::{
    Description, Example, Key, Level, Library, OptionDescription, Severity, Stage, Status,
};
pub use model::{AccessToken, ConnectorInfo, ConnectorState, Direction, Grant, ResourceRevision, Role};
pub use model::{
    AuditEntry, Enqueued, Event, LeaseToken, MessageDetails, MessageFilter, MessageOutcome, MessageSummary, NodeInfo,
    QueueInfo, QueueSettings, QueuedMessage, RuleAction, RuleRevision, State, SubmissionDetails, SubmissionOutcome,
    SubmissionSummary,
};
pub use model::{BatchInfo, Expectation, ExpectationFilter, ExpectationState, Search, Trace, TraceEntry};
#[doc(hidden)]
pub use model::{ConnectorRecord, Pick, Refund, SourceLease};
pub use model::{DeployOptions, Deployment, DeploymentChange, DeploymentRecord, Evidence};
pub use model::{
    Difference, Effect, Explanation, Fate, Finding, FindingKind, Mismatch, Miss, Prediction, Remedy, Repeats,
    ReplayOptions, ReplayPlan, Replayed, Slip, StepTally, StepTrace, Stop, StreamTrace,
};
pub use new_message::NewMessage;
pub use plugins::{ClassInfo, LibraryInfo};
#[cfg(feature = "sqlite")]
pub use queue::{Batch, Delivery, Engine, EngineBuilder, KeptLeases, RuleRun, Setback, Verdict};
#[cfg(feature = "sqlite")]
#[doc(hidden)]
pub use queue::{PreparedEnqueue, SourceItem};
pub use rules::{Rule, RuleDefinition};
pub use services::{Service, ServiceDeclaration};
#[doc(hidden)]
pub use services::{ServiceConnection, ServiceError, StandIn};
pub use stream::{LogLine, OutputMessage};
#[cfg(fuzzing)]
pub use workers::fuzz_frames;
pub use workers::{Isolation, run_worker_if_asked};

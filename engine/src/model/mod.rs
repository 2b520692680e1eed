//! The plain data types that the queue's callers and its store share.

mod access;
mod connector;
mod deployment;
mod exchange;
mod explanation;
mod filter;
mod history;
mod message;
mod node;
mod queue;
mod recovery;
mod resource;
mod state;
mod token;

pub use access::{AccessToken, Grant, Role};
pub use connector::{ConnectorInfo, ConnectorRecord, ConnectorState, Direction, Pick, Refund, SourceLease};
pub use deployment::{DeployOptions, Deployment, DeploymentChange, DeploymentRecord};
pub use exchange::{BatchInfo, Expectation, ExpectationFilter, ExpectationState, Search, Trace, TraceEntry};
pub use explanation::{Difference, Effect, Explanation, Fate, Finding, FindingKind, Mismatch, Miss, Prediction, Slip};
pub use explanation::{StepTally, StepTrace, Stop, StreamTrace};
pub use filter::MessageFilter;
pub use history::{RuleAction, RuleRevision};
pub use message::{AuditEntry, Enqueued, Evidence, MessageDetails, MessageSummary, QueuedMessage};
pub use message::{SubmissionDetails, SubmissionSummary};
pub use node::NodeInfo;
pub use queue::{QueueInfo, QueueSettings};
pub use recovery::{Remedy, Repeats, ReplayOptions, ReplayPlan, Replayed};
pub use resource::ResourceRevision;
pub use state::{Event, MessageOutcome, State, SubmissionOutcome};
pub use token::LeaseToken;

//! The engine and a message's way through it: enqueue, dequeue, delivery and leases.
//!
//! It asks the runner for a chain, has it run that chain, and hands the result to the store. `admin` and `insight` add
//! the rest of [`Engine`]'s methods.

mod batches;
mod builder;
mod connectors;
mod delivery;
mod dequeue;
mod enqueue;
mod holds;
mod leases;
mod maintenance;
mod observe;

use std::sync::Arc;

pub use builder::EngineBuilder;
pub use connectors::SourceItem;
pub(crate) use delivery::idempotency_key;
pub use delivery::{Batch, Delivery, Setback, Verdict};
pub use enqueue::PreparedEnqueue;
pub(crate) use enqueue::order_key;
use holds::HoldReviews;
pub(crate) use holds::{Obstacle, require_of_outputs};
pub use leases::KeptLeases;
use leases::LeaseRenewer;
use maintenance::Maintenance;
use observe::Observer;
pub use observe::RuleRun;
use parking_lot::{Mutex, RwLock};

use crate::resources::Resources;
use crate::runner::{Plan, Runner};
use crate::store::{Actor, Store};
use crate::{LogLine, Result};

/// A handle on one database, with the libraries that its rules run. Clones are cheap, and threads can share it.
///
/// ```
/// use message_transform::{Engine, NewMessage};
///
/// # fn main() -> message_transform::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// let engine = Engine::builder(folder.path().join("orders.db")).open()?;
/// engine.enqueue(NewMessage::new("inbox/Orders", r#"{"net":12.50}"#).inbound_interface("Order", "1.0"))?;
/// while let Some(delivery) = engine.dequeue("inbox/Orders")? {
///     assert_eq!(delivery.messages()[0].payload(), br#"{"net":12.50}"#);
///     delivery.ack()?;
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Engine {
    pub(crate) inner: Arc<Inner>,
    pub(crate) actor: Actor,
}

pub(crate) struct Inner {
    renewer: LeaseRenewer,
    pub store: Arc<Store>,
    pub runner: Runner,
    pub salt: i64,
    /// The plan in force, and the generation of the rules that it was made from.
    plan: RwLock<Option<(i64, Arc<Plan>)>>,
    /// Held while a new plan is made, so that concurrent callers do not each make one.
    planning: Mutex<()>,
    reviews: HoldReviews,
    maintenance: Maintenance,
    pub observer: Option<Observer>,
    /// What the nodes of this engine last reported, by their id.
    pub own_connectors: parking_lot::Mutex<std::collections::BTreeMap<i64, Vec<crate::ConnectorInfo>>>,
    pub forwarding: RwLock<Option<Arc<dyn crate::Forwarding>>>,
}

impl Engine {
    /// A handle that records `actor`, such as `user alice`, with its remedies and its changes to rules and resources.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = message_transform::Engine::builder(folder.path().join("orders.db")).open()?;
    /// engine.acting_as("user alice").set_resource(1, "items.csv", "code,sku")?;
    /// assert_eq!(engine.resource_history(1, None)?[0].actor.as_deref(), Some("user alice"));
    /// # Ok::<(), message_transform::Error>(())
    /// ```
    #[must_use]
    pub fn acting_as(&self, actor: &str) -> Self {
        Self { inner: self.inner.clone(), actor: Some(actor.replace(char::is_control, " ").into()) }
    }

    pub(crate) fn limits(&self) -> &crate::limits::Limits {
        &self.inner.runner.limits
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}

impl Inner {
    /// The plan for the rules as they are stored now.
    pub fn plan(&self) -> Result<Arc<Plan>> {
        self.plan_for(self.store.generation()?)
    }

    /// The last plan and its generation. The rules may have changed since.
    fn last_plan(&self) -> Option<(i64, Arc<Plan>)> {
        self.plan.read().clone()
    }

    fn plan_for(&self, generation: i64) -> Result<Arc<Plan>> {
        let current = || {
            let (catalog, plan) = (self.runner.catalog(), self.plan.read());
            let fits = |(made_from, plan): &&(i64, Arc<Plan>)| {
                *made_from == generation && Arc::ptr_eq(&plan.catalog, &catalog)
            };
            plan.as_ref().filter(fits).map(|(_, plan)| plan.clone())
        };
        if let Some(plan) = current() {
            return Ok(plan);
        }
        let _planning = self.planning.lock();
        if let Some(plan) = current() {
            return Ok(plan);
        }
        let book = self.store.rule_book()?;
        let rules = book.rules.into_iter().map(Arc::new).collect();
        let resources = Resources::saved(book.resources, self.store.clone());
        let mut plan = Plan::new(rules, book.types, resources, self.runner.catalog());
        if let Some((_, earlier)) = &*self.plan.read() {
            plan.inherit(earlier);
        }
        let plan = Arc::new(plan);
        *self.plan.write() = Some((book.generation, plan.clone()));
        Ok(plan)
    }
}

/// A stream's log as it is stored.
pub(crate) fn log_text(log: &[LogLine]) -> Option<String> {
    (!log.is_empty()).then(|| serde_json::to_string(log).expect("log lines are plain data"))
}

//! The HTTP requests that connectors answer. The program's server passes them on.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;

use message_transform::{Engine, QueueName};
use parking_lot::RwLock;

/// A request, or what follows the status line of the answer to one.
#[derive(Clone, Default)]
pub struct Post {
    /// Names and values, in order.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

/// A connector's part in answering the requests to one path.
pub trait Endpoint: Send + Sync {
    /// Such as `/as2`.
    fn path(&self) -> &str;

    /// Whether the request is meant for this connector.
    fn claims(&self, request: &Post) -> bool;

    /// Gives the status and the answer, and may block. The first endpoint of a path also gets what none claims.
    fn answer(&self, engine: &Engine, request: &Post) -> (u16, Post);

    /// With a queue, it takes requests for an upgrade from those whom the server lets produce to that queue. Without
    /// one, it takes POSTs and authenticates them itself.
    fn queue(&self) -> Option<&QueueName> {
        None
    }

    /// Has the connection after an answer of 101, on a thread of its own.
    fn converse(&self, _connection: &mut dyn Duplex, _caller: &Caller) {}
}

/// A connection. A read gives `TimedOut` or `WouldBlock` after a moment without bytes.
pub trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

/// Who has an upgraded connection.
pub struct Caller<'a> {
    /// Our end.
    pub local: SocketAddr,
    /// Theirs.
    pub remote: SocketAddr,
    /// The sender that their token is pinned to.
    pub sender: Option<String>,
    /// Whether their token still holds.
    pub is_admitted: &'a dyn Fn() -> bool,
}

/// Those of the connectors that a [`Runtime`](crate::Runtime) has loaded. Clones follow each load.
#[derive(Clone, Default)]
pub struct Endpoints(pub(crate) Arc<RwLock<Option<Loaded>>>);

type Loaded = Vec<Arc<dyn Endpoint>>;

impl Endpoints {
    /// The one that takes upgrades at a path.
    pub fn for_upgrade(&self, path: &str) -> Option<Arc<dyn Endpoint>> {
        self.0.read().iter().flatten().find(|endpoint| endpoint.path() == path && endpoint.queue().is_some()).cloned()
    }

    /// None if no connector serves the path.
    pub fn answer(&self, engine: &Engine, path: &str, request: &Post) -> Option<(u16, Post)> {
        // Before the first load, a 404 would make a partner give up.
        let Some(loaded) = self.0.read().clone() else { return Some((503, Post::default())) };
        let of_path: Vec<_> = loaded.into_iter().filter(|endpoint| endpoint.path() == path).collect();
        Some(of_path.iter().find(|endpoint| endpoint.claims(request)).or(of_path.first())?.answer(engine, request))
    }
}

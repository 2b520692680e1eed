//! The HTTP requests that connectors answer. The program's server passes them on.

use std::sync::Arc;

use message_transform::Engine;
use parking_lot::RwLock;

/// A POST, or what follows the status line of the answer to one.
#[derive(Clone, Default)]
pub struct Post {
    /// Names and values, in order.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

/// A connector's part in answering the requests to one path. It authenticates them itself.
pub trait Endpoint: Send + Sync {
    /// Such as `/as2`.
    fn path(&self) -> &str;

    /// Whether the request is meant for this connector.
    fn claims(&self, request: &Post) -> bool;

    /// Gives the status and the answer, and may block. The first endpoint of a path also gets what none claims.
    fn answer(&self, engine: &Engine, request: &Post) -> (u16, Post);
}

/// Those of the connectors that a [`Runtime`](crate::Runtime) has loaded. Clones follow each load.
#[derive(Clone, Default)]
pub struct Endpoints(pub(crate) Arc<RwLock<Option<Loaded>>>);

type Loaded = Vec<Arc<dyn Endpoint>>;

impl Endpoints {
    /// None if no connector serves the path.
    pub fn answer(&self, engine: &Engine, path: &str, request: &Post) -> Option<(u16, Post)> {
        // Before the first load, a 404 would make a partner give up.
        let Some(loaded) = self.0.read().clone() else { return Some((503, Post::default())) };
        let of_path: Vec<_> = loaded.into_iter().filter(|endpoint| endpoint.path() == path).collect();
        Some(of_path.iter().find(|endpoint| endpoint.claims(request)).or(of_path.first())?.answer(engine, request))
    }
}

//! What the handlers of all requests share.

use std::sync::Arc;

use parking_lot::Mutex;

use super::guard::Guard;
use super::long_poll::LongPolls;
use crate::serve::node::Node;

pub struct ServerState {
    pub node: Arc<Node>,
    pub long_polls: LongPolls,
    pub guard: Guard,
    /// Held from reading a rule to saving it, so that of two edits neither undoes the other.
    pub editing: Mutex<()>,
}

impl ServerState {
    pub fn new(node: Arc<Node>, is_local: bool) -> Self {
        Self { node, long_polls: LongPolls::default(), guard: Guard::new(is_local), editing: Mutex::default() }
    }
}

//! The messages within a stream, and the checked handles by which classes reach them.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;

use super::lineage::Lineage;
use super::rematch::Way;
use crate::Envelope;
use crate::document::{Cost, Document, NodeId, ROOT, Tree};
use crate::failure::Fault;

/// The upper half of a handle. It differs between uses of one slot, and between streams.
fn fresh_serial() -> u32 {
    thread_local!(static LAST: Cell<u32> = Cell::new(fastrand::u32(..)));
    LAST.with(|last| {
        last.set(last.get().checked_add(1).unwrap_or(1));
        last.get()
    })
}

fn join(serial: u32, index: u32) -> u64 {
    u64::from(serial) << 32 | u64::from(index)
}

fn split(handle: u64) -> (u32, u32) {
    ((handle >> 32) as u32, handle as u32)
}

#[derive(Clone)]
pub(super) struct Message {
    pub envelope: Arc<Envelope>,
    pub document: Document,
    pub lineage: Rc<Lineage>,
    pub way: Way,
    /// Its class commits manually and has not yet done so.
    pub owes_commit: bool,
    /// The serial in the handles of its nodes.
    node_serial: u32,
}

impl Message {
    pub fn new(envelope: Arc<Envelope>, document: Document, lineage: Rc<Lineage>, way: Way) -> Box<Self> {
        Box::new(Self { envelope, document, lineage, way, owes_commit: false, node_serial: fresh_serial() })
    }

    /// The document, for a change that replaces all of it.
    pub fn replace_document(&mut self) -> &mut Document {
        self.node_serial = fresh_serial();
        &mut self.document
    }

    pub fn node_handles(&self) -> impl Fn(NodeId) -> u64 + use<> {
        let serial = self.node_serial;
        move |node| join(serial, node)
    }

    pub fn is_root(&self, node: u64) -> bool {
        node == 0 || split(node) == (self.node_serial, ROOT)
    }

    /// The tree, and the node that a handle stands for. 0 is the root.
    pub fn resolve(&mut self, node: u64) -> Result<(&mut Tree, NodeId), Fault> {
        let tree = self.document.tree()?;
        let (serial, id) = split(node);
        if node != 0 && (serial != self.node_serial || !tree.holds(id)) {
            return Err(Fault::invalid("the node handle is wrong or stale"));
        }
        Ok((tree, id))
    }
}

struct Slot {
    serial: u32,
    /// The position in the chain of the only rule that may use the handle.
    owner: usize,
    message: Option<Box<Message>>,
}

#[derive(Default)]
pub(super) struct Messages {
    slots: SmallVec<[Slot; 1]>,
    free: SmallVec<[u32; 4]>,
    /// The cost of the messages that have been emitted or discarded.
    pub cost: Cost,
}

impl Messages {
    pub fn insert(&mut self, owner: usize, message: Box<Message>) -> u64 {
        let slot = Slot { serial: fresh_serial(), owner, message: Some(message) };
        let serial = slot.serial;
        let index = self.free.pop().unwrap_or(self.slots.len() as u32);
        match self.slots.get_mut(index as usize) {
            Some(free) => *free = slot,
            None => self.slots.push(slot),
        }
        join(serial, index)
    }

    fn slot(&mut self, owner: usize, handle: u64) -> Option<&mut Option<Box<Message>>> {
        let (serial, index) = split(handle);
        let slot = self.slots.get_mut(index as usize)?;
        (slot.serial == serial && slot.owner == owner).then_some(&mut slot.message)
    }

    pub fn find(&mut self, owner: usize, handle: u64) -> Option<&mut Message> {
        self.slot(owner, handle)?.as_deref_mut()
    }

    pub fn get(&mut self, owner: usize, handle: u64) -> Result<&mut Message, Fault> {
        self.find(owner, handle).ok_or_else(stale)
    }

    pub fn remove(&mut self, owner: usize, handle: u64) -> Option<Box<Message>> {
        let message = self.slot(owner, handle)?.take()?;
        self.free.push(split(handle).1);
        Some(message)
    }

    pub fn take(&mut self, owner: usize, handle: u64) -> Result<Box<Message>, Fault> {
        self.remove(owner, handle).ok_or_else(stale)
    }
}

fn stale() -> Fault {
    Fault::invalid("the message handle is wrong or stale: it was emitted, taken or discarded, or is another rule's")
}

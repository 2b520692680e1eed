//! Wakes the consumers of this process that wait for a queue.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::QueueName;

/// Queues share 32 channels, so that a set of them is one number and a message wakes few consumers in vain.
#[derive(Default)]
pub(crate) struct QueueNotifier([Channel; 32]);

#[derive(Default)]
struct Channel {
    count: Mutex<u64>,
    changed: Condvar,
}

impl QueueNotifier {
    pub const ALL: u32 = u32::MAX;

    /// The bit of a queue's channel. It is the same in every process.
    pub fn of(queue: &QueueName) -> u32 {
        1 << (queue.name.bytes().fold(queue.value_chain as u8, u8::wrapping_add) % 32)
    }

    pub fn notify(&self, wake_mask: u32) {
        for (_, channel) in self.0.iter().enumerate().filter(|(at, _)| wake_mask & (1 << at) != 0) {
            *channel.count.lock() += 1;
            channel.changed.notify_all();
        }
    }

    /// Call this before looking at the queue, so that a notification between the look and the wait is not missed.
    pub fn listen(&self, queue: &QueueName) -> Listener<'_> {
        let channel = &self.0[Self::of(queue).trailing_zeros() as usize];
        Listener { channel, seen: *channel.count.lock() }
    }
}

pub(crate) struct Listener<'a> {
    channel: &'a Channel,
    seen: u64,
}

impl Listener<'_> {
    pub fn wait(self, at_most: Duration) {
        self.channel.changed.wait_while_for(&mut self.channel.count.lock(), |count| *count == self.seen, at_most);
    }
}

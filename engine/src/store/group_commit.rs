//! Group commit: where there is only one writer at a time, one of the concurrent callers writes for all of them.

use std::sync::mpsc::{SyncSender, sync_channel};

use parking_lot::Mutex;

pub(super) struct GroupCommit<Work, Answer> {
    waiters: Mutex<Waiters<Work, Answer>>,
}

struct Waiters<Work, Answer> {
    waiting: Vec<(Work, SyncSender<Signal<Answer>>)>,
    has_leader: bool,
}

enum Signal<Answer> {
    Lead,
    Done(Answer),
}

/// Hands leadership to the next waiter, even if this one panics.
struct Leadership<'a, Work, Answer>(&'a Mutex<Waiters<Work, Answer>>);

impl<Work, Answer> Drop for Leadership<'_, Work, Answer> {
    fn drop(&mut self) {
        let mut waiters = self.0.lock();
        waiters.has_leader = waiters.waiting.first().is_some_and(|(_, next)| next.send(Signal::Lead).is_ok());
    }
}

impl<Work, Answer> GroupCommit<Work, Answer> {
    pub fn new() -> Self {
        Self { waiters: Mutex::new(Waiters { waiting: Vec::new(), has_leader: false }) }
    }

    /// Queues the work. One caller passes all queued work to its `commit`, oldest first, and each gets its own result.
    /// None if that caller panicked.
    pub fn submit(&self, work: Work, commit: impl FnOnce(Vec<Work>) -> Vec<Answer>) -> Option<Answer> {
        let (sender, receiver) = sync_channel(1);
        let mut waiters = self.waiters.lock();
        waiters.waiting.push((work, sender));
        let has_to_wait = std::mem::replace(&mut waiters.has_leader, true);
        drop(waiters);
        if has_to_wait && let Signal::Done(answer) = receiver.recv().ok()? {
            return Some(answer);
        }
        let leadership = Leadership(&self.waiters);
        let (batch, callers): (Vec<_>, Vec<_>) = std::mem::take(&mut self.waiters.lock().waiting).into_iter().unzip();
        let mut answers = callers.into_iter().zip(commit(batch));
        drop(leadership);
        // The leader is the caller that has waited longest.
        let own = answers.next().map(|(_, answer)| answer);
        answers.for_each(|(caller, answer)| drop(caller.send(Signal::Done(answer))));
        own
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn until_waiting(group_commit: &GroupCommit<u32, u32>, count: usize) {
        while group_commit.waiters.lock().waiting.len() < count {
            thread::yield_now();
        }
    }

    /// Three callers come in turn while a fourth leads. Gives the answer of each of the three, or Err if it panics.
    fn behind_a_leader(
        group_commit: &GroupCommit<u32, u32>,
        commit: fn(Vec<u32>) -> Vec<u32>,
    ) -> Vec<Result<Option<u32>, ()>> {
        thread::scope(|scope| {
            let mut callers = Vec::new();
            group_commit.submit(0, |batch| {
                for work in 1..=3 {
                    callers.push(scope.spawn(move || group_commit.submit(work, commit)));
                    until_waiting(group_commit, work as usize);
                }
                batch
            });
            callers.into_iter().map(|caller| caller.join().map_err(drop)).collect()
        })
    }

    #[test]
    fn waiters_share_a_batch_and_each_gets_its_own_answer() {
        let answers = behind_a_leader(&GroupCommit::new(), |batch| {
            batch.iter().map(|work| work * 10 + batch.len() as u32).collect()
        });
        assert_eq!(answers, [Ok(Some(13)), Ok(Some(23)), Ok(Some(33))]);
    }

    #[test]
    fn a_panic_strands_nobody() {
        let group_commit = GroupCommit::new();
        assert_eq!(behind_a_leader(&group_commit, |_| panic!("a fault")), [Err(()), Ok(None), Ok(None)]);
        assert_eq!(group_commit.submit(7, |batch| batch), Some(7));
    }
}

//! Keeps an eye on files that were moved while a writer may still have had them open.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::stamp::Stamp;

/// How long a writer may pause, and still have its late bytes noticed.
pub const WATCH_FOR: Duration = Duration::from_secs(3600);
const MOST_WATCHED: usize = 100_000;

/// A file in `done` or `error`.
pub struct Moved {
    pub path: PathBuf,
    /// As it was enqueued.
    pub stamp: Stamp,
    pub submission: Option<i64>,
}

struct Watch {
    file: Moved,
    since: Instant,
    next_look: Instant,
}

#[derive(Default)]
pub struct LateWrites(Vec<Watch>);

/// Each look comes after twice the time so far, so a file costs about a dozen.
pub fn next_look(age: Duration) -> Instant {
    Instant::now() + age.clamp(Duration::from_millis(250), Duration::from_secs(600))
}

impl LateWrites {
    pub fn watch(&mut self, file: Moved) {
        if self.0.len() >= MOST_WATCHED {
            self.0.drain(..MOST_WATCHED / 10);
        }
        self.0.push(Watch { file, since: Instant::now(), next_look: next_look(Duration::ZERO) });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The files that have grown since the last call.
    pub fn take_grown(&mut self) -> Vec<Moved> {
        let now = Instant::now();
        let has_grown = |watch: &mut Watch| {
            watch.file.path.symlink_metadata().is_ok_and(|found| Stamp::of(&found).has_outgrown(watch.file.stamp))
        };
        let grown =
            self.0.extract_if(.., |watch| watch.next_look <= now && has_grown(watch)).map(|it| it.file).collect();
        self.0.retain_mut(|watch| {
            let is_due = watch.next_look <= now;
            if is_due {
                watch.next_look = next_look(watch.since.elapsed());
            }
            !is_due || watch.since.elapsed() < WATCH_FOR
        });
        grown
    }
}

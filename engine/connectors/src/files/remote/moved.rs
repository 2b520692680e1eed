//! Looks again at files that were put away. A sender that had only paused goes on writing to the moved file.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{FileStore, Result, unless_missing};

/// How long after the move each look comes, at the earliest.
const LOOKS: [Duration; 4] =
    [Duration::ZERO, Duration::from_secs(10), Duration::from_secs(120), Duration::from_secs(3600)];
/// Each look is a request, so only so many of the newest files get it.
const MOST_WATCHED: usize = 1000;
const REPORT_FOR: Duration = Duration::from_secs(24 * 3600);

struct Moved {
    from: String,
    to: String,
    size: u64,
    at: Instant,
    looks: usize,
}

#[derive(Default)]
pub struct MovedFiles {
    files: VecDeque<Moved>,
    last_grown: Option<(String, Instant)>,
}

impl MovedFiles {
    pub fn watch(&mut self, from: String, to: String, size: u64) {
        if self.files.len() == MOST_WATCHED {
            self.files.pop_front();
        }
        self.files.push_back(Moved { from, to, size, at: Instant::now(), looks: 0 });
    }

    /// Puts each file back that has grown, so that it is taken whole.
    pub fn return_grown(&mut self, store: &mut impl FileStore) -> Result<()> {
        for file in
            self.files.iter_mut().filter(|file| LOOKS.get(file.looks).is_some_and(|wait| file.at.elapsed() >= *wait))
        {
            let grown = unless_missing(store.stat(&file.to))?.filter(|stamp| stamp.size > file.size);
            file.looks += 1;
            if let Some(stamp) = grown {
                let is_back = unless_missing(store.rename(&file.to, &file.from, &stamp))?.is_some();
                let fate = if is_back { "is taken again".to_owned() } else { format!("is whole in {}", file.to) };
                let problem = format!(
                    "only the first {} bytes of {} were taken, since its sender had paused; it {fate}. Raise `settle`",
                    file.size, file.from
                );
                tracing::error!("{problem}");
                (file.looks, self.last_grown) = (LOOKS.len(), Some((problem, Instant::now())));
            }
        }
        self.files.retain(|file| file.looks < LOOKS.len());
        Ok(())
    }

    pub fn problem(&self) -> Option<String> {
        self.last_grown.as_ref().filter(|(_, at)| at.elapsed() < REPORT_FOR).map(|(problem, _)| problem.clone())
    }
}

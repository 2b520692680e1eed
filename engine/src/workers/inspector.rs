//! Reads the classes of libraries in a worker that does nothing else, since merely loading one runs its code.

use std::path::Path;

use super::Workers;
use super::frames::{LibraryPlan, Report, WorkItem};
use super::worker::Worker;
use crate::failure::Fault;
use crate::plugins::Export;
use crate::stream::{Job, LocalIo};

/// Serves one scan of the plug-in folders.
pub(crate) struct Inspector<'a> {
    workers: &'a Workers,
    worker: Option<Worker>,
}

impl<'a> Inspector<'a> {
    pub fn new(workers: &'a Workers) -> Self {
        Self { workers, worker: None }
    }

    pub fn inspect(&mut self, copy: &Path, hash: &str, mut io: LocalIo) -> Result<Vec<Export>, Fault> {
        let Workers { isolation, limits, .. } = self.workers;
        let mut worker = self.worker.take().map_or_else(|| Worker::start(isolation), Ok).map_err(Fault::retry)?;
        worker.send_batch(
            *limits,
            vec![WorkItem::Inspect(LibraryPlan { hash: hash.to_owned(), copy: Some(copy.into()) })],
        );
        let accept = |report| if let Report::Inspected(exports) = report { Some(exports) } else { None };
        let (exports, _) = worker
            .serve_item(self.workers, &Job::default(), &mut io, &|_, _| Some(isolation.timeout), accept)
            // It may have been killed from outside, so the file is tried again later.
            .map_err(|exit| Fault::retry(format!("it crashed on loading: {}", exit.reason)))?;
        self.worker = Some(worker);
        exports.map_err(Fault::failed)
    }
}

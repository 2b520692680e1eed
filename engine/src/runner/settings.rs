//! What a runner is made from. The engine's builder and the test harness both fill it in.

use std::path::PathBuf;
use std::sync::Arc;

use crate::limits::Limits;
use crate::services::Services;
use crate::stream::HOST;
use crate::{Error, Isolation, Library, Result, plugins};

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub limits: Limits,
    pub linked: Vec<Library>,
    pub folders: Vec<PathBuf>,
    pub services: Services,
    /// Absent, all code runs in this process.
    pub isolation: Option<Isolation>,
}

impl Settings {
    pub(super) fn check(&self) -> Result<()> {
        let within = |what: &str, value: usize, ceiling: usize| match value {
            1.. if value <= ceiling => Ok(()),
            _ => Err(Error::Invalid(format!("the {what} limit must be from 1 to {ceiling}"))),
        };
        within("payload", self.limits.max_payload, Limits::PAYLOAD_CEILING)?;
        within("nesting", self.limits.max_depth, Limits::DEPTH_CEILING)
    }

    pub(super) fn linked_libraries(&self) -> Result<Vec<Arc<plugins::Library>>> {
        let link = |library: &Library| {
            let name = library.name().to_owned();
            let exports = plugins::link(library, &HOST).map_err(|why| Error::Invalid(format!("{name}: {why}")))?;
            Ok(Arc::new(plugins::Library { hash: plugins::linked_hash(library), name, copy: None, exports }))
        };
        self.linked.iter().map(link).collect()
    }
}

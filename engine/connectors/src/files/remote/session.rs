//! Keeps one connection to a server, and replaces it when it has broken.

use std::time::{Duration, Instant};

use super::{Error, Result};

/// A connection that has been idle for so long is tested before it is used, since servers close those.
const TEST_AFTER: Duration = Duration::from_secs(2);

/// A connection that is logged in.
pub trait Session: Sized {
    type Server;

    fn open(server: &mut Self::Server) -> Result<Self>;
    fn is_alive(&mut self) -> bool;
}

pub struct Reconnecting<S: Session> {
    pub server: S::Server,
    /// With the time of its last use.
    session: Option<(S, Instant)>,
}

impl<S: Session> Reconnecting<S> {
    pub fn new(server: S::Server) -> Self {
        Self { server, session: None }
    }

    pub fn with<T>(&mut self, work: impl FnOnce(&mut S) -> Result<T>) -> Result<T> {
        let kept = self.session.take();
        let kept =
            kept.and_then(|(mut session, used)| (used.elapsed() < TEST_AFTER || session.is_alive()).then_some(session));
        let mut session = kept.map_or_else(|| S::open(&mut self.server), Ok)?;
        let result = work(&mut session);
        if !matches!(result, Err(Error::Down(_))) {
            self.session = Some((session, Instant::now()));
        }
        result
    }
}

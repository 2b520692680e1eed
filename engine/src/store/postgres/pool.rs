//! A bounded number of connections, opened as they are needed.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::connection::Connection;
use super::site::Site;
use crate::{Error, Result};

const MAX_WAIT: Duration = Duration::from_secs(120);
const MAX_IDLE: Duration = Duration::from_secs(60);

pub(super) struct Pool {
    site: Arc<Site>,
    stock: Mutex<Stock>,
    returned: Condvar,
}

#[derive(Default)]
struct Stock {
    /// Each with when it came back, the latest last.
    idle: Vec<(Instant, Connection)>,
    lent: usize,
}

/// A connection that goes back when dropped, unless it is in a transaction.
pub(super) struct Loan<'a> {
    pool: &'a Pool,
    connection: Option<Connection>,
}

impl Pool {
    pub fn new(site: Arc<Site>) -> Self {
        Self { site, stock: Mutex::default(), returned: Condvar::new() }
    }

    pub fn take(&self) -> Result<Loan<'_>> {
        let (mut stock, size) = (self.stock.lock(), self.site.server.pool_size);
        self.returned.wait_while_for(&mut stock, |stock| stock.lent >= size, MAX_WAIT);
        if stock.lent >= size {
            let reason = format!("{}: all {size} connections stayed busy for {MAX_WAIT:?}", self.site.name);
            return Err(Error::System { reason, retryable: true });
        }
        stock.lent += 1;
        let mut loan = Loan { pool: self, connection: stock.idle.pop().map(|(_, connection)| connection) };
        stock.idle.retain(|(since, _)| since.elapsed() < MAX_IDLE);
        drop(stock);
        loan.connection.iter_mut().try_for_each(|connection| connection.reactor.suit_caller())?;
        if !loan.connection.as_mut().is_some_and(Connection::is_open) {
            loan.connection = None;
            loan.connection = Some(Connection::open(&self.site)?);
        }
        Ok(loan)
    }

    pub fn close_idle(&self) {
        self.stock.lock().idle.clear();
    }
}

impl Deref for Loan<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("a loan has a connection")
    }
}

impl DerefMut for Loan<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("a loan has a connection")
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let sound = self.connection.take().filter(|connection| !connection.in_transaction);
        let mut stock = self.pool.stock.lock();
        stock.idle.extend(sound.map(|connection| (Instant::now(), connection)));
        stock.lent -= 1;
        self.pool.returned.notify_one();
    }
}

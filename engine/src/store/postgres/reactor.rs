//! Lets blocking callers use the asynchronous client, which unlike the blocking one can send statements ahead.
//!
//! A caller watches its connection's socket itself, which spares a switch of threads for every answer. Tokio forbids
//! that on a thread of the application's own runtime, so for such callers a thread of the reactor's does it.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{JoinHandle, Thread};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

use crate::{Error, Result};

pub(super) struct Reactor {
    /// Absent only while it is dropped.
    runtime: Option<Arc<Runtime>>,
    /// Dropping the sender stops the thread.
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

fn refuse(error: std::io::Error) -> Error {
    Error::io("start the PostgreSQL client", error)
}

impl Reactor {
    pub fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_io().enable_time().build().map_err(refuse)?;
        Ok(Self { runtime: Some(Arc::new(runtime)), thread: None })
    }

    fn runtime(&self) -> &Arc<Runtime> {
        self.runtime.as_ref().expect("it is not being dropped")
    }

    pub fn handle(&self) -> &Handle {
        self.runtime().handle()
    }

    /// From now on it watches its sockets and runs its tasks unasked.
    pub fn start_thread(&mut self) -> Result<()> {
        if self.thread.is_none() {
            let ((stop, stopped), runtime) = (oneshot::channel::<()>(), self.runtime().clone());
            let run = move || _ = runtime.block_on(stopped);
            let thread = std::thread::Builder::new().name("msgt-postgres".into()).spawn(run).map_err(refuse)?;
            self.thread = Some((stop, thread));
        }
        Ok(())
    }

    /// Each caller does this before `block_on`.
    pub fn suit_caller(&mut self) -> Result<()> {
        if Handle::try_current().is_ok() { self.start_thread() } else { Ok(()) }
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        // Within a task of the application's, tokio would otherwise wait for that task to yield.
        let mut future = pin!(tokio::task::coop::unconstrained(future));
        if self.thread.is_none() {
            return self.runtime().block_on(future);
        }
        let (_current, waker) = (self.handle().enter(), Waker::from(Arc::new(Unpark(std::thread::current()))));
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(value) => return value,
                Poll::Pending => std::thread::park(),
            }
        }
    }

    /// Takes note of what has happened on its sockets since it last watched them, without waiting.
    pub fn catch_up(&self) {
        if self.thread.is_none() {
            self.runtime().block_on(tokio::task::yield_now());
        }
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
        // A look-up of a host name may still be waiting.
        if let Some(runtime) = self.runtime.take().and_then(Arc::into_inner) {
            runtime.shutdown_background();
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

//! Starts one worker process, exchanges frames with it, and stops it.

use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::frames::{Answer, Decoder, Encoder, RELEASE, Report};
use super::serve::FLAG;
use super::shared_memory::{Progress, SharedMemory};
use super::watchdog::{SAMPLE_EVERY, Watchdog, WorkerExit};
use super::{Isolation, system};

/// How long a worker may take over work that belongs to no rule, such as starting.
pub(super) const OVERHEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// How long classes have to release what they hold when their worker is no longer needed.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Process {
    child: Child,
    socket: UnixStream,
    shared: SharedMemory,
    encoder: Encoder,
    decoder: Decoder,
    /// How many bytes have been read from the socket.
    received: u64,
    pub watchdog: Watchdog,
    exit: Option<WorkerExit>,
}

impl Process {
    pub fn start(isolation: &Isolation) -> Result<Self, String> {
        let program = isolation.executable.as_ref().map_or("this program".into(), |path| path.to_string_lossy());
        let refuse = |why: &dyn std::fmt::Display| format!("no worker can be started from {program}: {why}");
        let mut process = Self::spawn(isolation).map_err(|error| refuse(&error))?;
        match process.receive(&|_| OVERHEAD_TIMEOUT) {
            Ok(Report::Ready(release)) if release == RELEASE => Ok(process),
            Ok(Report::Ready(release)) => Err(refuse(&format!("it is of release {release}, and this is {RELEASE}"))),
            Ok(_) => Err(refuse(&process.garbled().reason)),
            Err(exit) => Err(refuse(&format!("{}; does its `main` begin with `run_worker_if_asked`?", exit.reason))),
        }
    }

    fn spawn(isolation: &Isolation) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let (shared, memory) = SharedMemory::create()?;
        socket.set_read_timeout(Some(SAMPLE_EVERY))?;
        socket.set_write_timeout(Some(OVERHEAD_TIMEOUT))?;
        let mut command =
            isolation.executable.as_ref().map_or_else(system::this_program, |path| Ok(Command::new(path)))?;
        // In a group of its own, Ctrl-C does not reach it, and what it starts can be ended with it.
        let child = command.arg(FLAG).stdin(OwnedFd::from(theirs)).stdout(memory).process_group(0).spawn()?;
        let encoder = Encoder::default();
        let decoder = Decoder::default();
        let watchdog = Watchdog::new(isolation.max_memory);
        Ok(Self { child, socket, shared, encoder, decoder, received: 0, watchdog, exit: None })
    }

    pub fn is_alive(&self) -> bool {
        self.exit.is_none()
    }

    pub fn is_reusable(&mut self) -> bool {
        self.is_alive() && !self.watchdog.should_be_replaced(|| system::resident_bytes(&self.child).unwrap_or(0))
    }

    /// Works out and sends the answer that the worker waits for. The time counts against its rule, or a loop of slow
    /// calls would never end. A call that has begun is always answered, and one that comes after the deadline never is.
    pub fn answer<T: Serialize>(&mut self, allowed: &dyn Fn(Progress) -> Duration, work: impl FnOnce() -> Answer<T>) {
        let progress = self.shared.progress();
        let started = Instant::now();
        if let Err(cause) = self.watchdog.check_time(progress, allowed(progress)) {
            self.stop(Some(cause));
        } else if self.is_alive() {
            let answer = self.watchdog.without_charge(work);
            self.watchdog.charge(progress, started.elapsed());
            self.send(&answer);
        }
    }

    /// If this fails, `receive` says why.
    pub fn send(&mut self, frame: &impl Serialize) {
        if self.is_alive() && self.encoder.write(frame, |bytes| (&self.socket).write_all(bytes)).is_err() {
            self.stop(None);
        }
    }

    /// Waits for the next report, within the time `allowed`. A dead worker's last reports come before its exit.
    pub fn receive(&mut self, allowed: &dyn Fn(Progress) -> Duration) -> Result<Report, WorkerExit> {
        loop {
            match (self.decoder.next(), &self.exit) {
                (Ok(Some(report)), _) => return Ok(report),
                (Ok(None), None) => self.wait(allowed),
                (Ok(None), Some(exit)) => return Err(exit.clone()),
                (Err(_), _) => return Err(self.garbled()),
            }
        }
    }

    fn read(&mut self) -> io::Result<usize> {
        self.decoder.fill(&self.socket).inspect(|count| self.received += *count as u64)
    }

    /// Reads once, and says whether more may come.
    fn listen(&mut self) -> bool {
        match self.read() {
            Ok(count) => count > 0,
            Err(error) => matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted),
        }
    }

    fn wait(&mut self, allowed: &dyn Fn(Progress) -> Duration) {
        if !self.listen() {
            self.stop(None);
        } else if self.watchdog.is_due() {
            // A library's forked child may keep the socket open.
            if system::has_ended(&self.child) {
                return self.stop(None);
            }
            let resident = system::resident_bytes(&self.child).unwrap_or(0);
            let progress = self.shared.progress();
            if let Err(cause) = self.watchdog.sample(Instant::now(), progress, allowed(progress), resident) {
                self.stop(Some(cause));
            }
        }
    }

    /// Ends a worker whose reports make no sense, and discards the rest of them.
    pub fn garbled(&mut self) -> WorkerExit {
        self.stop(None);
        self.decoder = Decoder::default();
        let reason = "the worker's reports are garbled, as after a library wrote to memory that is not its own";
        self.exit
            .insert(WorkerExit { progress: self.shared.progress(), reason: reason.to_owned(), is_out_of_memory: false })
            .clone()
    }

    /// Makes sure that the worker is dead, and reads its remaining reports.
    #[allow(unsafe_code)]
    fn stop(&mut self, cause: Option<WorkerExit>) {
        if !self.is_alive() {
            return;
        }
        // SAFETY: only this reaps the child, and `is_alive` is false from here on.
        let status = unsafe { system::end_group(&mut self.child) };
        let is_out_of_memory = status.as_ref().is_ok_and(|status| status.signal() == Some(libc::SIGABRT));
        let reason = status.map_or_else(|_| "the worker died".to_owned(), system::describe);
        self.exit = Some(cause.unwrap_or(WorkerExit { progress: self.shared.progress(), reason, is_out_of_memory }));
        let _ = self.socket.set_nonblocking(true);
        while matches!(self.read(), Ok(1..)) {}
        // SAFETY: the worker is dead.
        let mut unsent = unsafe { self.shared.unsent(self.received) };
        while matches!(self.decoder.fill(&mut unsent), Ok(1..)) {}
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_alive() && self.socket.shutdown(Shutdown::Write).is_ok() {
            let asked = Instant::now();
            while asked.elapsed() < SHUTDOWN_GRACE && self.listen() {}
        }
        self.stop(None);
    }
}

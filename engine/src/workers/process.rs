//! The parent's hold on one worker process.

use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::frames::{Answer, Decoder, Encoder, RELEASE, Report};
use super::serve::FLAG;
use super::shared::{Place, Shared};
use super::watch::{Death, SAMPLE_EVERY, Watch};
use super::{Isolation, system};

/// How long a worker may take over what is no rule's doing, such as starting.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
/// How long classes have to release what they hold when their worker is no longer needed.
const FAREWELL: Duration = Duration::from_secs(1);

pub(super) struct Process {
    child: Child,
    socket: UnixStream,
    shared: Shared,
    encoder: Encoder,
    decoder: Decoder,
    /// Bytes, in all.
    received: u64,
    pub watch: Watch,
    death: Option<Death>,
}

impl Process {
    pub fn start(isolation: &Isolation) -> Result<Self, String> {
        let program = isolation.executable.as_ref().map_or("this program".into(), |path| path.to_string_lossy());
        let refuse = |why: &dyn std::fmt::Display| format!("no worker can be started from {program}: {why}");
        let mut process = Self::spawn(isolation).map_err(|error| refuse(&error))?;
        match process.receive(&|_| PATIENCE) {
            Ok(Report::Ready(release)) if release == RELEASE => Ok(process),
            Ok(Report::Ready(release)) => Err(refuse(&format!("it is of release {release}, and this is {RELEASE}"))),
            Ok(_) => Err(refuse(&process.garbled().reason)),
            Err(death) => Err(refuse(&format!("{}; does its `main` begin with `run_worker_if_asked`?", death.reason))),
        }
    }

    fn spawn(isolation: &Isolation) -> io::Result<Self> {
        let ((socket, theirs), (shared, memory)) = (UnixStream::pair()?, Shared::create()?);
        socket.set_read_timeout(Some(SAMPLE_EVERY))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let mut command =
            isolation.executable.as_ref().map_or_else(system::this_program, |path| Ok(Command::new(path)))?;
        // In a group of its own, Ctrl-C does not reach it, and what it starts can be ended with it.
        let child = command.arg(FLAG).stdin(OwnedFd::from(theirs)).stdout(memory).process_group(0).spawn()?;
        let (encoder, decoder, watch) = (Encoder::default(), Decoder::default(), Watch::new(isolation.max_memory));
        Ok(Self { child, socket, shared, encoder, decoder, received: 0, watch, death: None })
    }

    pub fn is_alive(&self) -> bool {
        self.death.is_none()
    }

    pub fn is_reusable(&mut self) -> bool {
        self.is_alive() && !self.watch.is_bloated(|| system::resident_bytes(&self.child).unwrap_or(0))
    }

    /// Works out and sends the answer that the worker waits for. The time is its rule's, or a loop of slow calls would
    /// never end. A call that has begun is always answered, and one that comes after the deadline never is.
    pub fn answer(&mut self, allowed: &dyn Fn(Place) -> Duration, work: impl FnOnce() -> Answer) {
        let (place, started) = (self.shared.place(), Instant::now());
        if let Err(verdict) = self.watch.check_time(place, allowed(place)) {
            self.bury(Some(verdict));
        } else if self.is_alive() {
            let answer = self.watch.without_charge(work);
            self.watch.charge(place, started.elapsed());
            self.send(&answer);
        }
    }

    /// If this fails, `receive` says why.
    pub fn send(&mut self, frame: &impl Serialize) {
        if self.is_alive() && self.encoder.write(frame, |bytes| (&self.socket).write_all(bytes)).is_err() {
            self.bury(None);
        }
    }

    /// Waits for the next report, allowing each place its time. A dead worker's last reports come before its death.
    pub fn receive(&mut self, allowed: &dyn Fn(Place) -> Duration) -> Result<Report, Death> {
        loop {
            match (self.decoder.next(), &self.death) {
                (Ok(Some(report)), _) => return Ok(report),
                (Ok(None), None) => self.wait(allowed),
                (Ok(None), Some(death)) => return Err(death.clone()),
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

    fn wait(&mut self, allowed: &dyn Fn(Place) -> Duration) {
        if !self.listen() {
            self.bury(None);
        } else if self.watch.is_due() {
            // A library's forked child may keep the socket open.
            if system::has_ended(&self.child) {
                return self.bury(None);
            }
            let (resident, place) = (system::resident_bytes(&self.child).unwrap_or(0), self.shared.place());
            if let Err(verdict) = self.watch.sample(Instant::now(), place, allowed(place), resident) {
                self.bury(Some(verdict));
            }
        }
    }

    /// Ends a worker whose reports make no sense, and believes no more of them.
    pub fn garbled(&mut self) -> Death {
        self.bury(None);
        self.decoder = Decoder::default();
        let reason = "the worker's reports are garbled, as after a library wrote to memory that is not its own";
        self.death.insert(Death { place: self.shared.place(), reason: reason.to_owned() }).clone()
    }

    /// Makes sure that the worker is dead, and gathers all that it had to say.
    fn bury(&mut self, verdict: Option<Death>) {
        if !self.is_alive() {
            return;
        }
        let reason = system::end_group(&mut self.child).map_or_else(|_| "the worker died".to_owned(), system::describe);
        self.death = Some(verdict.unwrap_or(Death { place: self.shared.place(), reason }));
        let _ = self.socket.set_nonblocking(true);
        while matches!(self.read(), Ok(1..)) {}
        let mut unsent = self.shared.unsent(self.received);
        while matches!(self.decoder.fill(&mut unsent), Ok(1..)) {}
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_alive() && self.socket.shutdown(Shutdown::Write).is_ok() {
            let asked = Instant::now();
            while asked.elapsed() < FAREWELL && self.listen() {}
        }
        self.bury(None);
    }
}

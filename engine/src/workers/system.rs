//! Process control that the standard library lacks.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

/// A file without a name, which on Linux needs no disk.
pub(super) fn memory_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    // SAFETY: the name is a C string, and the descriptor is new, so ours alone.
    unsafe {
        match libc::memfd_create(c"msgt-worker".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
    #[cfg(not(target_os = "linux"))]
    tempfile::tempfile()
}

/// The running program, on Linux even after an upgrade has replaced its file.
pub(super) fn this_program() -> io::Result<Command> {
    let file = std::env::current_exe()?;
    let mut command = Command::new(if cfg!(target_os = "linux") { Path::new("/proc/self/exe") } else { &file });
    command.arg0(&file);
    Ok(command)
}

/// A child's resident memory without mapped files, which the system can drop. None except on Linux.
pub(super) fn resident_bytes(child: &Child) -> Option<u64> {
    let pages = std::fs::read_to_string(format!("/proc/{}/statm", child.id())).ok()?;
    // SAFETY: it only reads a setting.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    let mut counts = pages.split(' ').skip(1).map(|count| count.parse::<u64>().ok());
    let (resident, of_files) = (counts.next()??, counts.next()??);
    Some(resident.saturating_sub(of_files) * u64::try_from(page_size).ok()?)
}

/// Leaves the child to be reaped, so that its id is not yet anyone else's.
pub(super) fn has_ended(child: &Child) -> bool {
    // SAFETY: zeros are a valid `siginfo_t`, which is all that the call writes to.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        libc::waitid(libc::P_PID, child.id(), &mut info, flags) != 0 || info.si_signo != 0
    }
}

/// Ends a child that leads a process group, with all that it started there, and reaps it.
///
/// # Safety
/// The child has not been reaped. After that, its id may belong to another process group.
pub(super) unsafe fn end_group(child: &mut Child) -> io::Result<ExitStatus> {
    // SAFETY: the caller's promise.
    unsafe { libc::killpg(child.id().cast_signed(), libc::SIGKILL) };
    // A library may have moved it to another group.
    let _ = child.kill();
    child.wait()
}

/// Says how a worker ended.
pub(super) fn describe(status: ExitStatus) -> String {
    let Some(signal) = status.signal() else {
        return format!("the worker called exit with status {}", status.code().unwrap_or_default());
    };
    let name = match signal {
        libc::SIGSEGV => "SIGSEGV (a segmentation fault)",
        libc::SIGABRT => "SIGABRT (an abort, a stack overflow or a failed allocation)",
        libc::SIGBUS => "SIGBUS (a bad memory access)",
        libc::SIGILL => "SIGILL (an illegal instruction)",
        libc::SIGFPE => "SIGFPE (an arithmetic fault)",
        libc::SIGTRAP => "SIGTRAP (a trap)",
        libc::SIGKILL => "SIGKILL (from outside, as when the system is out of memory)",
        other => &format!("signal {other}"),
    };
    format!("the worker died of {name}")
}

/// In a worker: takes the socket from standard input and the shared memory from standard output.
/// From then on a library reads nothing from the one, and what it prints to the other goes to standard error.
pub(super) fn take_standard_streams() -> io::Result<(UnixStream, File)> {
    let take = |stream: &dyn AsFd, stand_in: &dyn AsRawFd| -> io::Result<OwnedFd> {
        let taken = stream.as_fd().try_clone_to_owned()?;
        // SAFETY: both are open, and the standard stream stays so.
        match unsafe { libc::dup2(stand_in.as_raw_fd(), stream.as_fd().as_raw_fd()) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(taken),
        }
    };
    Ok((take(&io::stdin(), &File::open("/dev/null")?)?.into(), take(&io::stdout(), &io::stderr())?.into()))
}

/// In a worker: makes it ignore stop signals, and exit when its parent closes the socket.
pub(super) fn follow_parent(socket: UnixStream) -> io::Result<()> {
    // Unlike `SIG_IGN`, a handler is not passed on to the programs that a library starts.
    extern "C" fn ignore_signal(_: libc::c_int) {}
    // SAFETY: the handler does nothing, and the name is a C string.
    unsafe {
        // A service manager signals all our processes at once, and the parent still has streams to finish.
        for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
            libc::signal(signal, ignore_signal as *const () as libc::sighandler_t);
        }
        // To the terminal we are in the background, where printing could stop us.
        libc::signal(libc::SIGTTOU, libc::SIG_IGN);
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_NAME, c"msgt-worker".as_ptr());
    }
    // If memory runs out, Linux should pick us rather than the parent. A failure to say so is harmless.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");

    // `PR_SET_PDEATHSIG` would fire when the thread that started us ends, so a thread waits for the hang-up instead.
    let watch = move || {
        let mut watched = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLHUP, revents: 0 };
        // SAFETY: `watched` is one valid entry, and the group that has our id is our own.
        unsafe {
            while libc::poll(&mut watched, 1, -1) < 1 {}
            libc::killpg(libc::getpid(), libc::SIGKILL);
            libc::_exit(1)
        }
    };
    std::thread::Builder::new().name("watchdog".to_owned()).spawn(watch).map(drop)
}

//! SIGTERM and Ctrl-C: the first asks a command to finish what is in flight, and the second to give it up.
//! SIGHUP asks a server to read its settings again.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock, Once};
use std::time::Duration;

use message_transform_connectors::Shutdown;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// How long after the second signal the command has to release its messages.
const LAST_GRACE: Duration = Duration::from_secs(2);

pub static SHUTDOWN: LazyLock<Shutdown> = LazyLock::new(Shutdown::default);

/// From now on these signals do not end the process at once: the command must ask [`should_stop`].
pub fn watch() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let mut signals = Signals::new([SIGINT, SIGTERM]).expect("these signals can be caught");
        std::thread::spawn(move || {
            for signal in &mut signals {
                if SHUTDOWN.is_stopping() {
                    SHUTDOWN.abandon();
                    std::thread::sleep(LAST_GRACE);
                    _ = signal_hook::low_level::emulate_default_handler(signal);
                } else {
                    SHUTDOWN.stop();
                    crate::print::report::note("stopping after the work in flight; a second signal gives it up");
                }
            }
        });
    });
}

/// From now on SIGHUP only sets the flag that this gives.
pub fn watch_hangup() -> Arc<AtomicBool> {
    let flag = Arc::default();
    signal_hook::flag::register(SIGHUP, Arc::clone(&flag)).expect("this signal can be caught");
    flag
}

/// Whether to start nothing new.
pub fn should_stop() -> bool {
    SHUTDOWN.is_stopping()
}

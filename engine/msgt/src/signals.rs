//! SIGTERM and Ctrl-C. The first asks a command to finish what is in flight; the second to give it up.

use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// How long after the second signal the command has to release its messages.
const LAST_GRACE: Duration = Duration::from_secs(2);

static RECEIVED: AtomicUsize = AtomicUsize::new(0);

/// From now on these signals do not end the process at once: the command must ask [`should_stop`].
pub fn watch() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let mut signals = Signals::new([SIGINT, SIGTERM]).expect("these signals can be caught");
        std::thread::spawn(move || {
            for signal in &mut signals {
                if RECEIVED.fetch_add(1, Ordering::SeqCst) == 0 {
                    crate::print::report::note("stopping after the work in flight; a second signal gives it up");
                } else {
                    std::thread::sleep(LAST_GRACE);
                    _ = signal_hook::low_level::emulate_default_handler(signal);
                }
            }
        });
    });
}

/// Whether to start nothing new.
pub fn should_stop() -> bool {
    RECEIVED.load(Ordering::SeqCst) > 0
}

/// Whether to give up what is in flight.
pub fn should_abandon() -> bool {
    RECEIVED.load(Ordering::SeqCst) > 1
}

/// Gives up what is in flight, as a second signal does.
pub fn abandon() {
    RECEIVED.fetch_max(2, Ordering::SeqCst);
}

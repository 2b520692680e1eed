//! No library, crash or full disk may lose a message. These tests read `/proc`.
#![cfg(target_os = "linux")]

mod batches;
mod blame;
mod disk;
mod doctor;
mod endurance;
mod exchanges;
mod kills;
mod memory;
pub mod processes;
mod program;
mod reload;

use std::path::Path;
use std::time::{Duration, Instant};

use message_transform::{Engine, Isolation, MessageFilter, RuleDefinition, Stage};
use message_transform_tests::{Site, library_file, msgt_file};

const FIXTURE: &str = "misbehaving-transforms";

/// Each fault that ends a worker, with what its error must name.
const CRASHES: [(&str, &str); 6] = [
    ("segfault", "SIGSEGV"),
    ("abort", "SIGABRT"),
    ("overflow", "stack overflow"),
    ("exit", "exit with status 0"),
    ("hang", "timeout of 1s"),
    ("alloc", "memory limit of 128 MiB"),
];

fn isolation() -> Isolation {
    Isolation::new().executable(msgt_file()).max_memory(128 << 20)
}

/// An engine on the site's database and plug-ins.
fn open(site: &Site, isolation: Isolation) -> Engine {
    Engine::builder(site.path("msgt.db")).plugins(site.plugins()).isolation(isolation).open().unwrap()
}

/// A site with the fixture library and one Dequeue chain.
fn site_with(chain: &[(&str, &str)]) -> (Site, Engine) {
    let site = Site::new(&[FIXTURE]);
    let engine = open(&site, isolation());
    for (precedence, (class, config)) in (1..).zip(chain) {
        let config = config.replace("GATE", &format!("{:?}", site.path("gate")));
        engine.add_rule(RuleDefinition::new(*class, Stage::Dequeue).precedence(precedence).config(config)).unwrap();
    }
    (site, engine)
}

/// Each message's state and attempts, such as `ready 0`.
fn states(engine: &Engine) -> Vec<String> {
    let messages = engine.messages(&MessageFilter::default()).unwrap();
    messages.iter().map(|message| format!("{} {}", message.state, message.attempts)).collect()
}

/// How much a test does: a little, unless the environment asks for a long run.
fn amount(variable: &str, short: u64) -> u64 {
    std::env::var(variable).map_or(short, |text| text.parse().expect("a whole number"))
}

/// The bytes of another version of the fixture library. One that is named for a fault commits it on loading.
fn edition(name: &str) -> Vec<u8> {
    let (mut bytes, mark) = (std::fs::read(library_file(FIXTURE)).unwrap(), b"test.Edition is original");
    let at = bytes.windows(mark.len()).position(|window| window == mark).expect("the library has its mark");
    bytes[at..at + mark.len()].copy_from_slice(format!("test.Edition is {name:8}").as_bytes());
    bytes
}

/// Waits for what another process does.
#[track_caller]
fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Waits until a `test.Gate` has been reached, and gives the id of the process that is at it.
#[track_caller]
pub fn at_gate(gate: &Path) -> u32 {
    eventually("a stream is at the gate", || {
        let mut entries = std::fs::read_dir(gate.parent()?).ok()?.flatten().map(|entry| entry.path());
        let mark = entries.find(|path| path.is_dir() && path.file_stem() == gate.file_name())?;
        std::fs::remove_dir(&mark).ok()?;
        mark.extension()?.to_str()?.parse().ok()
    })
}

//! Alternates two sides, and prints rows of the table.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// Each side runs this often, after one round to warm up.
pub const ROUNDS: usize = 9;

/// A folder on the disk that holds the build, since the system's temporary folder may be in memory.
pub fn scratch_folder() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// How many a second, if `work` does `count`.
pub fn rate(count: usize, work: impl FnOnce()) -> f64 {
    count as f64 / timed(work).as_secs_f64()
}

/// The lowest, the median and the highest.
pub fn spread(mut readings: Vec<f64>) -> [f64; 3] {
    readings.sort_by(f64::total_cmp);
    [readings[0], readings[readings.len() / 2], readings[readings.len() - 1]]
}

pub fn print_header() {
    println!("| Measure | Beside | Rates, a second | Result (lowest to highest) | Target |\n|---|---|---|---|---|");
}

/// A row with a figure of its own, rather than two rates.
pub fn report(measure: &str, beside: &str, result: &str, target: &str, is_met: bool) {
    print_row([measure, beside, "", result], target, is_met);
}

fn print_row(cells: [&str; 4], target: &str, is_met: bool) {
    println!("| {} | {target}{} |", cells.join(" | "), if is_met { "" } else { ": **missed**" });
}

/// Runs each side in turn, and prints the median of the rounds' ratios. Each side gives its rate.
pub fn compare(
    measure: &str,
    beside: &str,
    target: f64,
    mut ours: impl FnMut() -> f64,
    mut theirs: impl FnMut() -> f64,
) {
    let rounds: Vec<(f64, f64)> = (0..=ROUNDS).map(|_| (ours(), theirs())).skip(1).collect();
    let of = |pick: fn(&(f64, f64)) -> f64| spread(rounds.iter().map(pick).collect());
    let ([low, median, high], ours, theirs) =
        (of(|round| round.0 / round.1), of(|round| round.0)[1], of(|round| round.1)[1]);
    let (rates, result) =
        (format!("{} and {}", rounded(ours), rounded(theirs)), format!("{median:.2}x ({low:.2} to {high:.2})"));
    print_row([measure, beside, &rates, &result], &format!("{target}x"), median >= target);
}

/// Three significant digits, with thousands marked.
fn rounded(rate: f64) -> String {
    let step = 10_f64.powf((rate.log10().floor() - 2.0).max(0.0));
    let digits = format!("{:.0}", (rate / step).round() * step);
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A figure of a living process in bytes, such as `VmHWM`, its peak resident memory. Linux alone has them.
pub fn memory_of(process: u32, figure: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(figure)?.strip_prefix(':'))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

/// Runs a command that must succeed. Gives its seconds, and the peak of its own memory in bytes.
pub fn time_and_peak(mut command: Command) -> (f64, f64) {
    let mut peak = 0;
    let elapsed = timed(|| {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while let Some(bytes) = memory_of(child.id(), "VmHWM") {
            peak = bytes;
            std::thread::sleep(Duration::from_millis(5));
        }
        assert!(child.wait().unwrap().success());
    });
    (elapsed.as_secs_f64(), peak as f64)
}

//! jq programs that are easily quadratic, on an input and on a tenth of it.

use message_transform::testing::Harness;
use serde_json::json;

use crate::measure::{ROUNDS, report, spread, timed};

const ELEMENTS: usize = 100_000;

/// Each program gives the number of elements.
const PROGRAMS: [(&str, &str); 7] = [
    ("appending to a string in `reduce`", r#"reduce .lines[] as $x (""; . + $x.s) | length / 10"#),
    ("appending twice in `reduce`", r#"reduce .lines[] as $x (""; . + $x.s + "\n") | length / 11"#),
    ("`add` of strings", "[.lines[].s] | add | length / 10"),
    ("`setpath` in `reduce`", "reduce .lines[] as $x ({}; setpath([$x.s]; $x.n)) | length"),
    ("`setpath` with `?` in `reduce`", "reduce .lines[] as $x ({}; setpath([$x.s]; $x.n | tonumber?)) | length"),
    ("`fromstream`", "fromstream(.lines | tostream) | length"),
    ("slicing a long string in a loop", "[range(0; .text | length; 10) as $at | .text[$at:$at + 10]] | length"),
];

fn input(elements: usize) -> String {
    let texts: Vec<String> = (0..elements).map(|n| format!("Maß{n:07}")).collect();
    let lines: Vec<_> = texts.iter().enumerate().map(|(n, text)| json!({"n": n, "s": text})).collect();
    json!({"lines": lines, "text": texts.concat()}).to_string()
}

pub fn run() {
    let (whole, tenth) = (input(ELEMENTS), input(ELEMENTS / 10));
    for (name, program) in PROGRAMS {
        let config = json!({"program": program}).to_string();
        let harness = Harness::new().link(message_transform_standard::library()).rule("std.Jq", &config);
        let seconds = |input: &str, elements: usize| {
            timed(|| assert_eq!(harness.run(input).unwrap().texts(), [elements.to_string()])).as_secs_f64()
        };
        let rounds: Vec<_> =
            (0..=ROUNDS).map(|_| (seconds(&whole, ELEMENTS), seconds(&tenth, ELEMENTS / 10))).skip(1).collect();
        let [low, median, high] = spread(rounds.iter().map(|(whole, tenth)| whole / tenth).collect());
        let milliseconds = spread(rounds.iter().map(|(whole, _)| whole * 1000.0).collect())[1];
        let result = format!("{milliseconds:.0} ms, {median:.1}x the time ({low:.1} to {high:.1})");
        report(&format!("jq, 100,000 elements: {name}"), "A tenth of them", &result, "at most 15x", median <= 15.0);
    }
}

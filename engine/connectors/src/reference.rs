//! Tests that `docs/connector-options.md` says what the kinds take.

use std::collections::BTreeMap;

use message_transform::Direction;

use crate::kinds::kafka_options;
use crate::setup::common;
use crate::{Kind, Open, OptionInfo, kinds};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/connector-options.md");

const INTRODUCTION: &str = "# Connector options

The options of `[[sources]]` and `[[destinations]]` in `msgt.toml`. [Connectors](connectors.md) explains how they behave.
Paths are relative to the file, an unknown option is an error, and any text but a command may hold
[variables](commands.md#variables).
";

fn table(options: &[OptionInfo]) -> String {
    let row = |it: &OptionInfo| format!("| `{}` | {} | {} |\n", it.name, it.default.unwrap_or("Required"), it.about);
    format!("\n| Option | Default | Meaning |\n|---|---|---|\n{}", options.iter().map(row).collect::<String>())
}

/// Kafka's come last, whether or not this build has them.
fn all_kinds() -> impl Iterator<Item = Kind> {
    let kafka =
        [kafka_options::source(Open::Source(|_| unreachable!())), kafka_options::destination(|_| unreachable!())];
    kinds::built_in().into_iter().filter(|kind| kind.name != "kafka").chain(kafka)
}

fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    let mut first_with = std::collections::HashMap::new();
    for direction in [Direction::Source, Direction::Destination] {
        page += &format!("\n## Every {direction}\n{}", table(common::of(direction)));
        for kind in all_kinds().filter(|kind| kind.direction() == direction) {
            page += &format!("\n### The `{}` {direction}\n\n{}", kind.name, kind.summary);
            if let Open::Destination { batch, .. } = kind.open {
                page += &format!(" Its `batch` is {batch} by default.");
            }
            let (mut own, mut shared) = (Vec::new(), BTreeMap::<String, Vec<String>>::new());
            for group in kind.options {
                let heading = format!("the `{}` {direction}", kind.name);
                match first_with.entry(table(group)).or_insert(heading.clone()) {
                    first if *first == heading => own.extend(*group),
                    first => shared
                        .entry(first.clone())
                        .or_default()
                        .extend(group.iter().map(|option| format!("`{}`", option.name))),
                }
            }
            page.extend(
                shared.iter().map(|(first, names)| format!(" As {first} does, it takes {}.", names.join(", "))),
            );
            page += &format!("\n{}", if own.is_empty() { String::new() } else { table(&own) });
        }
    }
    page
}

#[test]
fn the_page_is_current() {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE).is_ok_and(|saved| saved == page()),
        "docs/connector-options.md is stale; run: UPDATE_DOCS=1 cargo test --workspace --lib reference"
    );
}

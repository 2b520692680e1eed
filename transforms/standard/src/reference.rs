//! Tests that the classes' examples hold, and that `docs/classes.md` says what the classes do.

use message_transform::ClassInfo;
use message_transform::testing::{Harness, check_examples};
use message_transform_api::Example;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/classes.md");
const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --workspace --lib reference";

const INTRODUCTION: &str = r#"# Standard classes

These classes are built into `msgt`. `msgt classes CLASS` shows one, and `msgt apply CLASS FILE --config TEXT` runs it
with no database. [Text formats](formats.md), [jq](jq.md) and [templates](templates.md) have pages of their own.

- **Config** is JSON5, so `{fields: {a: 'b'}}` works. An unknown option is an error that suggests the nearest.
- **Paths** look like `order.lines[0].sku`, `lines[*].price` and `["key.with.dots"]`. The whole payload is `.`.
  One that is skipped because a key meets an array, or `[*]` meets none, gives the warning status `WRONG_SHAPE`.
- **Bad data** fails the message with no retry, or goes to the `error` port if the rule binds it.
- **Numbers** keep their spelling and keys their order, unless a class is asked to change them.

An application links the classes in with `message_transform_standard::library()`. One that does not can load them from a
plug-in folder, as built by `cargo build --release -p message-transform-standard-cdylib`. Do not do both, and so never
give that library to `msgt`: a class that two libraries export is refused.
"#;

fn classes() -> Vec<ClassInfo> {
    Harness::new().link(crate::library()).classes().unwrap()
}

fn cell(text: &str) -> String {
    text.replace('|', r"\|")
}

fn example(example: &Example) -> String {
    let mut rows = vec![("config".to_owned(), &example.config), ("input".to_owned(), &example.input)];
    rows.extend(example.outputs.iter().map(|output| ("output".to_owned(), output)));
    rows.extend(example.ports.iter().map(|(port, output)| (format!("to {port}"), output)));
    rows.extend(example.fails.iter().map(|reason| ("fails".to_owned(), reason)));
    let nothing = "(no message)".to_owned();
    rows.extend((rows.len() == 2).then(|| ("output".to_owned(), &nothing)));
    let width = rows.iter().map(|(label, _)| label.len() + 2).max().unwrap_or(0);
    let mut block = "\n```text\n".to_owned();
    for (label, text) in rows {
        for (at, line) in text.replace('\r', "␍").lines().enumerate() {
            block += format!("{:width$}{line}", if at == 0 { &label } else { "" }).trim_end();
            block.push('\n');
        }
    }
    block + "```\n"
}

fn page() -> String {
    let mut page = format!("<!-- Generated from the classes by: {REGENERATE} -->\n\n{INTRODUCTION}");
    page += "\n| Class | What it does |\n|---|---|\n";
    for ClassInfo { name, description, .. } in classes() {
        let sentence = description.summary.split_inclusive(". ").next().unwrap_or_default().trim_end();
        page += &format!("| [`{name}`](#{}) | {} |\n", name.replace('.', "").to_lowercase(), cell(sentence));
    }
    for ClassInfo { name, description, .. } in classes() {
        page += &format!("\n## {name}\n\n{}\n\n| Option | Meaning |\n|---|---|\n", description.summary);
        page.extend(
            description.options.iter().map(|option| format!("| `{}` | {} |\n", option.name, cell(&option.meaning))),
        );
        page.extend(description.examples.iter().map(example));
    }
    page
}

#[test]
fn every_class_has_examples_and_they_hold() {
    check_examples(crate::library());
    for class in classes() {
        assert!(!class.description.examples.is_empty(), "{} has no example", class.name);
    }
}

#[test]
fn every_class_takes_the_options_that_it_describes() {
    for class in classes() {
        let refusal =
            Harness::new().link(crate::library()).rule(&class.name, "{'?': 0}").run("").unwrap_err().to_string();
        assert!(refusal.contains("unknown option"), "{refusal}");
        let taken = refusal.split_once("there are: ").map_or("", |(_, taken)| taken);
        for option in class.description.options {
            assert!(taken.split(", ").any(|name| name == option.name), "{} lacks `{}`", class.name, option.name);
        }
    }
}

#[test]
fn the_page_is_current() {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE).is_ok_and(|saved| saved == page()),
        "docs/classes.md is stale; run: {REGENERATE}"
    );
}

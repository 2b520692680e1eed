//! Runs the examples that classes give in their descriptions.

use message_transform_api::Example;

use super::Harness;
use crate::Library;

/// Runs every example of every class in `library`, and returns how many there are.
///
/// # Panics
/// If any gives something other than it says, with a list of them all.
#[track_caller]
pub fn check_examples(library: Library) -> usize {
    let classes = Harness::new().link(library).classes().expect("the library links");
    let examples =
        classes.iter().flat_map(|class| class.description.examples.iter().map(move |example| (class, example)));
    let check = |(class, example): (&crate::ClassInfo, &Example)| {
        let wrong = mismatch(library, &class.name, example)?;
        Some(format!("{} with {} on {}: {wrong}", class.name, example.config, example.input))
    };
    let wrong: Vec<String> = examples.clone().filter_map(check).collect();
    assert!(wrong.is_empty(), "examples are wrong:\n{}", wrong.join("\n"));
    examples.count()
}

fn mismatch(library: Library, class: &str, example: &Example) -> Option<String> {
    let ports: std::collections::BTreeMap<_, _> = example.ports.iter().map(|(port, _)| (port, port)).collect();
    let harness =
        Harness::new().link(library).rule(class, &example.config).ports(&serde_json::json!(ports).to_string());
    match (harness.run(example.input.as_bytes()), &example.fails) {
        (Err(error), Some(reason)) if error.to_string().contains(reason) => None,
        (Err(error), _) => Some(format!("it fails with: {error}")),
        (Ok(run), Some(_)) => Some(format!("it does not fail, but gives {:?}", run.texts())),
        (Ok(run), None) => {
            let sent = run.outputs.iter().filter_map(|output| {
                Some((output.port.clone()?, String::from_utf8_lossy(output.payload()).into_owned()))
            });
            let outputs = run.texts();
            let ports = sent.collect::<Vec<_>>();
            (outputs != example.outputs || ports != example.ports)
                .then(|| format!("it gives {outputs:?} and sends {ports:?}"))
        }
    }
}

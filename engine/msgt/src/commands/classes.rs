//! `msgt classes`.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use message_transform::ClassInfo;
use message_transform_api::{Example, did_you_mean};

use crate::args::globals::Globals;
use crate::print::output::{self, BOLD, printable};
use crate::print::report::{self, Exit, Problem};

/// List the transform classes, or describe one
#[derive(Args)]
#[command(after_help = "Examples:\n  msgt --plugins plugins classes\n  msgt classes std.Set")]
pub struct Classes {
    /// Show this class's Config and examples
    class: Option<String>,
    #[command(flatten)]
    form: output::JsonFlag,
}

impl Classes {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let all = globals.harness(1)?.classes()?;
        let is_wanted = |class: &&ClassInfo| self.class.as_ref().is_none_or(|name| *name == class.name);
        let classes: Vec<&ClassInfo> = all.iter().filter(is_wanted).collect();
        for pair in classes.windows(2).filter(|pair| pair[0].name == pair[1].name) {
            let (name, one, other) = (&pair[0].name, &pair[0].library, &pair[1].library);
            report::warning(format_args!("`{name}` is in both {one} and {other}, and cannot run until one is removed"));
        }
        match &self.class {
            Some(name) if classes.is_empty() => {
                let hint = did_you_mean(name, all.iter().map(|class| &class.name));
                let problem = Problem::new(Exit::Error, format!("no library has the class `{name}`{hint}"));
                return Err(problem
                    .help("`msgt classes` lists them; `--plugins DIR` adds a folder of libraries")
                    .into());
            }
            _ if self.form.json => output::json_lines(classes)?,
            Some(_) => classes.into_iter().try_for_each(describe)?,
            None => output::table(&["CLASS", "LIBRARY", "SUMMARY"], classes.into_iter().map(row))?,
        }
        Ok(Exit::Done)
    }
}

fn row(class: &ClassInfo) -> Vec<String> {
    let library = Path::new(&class.library).file_name().unwrap_or_default().to_string_lossy();
    let first_sentence = class.description.summary.split_inclusive(". ").next().unwrap_or_default();
    vec![class.name.clone(), library.into_owned(), output::brief(first_sentence, 120)]
}

fn describe(class: &ClassInfo) -> Result<()> {
    let description = &class.description;
    output::line(format_args!("{BOLD}{}{BOLD:#} ({})", printable(&class.name), printable(&class.library)))?;
    description.summary.lines().try_for_each(|line| output::line(printable(line)))?;
    if !description.options.is_empty() {
        output::line("\nConfig:")?;
        output::fields(
            description.options.iter().map(|option| (format!("  {}", option.name), option.meaning.clone())),
        )?;
    }
    description.examples.iter().try_for_each(show_example)
}

fn show_example(example: &Example) -> Result<()> {
    let given = [("  Config".to_owned(), example.config.clone()), ("  Input".to_owned(), example.input.clone())];
    let outputs = example.outputs.iter().map(|output| ("  Output".to_owned(), output.clone()));
    let ports = example.ports.iter().map(|(port, output)| (format!("  Port {port}"), output.clone()));
    let mut results: Vec<_> = outputs.chain(ports).collect();
    results.extend(example.fails.clone().map(|reason| ("  Fails".to_owned(), reason)));
    if results.is_empty() {
        results.push(("  Output".to_owned(), "(none)".to_owned()));
    }
    output::line("\nExample:")?;
    output::fields(given.into_iter().chain(results))
}

//! The guides for integrators have the output that their commands really give.

use std::process::Command;

use message_transform_tests::{Site, msgt_file, repository};

/// A line without its clock times, durations and idempotency keys, which differ from run to run.
fn steady(line: &str) -> String {
    let varies = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_digit()) && ["Z", "s"].iter().any(|unit| word.ends_with(unit))
            || word.len() == 32 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    line.split(' ').filter(|word| !varies(word)).collect::<Vec<_>>().join(" ")
}

#[test]
fn its_output_is_real() {
    follow("docs/integrators.md", "examples/wrong-rule");
}

#[test]
fn the_wholesaler_works_as_its_page_shows() {
    follow("examples/wholesaler/README.md", "examples/wholesaler");
}

fn follow(page: &str, example: &str) {
    let (site, page) = (Site::new(&[]), repository().join(page));
    site.copy(example);
    let (written, mut real, mut in_console) = (std::fs::read_to_string(&page).unwrap(), String::new(), false);
    for line in written.lines() {
        let arguments = line.strip_prefix("$ ").filter(|_| in_console);
        if !in_console || arguments.is_some() || line == "```" {
            real += &format!("{line}\n");
        }
        in_console = line == "```console" || in_console && line != "```";
        if let Some(arguments) = arguments {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("msgt() {{ \"$0\" \"$@\"; }}; {arguments} 2>&1")]).arg(msgt_file());
            real += str::from_utf8(&shell.current_dir(site.path("")).env_clear().output().unwrap().stdout).unwrap();
        }
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(page, real).unwrap();
    }
    let [written, real] = [written, real].map(|text| text.lines().map(steady).collect::<Vec<_>>());
    let first = (0..written.len().max(real.len())).find(|at| written.get(*at) != real.get(*at));
    assert_eq!(first.map(|at| (at + 1, written.get(at), real.get(at))), None, "UPDATE_DOCS=1 rewrites the page");
}

//! `msgt new`.

use std::path::Path;
use std::process::Command;

use message_transform_tests::{Site, repository};

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_crate_has_all_of_our_source_and_needs_no_workspace() {
    let site = Site::new(&[]);
    site.run(&["new", "acme"], "");
    for (ours, copy) in [("engine", ""), ("transform-api", "-api"), ("schema", "-schema")] {
        let (ours, copy) = (repository().join(ours), site.path(&format!("acme/vendor/message-transform{copy}")));
        let mut wanted = names(&ours);
        wanted.retain(|name| {
            !["connectors", "msgt", "tests", "benches", "examples", "README.md"].contains(&name.as_str())
        });
        assert_eq!(names(&copy), wanted, "link what is missing into engine/msgt/kit/vendor");
        assert!(!std::fs::read_to_string(copy.join("Cargo.toml")).unwrap().contains("workspace"));
    }
}

#[test]
fn a_bad_name_or_a_folder_that_exists_is_refused() {
    let site = Site::new(&[]);
    for name in ["Acme", "1st", "a b", "a\"", "..", "message_transform", "message-transform-api"] {
        site.attempt(&["new", name], "").refused(2, &["cannot name a crate"]);
    }
    std::fs::create_dir(site.path("acme")).unwrap();
    site.attempt(&["new", "acme"], "").refused(1, &["acme", "exists"]);
    assert_eq!(names(&site.path("acme")), [""; 0]);
}

#[test]
#[ignore = "compiles a crate and its dependencies from nothing"]
fn the_crate_passes_its_tests_and_loads() {
    let (site, target) = (Site::new(&[]), Path::new(env!("CARGO_TARGET_TMPDIR")).join("new"));
    site.run(&["new", "acme-tax"], "");
    let cargo = |command: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([command, "--offline"]).current_dir(site.path("acme-tax")).env("CARGO_TARGET_DIR", &target);
        let output = cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").output().unwrap();
        let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && !report.contains("warning"), "{report}");
        report
    };
    let report = cargo("test");
    assert!(report.contains("2 passed") && !report.contains("sqlite"), "{report}");
    cargo("build");
    let plugins = target.join("debug");
    let apply = ["--plugins", plugins.to_str().unwrap(), "apply", "acme-tax.AddTax", "--config", "{rate: 0.19}"];
    assert_eq!(site.run(&apply, r#"{"net":37.50}"#), "{\"net\":37.50,\"tax\":7.13}\n");
}

//! What a class warns of while it is configured.

use message_transform::{Engine, FindingKind, Isolation, Level, NewMessage, RuleDefinition, Stage};
use message_transform_tests::{Site, msgt_file, plugins};

use super::queued::drain;
use super::{in_each_mode, library};

const CONFIG: &str = "{of: 'bytes', warn: ['odd', 'odder', 'odd']}";

#[test]
fn each_warning_is_given_once_and_the_rule_still_runs() {
    in_each_mode(|harness| {
        let run = harness().rule("test.Probe", CONFIG).run("a").unwrap();
        assert_eq!(run.outputs[0].payload(), b"a\xff\0");
        let log: Vec<_> = run.log.iter().map(|line| (line.rule, line.level, &*line.text)).collect();
        assert_eq!(log, [(1, Level::Warning, "odd"), (1, Level::Warning, "odder")]);
    });
}

#[test]
fn lint_reports_warnings_of_saved_and_proposed_rules() {
    let (folder, scratch) = (plugins(&["conformance-transforms"]), tempfile::tempdir().unwrap());
    let builder = |name| Engine::builder(scratch.path().join(name));
    for builder in [
        builder("linked").link(library()),
        builder("loaded").plugins(folder.path()),
        builder("isolated").plugins(folder.path()).isolation(Isolation::new().executable(msgt_file())),
    ] {
        let engine = builder.open().unwrap();
        let rule = RuleDefinition::new("test.Probe", Stage::Enqueue).config(CONFIG);
        let proposed = engine.lint_definitions(std::slice::from_ref(&rule)).unwrap();
        engine.add_rule(rule).unwrap();
        engine.enqueue(NewMessage::new("q", "a")).unwrap();
        assert_eq!(drain(&engine, "q").len(), 1);
        for findings in [proposed, engine.lint(None).unwrap()] {
            let found: Vec<_> = findings.iter().map(|finding| (finding.kind, &*finding.text)).collect();
            assert_eq!(found, [(FindingKind::ClassWarning, "odd"), (FindingKind::ClassWarning, "odder")]);
        }
    }
}

#[test]
fn the_program_shows_a_warning_once_when_it_applies_saves_or_lints() {
    let site = Site::new(&["conformance-transforms"]);
    let config = "{of: 'none', warn: ['this looks odd']}";
    for arguments in [
        &["apply", "test.Probe", "--config", config][..],
        &["rules", "add", "test.Probe", "--on", "Enqueue", "--config", config],
    ] {
        let ran = site.attempt(arguments, "{}");
        ran.refused(0, &["warning", "test.Probe: this looks odd"]);
        assert_eq!(ran.err.matches("this looks odd").count(), 1, "{}", ran.err);
    }
    let ran = site.attempt(&["rules", "lint"], "");
    assert_eq!(ran.out, "warning: rule 1 (test.Probe): this looks odd\n0 errors, 1 warning\n");
    assert_eq!(ran.err, "");
    site.attempt(&["rules", "lint", "--strict"], "").refused(65, &[]);
}

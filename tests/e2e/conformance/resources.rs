//! The resources that a class reads while it is configured.

use message_transform::FailureKind;

use super::{failure, in_each_mode};

#[test]
fn a_class_reads_files_and_folders_byte_for_byte() {
    in_each_mode(|harness| {
        let large = vec![0xfe; 6 << 20];
        let files = [("x/b", &b"\xff\0"[..]), ("x/a/deep", b""), ("x.y", b"no"), ("xy/z", b"no"), ("large", &large)];
        let read = |name: &str| {
            let harness = files.iter().fold(harness(), |harness, (name, content)| harness.resource(name, *content));
            let run = harness.rule("test.Resources", &format!("{{list: '{name}'}}")).run("").unwrap();
            run.outputs[0].payload().to_vec()
        };
        assert_eq!(read("x"), b"x/a/deep=;x/b=\xff\0;");
        assert_eq!(read("x/b"), b"x/b=\xff\0;");
        assert_eq!(read("x/a/de"), b"");
        assert!(read("large") == [b"large=", &large[..], b";"].concat());
    });
}

#[test]
fn a_resource_that_cannot_be_read_keeps_the_rule_from_running() {
    in_each_mode(|harness| {
        let run = |config: &str| {
            let harness = harness().resource("notes/good.txt", "\u{feff}é").resource("bad.txt", b"a\nb\xe9");
            harness.rule("test.Resources", config).run("")
        };
        assert_eq!(run("{text: 'notes/good.txt'}").unwrap().texts(), ["é"]);
        for (config, reason) in [
            ("{text: 'bad.txt'}", "bad.txt, line 2: the text is not UTF-8"),
            ("{text: 'notes'}", "the resource `notes` is a folder"),
            ("{text: 'bad.tx'}", "did you mean `bad.txt`"),
            ("{shared: 'gone'}", "there is no resource `gone`"),
        ] {
            let failure = failure(run(config));
            assert!(failure.kind == FailureKind::Unavailable && failure.reason.contains(reason), "{failure}");
        }
        assert!(failure(run("{late: 'bad.txt'}")).reason.contains("only while it is configured"));
    });
}

#[test]
fn rules_share_what_was_made_of_one_file() {
    in_each_mode(|harness| {
        let rule = |harness: message_transform::testing::Harness, name| {
            harness.rule("test.Resources", &format!("{{shared: '{name}'}}"))
        };
        let first =
            ["one", "other", "one"].into_iter().fold(harness().resource("one", "a").resource("other", "a"), rule);
        assert_eq!(first.run("").unwrap().texts(), ["112"]);
        assert_eq!(rule(harness().resource("one", "b"), "one").run("").unwrap().texts(), ["1"]);
    });
}

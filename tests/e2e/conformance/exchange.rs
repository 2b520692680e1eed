//! References, marks and expectations.

use super::{failure, in_each_mode, submission};

#[test]
fn a_class_sets_references_and_marks_and_expects_answers() {
    in_each_mode(|harness| {
        let harness = harness().rule("test.Lines", "").rule("test.Exchange", "");
        let run = harness.run_message(submission("a\nb\na").reference("old", "1").reference("kept", "2")).unwrap();
        assert_eq!(run.texts()[1], r#"{"kept": {"2"}, "key": {"b", "inherited"}}"#);
        assert_eq!(run.expectations, ["expect ack [A, a]", "expect ack [A, b]", "rejected ack [A, a]: a repeat"]);

        let reason = failure(harness.run(format!("c\n{}", "d".repeat(257)))).reason;
        assert!(reason.contains("at most 256 bytes"), "{reason}");
        assert_eq!(harness.run("b\nc").unwrap().expectations, ["rejected ack [A, b]: a repeat", "expect ack [A, c]"]);
    });
}

//! A stream's names, log, counters and ports.

use message_transform::{FailureKind, FilePlace, Key, Level, Source, Stage};

use super::{failure, ids, in_each_mode, probe, submission};

#[test]
fn a_class_knows_its_stream_and_rule() {
    let mut source = Source::default();
    (source.path, source.prefix, source.suffix) = (Some("/in".into()), Some("IN_".into()), Some(".csv".into()));
    source.metadata.insert("size".into(), "0".into());
    in_each_mode(|harness| {
        let harness = probe(probe(harness(), "bytes"), "stream").ports("{side: 'q'}").max_payload(999);
        let harness = harness.stage(Stage::Dequeue).attempt(3).at("2030-01-02T03:04:05.678Z".parse().unwrap());
        let rule = r#"[2,"Dequeue",3,"2030-01-02T03:04:05.678Z"],["{of: 'stream'}",true,999]"#;
        let run = harness.run_message(submission("").file_name("IN_orders.csv").source(source.clone())).unwrap();
        assert_eq!(
            run.texts(),
            [format!(r#"[["orders","IN_orders.csv"],["/in","IN_",".csv",{{"size":"0"}}],{rule}]"#)]
        );
        let run = harness.run_message(submission("")).unwrap();
        assert_eq!(run.texts(), [format!(r#"[["inbox","inbox"],[null,null,null,{{}}],{rule}]"#)]);
    });
}

#[test]
fn each_stream_has_one_id_of_its_own() {
    in_each_mode(|harness| {
        let harness = probe(harness(), "stream_id");
        let ids = || serde_json::from_slice::<[String; 2]>(harness.run("").unwrap().outputs[0].payload()).unwrap();
        let [first, again] = ids();
        assert_eq!((&first, first.len(), &first[14..15]), (&again, 36, "4"));
        assert_ne!(first, ids()[0]);
    });
}

#[test]
fn keys_and_numbers_repeat_only_for_the_same_submission() {
    in_each_mode(|harness| {
        let keys = probe(harness().rule("test.Lines", ""), "keys");
        let of = |id| keys.run_message(submission("a\na").id(id)).unwrap().texts();
        assert_eq!(of("1"), of("1"));
        let all = std::collections::BTreeSet::from_iter([of("1"), of("2"), of(""), of("")].concat());
        assert_eq!(all.len(), 8);

        let numbers = probe(harness(), "numbers");
        let drawn = ["1", "", "1", ""].map(|id| numbers.run_message(submission("").id(id)).unwrap().texts().concat());
        assert_eq!(drawn, ["[1,2]", "[3,4]", "[1,2]", "[5,6]"]);
    });
}

#[test]
fn four_levels_are_logged_and_none_fails_the_message() {
    in_each_mode(|harness| {
        let run = probe(harness(), "log").run("a").unwrap();
        let wanted = [Level::Info, Level::Warning, Level::Error, Level::Fatal].map(|at| (1, at, format!("at {at:?}")));
        assert_eq!(run.texts(), ["a"]);
        assert_eq!(run.log.into_iter().map(|line| (line.rule, line.level, line.text)).collect::<Vec<_>>(), wanted);
    });
}

#[test]
fn a_port_message_leaves_the_chain_with_the_keys_of_its_binding() {
    in_each_mode(|harness| {
        let harness = probe(harness(), "port").ports("{side: {queue: 'acks', outbound_interface: '997'}}");
        let run = probe(harness, "bytes").run_message(submission("a").inbound_interface("850", "")).unwrap();
        assert_eq!((run.texts().len(), run.port("side")), (0, vec!["a".to_owned()]));
        let envelope = &run.outputs[0].envelope;
        let keys = [Key::InboundQueueName, Key::InboundInterface, Key::OutboundInterface];
        assert_eq!(
            (&*envelope.queue, keys.map(|key| envelope.keys.get(key).unwrap())),
            ("acks", ["acks", "850", "997"])
        );
    });
}

#[test]
fn an_unbound_port_loses_nothing() {
    in_each_mode(|harness| {
        let declared = failure(harness().rule("test.Hooks", "{copy_to: 'side'}").run(""));
        assert!(declared.kind == FailureKind::Unavailable && declared.reason.contains("`side` is unbound"));
        let undeclared = failure(probe(harness(), "port").run(""));
        assert!(undeclared.kind == FailureKind::Retryable && undeclared.reason.contains("`side`"));
    });
}

#[test]
fn bad_records_go_to_the_error_port_as_they_came() {
    in_each_mode(|harness| {
        let harness = harness().rule("test.Lines", "").ports("{error: 'unread'}");
        let harness = harness.rule("test.Hooks", "{fail_in: 'transform', only: 'c'}").ports("{error: 'failed'}");
        let run = harness.run("a\n!b\nc\nd").unwrap();
        assert_eq!([run.texts(), run.port("error")], [["a", "d"], ["!b", "c"]]);
        assert_eq!(ids(&run), ["1.1", "1.2", "1.3", "1.4"]);
        let said = |at: usize| {
            let envelope = &run.outputs[at].envelope;
            (&*envelope.queue, envelope.line, &*envelope.statuses[0].text)
        };
        assert_eq!(said(1), ("unread", Some(2), "rule 1 (test.Lines): line 2: unreadable"));
        assert_eq!(said(2), ("failed", Some(3), "rule 2 (test.Hooks): line 3: asked to"));
    });
}

#[test]
fn a_class_knows_how_many_records_were_rejected_so_far() {
    in_each_mode(|harness| {
        let harness = probe(harness().rule("test.Lines", "").ports("{error: 'unread'}"), "rejected");
        assert_eq!(harness.run("a\n!b\n!c\nd").unwrap().texts(), ["0", "2"]);
    });
}

#[test]
fn the_error_port_takes_only_what_its_own_rule_fails_for_good() {
    in_each_mode(|harness| {
        for options in ["how: 'rollback'", "how: 'error'", "how: 'panic'", "copy_to: 'side'"] {
            let harness = harness().rule("test.Hooks", &format!("{{fail_in: 'transform', {options}}}"));
            assert!(failure(harness.ports("{error: 'e', side: 's'}").run("a")).reason.contains("asked to"));
        }
        let split = harness().rule("test.Lines", "").ports("{error: 'e'}");
        let later = failure(split.rule("test.Hooks", "{fail_in: 'transform', only: 'b'}").run("a\nb"));
        assert_eq!((later.rule, later.line), (2, Some(2)));
    });
}

#[test]
fn a_class_cannot_swallow_the_loss_of_a_record() {
    in_each_mode(|harness| {
        let careless = harness().rule("test.Lines", "{ignore_errors: true}");
        let careless = careless.rule("test.Hooks", "{fail_in: 'transform', only: 'b'}");
        assert_eq!(failure(careless.run("a\nb\nc")).rule, 2);
        assert_eq!(failure(careless.run("a\n!\nc")).reason, "line 2: unreadable");
    });
}

#[test]
fn files_are_named_per_port_and_outcome() {
    let named = |place: FilePlace| format!("{}/{}", place.path.unwrap(), place.name.unwrap());
    in_each_mode(|harness| {
        let places = || probe(harness(), "places").ports("{side: 'q'}");
        let run = places().run("").unwrap();
        let files = run.outputs.iter().map(|output| [&output.envelope.output_path, &output.envelope.file_name]);
        let files: Vec<_> = files.map(|parts| parts.map(|part| part.as_deref().unwrap())).collect();
        assert_eq!(files, [["side", "side.txt"], ["output", "output.txt"]]);
        assert_eq!(named(run.source_place), "done/done.txt");
        let failed = places().rule("test.Hooks", "{fail_in: 'end'}").inspect(submission("")).unwrap();
        assert_eq!(named(failed.source_place), "error/error.txt");
    });
}

#[test]
fn the_log_of_a_class_in_a_worker_reaches_tracing() {
    let site = message_transform_tests::Site::new(&["conformance-transforms"]);
    let ran = site.attempt(&["-v", "apply", "test.Probe", "--config", "{of: 'log'}"], "");
    ran.refused(0, &["at Info", "at Warning", "at Error", "at Fatal"]);
}

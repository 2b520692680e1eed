//! Correcting one message, corrections that leave by a port, and who did what.

use message_transform::{
    Event, Key, MessageFilter, NewMessage, Remedy, ReplayOptions, Replayed, RuleDefinition, Stage,
};

use super::Fixture;

on_each_store!(
    one_message_is_corrected_once_and_its_siblings_stay,
    a_rejected_row_goes_on_from_the_rule_that_failed_it,
    a_row_is_read_again_in_its_own_encoding,
    a_row_whose_way_is_unknown_is_refused,
    a_correction_is_no_duplicate_of_its_message,
    a_routed_correction_is_delivered_and_the_old_one_is_not,
    a_port_that_one_replay_withheld_is_replaced_by_the_next,
    records_without_lines_are_told_apart,
    a_correction_keeps_its_delay_and_a_replay_says_that_it_discards_it,
    a_rejected_transaction_is_corrected_alone,
    a_plan_changes_nothing_and_comes_true,
    changes_and_remedies_name_who_made_them,
);

fn add(fixture: &Fixture, class: &str, config: &str, ports: &str) -> i64 {
    let precedence = fixture.engine.rules().unwrap().len() as i64;
    let rule = RuleDefinition::new(class, Stage::Enqueue).precedence(precedence).config(config).ports(ports);
    fixture.engine.add_rule(rule).unwrap().id
}

fn send(fixture: &Fixture, payload: &[u8]) -> Vec<i64> {
    fixture.engine.enqueue(NewMessage::new("q", payload.to_vec())).unwrap().messages.iter().map(|it| it.id).collect()
}

fn correct(fixture: &Fixture, id: i64, payload: impl AsRef<[u8]>) -> Result<Replayed, String> {
    fixture.engine.correct(id, payload.as_ref().to_vec()).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(result: Result<Replayed, String>, mention: &str) {
    let refusal = result.unwrap_err();
    assert!(refusal.contains(mention), "{refusal}");
}

fn one_message_is_corrected_once_and_its_siblings_stay(fixture: &Fixture) {
    fixture.obey_scripts();
    let ids = send(fixture, b"a in:split");
    fixture.take().ack().unwrap();
    let busy = fixture.take();
    assert_refused(correct(fixture, ids[1], "b"), "a consumer has");
    busy.fail("wrong").unwrap();
    assert_refused(correct(fixture, ids[1], ""), "empty");
    let attempts = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| correct(fixture, ids[1], "b"))).map(|it| it.join().unwrap())
    });
    let [done] = &attempts.into_iter().flatten().collect::<Vec<_>>()[..] else { panic!("exactly one happens") };
    let new = done.enqueued.messages[0].id;
    assert_eq!((&done.cancelled[..], fixture.engine.message(ids[1]).unwrap().corrected_as), (&ids[1..2], Some(new)));
    assert_eq!(fixture.engine.recover(Remedy::Redeliver, &MessageFilter::of([ids[1]]), |_| {}).unwrap(), 0);
    assert_eq!(fixture.drain("q"), ["a/3", "b"]);
    assert_eq!(fixture.events(new), [Event::Corrected, Event::Delivered]);

    // A later replay of the whole knows of the correction.
    let replayed = fixture.engine.replay(ids[0], None, ReplayOptions::default()).unwrap();
    assert_eq!(replayed.delivered, [ids[0], ids[2], new]);
    assert_refused(correct(fixture, ids[0], "c"), "was replayed");
}

fn a_rejected_row_goes_on_from_the_rule_that_failed_it(fixture: &Fixture) {
    add(fixture, "std.CsvToJson", "{split: true, skip_rows: 1}", "{error: 'errors'}");
    add(fixture, "std.Jq", "{program: '.id += \"!\"'}", "{}");
    add(fixture, "std.Round", "{paths: ['net'], places: 1}", "{error: {queue: 'errors', inbound_interface: 'Bad'}}");
    let ids = send(fixture, b"\xef\xbb\xbfA title\r\nid;net\r\na;1\r\nb;2;3\r\nc;n/a\r\nd;4\r\n");
    assert_eq!((fixture.drain("q").len(), fixture.drain("errors").len()), (2, 2));

    assert_refused(correct(fixture, ids[1], "b;2;3;4"), "line 4");
    assert_refused(correct(fixture, ids[1], "\n"), "no message");
    assert_refused(correct(fixture, ids[2], r#"{"id":"c!","net":"still"}"#), "fails too");
    assert_refused(correct(fixture, ids[1], "id;net\nb;2"), "without a header");
    assert_refused(correct(fixture, ids[1], b"\xff\xfeb\0;\x002\0"), "UTF-16");
    let row = correct(fixture, ids[1], "\u{feff}b;2.34\n").unwrap();
    let record = correct(fixture, ids[2], r#"{"id":"c!","net":"3.46"}"#).unwrap();
    assert_eq!(fixture.drain("q"), [r#"{"id":"b!","net":"2.3"}"#, r#"{"id":"c!","net":"3.5"}"#]);
    assert!(fixture.drain("errors").is_empty() && row.delivered.is_empty());
    for (done, line) in [(row, 4), (record, 5)] {
        let envelope = fixture.engine.message(done.enqueued.messages[0].id).unwrap().summary.envelope;
        let keys = [Key::InboundQueueName, Key::InboundInterface].map(|key| envelope.keys.get(key));
        assert_eq!((envelope.line, envelope.statuses.len(), keys), (Some(line), 0, [Some("q"), None]));
    }
}

fn a_row_is_read_again_in_its_own_encoding(fixture: &Fixture) {
    add(fixture, "std.CsvToJson", "{split: true, encoding: 'windows-1252'}", "{error: 'errors'}");
    let ids = send(fixture, b"name,net\rJ\xf6rg,1\rM\xfcller,1,5\r");
    assert_refused(correct(fixture, ids[1], "Müller,1.5"), "encoding");
    correct(fixture, ids[1], b"M\xfcller,1.5").unwrap();
    assert_eq!(fixture.drain("q")[1], r#"{"name":"Müller","net":"1.5"}"#);
}

fn a_row_whose_way_is_unknown_is_refused(fixture: &Fixture) {
    let reader = add(fixture, "std.CsvToJson", "{split: true}", "{error: 'errors'}");
    let ids = send(fixture, b"id,net\na,1\nb,2\nc,3,3\n");
    fixture.engine.recover(Remedy::Purge, &MessageFilter::of([ids[0]]), |_| {}).unwrap();
    assert_refused(correct(fixture, ids[2], "c,3"), "first record");
    fixture.engine.remove_rule(reader).unwrap();
    assert_refused(correct(fixture, ids[2], "c,3"), "deleted");
}

fn a_correction_is_no_duplicate_of_its_message(fixture: &Fixture) {
    let rule = RuleDefinition::new("std.Deduplicate", Stage::Dequeue).config("{by: ['id'], window: '1d'}");
    fixture.engine.add_rule(rule).unwrap();
    let id = fixture.put(r#"{"id":1,"net":1250}"#);
    fixture.take().ack().unwrap();
    assert_eq!(correct(fixture, id, r#"{"id":1,"net":12.50}"#).unwrap().delivered, [id]);
    assert_eq!(fixture.drain("q"), [r#"{"id":1,"net":12.50}"#]);
}

fn a_routed_correction_is_delivered_and_the_old_one_is_not(fixture: &Fixture) {
    add(fixture, "std.CsvToJson", "{split: true}", "{}");
    add(fixture, "std.Route", "{routes: {eu: '.to == \"eu\"', us: '.to == \"us\"'}}", "{eu: 'eu', us: 'us'}");
    let file = |net: &str| format!("to,net\neu,{net}\nus,1\nhome,{net}\n").into_bytes();
    let replay = |id, corrected| fixture.engine.replay(id, corrected, ReplayOptions::default()).unwrap();
    let ids = send(fixture, &file("1250"));
    let plain = replay(ids[0], None);
    assert_eq!(plain.withheld_ports, ["eu", "us"]);
    let corrected = replay(plain.enqueued.submission, Some(file("12.50")));
    assert!(corrected.withheld_ports == ["us"] && corrected.cancelled.contains(&ids[0]));
    let wanted = [[r#"{"to":"eu","net":"12.50"}"#], [r#"{"to":"us","net":"1"}"#], [r#"{"to":"home","net":"12.50"}"#]];
    assert_eq!(["eu", "us", "q"].map(|queue| fixture.drain(queue)), wanted);
}

fn a_plan_changes_nothing_and_comes_true(fixture: &Fixture) {
    fixture.obey_scripts();
    let id = fixture.put("a in:port in:split");
    fixture.take().ack().unwrap();
    let before = fixture.states();
    let plan = |payload: &str| fixture.engine.plan_replay(id, Some(payload.into()), ReplayOptions::default()).unwrap();
    assert!(plan("b in:fail").error.unwrap().contains("told to fail"));
    let plan = plan("a in:port in:split again");
    assert_eq!((fixture.states(), Vec::from_iter(plan.queued)), (before, vec![("q".to_owned(), 3)]));
    let done = fixture.engine.replay(id, Some("a in:port in:split again".into()), ReplayOptions::default()).unwrap();
    assert_eq!((plan.cancelled.len(), plan.delivered.len()), (2, 1));
    assert_eq!(
        (plan.cancelled, plan.delivered, plan.withheld_ports),
        (done.cancelled, done.delivered, done.withheld_ports)
    );
}

fn changes_and_remedies_name_who_made_them(fixture: &Fixture) {
    let (engine, alice) = (&fixture.engine, fixture.engine.acting_as("alice"));
    let rule = alice.add_rule(RuleDefinition::new("std.Fail", Stage::Dequeue)).unwrap();
    fixture.sql("UPDATE message_transform SET precedence = 1").unwrap();
    engine.acting_as("bob").remove_rule(rule.id).unwrap();
    let history = engine.rule_history(None).unwrap();
    assert_eq!(history.iter().map(|it| it.actor.as_deref()).collect::<Vec<_>>(), [Some("alice"), None, Some("bob")]);

    let id = fixture.put("a");
    fixture.take().fail("no").unwrap();
    alice.recover(Remedy::Retry, &MessageFilter::of([id]), |_| {}).unwrap();
    let replay = engine.acting_as("bob").replay(id, None, ReplayOptions::default()).unwrap().enqueued.submission;
    let trail = engine.message(id).unwrap().trail;
    assert_eq!(trail.iter().map(|it| it.actor.as_deref()).collect::<Vec<_>>(), [None, Some("alice"), Some("bob")]);
    assert_eq!(engine.submission(replay).unwrap().actor.as_deref(), Some("bob"));
}

fn a_port_that_one_replay_withheld_is_replaced_by_the_next(fixture: &Fixture) {
    add(fixture, "std.Route", "{routes: {big: '. > 1000'}, otherwise: 'small'}", "{big: 'big', small: 'small'}");
    let mut repeating = ReplayOptions::default();
    repeating.repeat_ports = true;
    for (corrected, options, wanted) in
        [(None, repeating, "1250|"), (Some("12.50"), ReplayOptions::default(), "|12.50")]
    {
        let first = send(fixture, b"1250")[0];
        let second = fixture.engine.replay(first, None, ReplayOptions::default()).unwrap().enqueued.submission;
        assert_eq!(fixture.engine.replay(second, corrected.map(Into::into), options).unwrap().cancelled, [first]);
        assert_eq!(["big", "small"].map(|queue| fixture.drain(queue).concat()).join("|"), wanted);
    }
}

fn records_without_lines_are_told_apart(fixture: &Fixture) {
    add(fixture, "std.Split", "{}", "{}");
    add(fixture, "std.Route", "{routes: {big: '. > 1000'}}", "{big: 'big'}");
    for (corrected, wanted) in [("[12.50,5000]", "5000|12.50"), ("[1205,6]", "1205|6"), ("[1250,6]", "1250|6")] {
        let first = send(fixture, b"[1250,5]")[0];
        fixture.engine.replay(first, Some(corrected.into()), ReplayOptions::default()).unwrap();
        assert_eq!(["big", "q"].map(|queue| fixture.drain(queue).concat()).join("|"), wanted);
    }
}

fn a_correction_keeps_its_delay_and_a_replay_says_that_it_discards_it(fixture: &Fixture) {
    let id = fixture.engine.enqueue(NewMessage::new("q", "1250").delay(super::seconds(60))).unwrap().submission;
    correct(fixture, id, "12.50").unwrap();
    assert_eq!(fixture.drain("q"), [""; 0]);
    let options = ReplayOptions::default();
    let counted = fixture.engine.count_repeats(&MessageFilter::of([id]), options).unwrap().corrections;
    assert_eq!((counted, fixture.engine.plan_replay(id, None, options).unwrap().corrections), (1, 1));
    fixture.clock.advance(super::seconds(60));
    assert_eq!(fixture.drain("q"), ["12.50"]);
}

fn a_rejected_transaction_is_corrected_alone(fixture: &Fixture) {
    let mut detect = RuleDefinition::new("std.Detect", Stage::Enqueue).precedence(1);
    let reader =
        RuleDefinition::new("std.X12ToJson", Stage::Enqueue).precedence(2).ports("{error: 'bad', ack: 'acks'}");
    let mut reader =
        reader.config("{split: true, keys: true, deduplicate: '1d'}").matching(Key::InboundInterface, "x12").unwrap();
    (detect.rematch, reader.rematch) = (true, true);
    let map =
        RuleDefinition::new("std.Jq", Stage::Enqueue).precedence(3).config("{program: '.segments[3].elements[0]'}");
    [detect, reader, map.matching(Key::InboundInterface, "850").unwrap()]
        .into_iter()
        .for_each(|rule| drop(fixture.engine.add_rule(rule).unwrap()));
    let file = "ISA*00* *00* *ZZ*SHOP*ZZ*MILL*250115*0900*U*00401*000000007*0*T*>~\nGS*PO*SHOP*MILL*20250115*0900*7*X*004010~\n\
                ST*850*0001~\nBEG*A~\nSE*3*0001~\nST*850*0002~\nbeg*B~\nSE*3*0002~\nGE*2*7~\nIEA*1*000000007~\n";
    let rejected = send(fixture, file.as_bytes())[1];
    let text = String::from_utf8(fixture.engine.message(rejected).unwrap().payload).unwrap();
    correct(fixture, rejected, text.replace("beg", "BEG")).unwrap();
    assert_eq!((fixture.drain("q"), fixture.drain("bad").len()), (vec![r#""A""#.to_owned(), r#""B""#.to_owned()], 0));
    assert!(fixture.drain("acks")[1].contains("AK2*850*0002~AK5*A~"));
}

//! References, searches and traces.

use std::time::Duration;

use message_transform::Stage::{Dequeue, Enqueue};
use message_transform::{MessageFilter, NewMessage, Remedy, ReplayOptions};

use super::{Fixture, seconds};

on_each_store!(
    references_are_found_and_go_with_their_messages,
    a_refused_submission_keeps_the_references_that_it_had_got,
    a_text_is_found_however_it_is_encoded,
    a_text_in_a_split_file_leads_to_the_messages_that_have_it,
    a_search_goes_on_where_it_stopped,
    a_trace_follows_an_order_to_the_answer_to_its_invoice,
);

fn found(fixture: &Fixture, narrow: impl Fn(&mut MessageFilter)) -> [Vec<i64>; 2] {
    let mut filter = MessageFilter::default();
    narrow(&mut filter);
    let messages = fixture.engine.messages(&filter).unwrap().iter().map(|it| it.id).collect();
    [messages, fixture.engine.submissions(&filter).unwrap().iter().map(|it| it.id).collect()]
}

fn with_reference(fixture: &Fixture, name: &str, value: &str) -> [Vec<i64>; 2] {
    found(fixture, |filter| filter.references = vec![(name.into(), value.into())])
}

fn with_text(fixture: &Fixture, text: &str) -> [Vec<i64>; 2] {
    found(fixture, |filter| filter.contains = Some(text.into()))
}

fn references_are_found_and_go_with_their_messages(fixture: &Fixture) {
    fixture.rule("q", Enqueue, "std.Split", "{}", "");
    fixture.rule("q", Enqueue, "std.Envelope", "{fields: {'references.po': 'po'}}", "");
    fixture.rule("q", Dequeue, "std.Envelope", "{values: {'references.sent': 'Today'}}", "");
    fixture.engine.enqueue(NewMessage::new("q", r#"[{"po":"A7"},{"po":"B8"}]"#).reference("file", " 1 ")).unwrap();
    assert_eq!(with_reference(fixture, "po", "b8"), [[2], [1]]);
    assert_eq!(with_reference(fixture, "", "1"), [vec![1, 2], vec![1]]);
    assert_eq!(with_reference(fixture, "file", "B8"), [[0; 0]; 2]);

    fixture.take().retry("down").unwrap();
    fixture.take().ack().unwrap();
    assert_eq!(with_reference(fixture, "sent", "today"), [[2], [1]], "only an acknowledgement writes one");
    fixture.remedy(Remedy::Redeliver, 2);
    fixture.take().ack().unwrap();
    assert_eq!(fixture.engine.message(2).unwrap().references.len(), 3);

    fixture.engine.replay(1, None, ReplayOptions::default()).unwrap();
    assert_eq!(with_reference(fixture, "file", "1")[0], [1, 2, 3, 4]);
    fixture.remedy(Remedy::Purge, 1);
    fixture.set(|queue| queue.retention = Duration::ZERO);
    fixture.drain("q");
    fixture.engine.enqueue(NewMessage::new("other", "").reference("po", "C")).unwrap();
    fixture.engine.configure_queue("other", |queue| queue.retention = Duration::ZERO).unwrap();
    fixture.clock.advance(seconds(2));
    fixture.drain("other");
    assert_eq!(fixture.rows_in("reference"), 0);
}

fn a_refused_submission_keeps_the_references_that_it_had_got(fixture: &Fixture) {
    fixture.rule("q", Enqueue, "std.Envelope", "{fields: {'references.po': 'po'}}", "");
    fixture.rule("q", Enqueue, "std.Fail", "{message: 'closed'}", "");
    let id = fixture.refused(r#"{"po":7}"#);
    assert_eq!(with_reference(fixture, "po", "7"), [vec![], vec![id]]);
    let trace = fixture.engine.trace(1, "po", "7").unwrap().entries;
    assert_eq!((trace.len(), trace[1].event), (2, "refused"));
    assert!(fixture.engine.trace(2, "po", "7").unwrap().entries.is_empty());
    fixture.engine.purge_journal(&MessageFilter::default()).unwrap();
    assert_eq!(fixture.rows_in("reference"), 0);
}

fn a_text_is_found_however_it_is_encoded(fixture: &Fixture) {
    let payloads: [&[u8]; 6] = [
        "MÜLLER & Co/2".as_bytes(),
        b"M\xfcller  &\nCo/2",
        br#"{"name":"M\u00FCller \u0026\nCo\/2"}"#,
        "<name>M&#252;ller &amp; Co&#x2F;2</name>".as_bytes(),
        b"Muller & Co/2",
        b"\0\xff",
    ];
    let named = |(at, payload): (usize, &[u8])| {
        NewMessage::new("q", payload).file_name(format!("Day {at}.txt")).metadata("a.b", at.to_string())
    };
    fixture.engine.enqueue_batch(payloads.into_iter().enumerate().map(named));
    assert_eq!(with_text(fixture, "müller & co/2"), [[1, 2, 3, 4]; 2]);
    assert_eq!(with_text(fixture, "M.ller"), [[0; 0]; 2]);
    assert_eq!(found(fixture, |filter| filter.file_name = Some("day 2".into())), [[3]; 2]);
    assert_eq!(found(fixture, |filter| filter.metadata = vec![("a.b".into(), "5".into())]), [[6]; 2]);

    let mut filter = MessageFilter::default();
    filter.contains = Some("muller".into());
    assert_eq!(fixture.engine.recover(Remedy::Skip, &filter, |_| {}).unwrap(), 1);
    filter.contains = Some(" ".into());
    assert!(fixture.engine.recover(Remedy::Purge, &filter, |_| {}).is_err());
}

fn a_text_in_a_split_file_leads_to_the_messages_that_have_it(fixture: &Fixture) {
    fixture.rule("q", Enqueue, "std.Split", "{path: 'rows'}", "");
    fixture.rule("q", Enqueue, "std.Set", "{fields: {added: 'by a rule'}}", "");
    let rows: Vec<_> = (1..=1500).map(|at| serde_json::json!({"po": format!("PO{at};")})).collect();
    fixture.put(&serde_json::json!({"head": "only here", "rows": rows}).to_string());
    assert_eq!(with_text(fixture, "po1200;"), [[1200], [1]]);
    assert_eq!(
        [with_text(fixture, "only here"), with_text(fixture, "by a rule")].map(|it| it.map(|ids| ids.len())),
        [[1500, 1]; 2]
    );
}

fn a_search_goes_on_where_it_stopped(fixture: &Fixture) {
    fixture.obey_scripts();
    let payload =
        |at: i64| format!("{} {}", if at % 7 == 0 { "Dock" } else { "x" }, if at % 3 == 0 { "in:drop" } else { "" });
    fixture.engine.enqueue_batch((1..=300).map(|at| NewMessage::new("q", payload(at))));
    fixture.engine.skip_ids(1 << 40).unwrap();
    let last = fixture
        .engine
        .enqueue(NewMessage::new("q", "").file_name("dock.csv").reference("po", "PO 7"))
        .unwrap()
        .submission;
    for (limit, time) in [(5, seconds(60)), (1000, Duration::ZERO)] {
        let (mut filter, mut ids, mut calls) = (MessageFilter::default(), Vec::new(), 0);
        filter.limit = Some(limit);
        while calls == 0 || filter.before.is_some() {
            let search = fixture.engine.search("dock", &filter, time).unwrap();
            ids.extend(search.messages.iter().map(|it| it.id).chain(search.journal.iter().map(|it| it.id)));
            (filter.before, calls) = (search.before, calls + 1);
        }
        ids.sort_unstable();
        assert_eq!(ids, Vec::from_iter((7..=300).step_by(7).chain([last])));
        assert!(calls > 2, "{calls}");
    }
    for (text, id) in [(" po 7", last), ("20", 20)] {
        let search = fixture.engine.search(text, &MessageFilter::default(), seconds(60)).unwrap();
        assert_eq!((search.messages[0].id, search.messages.len(), search.before), (id, 1, Some(last + 1)));
    }
    assert!(fixture.engine.search("queue", &MessageFilter::default(), seconds(60)).unwrap().messages.is_empty());
}

fn a_trace_follows_an_order_to_the_answer_to_its_invoice(fixture: &Fixture) {
    fixture.obey_scripts();
    fixture.engine.configure_queue("out", |queue| queue.batch_size = Some(2)).unwrap();
    fixture.rule("out", Dequeue, "std.Expect", "{name: 'paid', by: ['no'], within: '1h'}", "");
    fixture.rule(
        "answers",
        Enqueue,
        "std.Fulfil",
        "{name: 'paid', by: ['no'], status: 's', rejected: ['no'], reason: 'why'}",
        "",
    );
    let step = || fixture.clock.advance(seconds(1));
    fixture.engine.enqueue(NewMessage::new("q", "order in:port").file_name("a.edi").reference("po", "7")).unwrap();
    step();
    fixture.drain("q");
    for number in [7, 8] {
        step();
        fixture
            .engine
            .enqueue(NewMessage::new("out", format!(r#"{{"no":{number}}}"#)).reference("po", &number.to_string()))
            .unwrap();
    }
    fixture.drain("out");
    step();
    fixture.put_in("answers", r#"{"no":7,"s":"no","why":"wrong total"}"#);
    step();
    let entries = fixture.engine.trace(1, "po", "7").unwrap().entries;
    let lines: Vec<_> =
        entries.iter().map(|it| format!("{} {} {}", it.queue.name, it.event, it.text).trim().to_owned()).collect();
    let wanted = [
        "q received the file a.edi",
        "side queued by the port side",
        "q queued",
        "q delivered",
        "out received",
        "out queued",
        "out delivered in batch 5",
        "out expected paid (7) by 2025-01-01 01:00:03 UTC",
        "answers received",
        "answers queued",
        "out rejected paid (7): wrong total",
        "side ready",
        "answers ready",
    ];
    assert_eq!(lines, wanted);
}

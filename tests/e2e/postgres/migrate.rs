//! `msgt migrate`.

use std::time::Duration;

use message_transform::{Engine, Error, MessageFilter, NewMessage, RuleDefinition, Stage};
use message_transform_tests::{PostgresDatabase, Site};

use super::{open, put, take};

/// All that an operator can see.
fn survey(engine: &Engine) -> String {
    let messages = engine.messages(&MessageFilter::default()).unwrap();
    let details: Vec<_> = messages.iter().map(|message| engine.message(message.id).unwrap()).collect();
    let queues: Vec<_> = engine.queues().unwrap().into_iter().map(|it| (it.name, it.settings, it.counts)).collect();
    let resources = (engine.resource_history(1, None), engine.resource(1, "table", None).unwrap());
    format!("{:?}", (engine.rules(), engine.rule_history(None), engine.types(1), queues, details, resources))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn work_goes_on_where_it_stopped() {
    let (site, database) = (Site::new(&[]), PostgresDatabase::create());
    let source = open(site.path("msgt.db").to_str().unwrap());
    let rule = RuleDefinition::new("std.Set", Stage::Enqueue).config("{fields: {a: 1.50}}");
    source.add_rule(rule.clone()).unwrap();
    source.remove_rule(source.add_rule(rule.clone().precedence(1)).unwrap().id).unwrap();
    source.set_type(1, "Order", "{}").unwrap();
    for (name, content) in [("table", &b"old"[..]), ("table", b"\0\xff"), ("empty", b"")] {
        source.set_resource(1, name, content).unwrap();
    }
    source.remove_resource(1, "empty").unwrap();
    source
        .configure_queue("q", |queue| (queue.keep_delivered, queue.lease) = (true, Duration::from_secs(3600)))
        .unwrap();
    put(&source, (0..4).map(|at| NewMessage::new("q", format!("{{\"n\":{at}}}")).id(at.to_string())));
    put(&source, ["{\"k\":1}", "{\"k\":2}"].map(|payload| NewMessage::new("q", payload).order_key("k")));
    put(&source, (0..1200).map(|_| NewMessage::new("bulk", "{}")));
    take(&source, 1);
    source.dequeue("q").unwrap().unwrap().fail("bad\0byte").unwrap();
    let token = source.dequeue("q").unwrap().unwrap().token();
    let journalled = source.enqueue(NewMessage::new("q", vec![0xff, 0])).unwrap_err();
    assert!(!journalled.is_retryable());
    let before = survey(&source);
    drop(source);

    let bytes = std::fs::read(site.path("msgt.db")).unwrap();
    let report = site.json(&["migrate", "--to", database.url()]);
    assert!(report.contains(&serde_json::json!({"table": "submission", "rows": 1207})), "{report:?}");
    assert!(std::fs::read(site.path("msgt.db")).unwrap() == bytes);
    site.attempt(&["migrate", "--to", database.url()], "").refused(1, &["not empty"]);

    let target = open(database.url());
    assert!(survey(&target) == before);
    assert_eq!(target.submission(1207).unwrap().original[..], [0xff, 0]);
    target.settle(token, message_transform::Verdict::Ack).unwrap();
    assert!(matches!(target.enqueue(NewMessage::new("q", "{}").id("0")), Err(Error::Duplicate { .. })));
    assert_eq!(target.enqueue(NewMessage::new("new", "{}")).unwrap().submission, 1208);
    assert_eq!(take(&target, 9), [r#"{"n":3,"a":1.50}"#, r#"{"k":1,"a":1.50}"#]);
    assert_eq!(target.add_rule(rule.precedence(1)).unwrap().id, 3);
    assert_eq!((target.rule_history(None).unwrap().len(), target.check_integrity().unwrap().len()), (4, 0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_copy_that_differs_or_a_source_in_use_leaves_the_target_empty() {
    let (site, database) = (Site::new(&[]), PostgresDatabase::create());
    let migrate = || site.attempt(&["migrate", "--to", database.url()], "");
    migrate().refused(1, &["no database at"]);
    let source = open(site.path("msgt.db").to_str().unwrap());
    put(&source, [NewMessage::new("q", "12.50")]);
    let node = source.register_node("test").unwrap();
    migrate().refused(1, &["source is in use"]);
    drop((node, open(database.url())));

    database.sql(
        "CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.stored_payload := '12.51'; RETURN NEW; END $$;
         CREATE TRIGGER spoil BEFORE INSERT ON submission FOR EACH ROW EXECUTE FUNCTION spoil()",
    );
    migrate().refused(1, &["`submission` differs"]);
    database.sql("DROP FUNCTION spoil CASCADE");

    let mut blocker = database.client();
    blocker.batch_execute("BEGIN; LOCK TABLE message IN SHARE MODE").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| migrate().refused(75, &["changed while it was copied"]));
        super::wait_until("the copy has begun", || !database.sql(super::locks::WAITING).is_empty());
        put(&source, [NewMessage::new("q", "late")]);
        blocker.batch_execute("COMMIT").unwrap();
    });
    assert_eq!(database.sql("SELECT count(*) FROM queue"), ["0"]);
    assert_eq!(migrate().status, 0);
    assert_eq!(take(&open(database.url()), 9), ["12.50", "late"]);
}

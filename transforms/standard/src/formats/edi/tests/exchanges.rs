//! References, resends, combined interchanges, and acknowledgements of what we sent.

use message_transform::testing::{Harness, Run};

use super::*;
use crate::testing::{assert_fails, text};

fn references(run: &Run, at: usize) -> String {
    format!("{:?}", run.outputs[at].envelope.references)
}

#[test]
fn control_numbers_are_references() {
    let run = rule("X12ToJson", "{split: true}").ports("{ack: 'acks'}").run(x12(&[ORDER])).unwrap();
    assert_eq!(references(&run, 0), r#"{"group": {"31"}, "interchange": {"000000007", "7"}, "transaction": {"0001"}}"#);
    assert_eq!(references(&run, 1), r#"{"group": {"31"}, "interchange": {"000000007", "7"}}"#);
    let both = edifact("UNOC:3", &[MESSAGE, &MESSAGE.replace("UNH+1", "UNH+B").replace("3+1", "3+B")]);
    let chain = rule("EdifactToJson", "{}");
    assert_eq!(references(&chain.run(both).unwrap(), 0), r#"{"interchange": {"7"}, "transaction": {"1", "B"}}"#);
    let run = chain.run(edifact("UNOC:3", &[&MESSAGE.replace("UNH+1", &format!("UNH+{}", "9".repeat(300)))])).unwrap();
    assert_eq!(references(&run, 0), r#"{"interchange": {"7"}}"#);
}

#[test]
fn a_resent_interchange_is_only_acknowledged() {
    for split in [true, false] {
        let chain = rule("X12ToJson", &format!("{{split: {split}, deduplicate: '1d'}}"))
            .ports("{ack: 'acks', duplicate: 'again'}");
        let counts = |file: String| {
            let run = chain.run(file).unwrap();
            assert!(run.port("ack").iter().all(|ack| ack.contains("AK9*A") || ack.contains("AK9*E")));
            [run.texts().len(), run.port("ack").len(), run.port("duplicate").len()]
        };
        let first = x12(&[ORDER]);
        assert_eq!(counts(first.clone()), [1, 1, 0]);
        assert_eq!(counts(first.replace("*0900", "*0915").replace('~', "~\r\n")), [0, 1, 1]);
        assert_eq!(counts(first.replace("SHOP ", "OTHER")), [1, 1, 0]);
        assert_eq!(counts(first.replace("*T*>", "*P*>")), [1, 1, 0]);
        assert_fails(&chain, first.replace("*BUYING", "*STORE2"), "with other content");
        let twice = x12(&[ORDER, ORDER]).replace("000000007", "000000008");
        assert_eq!(
            counts(twice.clone()),
            [1 + usize::from(split), 1, 0],
            "numbers that repeat within it are no resend"
        );
        assert_eq!(counts(twice + &first.replace("000000007", "000000009"))[..2], [1, 2]);
    }
}

#[test]
fn numbers_that_come_again_with_other_content_are_rejected_unless_the_first_was() {
    let chain = rule("X12ToJson", "{split: true, deduplicate: '1d'}").ports("{ack: 'acks', error: 'bad'}");
    let second = ORDER.replace("0001", "0002");
    chain.run(x12(&[ORDER, &second.replace("PID", "p")])).unwrap();
    let run = chain.run(x12(&[&ORDER.replace("12.50", "13.50"), &second])).unwrap();
    assert_eq!((run.texts().len(), run.port("error").len()), (1, 1));
    assert!(statuses(&run)[0].ends_with("has been received before, with other content"), "{:?}", statuses(&run));
    assert!(run.port("ack")[0].contains("AK5*R*23~AK2*850*0002~AK5*A~"));

    let whole = rule("EdifactToJson", "{deduplicate: '1d'}");
    whole.run(edifact("UNOC:3", &[MESSAGE])).unwrap();
    assert_fails(&whole, edifact("UNOC:3", &[&MESSAGE.replace("OK", "NO")]), "with other content");
}

/// Splits an array of files' JSON for a writer.
fn written(reader: &str, writer: &str, config: &str, files: &[String]) -> (Harness, String) {
    let documents: Vec<String> = files.iter().map(|file| text(reader, "{}", file)).collect();
    (
        rule("Split", "{}").rule(&format!("std.{writer}"), config).ports("{error: 'bad'}"),
        format!("[{}]", documents.join(",")),
    )
}

#[test]
fn transactions_share_an_interchange_with_a_group_for_each_kind() {
    let of_kind = |kind: &str, name: &str| x12(&[&transaction(name, "MSG*A~")]).replace("GS*PO", &format!("GS*{kind}"));
    let files = [
        of_kind("IN", "810"),
        of_kind("SH", "856").replace("*0900", "*1000"),
        of_kind("IN", "810").replace("MILL ", "OTHER"),
        of_kind("IN", "810").replace("MSG*A", "MSG*B").replace("000000007", "000000044"),
    ];
    let (chain, input) =
        written("X12ToJson", "JsonToX12", "{combine: true, control_numbers: true, expect_ack: '1h'}", &files);
    let run = chain.run(input.clone()).unwrap();
    let wanted = "GS*IN*BUYING*SALES*20250115*0900*1*X*004010~ST*810*0001~MSG*A~SE*3*0001~ST*810*0002~MSG*B~SE*3*0002~GE*2*1~\
                  GS*SH*BUYING*SALES*20250115*1000*2*X*004010~ST*856*0001~MSG*A~SE*3*0001~GE*1*2~IEA*2*000000001~";
    assert_eq!((run.texts().len(), &run.texts()[0][106..]), (2, wanted));
    let keys =
        ["MILL, SHOP, IN 1, 810 1", "MILL, SHOP, IN 1, 810 2", "MILL, SHOP, SH 2, 856 1", "OTHER, SHOP, IN 1, 810 1"];
    assert_eq!(run.expectations, keys.map(|key| format!("expect 997 [{key}]")));

    let run = chain.run(input.replace(r#"["B"]"#, r#"["B*"]"#)).unwrap();
    assert_eq!((run.texts().len(), run.port("error").len(), run.expectations.len()), (2, 1, 3));
    assert!(chain.run(input.replace(r#""250115""#, "null")).unwrap().port("error").is_empty(), "a date is filled in");
    for (config, count) in [("{}", 4), ("{combine: true}", 3)] {
        let (chain, input) = written("X12ToJson", "JsonToX12", config, &files);
        assert_eq!(chain.run(input).unwrap().texts().len(), count, "{config}");
    }
}

#[test]
fn our_own_acknowledgements_answer_what_we_expect() {
    let bad_order = order(&SOUND_ORDER.replace("PO1*1*3", "PO1*1*many").replace("N1*BT*OFFICE~", "XYZ*1~"))
        .replace("*0*T*", "*1*T*");
    let bad_invoice = invoic(&SOUND_INVOIC.replace("47:0.5", "47:x"));
    for (standard, guide, file, answers) in [
        (
            "X12",
            ORDER_GUIDE,
            bad_order,
            &[
                "accepted TA1 [MILL, SHOP, 7]",
                "rejected 997 [MILL, SHOP, PO 31, 850 1]: XYZ at segment 6 is not allowed in this transaction; PO102 \"many\" has a character",
            ][..],
        ),
        (
            "Edifact",
            INVOIC_GUIDE,
            bad_invoice,
            &["rejected CONTRL [MILL, SHOP, 7, 1]: segment 6, element 1.2: it has a character"],
        ),
    ] {
        let (reader, writer) = (format!("{standard}ToJson"), format!("JsonTo{standard}"));
        let expected = rule(&reader, "{}")
            .rule(&format!("std.{writer}"), "{expect_ack: '1h'}")
            .run(file.clone())
            .unwrap()
            .expectations;
        let acks =
            guided(&reader, guide, "split: true").ports("{ack: 'acks', error: 'bad'}").run(file).unwrap().port("ack");
        assert_eq!((expected.len(), acks.len()), (answers.len(), answers.len()));
        for ((expected, ack), answer) in expected.iter().zip(acks).zip(answers) {
            let given = rule(&reader, "{split: true}").run(ack).unwrap().expectations.remove(0);
            assert!(given.starts_with(answer) && given[8..].starts_with(&expected[6..]), "{expected}\n{given}");
        }
    }
}

#[test]
fn a_997_answers_for_those_that_it_does_not_name() {
    let answers = |body: &str| {
        let run = rule("X12ToJson", "{}").run(x12(&[&transaction("997", &format!("AK1*IN*09~{body}"))])).unwrap();
        run.expectations.join(" | ").replace(" 997 [SHOP, MILL, IN ", " [").replace("810 ", "")
    };
    assert_eq!(answers("AK9*A*2*2*2~"), "accepted [9]");
    assert_eq!(
        answers("AK2*810*0001~AK5*E*4~AK9*E*2*1*1~"),
        "accepted [9, 1]: its count of segments is wrong | rejected [9]: only 1 of 2 transactions were accepted, and it does not say which"
    );
    assert_eq!(answers("AK2*810*0002~AK5*R*99~AK9*P*3*3*2~"), "rejected [9, 2]: code 99 | accepted [9]");
    assert_eq!(
        answers("AK9*P*3*3*2~"),
        "rejected [9]: only 2 of 3 transactions were accepted, and it does not say which"
    );
    for counts in ["E*3*3*2", "A*3*2*2"] {
        assert_eq!(answers(&format!("AK9*{counts}~")), answers("AK9*P*3*3*2~"));
    }
    let wrong_count = "the group's count of transactions is wrong";
    assert_eq!(
        answers("AK2*810*1~AK5*A~AK9*R*2*1*0*5~"),
        format!("rejected [9, 1]: {wrong_count} | rejected [9]: {wrong_count}")
    );
    assert_eq!(answers("AK2*810*1~"), "rejected [9, 1]");
}

#[test]
fn a_contrl_answers_from_the_inside_out() {
    let answers = |body: &str| {
        let contrl = format!("UNH+1+CONTRL:D:3:UN'{body}UNT+{}+1'", body.matches('\'').count() + 2);
        let run = rule("EdifactToJson", "{}").run(edifact("UNOC:3", &[&contrl])).unwrap();
        run.expectations.join(" | ").replace(" CONTRL [SHOP, MILL, ", " [")
    };
    assert_eq!(answers("UCI+5+MILL+SHOP+8'"), "");
    assert_eq!(answers("UCI+5+MILL+SHOP+4+26+UNB'"), "rejected [5]: UNB: it is a duplicate");
    assert_eq!(
        answers("UCI+5+MILL+SHOP+7'UCF+G1+MILL+SHOP+4+29'UCF+G2+MILL+SHOP+7'UCM+M1+INVOIC+4'UCS+3+13'"),
        "rejected [5, G2, M1]: segment 3: it is missing | rejected [5, G1]: the count is wrong | accepted [5, G2] | accepted [5]"
    );
}

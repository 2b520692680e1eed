use std::process::Command;

use super::*;

/// The acknowledgements, and how many transactions went on.
fn answers(class: &str, guide: &str, options: &str, file: &str) -> (Vec<String>, usize) {
    let run = guided(class, guide, &format!("split: true, {options}"))
        .ports("{ack: 'acks', error: 'errors'}")
        .run(file)
        .unwrap();
    (run.port("ack"), run.texts().len())
}

#[track_caller]
fn assert_answer(class: &str, guide: &str, options: &str, file: &str, part: &str, accepted: usize) {
    let (answers, count) = answers(class, guide, options, file);
    assert!(matches!(&answers[..], [only] if only.contains(part)), "{part} is not in {answers:?}");
    assert_eq!(count, accepted);
}

fn broken_order() -> String {
    let body = SOUND_ORDER
        .replace("BEG*00*SA*007**20250115~", "")
        .replace("1*3*EA", "1*many*B>X")
        .replace("CTT*2*18", "ZZZ~CTT*2*15");
    x12(&[&transaction("850", &body), &transaction("850", SOUND_ORDER).replace("*0001~", "*0002~")])
}

fn as_5010(file: &str) -> String {
    file.replace("*U*00401", "*^*00501").replace("X*004010", "X*005010X222A1")
}

#[test]
fn a_997_has_a_note_for_each_segment_and_element_at_fault() {
    let notes = "AK2*850*0001~AK3*BEG*2**3~AK3*PO1*6**8~AK4*2*330*6*many~AK4*3**7~AK3*ZZZ*10**6~AK5*R*5~\
                 AK2*850*0002~AK5*A~AK9*P*2*2*1~";
    assert_answer("X12ToJson", ORDER_GUIDE, "", &broken_order(), notes, 1);
    assert_answer("X12ToJson", ORDER_GUIDE, "warn: true", &broken_order(), "AK2*850*0001~AK5*A~", 2);
    assert_answer("X12ToJson", SHIPMENT_GUIDE, "", &order(SOUND_ORDER), "AK2*850*0001~AK5*R*1~AK9*R*1*1*0~", 0);
}

#[test]
fn an_implementation_from_5010_gets_a_999() {
    let (guide, file) = (ORDER_GUIDE.replace("004010", "005010"), as_5010(&broken_order()));
    let notes = "*X*005010X231A1~ST*999*0001*005010X231A1~AK1*PO*31*005010X222A1~AK2*850*0001~IK3*BEG*2**3~IK3*PO1*6**8~\
                 IK4*2*330*6*many~IK4*3**7~IK3*ZZZ*10**6~IK5*R*5~";
    assert_answer("X12ToJson", &guide, "", &file, notes, 1);
    assert_answer("X12ToJson", &guide, "ack: '997'", &file, "*X*005010~ST*997*0001~", 1);
    assert_answer("X12ToJson", &guide, "", &file.replace("X222A1", "VICS"), "ST*997*0001~", 1);
    assert_answer("X12ToJson", &guide, "ack: 999", &file.replace("X222A1", ""), "ST*999*0001", 1);
}

#[test]
fn a_ta1_is_sent_on_request() {
    let asking = order(SOUND_ORDER).replace("*0*T*", "*1*T*");
    let (both, _) = answers("X12ToJson", ORDER_GUIDE, "", &asking);
    assert!(both[0].ends_with("*000000001*0*T*>~TA1*000000007*250115*0900*A*000~IEA*0*000000001~"), "{both:?}");
    assert!(both[1].contains("AK9*A"));
    assert_eq!(answers("X12ToJson", ORDER_GUIDE, "ta1: true", &both[0]), (vec![], 1));
    assert!(answers("X12ToJson", ORDER_GUIDE, "", &asking.replace("IEA*1", "IEA*2")).0[0].contains("*E*021~"));
    assert_answer("X12ToJson", ORDER_GUIDE, "ta1: false", &asking, "ST*997", 1);
}

#[test]
fn a_wrong_group_or_receiver_is_refused() {
    let file = order(SOUND_ORDER);
    assert_answer("X12ToJson", ORDER_GUIDE, "", &file.replace("GS*PO", "GS*IN"), "AK5*R*6~AK9*R*1*1*0*1~", 0);
    assert_answer("X12ToJson", ORDER_GUIDE, "receiver: ['MILL', 'SALES']", &file, "AK9*A", 1);
    assert_answer("X12ToJson", ORDER_GUIDE, "receiver: 'MILL'", &file, "AK1*PO*31~AK9*R*1*1*0*1~", 0);
    assert_answer(
        "X12ToJson",
        ORDER_GUIDE,
        "receiver: 'SALES', warn: true",
        &file,
        "TA1*000000007*250115*0900*R*009~",
        0,
    );
    let file = invoic(SOUND_INVOIC);
    assert_answer("EdifactToJson", INVOIC_GUIDE, "receiver: 'MILL'", &file, "UN+7'UNT", 1);
    assert_answer("EdifactToJson", INVOIC_GUIDE, "receiver: 'YARD'", &file, "UCI+7+SHOP:14+MILL:ZZZ+4+7+UNB'UNT", 0);
}

#[test]
fn a_contrl_has_a_note_for_each_segment_and_element_at_fault() {
    let body =
        SOUND_INVOIC.replace("DTM+137:202501150830:203'", "").replace("0.5", "many+1").replace("UNS", "FTX+A'UNS");
    let notes = "UCM+1+INVOIC:D:96A:UN+4'UCS+2+13'UCS+5'UCD+37+2:2'UCD+16+3'UCS+7+15'UNT";
    assert_answer("EdifactToJson", INVOIC_GUIDE, "", &invoic(&body), notes, 0);
}

/// pyx12 has the maps of health care only, so the order poses as a claim.
#[test]
#[ignore = "needs pyx12, from tests/servers/install"]
fn pyx12_accepts_our_acknowledgements() {
    let folder = tempfile::tempdir().unwrap();
    let verdict = |text: &str| {
        let path = folder.path().join("answer.x12");
        std::fs::write(&path, text).unwrap();
        let program = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/servers/python/bin/x12valid");
        String::from_utf8(Command::new(program).arg(path).output().unwrap().stderr).unwrap()
    };
    let guide = ORDER_GUIDE.replace("x12 850\nversion 004010\ngroup PO", "x12 837\ngroup HC");
    let claim = broken_order().replace("ST*850", "ST*837").replace("GS*PO", "GS*HC").replace("*0*T*", "*1*T*");
    let mut checked = 0;
    for file in [as_5010(&claim), claim] {
        let (ta1_and_notes, _) = answers("X12ToJson", &guide, "", &file);
        let (refusal, _) = answers("X12ToJson", &guide, "receiver: 'MILL', ta1: false", &file);
        for answer in ta1_and_notes.iter().chain(&refusal) {
            assert!(verdict(answer).trim_end().ends_with(": OK"), "{answer}\n{}", verdict(answer));
            checked += 1;
        }
        assert!(verdict(&ta1_and_notes[1].replace("*BEG*2**3", "*BEG*2**99")).trim_end().ends_with(": Failure"));
    }
    assert_eq!(checked, 6);
}

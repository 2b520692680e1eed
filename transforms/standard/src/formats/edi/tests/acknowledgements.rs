use super::*;
use crate::formats::testing::*;

fn answers(class: &str, config: &str, file: &str) -> Vec<String> {
    let answers = rule(class, config).ports("{ack: 'acks', error: 'errors'}").run(file).unwrap().port("ack");
    for answer in &answers {
        let run = rule(class, "{strict: true}").ports("{ack: 'acks'}").run(answer.as_str()).unwrap();
        assert_eq!(run.port("ack"), [""; 0], "an acknowledgement is sound, and gets none itself");
    }
    answers
}

#[test]
fn a_997_swaps_the_parties_and_reports_each_transaction() {
    let file = x12(&[ORDER, "ST*850*0002~PO1*1~", "ST*850*0003~SE*9*0003~"]);
    let wanted = "ISA*00*          *00*          *01*MILL           *ZZ*SHOP           *250101*0000*U*00401*000000001*0*T*>~\
                  GS*FA*SALES*BUYING*20250101*0000*1*X*004010~ST*997*0001~AK1*PO*31~\
                  AK2*850*0001~AK5*A~AK2*850*0002~AK5*R*2~AK2*850*0003~AK5*E*4~\
                  AK9*P*3*3*2~SE*10*0001~GE*1*1~IEA*1*000000001~";
    assert_eq!(answers("X12ToJson", "{split: true}", &file), [wanted]);
    let strict = wanted.replace("AK5*E", "AK5*R").replace("*3*3*2", "*3*3*1");
    assert_eq!(answers("X12ToJson", "{split: true, strict: true}", &file), [strict]);
}

#[test]
fn each_group_gets_a_997_in_the_senders_delimiters() {
    let file = format!("{ISA}{GS}{ORDER}GE*1*31~{GS}{ORDER}GE*2*31~IEA*2*000000007~").replace('*', "|");
    let answers = answers("X12ToJson", "{}", &file);
    assert_eq!(answers.len(), 2);
    assert!(answers[0].ends_with("AK9|A|1|1|1~SE|6|0001~GE|1|1~IEA|1|000000001~"), "{}", answers[0]);
    assert!(answers[1].ends_with("AK9|E|2|1|1|6|5~SE|6|0001~GE|1|2~IEA|1|000000002~"), "{}", answers[1]);
}

#[test]
fn a_missing_or_repeated_control_number_is_reported() {
    let file = x12(&[ORDER, ORDER, "ST*850~SE*2~"]);
    let answer = |config| answers("X12ToJson", config, &file).remove(0);
    assert!(answer("{}").contains("AK2*850*0001~AK5*A~AK2*850*0001~AK5*E*23~AK2*850*0000~AK5*E*7~AK9*E*3*3*3~"));
    assert!(answer("{split: true, strict: true}").contains("AK5*R*23~AK2*850*0000~AK5*R*7~AK9*P*3*3*1~"));
    assert_eq!(
        warnings("X12ToJson", "{}", &file),
        [
            "line 1, segment 7 (ST): an earlier ST has the control number \"0001\" too",
            "line 1, segment 11 (ST): it has no control number"
        ]
    );

    let groups = format!("{ISA}{}IEA*2*000000007~", format!("{GS}{ORDER}GE*1*31~").repeat(2));
    assert!(answers("X12ToJson", "{}", &groups.replace("004010", "005010"))[1].contains("AK5*A~AK9*E*1*1*1*19~"));
    assert!(answers("X12ToJson", "{}", &groups.replace("*31", "*"))[0].contains("AK1*PO*0~"));

    let file = edifact("UNOA:3", &[MESSAGE, MESSAGE, "UNH++ORDERS'UNT+2'"]);
    assert!(
        answers("EdifactToJson", "{}", &file)[0].contains("UN+7'UCM+1+ORDERS:D:96A:UN+7+26+UNH'UCM+0+ORDERS+7+13+UNH'")
    );
}

#[test]
fn a_sender_gets_its_own_bytes_back() {
    let sent = |class, config, file: &[u8], port: &str| {
        let run = rule(class, config).ports("{ack: 'acks', error: 'errors'}").run(file).unwrap();
        run.outputs.iter().find(|output| output.port.as_deref() == Some(port)).unwrap().payload().to_vec()
    };
    let broken = "ST*850*0002~PO1*1~";
    for terminator in ["\u{85}", "Ö"] {
        let saved = |text: &str| latin1(&text.replace('~', terminator));
        let config = "{split: true, encoding: 'iso-8859-1'}";
        let file = x12(&[ORDER, broken]);
        let usual = answers("X12ToJson", config, &file).remove(0);
        assert_eq!(sent("X12ToJson", config, &saved(&file), "ack"), saved(&usual));
        assert_eq!(sent("X12ToJson", config, &saved(&file), "error"), saved(&x12(&[broken])));
        for syntax in ["UNOA:3", "UNOC:3", "UNOE:3"] {
            let file = edifact(syntax, &[MESSAGE]);
            let saved = |text: &str| saved(&format!("UNA:+.? '{text}").replace('\'', "~"));
            let usual = answers("EdifactToJson", "{}", &file).remove(0);
            assert_eq!(sent("EdifactToJson", "{}", &saved(&file), "ack"), saved(&usual));
        }
    }
    let mislabelled = edifact("UNOC:3", &[MESSAGE]).replace("SHOP", "ÖL");
    assert!(answers("EdifactToJson", "{}", &mislabelled)[0].contains("MILL:ZZZ+ÖL:14"));
    let wide = x12(&[ORDER]).replace("SHOP           ", "MÜHLE-UND-SÖHNE").replace('~', "…");
    assert!(answers("X12ToJson", "{}", &wide)[0].contains("*MÜHLE-UND-SÖHNE*250101*0000*U*00401*000000001*0*T*>…GS"));
}

#[test]
fn a_contrl_swaps_the_parties_and_reports_each_message() {
    let file = edifact("UNOA:3", &[MESSAGE, "UNH+2+ORDERS:D:96A:UN'BGM+220'"]);
    let wanted = "UNB+UNOA:3+MILL:ZZZ+SHOP:14+250101:0000+1'UNH+1+CONTRL:D:3:UN'UCI+7+SHOP:14+MILL:ZZZ+7'\
                  UCM+1+ORDERS:D:96A:UN+7'UCM+2+ORDERS:D:96A:UN+4+13+UNT'UNT+5+1'UNZ+1+1'";
    assert_eq!(answers("EdifactToJson", "{split: true}", &file), [wanted]);
}

#[test]
fn a_contrl_follows_groups_and_syntax_4() {
    let file = edifact("UNOC:4", &[&format!("UNG+ORDERS+BUYING+SALES+20250115:0900+31'{MESSAGE}UNE+1+31'")]);
    let wanted = "UNB+UNOC:4+MILL:ZZZ+SHOP:14+20250101:0000+1'UNH+1+CONTRL:4:1:UN'UCI+7+SHOP:14+MILL:ZZZ+7'\
                  UCF+31+BUYING+SALES+7'UCM+1+ORDERS:D:96A:UN+7'UNT+5+1'UNZ+1+1'";
    assert_eq!(answers("EdifactToJson", "{}", &file), [wanted]);
}

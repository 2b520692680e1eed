use super::*;
use crate::formats::testing::*;

/// The document without its envelope, and the warnings.
#[track_caller]
fn read(class: &str, guide: &str, file: &str) -> (String, Vec<String>) {
    let run = guided(class, guide, "split: true, warn: true").run(file).unwrap();
    let Ok(Json::Object(mut members)) = run.texts()[0].parse() else { panic!("{:?}", run.texts()) };
    assert_eq!(members.remove(0).0, "envelope");
    let without_place = |text: String| text.split_once("): ").unwrap().1.to_owned();
    (Json::Object(members).to_string(), statuses(&run).into_iter().map(without_place).collect())
}

#[test]
fn an_order_gets_names_loops_and_types() {
    let wanted = concat!(
        r#"{"beginning":{"purpose":"00","kind":"SA","number":"007","date":"2025-01-15"},"#,
        r#""notes":[{"text":"OPENS 08>30>"}],"ship_to":{"name":"DOCK 4","address":{"street":"1 QUAY"}},"#,
        r#""bill_to":{"name":"OFFICE"},"lines":[{"line":"1","quantity":3,"unit":"EA","price":12.50,"item_kind":"VP","#,
        r#""item":"A1","descriptions":[{"form":"F","text":"TWINE"}]},"#,
        r#"{"line":"2","quantity":1.5,"unit":"FT","price":0.3345,"descriptions":[]}],"#,
        r#""total":{"amount":40.85},"totals":{"lines":2,"quantities":18}}"#,
    );
    assert_eq!(read("X12ToJson", ORDER_GUIDE, &order(SOUND_ORDER)), (wanted.to_owned(), vec![]));
    let swapped = SOUND_ORDER.replace("N1*BT*OFFICE~", "").replace("N1*ST", "N1*BT*OFFICE~N1*ST");
    assert_eq!(read("X12ToJson", ORDER_GUIDE, &order(&swapped)), (wanted.to_owned(), vec![]));
}

#[test]
fn without_split_there_is_an_array_and_each_document_has_its_envelope() {
    let run = guided("X12ToJson", ORDER_GUIDE, "").run(order(SOUND_ORDER).repeat(2)).unwrap();
    let Ok(Json::Array(documents)) = run.texts()[0].parse() else { panic!() };
    let envelope = concat!(
        r#"{"delimiters":{"element":"*","component":">","repeat":null,"segment":"~"},"interchange":{"#,
        r#""authorization_qualifier":"00","security_qualifier":"00","sender_qualifier":"ZZ","sender":"SHOP","#,
        r#""receiver_qualifier":"01","receiver":"MILL","date":"2025-01-15","time":"09:00","standard":"U","#,
        r#""version":"00401","control_number":"000000007","acknowledgement_requested":"0","usage":"T"},"#,
        r#""group":{"kind":"PO","sender":"BUYING","receiver":"SALES","date":"2025-01-15","time":"09:00","#,
        r#""control_number":"31","agency":"X","version":"004010"},"transaction":{"type":"850","control_number":"0001"}}"#,
    );
    assert_eq!(Vec::from_iter(documents.iter().map(|it| it.get("envelope").unwrap().to_string())), [envelope; 2]);
    assert_eq!(guided("X12ToJson", ORDER_GUIDE, "").run(x12(&[])).unwrap().texts(), ["[]"]);
}

#[test]
fn levels_become_a_tree() {
    let wanted = concat!(
        r#"{"beginning":{"number":"S1","date":"2025-01-15","time":"08:30"},"shipment":{"has_children":"1","orders":["#,
        r#"{"has_children":"1","order":{"number":"A"},"items":[{"shipped":{"quantity":5}},{"shipped":{"quantity":6}}]},"#,
        r#"{"has_children":"0","order":{"number":"B"},"items":[]}]},"totals":{"levels":5}}"#,
    );
    assert_eq!(read("X12ToJson", SHIPMENT_GUIDE, &shipment(SOUND_SHIPMENT)), (wanted.to_owned(), vec![]));
    for (level, reason) in [
        ("HL*4*9*I", r#"HL02 "9" names no level that is open"#),
        ("HL*4*3*I", "HL does not belong here"),
        ("HL*4*2*P", r#"HL03 "P" is not among the codes I"#),
    ] {
        let (json, warnings) = read("X12ToJson", SHIPMENT_GUIDE, &shipment(&SOUND_SHIPMENT.replace("HL*4*2*I", level)));
        assert!(matches!(&warnings[..], [only] if only.ends_with(reason)), "{warnings:?}");
        assert!(json.contains(r#"{"tag":"SN1","elements":["","6"]}"#) && json.contains(r#""number":"B""#), "{json}");
    }
}

#[test]
fn a_level_has_an_id_of_its_own_and_says_truly_whether_it_has_children() {
    for (from, to, reason) in [
        ("HL*4*2", "HL*03*2", r#"items[1]: HL01 "03" is that of an earlier level"#),
        ("HL*4*2", "HL**2", r#"items[1]: HL01 "" names no level"#),
        ("HL*4*2", "HL*1234567890123*2", "has more than 12 characters"),
        ("S*1", "S*0", r#"shipment: HL04 "0" should be 1, since the level has children"#),
        ("O*0", "O*1", r#"orders[1]: HL04 "1" should be 0, since the level has no children"#),
    ] {
        let (_, warnings) = read("X12ToJson", SHIPMENT_GUIDE, &shipment(&SOUND_SHIPMENT.replace(from, to)));
        assert!(matches!(&warnings[..], [only] if only.ends_with(reason)), "{warnings:?}");
    }
    let two = shipment(&SOUND_SHIPMENT.replace("S*1", "S*0").replace("**6", "**X"));
    let (_, warnings) = read("X12ToJson", SHIPMENT_GUIDE, &two);
    assert!(warnings[0].contains("HL04") && warnings[1].contains("SN102"), "{warnings:?}");
}

#[test]
fn a_text_of_only_separators_is_kept() {
    let file = order("MSG*>~MSG*^^~").replace("*U*00401", "*^*00501");
    let wanted = r#"{"notes":[{"text":">"},{"text":"^^"}]}"#;
    assert_eq!(read("X12ToJson", "x12 850\nMSG notes many\n 01 text AN required", &file), (wanted.to_owned(), vec![]));
}

#[test]
fn edifact_has_exponents_from_syntax_4() {
    let file =
        invoic(&SOUND_INVOIC.replace("47:0.5", "47:12E3")).replace("UNOC:3", "UNOC:4").replace("+250115", "+20250115");
    let (json, warnings) = read("EdifactToJson", INVOIC_GUIDE, &file);
    assert!(json.contains(r#""quantity":12000"#) && warnings.is_empty(), "{json} {warnings:?}");
}

#[test]
fn a_date_with_no_format_code_is_a_whole_date() {
    let guide = "edifact INVOIC\nDTM dates many when 01=2\n 01.2 date DT format 01.3\n 01.3 format ID";
    let (json, warnings) = read("EdifactToJson", guide, &invoic("DTM+2:20250115'DTM+2:banana'"));
    assert_eq!(json, r#"{"dates":[{"date":"2025-01-15"},{"date":"banana"}]}"#);
    assert_eq!(warnings, [r#"dates[1].date: DTM01.2 "banana" is no date of the form YYYYMMDD"#]);
}

#[test]
fn edifact_has_composites_and_dates_by_their_format() {
    let wanted = concat!(
        r#"{"beginning":{"kind":"380","number":"R:1"},"issued":{"date":"2025-01-15T08:30","format":"203"},"#,
        r#""parties":[{"role":"BY","party":{"id":"4012","agency":"9"}}],"#,
        r#""lines":[{"line":1,"invoiced":{"quantity":0.5},"amount":{"value":19.90}}],"#,
        r#""summary":{"section":"S"},"count":{"lines":1},"total":{"value":19.90}}"#,
    );
    for body in [SOUND_INVOIC.to_owned(), SOUND_INVOIC.replace('.', ",")] {
        assert_eq!(read("EdifactToJson", INVOIC_GUIDE, &invoic(&body)), (wanted.to_owned(), vec![]));
    }
    for (from, to, reason) in [
        ("R?:1", "R:1", r#"beginning.number: BGM02 "R:1" has components, and the guide has none"#),
        ("4012::9", "::9", "parties[0].party.id: NAD02.1 is required"),
        (":203'", ":102'", r#"issued.date: DTM01.2 "202501150830" is no date of the form YYYYMMDD"#),
        ("47:0.5", "47:12E3", r#"lines[0].invoiced.quantity: QTY01.2 "12E3" is not a number"#),
        ("UNS", "MOA+203:1'UNS", "lines[0].amount: MOA with MOA01.1 203 may come once"),
    ] {
        assert_eq!(read("EdifactToJson", INVOIC_GUIDE, &invoic(&SOUND_INVOIC.replace(from, to))).1, [reason]);
    }
}

#[test]
fn each_violation_is_named_by_its_path() {
    for (from, to, reason) in [
        ("BEG*00*SA*007**20250115~", "", "beginning: BEG is missing"),
        ("N1*ST*DOCK 4~N3*1 QUAY~", "", "ship_to: N1 with N101 ST is missing"),
        ("BEG*00", "BEG*05", r#"beginning.purpose: BEG01 "05" is not among the codes 00 01"#),
        ("*007*", "* *", "beginning.number: BEG03 is required"),
        ("007**", "007*9*", r#"beginning: BEG04 "9" is not in the guide"#),
        ("20250115", "20250230", r#"beginning.date: BEG05 "20250230" is no date of the form YYYYMMDD"#),
        ("MSG*", "MSG*1~MSG*2~MSG*", "notes[2]: MSG may come 2 times"),
        ("N1*BT", "N1*ST", "ship_to: N1 with N101 ST may come once"),
        ("N1*BT", "N1*ZZ", r#"N101 "ZZ" is not among the codes ST BT"#),
        ("*OFFICE", "", "bill_to.name: N102 or N103 is required"),
        ("*OFFICE", "*O", r#"bill_to.name: N102 "O" has 1 characters, and the least is 2"#),
        ("*OFFICE", "**92", "bill_to.id: N104 is required with N103"),
        ("FT*.3345", "DZ", "lines[1].price: PO104 is required with PO103"),
        (".3345", ".33451", r#"lines[1].price: PO104 ".33451" has more than 4 decimal places"#),
        ("12.50", "12,50", r#"lines[0].price: PO104 "12,50" is not a number"#),
        ("12.50", "-1234567.50", r#"lines[0].price: PO104 "-1234567.50" has 9 digits, and the most is 8"#),
        ("12.50", ">", r#"lines[0].price: PO104 ">" is not a number"#),
        ("007**", "007*>*", r#"beginning: BEG04 ">" is not in the guide"#),
        ("12.50", "1E9", r#"lines[0].price: PO104 "1E9" has 10 digits, and the most is 8"#),
        ("4085", "4085.00", r#"total.amount: TDS01 "4085.00" is not a number of type N2, which has only digits"#),
        ("TDS", "MSG*LATE~TDS", "lines[1]: MSG is out of order"),
        ("TDS", "N3*X~TDS", "lines[1]: N3 does not belong here"),
        ("TDS", "ZZZ*1~TDS", "lines[1]: ZZZ is not in the guide"),
        ("CTT*2", "CTT*3", r#"totals.lines: CTT01 "3" should be 2"#),
        ("*18", "*4.5", r#"totals.quantities: CTT02 "4.5" should be 18"#),
    ] {
        let file = order(&SOUND_ORDER.replace(from, to));
        assert_eq!(read("X12ToJson", ORDER_GUIDE, &file).1, [reason]);
        assert_fails(&guided("X12ToJson", ORDER_GUIDE, ""), &file, reason);
    }
}

#[test]
fn warn_keeps_what_has_no_place_apart_from_what_has() {
    let body = SOUND_ORDER
        .replace("N3*1 QUAY~N1*BT*OFFICE~", "N1*ZZ*OTHER~N3*ELSEWHERE~")
        .replace("12.50**VP*A1", "ask****NEW");
    let (json, warnings) = read("X12ToJson", ORDER_GUIDE, &order(&body));
    assert_eq!(warnings.len(), 3, "{warnings:?}");
    for part in [
        r#""ship_to":{"name":"DOCK 4"}"#,
        r#""price":"ask","08":"NEW""#,
        r#""unexpected":[{"tag":"N1","elements":["ZZ","OTHER"]},{"tag":"N3","elements":["ELSEWHERE"]}]"#,
    ] {
        assert!(json.contains(part), "{part} is not in {json}");
    }
}

#[test]
fn what_follows_a_qualifier_is_not_dropped() {
    let (json, warnings) = read("EdifactToJson", "edifact INVOIC\nRFF order when 01=ON", &invoic("RFF+ON:7'"));
    assert_eq!(json, r#"{"order":{"01.2":"7"}}"#);
    assert_eq!(warnings, [r#"order: RFF01.2 "7" is not in the guide"#]);
}

#[test]
fn the_type_and_version_choose_among_guides() {
    let guide = |version: &str, name: &str| format!("x12 850\n{version}\nBEG {name}\n 01 purpose ID");
    let harness = rule("X12ToJson", "{split: true, guide: ['orders', 'shipment']}")
        .resource("orders/any", guide("", "any"))
        .resource("orders/4010", guide("version 004010", "old"))
        .resource("orders/vics", guide("version 004010VICS", "vics"))
        .resource("shipment", SHIPMENT_GUIDE);
    for (version, name) in [("004010", "old"), ("004010UCS", "old"), ("004010VICS", "vics"), ("005010", "any")] {
        let texts = harness.run(order("BEG*00~").replace("X*004010", &format!("X*{version}"))).unwrap().texts();
        assert!(texts[0].ends_with(&format!(r#""{name}":{{"purpose":"00"}}}}"#)), "{texts:?}");
    }
    assert!(harness.run(shipment(SOUND_SHIPMENT)).unwrap().texts()[0].contains(r#""shipment":"#));
    assert!(harness.run(x12(&[&transaction("997", "AK1*IN*1~")])).unwrap().texts()[0].contains(r#""segments":"#));
    assert_fails(
        &harness,
        x12(&[&transaction("860", "BCH*04~")]),
        r#"there is no guide for "860" in version "004010""#,
    );
}

#[test]
fn a_repeat_is_always_a_list_and_reads_back() {
    let guide =
        "x12 850\nREF all many\n 01 codes ID max 2\n 02 pairs composite many\n  02.1 a AN\n  02.2 b N1\n 03 text AN";
    let file = |body| order(body).replace("*U*00401", "*^*00501");
    let sound = file("REF*A^B*X>15^Y*2^3~REF*C~");
    let wanted = r#"{"all":[{"codes":["A","B"],"pairs":[{"a":"X","b":1.5},{"a":"Y"}],"text":"2^3"},{"codes":["C"],"pairs":[]}]}"#;
    assert_eq!(read("X12ToJson", guide, &sound), (wanted.to_owned(), vec![]));
    assert_eq!(
        guided("X12ToJson", guide, "").rule("std.JsonToX12", "{guide: 'guide'}").run(&*sound).unwrap().texts(),
        [sound]
    );
    assert_eq!(read("X12ToJson", guide, &file("REF*A^B^C~")).1, ["all[0].codes: REF01 may come 2 times, not 3"]);
}

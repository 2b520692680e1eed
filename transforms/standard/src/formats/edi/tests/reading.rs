use super::*;
use crate::formats::testing::*;

const X12: &str = "X12ToJson";
const EDIFACT: &str = "EdifactToJson";

#[test]
fn x12_as_it_arrives_reads_alike() {
    let clean = x12(&[ORDER]);
    let wanted = json(X12, "{}", &clean);
    assert_eq!(elements(&wanted, "PID"), [r#"["F","","","","SISAL TWINE"]"#]);
    for file in [
        format!("\u{feff}\r\n{}\u{1a}", clean.replace('~', "~\r\n\t  ")),
        clean.replace('~', "\r\n"),
        clean.replace('~', "\n  "),
        clean.replace('~', "\r"),
        clean.replace('~', "~\r\n  ").replace("12.", "\r\n    12.\r\n  "),
        clean.replace('~', "~~"),
        clean.replace('*', "\u{1d}").replace('~', "\u{1c}"),
        clean.replace('*', "\t").replace('~', "…"),
        clean.replace('*', "þ").replace('~', "Ö\r\n"),
        clean.replace('~', "\u{85}"),
        clean.replace("          ", ""),
        clean.trim_end_matches('~').to_owned(),
        clean.clone() + "   \0\0\0",
    ] {
        assert_eq!(segments(&json(X12, "{}", &file)), segments(&wanted), "{file:?}");
    }
}

#[test]
fn lines_may_be_wrapped_anywhere() {
    let una = format!("UNA:+,? '{}", edifact("UNOW:4", &[&MESSAGE.replace("OK", "€")]));
    for (class, clean) in [(X12, x12(&[ORDER]).repeat(2)), (EDIFACT, una.repeat(2))] {
        let harness = rule(class, "{strict: true}");
        let wanted = text(class, "{}", &clean);
        for width in 1..=110 {
            assert_eq!(harness.run(wrapped(clean.as_bytes(), width, "\r\n")).unwrap().texts(), [&*wanted], "{width}");
        }
    }
}

#[test]
fn the_version_decides_whether_there_are_repeats() {
    let old = x12(&["ST*850*1~REF*U^V>W~SE*3*1~"]).replace("*U*", "*^*");
    assert_eq!(elements(&json(X12, "{}", &old), "REF"), [r#"[["U^V","W"]]"#]);
    let new = old.replace("*00401*", "*00501*");
    assert_eq!(elements(&json(X12, "{}", new), "REF"), [r#"[{"repeat":["U",["V","W"]]}]"#]);
    let read = |syntax| elements(&json(EDIFACT, "{}", edifact(syntax, &["UNH+1+X'FTX+A*B?*C?D'UNT+3+1'"])), "FTX");
    assert_eq!(read("UNOA:3"), [r#"["A*B*C?D"]"#]);
    assert_eq!(read("UNOA:4"), [r#"[{"repeat":["A","B*C?D"]}]"#]);
}

#[test]
fn the_repetition_separator_is_released_within_unb_too() {
    let file = format!("UNA:+.?^'{}", edifact("UNOA:4", &[MESSAGE]).replace("SHOP", "SH?^OP"));
    let read = json(EDIFACT, "{}", &file);
    assert!(elements(&read, "UNB")[0].contains(r#"["SH^OP","14"]"#));
    assert_eq!(text("JsonToEdifact", "{}", read.to_string()), file);
}

#[test]
fn each_interchange_has_its_own_delimiters_and_character_set() {
    let with = |syntax, value: &[u8]| {
        let file = edifact(syntax, &["UNH+1+X'FTX+#'UNT+3+1'"]);
        file.as_bytes().split(|byte| *byte == b'#').collect::<Vec<_>>().join(value)
    };
    let piped = with("UNOE:3", b"\xb6").into_iter().map(|byte| if byte == b'+' { b'|' } else { byte }).collect();
    let file = [with("UNOC:3", b"\xf6"), b"UNA:|.? '".to_vec(), piped, with("UNOW:4", "€".as_bytes())].concat();
    let read = json(EDIFACT, "{}", &file);
    assert_eq!(elements(&read, "FTX"), [r#"["ö"]"#, r#"["Ж"]"#, r#"["€"]"#]);
    assert_eq!(bytes("JsonToEdifact", "{}", read.to_string()), file);

    let mislabelled = with("UNOA:3", "ö".as_bytes());
    assert_fails(&rule(EDIFACT, "{}"), &mislabelled, "segment 3 (FTX): the bytes are not US-ASCII, as UNB declares");
    assert_eq!(elements(&json(EDIFACT, "{encoding: 'utf-8'}", mislabelled), "FTX"), [r#"["ö"]"#]);
}

#[test]
fn a_missing_envelope_is_named() {
    let order = x12(&[ORDER]);
    let message = edifact("UNOA:3", &[MESSAGE]);
    for (class, file, mention) in [
        (
            X12,
            order.replace("SE*4*0001~", ""),
            "segment 3 (ST): its trailer SE is missing before line 1, segment 6 (GE)",
        ),
        (X12, order.replace("GE*1*31~", ""), "trailer GE is missing"),
        (X12, order.replace("IEA*1*000000007~", ""), "trailer IEA is missing before the end"),
        (X12, order.replace("IEA*1*000000007~", "") + &order.replace('*', "|"), "trailer IEA is missing"),
        (X12, order.replace(GS, ""), "there is no GS before it"),
        (
            X12,
            order.replace("SISAL ", "SISAL~"),
            "\"TWINE\" is no segment tag; a value before it may hold the terminator",
        ),
        (X12, order.replace("ST*850", "ST*"), "segment 3 (ST): it names no type"),
        (X12, order.replace("PID", "BIN"), "binary data"),
        (X12, order[..60].to_owned(), "ISA does not have its 16 elements"),
        (X12, order.clone() + "\nRegards", "line 2: an interchange starts with ISA, not \"Regards\""),
        (X12, format!("{ISA}GS{}", "*".repeat(1 << 20)), "no terminator '~' within"),
        (X12, " \n".to_owned(), "empty"),
        (EDIFACT, message.replace("??'", "?'"), "trailer UNT is missing"),
        (EDIFACT, message.replace("UNZ+1+7'", "UNA:+.? '") + &message, "trailer UNZ is missing"),
        (EDIFACT, format!("UNA++.? '{message}"), "UNA: '+' stands for two delimiters"),
        (EDIFACT, order.clone(), "starts with UNB"),
    ] {
        assert_fails(&rule(class, "{}"), file, mention);
    }
}

#[test]
fn a_file_that_is_cut_short_never_passes() {
    for (class, file) in [(X12, x12(&[ORDER])), (EDIFACT, edifact("UNOA:3", &[MESSAGE]))] {
        let harness = rule(class, "{strict: true, split: true}");
        (0..file.len() - 1).for_each(|length| assert_fails(&harness, &file[..length], ""));
    }
}

#[test]
fn a_wrong_count_warns_or_fails() {
    let file = x12(&[ORDER]).replace("SE*4", "SE*5").replace("GE*1*31", "GE*01*32");
    let wanted = [
        "line 1, segment 6 (SE): the count is \"5\", but should be 4",
        "line 1, segment 7 (GE): the control number is \"32\", but GS has \"31\"",
    ];
    for config in ["{}", "{split: true}"] {
        assert_eq!(statuses(&rule(X12, config).run(&*file).unwrap()), wanted);
    }
    assert_fails(&rule(X12, "{strict: true}"), file, wanted[0]);
}

#[test]
fn split_gives_each_transaction_its_envelopes_and_rejects_a_broken_one_as_it_came() {
    let (broken, invoice) = ("ST*850*0002~\nPO1*1~", "ST*810*0003~SE*2*0003~");
    let run = run_with_error_port(X12, "{split: true}", x12(&[ORDER, broken, invoice]));
    assert_eq!(run.texts(), [ORDER, invoice].map(|alone| text(X12, "{}", x12(&[alone]))));
    assert_eq!(run.port("error"), [x12(&[broken])]);
    let types: Vec<_> = run.outputs.iter().map(|output| output.envelope.type_name.as_deref()).collect();
    assert_eq!(types, ["850", "850", "810"].map(Some));

    let run = run_with_error_port(EDIFACT, "{split: true}", edifact("UNOA:3", &[MESSAGE, MESSAGE]));
    assert_eq!(run.texts(), [MESSAGE; 2].map(|alone| text(EDIFACT, "{}", edifact("UNOA:3", &[alone]))));
    assert_eq!(run.outputs[0].envelope.type_name.as_deref(), Some("ORDERS"));
}

#[test]
fn utf8_that_is_sent_as_a_single_byte_encoding_gets_a_warning() {
    let named = |number: u8, name| format!("UNH+{number}+ORDERS'NAD+BY+++{name}'FTX+{name}'UNT+4+{number}'");
    let file = edifact("UNOC:3", &[&named(1, "Bonn"), &named(2, "Mühle")]);
    let wanted = r#"segment 7 (NAD): the text is read as ISO-8859-1, but seems to be UTF-8, so "ü" became "Ã¼""#;
    for config in ["{}", "{split: true, strict: true}"] {
        for width in [1, 80] {
            let found = warnings(EDIFACT, config, wrapped(file.as_bytes(), width, "\n"));
            assert!(matches!(&found[..], [only] if only.contains(wanted) && only.contains("`encoding`")), "{found:?}");
        }
        assert_eq!(warnings(EDIFACT, config, latin1(&file)), [""; 0]);
        assert_eq!(warnings(EDIFACT, config, file.replace("UNOC", "UNOW")), [""; 0]);
    }
    assert_eq!(warnings(EDIFACT, "{encoding: 'utf-8'}", &file), [""; 0]);
    assert_eq!(warnings(EDIFACT, "{encoding: 'latin1', split: true}", &file).len(), 1);
    assert_eq!(warnings(X12, "{encoding: 'latin1'}", x12(&[ORDER]).replace("SISAL", "Mühle")).len(), 1);
}

#[test]
fn isb_and_ise_stay_with_isa() {
    let extended = |transactions: &[&str]| x12(transactions).replace(GS, &format!("ISB*1~ISE*250116*0800~{GS}"));
    let file = extended(&[ORDER]);
    let broken = "ST*850*0002~PO1*1~";
    assert_eq!(text("JsonToX12", "{}", text(X12, "{strict: true}", &file)), file);
    let run = run_with_error_port(X12, "{split: true}", extended(&[ORDER, broken]));
    assert_eq!(run.texts(), [text(X12, "{}", &file)]);
    assert_eq!(run.port("error"), [extended(&[broken])]);
    assert_fails(&rule(X12, "{}"), file.replace("ISE", "ISB"), "segment 3 (ISB): it may only come once");
}

fn with_tags(tags: &str) -> String {
    let count = tags.split(' ').count() + 2;
    x12(&[&format!("ST*850*0001~{}*1~SE*{count}*0001~", tags.replace(' ', "*1~"))])
}

#[test]
fn a_segment_that_falls_out_of_its_loop_gets_a_warning() {
    for options in ["", "split: true, strict: true"] {
        let config = format!("{{loops: {{PO1: ['PID', 'AMT', 'SLN'], SLN: ['MSG'], N1: ['N3']}}, {options}}}");
        for (tags, mention) in [
            ("PO1 CTP PID AMT PO1 PID", "segment 6 (PID): it is outside the loop PO1, which CTP ended; in `loops`"),
            ("PO1 PID CTP PO1 PID", "(PO1): CTP stands between two rounds of this loop"),
            ("PO1 CTP PO4 SLN", "(SLN): it is outside the loop PO1, which CTP ended"),
            ("PO1 N1 N3 PID", "(PID): it is outside the loop PO1, which N1 ended"),
            ("PO1 SLN PID MSG", "(MSG): it is outside the loop SLN, which PID ended"),
        ] {
            let found = warnings(X12, &config, with_tags(tags));
            assert!(matches!(&found[..], [only] if only.contains(mention)), "{tags}: {found:?}");
        }
        for tags in ["PID N1 N3 PO1 PID CTT AMT", "PO1 SLN MSG PID PO1 SLN MSG"] {
            assert_eq!(warnings(X12, &config, with_tags(tags).repeat(2)), [""; 0], "{tags}");
        }
    }
    let invoice = edifact("UNOA:3", &["UNH+1+INVOIC'LIN+1'MOA+203:5'UNS+S'MOA+79:5'UNT+6+1'"]);
    assert_eq!(warnings(EDIFACT, "{loops: {LIN: ['MOA']}}", invoice), [""; 0]);
}

#[test]
fn loops_nest_and_end_at_the_first_unlisted_tag() {
    fn outline(parent: &Json) -> String {
        let one = |segment: &Json| {
            let tag = segment.get("tag").and_then(Json::as_text).unwrap();
            if segment.get("segments").is_some() { format!("{tag}({})", outline(segment)) } else { tag.to_owned() }
        };
        segments(parent).iter().map(one).collect::<Vec<_>>().join(" ")
    }
    let file = with_tags("N1 N3 PO1 PID N1 N3 PID PO1 CTT PID");
    let read = json(X12, "{loops: {PO1: ['PID', 'N1'], N1: ['N3']}}", &file);
    assert_eq!(outline(&read), "ISA GS ST N1(N3) PO1(PID N1(N3) PID) PO1() CTT PID SE GE IEA");
    assert_eq!(text("JsonToX12", "{}", read.to_string()), file);
    assert_config_refused(X12, "{loops: {po1: []}}", "loops: `po1` is no segment tag");
}

#[test]
fn keys_come_from_the_envelopes() {
    use message_transform_api::Key;

    let keys_of = |class: &str, config: &str, input: &str| {
        let run = rule(class, config).ports("{ack: 'acks'}").run(input).map_err(|error| error.to_string())?;
        let keys = [Key::InboundInterface, Key::InboundInterfaceVersion, Key::InboundQueueEnterpriseName];
        let line =
            |envelope: &message_transform::Envelope| keys.map(|key| envelope.keys.get(key).unwrap_or("-")).join(" ");
        Ok::<_, String>(run.outputs.iter().map(|output| line(&output.envelope)).collect::<Vec<_>>())
    };
    let x12 = "ISA*00* *00* *ZZ*SHOP  *ZZ*MILL*250115*0900*U*00401*000000007*0*T*>~GS*PO*S*M*20250115*0900*7*X*004010~\
               ST*850*0001~SE*2*0001~ST*860*0002~SE*2*0002~GE*2*7~IEA*1*000000007~";
    assert_eq!(
        keys_of(X12, "{keys: true, split: true}", x12).unwrap(),
        ["850 004010 SHOP", "860 004010 SHOP", "997 - SHOP"]
    );
    assert_eq!(keys_of(X12, "{split: true}", x12).unwrap(), ["- - -"; 3]);
    assert!(
        keys_of(X12, "{keys: true}", x12)
            .unwrap_err()
            .contains("(ST): its type, version or sender is not that of the first")
    );
    let edifact = "UNB+UNOC:3+SHOP:14+MILL+250115:0900+7'UNH+1+ORDERS:D:96A:UN'UNT+2+1'UNZ+1+7'";
    assert_eq!(keys_of(EDIFACT, "{keys: true}", edifact).unwrap(), ["CONTRL - SHOP", "ORDERS D96A SHOP"]);
}

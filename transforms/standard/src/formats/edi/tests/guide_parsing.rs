use super::*;
use crate::formats::testing::*;

#[track_caller]
fn assert_refused(harness: &Harness, mention: &str) {
    let error = harness.run("").unwrap_err().to_string();
    assert!(error.contains(mention), "`{mention}` is not in: {error}");
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    for (lines, reason) in [
        ("beg beginning", "line 3: `beg` is no segment tag"),
        ("BEG required", "line 3: `required` is not a name"),
        ("BEG b requierd", "line 3: `requierd` means nothing here; did you mean `required`?"),
        ("ST header", "line 3: ST belongs to the envelopes"),
        ("version 4010", "line 3: `4010` is not a version"),
        ("BEG b\nREF b", "line 4: `b` is the name of an earlier segment"),
        ("BEG b\n01 a AN", "line 4: it must be indented under its segment"),
        ("BEG b\n  01 a AN\n\t02 c AN", "line 5: its indentation is that of no line above"),
        ("BEG b\n  01 a", "line 4: an element needs a name and a type"),
        ("BEG b\n  01 a AN 9/2", "line 4: `9/2` is not two lengths"),
        ("BEG b\n  01 a AN\n  01 c AN", "line 5: BEG01 is described twice"),
        ("BEG b\n  01 a AN\n  02 a AN", "line 5: `a` names something else"),
        ("BEG b\n  01 a ID codes A requierd", "line 4: `requierd` means nothing"),
        ("BEG b\n  01 a ID 2/2 codes 0", "line 4: the code 0 does not have the element's length"),
        ("BEG b\n  01 a AN\n  01.1 c AN", "line 4: it has components"),
        ("BEG b\n  01 a AN\n  together 01 02", "line 5: BEG02 is not described"),
        ("N1 a when 01=ST\nN1 b when 01=ST", "line 4: `a` has the same qualifier"),
        ("N1 a when 01=ST BT", "line 3: `when` has several codes"),
        ("N1 a when 01=ST Required", "line 3: `Required` means nothing here"),
        ("N1 a when 01=ST MANY", "line 3: `MANY` means nothing here"),
        ("N1 a when 01=ST\n  01 b ID codes BT", "line 4: `when` has none of its codes"),
        ("N1 a when 01=ST\n  01 b ID required default BT", "line 4: the default BT is not among the codes"),
        ("BEG b\n  01 a ID codes 00 1 2/2", "line 4: the code 1 does not have the element's length"),
        ("BEG b\n  01 a codes 00 ID", "line 4: an element needs a name and a type"),
        ("BEG b\n  01 a TM 1/2", "line 4: a time has 4, 6, 7 or 8 digits"),
        ("BEG b\n  01 a TM 9/12", "line 4: a time has 4, 6, 7 or 8 digits"),
        ("BEG b\n  01 a DT required default banana", "line 4: the default of BEG01 \"banana\" is no date"),
        ("BEG b\n  01.2 a N0 required default 1.5", "line 4: the default of BEG01.2 \"1.5\" is not a number"),
        ("BEG b\n  01 a AN 1/2 required default ABC", "line 4: the default of BEG01 \"ABC\" has 3 characters"),
        ("N1 a like b", "line 3: no N1 above is called `b`"),
        ("HL a\n  01 id AN", "line 4: leave out HL01 and HL02"),
        ("CTT a\n  01 n N0 counts PO1", "line 4: the guide has no PO1"),
        ("BEG envelope", "line 3: the name `envelope` is reserved"),
        ("", "line 2: the guide has no segments"),
    ] {
        assert_refused(
            &guided("X12ToJson", &format!("# An order.\nx12 850\n{lines}"), ""),
            &format!("guide, {reason}"),
        );
    }
    assert_refused(&guided("X12ToJson", INVOIC_GUIDE, ""), "line 1: this class is for the other");
    assert_refused(&guided("X12ToJson", "extends guide", ""), "line 1: guides extend in a circle");
    assert_refused(&guided("X12ToJson", "extends other", ""), "guide, line 1: there is no resource `other`");
    assert_config_refused("X12ToJson", "{warn: true}", "`warn` needs `guide`");
}

#[test]
fn copies_cannot_grow_without_limit() {
    let doubling: String = (1..40).map(|at| format!("N1 a{at}\n N1 b like a{0}\n N1 c like a{0}\n", at - 1)).collect();
    assert_refused(&guided("X12ToJson", &format!("x12 850\nN1 a0\n{doubling}"), ""), "a guide may have 50000");
}

#[test]
fn a_partners_guide_changes_only_what_it_names() {
    let partner = "extends general\n\
                   BEG beginning\n  01 codes 05\n  04 release AN required\n\
                   MSG notes unused\n\
                   REF department after beginning\n  01 code AN\n\
                   N1 buyer when 01=BY like ship_to\n  02 required\n\
                   PO1 lines max 2\n  06 unused";
    let harness = guided("X12ToJson", partner, "split: true, warn: true").resource("general", ORDER_GUIDE);
    let body = SOUND_ORDER
        .replace("BEG*00*SA*007*", "BEG*05*SA*007*R")
        .replace("MSG*OPENS 08>30>", "REF*D~N1*BY*ME")
        .replace("VP", "");
    let run = harness.run(order(&body)).unwrap();
    assert_eq!(statuses(&run), [""; 0]);
    assert!(run.texts()[0].contains(r#""bill_to":{"name":"OFFICE"},"buyer":{"name":"ME"},"lines":"#));
    let reasons = [
        "is not among the codes 05",
        "BEG04 is required",
        "MSG is unused in the guide",
        "PO106 \"VP\" is not in the guide",
    ];
    let found = statuses(&harness.run(order(SOUND_ORDER)).unwrap());
    assert!(found.len() == 4 && found.iter().zip(reasons).all(|(text, reason)| text.ends_with(reason)), "{found:?}");
    let mistyped = guided("X12ToJson", "extends general\nPO1 line max 2", "").resource("general", ORDER_GUIDE);
    assert_refused(
        &mistyped,
        "line 2: `line` is new, so it needs `after NAME` or `before NAME`; did you mean `lines`?",
    );
}

#[test]
fn a_guide_may_be_saved_in_any_usual_way() {
    let read = |guide: Vec<u8>| {
        rule("X12ToJson", "{guide: 'g'}").resource("g", guide).run(order(SOUND_ORDER)).unwrap().texts()
    };
    let wanted = read(ORDER_GUIDE.into());
    for guide in [
        format!("\u{feff}{}\u{1a}", ORDER_GUIDE.replace('\n', " \r\n")).into_bytes(),
        ORDER_GUIDE.replace('\n', "\r").into_bytes(),
        ORDER_GUIDE.replace("  ", "\t").into_bytes(),
        ORDER_GUIDE.replace(' ', "\u{a0}").into_bytes(),
        utf16(&format!("\u{feff}{ORDER_GUIDE}")),
        latin1(&format!("# Für alle\n{ORDER_GUIDE}")),
    ] {
        assert_eq!(read(guide), wanted);
    }
}

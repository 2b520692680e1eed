use proptest::prelude::*;

use crate::formats::testing::*;

const READ: &str = "FixedWidthToJson";
const WRITE: &str = "JsonToFixedWidth";

fn layout(options: &str) -> String {
    format!(
        "{{records: [
            {{type: 'header', code: 'H', fields: [{{name: 'from', width: 4}}]}},
            {{type: 'detail', code: 'D', fields: [
                {{name: 'sku', width: 4}}, {{width: 1}}, {{name: 'net', width: 7, decimals: 2}}, {{name: 'note', width: 3}}]}},
            {{type: 'trailer', code: 'T', fields: [{{name: 'lines', width: 2, count: 'detail'}}]}}], {options}}}"
    )
}

#[test]
fn files_as_they_are_saved_read_alike() {
    let wanted = concat!(
        r#"[{"record":"header","from":"Köln"},{"record":"detail","sku":"007","net":-12.50,"note":""},"#,
        r#"{"record":"trailer","lines":1}]"#
    );
    for (options, file) in [
        ("", "HKöln\nD007  -001250   \nT01\n"),
        ("", "\u{feff}HKöln   \r\n\r\nD007  001250-\r\nT 1\r\n\u{1a}"),
        ("skip_rows: 1", "Stock\rHKöln\rD007 x  -1250\rT01"),
        ("line_ending: 'none'", "HKölnD007  -001250   T01\n"),
    ] {
        assert_eq!(text(READ, &layout(options), file), wanted, "{file:?}");
    }
}

#[test]
fn a_file_in_doubt_gives_no_records_even_with_an_error_port() {
    let harness = rule(READ, &layout("split: true")).ports("{error: 'errors'}");
    for (file, mention) in [
        ("HA\nDA    0000100\n", "the trailer record is missing"),
        ("HA\nT01\n", "line 2: lines: it says 1, but the count of `detail` is 0"),
        ("HA\nT00\nDA\n", "line 3: a record follows the trailer"),
    ] {
        assert_fails(&harness, file, mention);
    }
    let headless = "DA    0000100\nT01\n";
    let run = harness.run(headless).unwrap();
    assert_eq!((run.texts().len(), run.port("error")), (0, vec![headless.to_owned()]));
    assert!(statuses(&run)[0].ends_with("line 1: the header must come first"));
}

#[test]
fn an_unreadable_record_goes_to_the_error_port() {
    let bad = [
        ("DA    00012", "line 2: net: the line ends within it"),
        ("DA    0012.50", "line 3: net: \"0012.50\" is not digits"),
        ("DA\t0000100", "line 4: '\\t' leaves the positions"),
        ("DA    0000100abcd", "line 5: \"d\" is beyond the 16 characters"),
        ("X", "line 6: \"X\" starts with no code"),
    ];
    let lines = bad.map(|(line, _)| line);
    let run = run_with_error_port(READ, &layout("split: true"), format!("HA\n{}\nDB\nT05\n", lines.join("\n")));
    assert_eq!(run.port("error"), lines);
    assert_eq!(run.texts()[1], r#"{"record":"detail","sku":"B","net":null,"note":""}"#);
    for (status, (_, mention)) in statuses(&run).iter().zip(bad) {
        assert!(status.contains(mention), "{status}");
    }
}

#[test]
fn a_shifted_number_or_a_cut_record_is_not_read() {
    let number = |options| format!("{{fields: [{{name: 'net', width: 6, decimals: 2, {options}}}]}}");
    assert_fails(&rule(READ, &number("")), "1250  \n", "line 1: net: \"1250  \" is not aligned right");
    assert_eq!(text(READ, &number(""), "01250 \n"), r#"[{"net":12.50}]"#);
    assert_eq!(text(READ, &number("align: 'left', pad: ' '"), "1250  \n"), r#"[{"net":12.50}]"#);

    let unbroken = "{line_ending: 'none', fields: [{name: 'sku', width: 3}]}";
    assert_eq!(text(READ, unbroken, "123A  \n"), r#"[{"sku":"123"},{"sku":"A"}]"#);
    assert_fails(&rule(READ, unbroken), "12345", "line 2: \"45\" is not a whole record");
    assert_fails(&rule(READ, &unbroken.replace("none", "lf")), "123456", "set `line_ending: 'none'`");
    assert_eq!(statuses(&rule(READ, unbroken).run("").unwrap()), ["the file is empty"]);
}

/// A bank file: batches of entries with notes, and lines of nines to fill the last block.
fn payments(options: &str) -> String {
    format!(
        "{{records: [
            {{type: 'header', code: '1', fields: [{{width: 4}}]}},
            {{type: 'batch', code: '5', fields: [{{width: 4}}]}},
            {{type: 'entry', code: '6', fields: [{{name: 'net', width: 4, decimals: 2}}]}},
            {{type: 'note', code: '7', fields: [{{width: 4}}]}},
            {{type: 'sums', code: '8', closes: 'batch', fields: [{{name: 'n', width: 4, count: ['entry', 'note']}}]}},
            {{type: 'trailer', code: '9', fields: [
                {{name: 'batches', width: 2, count: 'batch'}}, {{name: 'n', width: 2, count: ['entry', 'note']}}]}}],
          {options}}}"
    )
}

const PAYMENTS: &str = "1    \n5    \n60100\n7    \n80002\n5    \n60299\n80001\n90203\n";

#[test]
fn each_batch_has_its_own_count() {
    let read = text(READ, &payments(""), PAYMENTS);
    assert!(read.ends_with(r#"{"record":"sums","n":1},{"record":"trailer","batches":2,"n":3}]"#), "{read}");
    assert_eq!(text(WRITE, &payments(""), read.replace(r#""n":1"#, r#""n":8"#)), PAYMENTS);

    let harness = rule(READ, &payments("split: true")).ports("{error: 'errors'}");
    for (from, to, mention) in [
        ("80001", "80003", "line 8: n: it says 3, but the count of `entry` and `note` is 1"),
        ("80002\n", "", "line 5: the `sums` of the latest `batch` is missing"),
        ("80001\n", "", "the `sums` of the latest `batch` is missing"),
        ("80002\n5    \n", "80002\n", "line 6: this `entry` is outside a batch"),
        ("80002\n", "80002\n80000\n", "line 6: there is no `batch` for this `sums` to close"),
    ] {
        assert_fails(&harness, PAYMENTS.replace(from, to), mention);
    }
    assert_fails(&rule(READ, &payments("").replace("closes: 'batch',", "")), PAYMENTS, "give its type `closes`");
}

#[test]
fn header_and_trailer_repeat_if_one_closes_the_other() {
    let file = "HA\nDA\nDB\nT02\nHB\nDC\nT01\n";
    assert_fails(&rule(READ, &layout("")), file, "line 5: a record follows the trailer; for several batches");
    let harness = rule(READ, &layout("split: true").replace("code: 'T'", "code: 'T', closes: 'header'"));
    assert_eq!(harness.run(file).unwrap().texts()[6], r#"{"record":"trailer","lines":1}"#);
    assert_fails(&harness, file.replace("T01\n", ""), "the `trailer` of the latest `header` is missing");
    assert_fails(&harness, file.replace("HB\n", ""), "line 5: a record follows the trailer");
}

#[test]
fn filler_ends_a_file_but_hides_no_record() {
    let read = text(READ, &payments(""), PAYMENTS);
    let filled = format!("{PAYMENTS}{}", "99999\n".repeat(3));
    assert_fails(&rule(READ, &payments("")), &filled, "line 10: a record follows the trailer; if such lines fill");
    assert_eq!(text(READ, &payments("filler: '9'"), &filled), read);
    assert_eq!(text(READ, &payments("filler: '9', line_ending: 'none'"), filled.replace('\n', "")), read);
    assert_eq!(text(WRITE, &payments("filler: '9', block: 4"), &read), filled);
    assert_eq!(text(WRITE, &payments("filler: '9', block: 3"), &read), PAYMENTS);
    assert_fails(&rule(READ, &payments("filler: '9'")), filled.replace("90203\n", ""), "the trailer record is missing");
    assert_fails(&rule(READ, &payments("filler: '9'")), filled + "60100\n", "line 10: a record follows the trailer");

    let plain = "{fields: [{name: 'n', width: 2}], filler: '9'}";
    assert_eq!(text(READ, plain, "99\n19\n99\n"), r#"[{"n":"99"},{"n":"19"}]"#);
    assert_fails(&rule(WRITE, plain), r#"{"n":"99"}"#, "would be read as `filler`");
    let unframed = rule(READ, "{records: [{type: 'sums', code: '9', fields: [{name: 'n', width: 11}]}]}");
    assert!(statuses(&unframed.run("900000000001\n999999999999\n").unwrap())[0].contains("line 2: the line is one"));
}

#[test]
fn widths_count_bytes_on_request_and_a_doubt_is_reported() {
    let config = |encoding, options| {
        let fields = "[{name: 'name', width: 10}, {name: 'day', width: 8}]";
        format!("{{fields: {fields}, encoding: '{encoding}', {options}}}")
    };
    let record = r#"[{"name":"木材","day":"20250115"}]"#;
    for (encoding, spaces) in [("shift_jis", 6), ("gbk", 6), ("big5", 6), ("euc-jp", 6), ("utf-8", 4)] {
        let line = format!("木材{}20250115\n", " ".repeat(spaces));
        let file = bytes("Recode", &format!("{{to: '{encoding}'}}"), line);
        assert_eq!(text(READ, &config(encoding, "widths: 'bytes'"), &file), record);
        assert_eq!(bytes(WRITE, &config(encoding, "widths: 'bytes'"), record), file);
        let warnings =
            |class, options, input: &[u8]| statuses(&rule(class, &config(encoding, options)).run(input).unwrap());
        assert!(warnings(READ, "", &file)[0].contains("set `widths`"));
        assert_eq!(warnings(READ, "widths: 'characters'", &file), [""; 0]);
        assert_eq!(warnings(READ, "", &bytes(WRITE, &config(encoding, ""), record)), [""; 0]);
        assert_eq!(warnings(WRITE, "", record.as_bytes()).len(), usize::from(encoding != "utf-8"));
        let unbroken = rule(READ, &config(encoding, "line_ending: 'none'"));
        assert_fails(&unbroken, &file, "set `widths`");
    }
    let by_bytes = config("utf-8", "widths: 'bytes'");
    assert_eq!(text(READ, &by_bytes, "\u{feff}木材    20250115"), record);
    assert_fails(&rule(READ, &by_bytes), "木材木材2025", "line 1: a field ends within a character");
    assert_fails(&rule(WRITE, &by_bytes), r#"{"name":"木材木材"}"#, "is wider than 10");
    assert_config_refused(READ, &config("utf-16", "widths: 'bytes'"), "cannot be cut at bytes");
}

#[test]
fn a_sign_may_be_overpunched() {
    let config = |options: &str| format!("{{fields: [{{name: 'net', width: 5, decimals: 2, {options}}}]}}");
    for (sign, line, number) in [
        ("overpunch", "0125J", "-12.51"),
        ("overpunch", "0125}", "-12.50"),
        ("overpunch", "0125{", "12.50"),
        ("overpunch", "9999I", "999.99"),
        ("overpunch", "9999R", "-999.99"),
        ("leading_overpunch", "}1251", "-12.51"),
        ("leading_overpunch", "A1251", "112.51"),
    ] {
        let signed = config(&format!("sign: '{sign}'"));
        let record = format!(r#"[{{"net":{number}}}]"#);
        assert_eq!(text(READ, &signed, line), record);
        assert_eq!(text(WRITE, &signed, record), format!("{line}\n"));
        assert_fails(&rule(READ, &config("")), line, &format!("set `sign: '{sign}'`"));
    }
    let signed = config("sign: 'overpunch'");
    assert_eq!(text(READ, &signed, "0125q\n01251\n"), r#"[{"net":-12.51},{"net":12.51}]"#);
    for line in ["-125J", "012JJ", "0125S", "125J ", "0125é"] {
        assert_fails(&rule(READ, &signed), line, "line 1: net: ");
    }
}

#[test]
fn the_writer_cuts_and_drops_nothing() {
    for (detail, mention) in [
        (r#""net":1.005"#, "[1]: net: 1.005 has more than 2 decimals"),
        (r#""net":-10000"#, "[1]: net: -10000 is wider than 7"),
        (r#""sku":"a\nb""#, "[1]: sku: '\\n' would shift"),
        (r#""nett":1"#, "did you mean `net`?"),
    ] {
        let file = format!(r#"[{{"record":"header"}},{{"record":"detail",{detail}}},{{"record":"trailer"}}]"#);
        assert_fails(&rule(WRITE, &layout("")), file, mention);
    }
}

#[test]
fn a_layout_that_would_garble_is_refused() {
    for (config, mention) in [
        ("{fields: [{width: 2}], block: 10}", "`block` needs `filler`"),
        ("{records: [{type: 'a', code: '1', closes: 'a', fields: []}]}", "cannot open one"),
        ("{records: [{type: 'a', code: '1', closes: 'b', fields: []}]}", "no type `b`"),
        ("{}", "either `fields` or `records`"),
        ("{fields: [{name: 'a', width: 2, pad: '0', align: 'left'}]}", "zeros on the right"),
        ("{fields: [{name: 'a', width: 2}, {name: 'a', width: 2}]}", "the name is taken"),
        ("{records: [{type: 'a', code: '1', fields: []}, {type: 'b', code: '10', fields: []}]}", "told apart"),
        (
            "{records: [{type: 'header', code: 'H', fields: [{name: 'n', width: 2, count: 'header'}]}]}",
            "a header has none",
        ),
    ] {
        assert_config_refused(READ, config, mention);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_written_reads_back(
        details in prop::collection::vec(("([ 0aé]{0,3}[0aé])?", "null|0\\.0[0-9]|-?[1-9][0-9]{0,3}\\.[0-9]{2}"), 0..6),
        ending in "lf|crlf|none",
        encoding in "utf-8|utf-16|iso-8859-1|gb18030",
        widths in "characters|bytes",
        sign in "|sign: 'overpunch',|sign: 'leading_overpunch',",
    ) {
        prop_assume!(encoding != "utf-16" || widths != "bytes");
        let detail = |(sku, net): &(String, String)| format!(r#"{{"record":"detail","sku":"{sku}","net":{net},"note":""}},"#);
        let (count, details) = (details.len(), details.iter().map(detail).collect::<String>());
        let file = |lines| format!(r#"[{{"record":"header","from":"A"}},{details}{{"record":"trailer","lines":{lines}}}]"#);
        let config = layout(&format!("line_ending: '{ending}', encoding: '{encoding}', widths: '{widths}'"));
        let config = config.replace("name: 'net',", &format!("name: 'net', {sign}")).replace("width: 4", "width: 8");
        prop_assert_eq!(text(READ, &config, bytes(WRITE, &config, file(99))), file(count));
    }
}

#[test]
fn a_last_record_of_filler_and_spaces_is_a_record() {
    let config = "{filler: '9', fields: [{name: 'sku', width: 5}, {name: 'unit', width: 4}]}";
    for (last, wanted) in
        [("99   9999", r#"{"sku":"99","unit":"9999"}"#), ("99999    ", r#"{"sku":"99999","unit":""}"#)]
    {
        let read = text("FixedWidthToJson", config, format!("123  EA  \n{last}\n999999999\r\n999999999 \n"));
        assert_eq!(read, format!(r#"[{{"sku":"123","unit":"EA"}},{wanted}]"#));
    }
}

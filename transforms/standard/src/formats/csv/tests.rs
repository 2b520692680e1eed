use message_transform_api::Json;
use proptest::prelude::*;

use crate::formats::testing::*;

const READ: &str = "CsvToJson";
const WRITE: &str = "JsonToCsv";

#[test]
fn files_as_people_save_them_read_alike() {
    let files: [(&str, &[u8]); 14] = [
        ("{}", "sku; city\n007; Köln\n".as_bytes()),
        ("{}", "sku,city\n007,Köln\n".as_bytes()),
        ("{}", "sku,city\r007,Köln".as_bytes()),
        ("{}", "\u{feff}\"sku\";\"city\"\r\n;\r\n\r\n\"007\";Köln\r\n\u{1a}".as_bytes()),
        ("{}", "\n\n sku \tcity\t\n007\tKöln\t\n".as_bytes()),
        ("{}", "sep=|\nsku|city\n007|Köln\n".as_bytes()),
        ("{}", "sku, city\n007, \"Köln\"\n".as_bytes()),
        ("{}", &utf16("\u{feff}sku\tcity\r\n007\tKöln\r\n")),
        ("{encoding: 'utf-16le'}", &utf16("sku,city\n007,Köln\n")),
        ("{encoding: 'windows-1252'}", b"sku,city\n007,K\xf6ln\n"),
        ("{trim: true}", "sku,city\n 007 , Köln \n".as_bytes()),
        ("{skip_rows: 2}", "Stock \"list\n\nsku;city\n007;Köln\n".as_bytes()),
        ("{columns: ['sku', 'city']}", "007;Köln\n".as_bytes()),
        ("{columns: ['sku', 'city']}", "sku,city\n007,Köln\n".as_bytes()),
    ];
    for (config, file) in files {
        assert_eq!(text(READ, config, file), r#"[{"sku":"007","city":"Köln"}]"#, "{}", file.escape_ascii());
    }
}

#[test]
fn the_second_row_decides_between_separators_that_both_split_the_header() {
    assert_eq!(text(READ, "{}", "sku;net, EUR;qty\nA;1;2\n"), r#"[{"sku":"A","net, EUR":"1","qty":"2"}]"#);
}

#[test]
fn what_is_ambiguous_fails_naming_the_line_or_the_option() {
    let files: [(&[u8], &str); 15] = [
        (b"Shop,Mill\nDay,1\nsku,qty,net,due\n", "if \"Shop\" is a title"),
        (b"Exported,today\nsku,qty,net\n", "if \"Exported\" is a title"),
        (b"Stock list\nsku;qty\nA;1\n", "line 2 seems to be separated by ';'; set `separator`, or `skip_rows`"),
        (b"Stock, March\nDraft\n\nsku\tqty\nA\t1\n", "line 4 seems to be separated by '\\t'"),
        (b"Stock list\nsku,qty\nA,1\n", "if \"Stock list\" is a title, set `skip_rows`"),
        (b"Stock list,\nsku,qty\nA,1\n", "if \"Stock list\" is a title, set `skip_rows`"),
        (b"sku|qty\nA|1\n", "line 1 seems to be separated by '|'"),
        (b"a,b;c\n1,2;3\n", "by ',' or by ';'; set `separator`"),
        (b"sku,net,note\nA,1,50,\n", "line 2: 4 values, but columns for 3"),
        (b"sku,,qty\nA,x,1\n", "line 2: \"x\" is in column 2, which has no name"),
        (b"sku,qty\n\"A\nB\",1\nsku,qty\n", "line 4: the header is repeated"),
        (b"sku,qty\n\"A,1\nB,2\n", "line 2: a quote is never closed"),
        (b"sku,qty, qty\n", "line 1: two columns are named \"qty\""),
        (b"city\nBonn\nK\xf6ln\n", "line 3: the bytes are not UTF-8; set `encoding`"),
        (&utf16("sku,qty\nA,1\n"), "set `encoding`"),
    ];
    for (file, mention) in files {
        assert_fails(&rule(READ, "{}"), file, mention);
    }
}

#[test]
fn other_dialects_are_read_with_the_option_that_their_error_names() {
    for (config, file, name, mention) in [
        ("{quote: ''}", "sku\tname\nA\t\"Atlas\" shelf\n", "\"Atlas\" shelf", "`quote: ''`"),
        ("{quote: ''}", "sku,name\nA,\"\n", "\"", "`quote: ''`"),
        (r"{escape: '\\'}", "sku,name\nA,\"12\\\" tile\"\n", "12\" tile", "`escape`"),
        (r"{escape: '\\'}", "sku,name\nA,\"\\\"a\\\",\"\"b\"\" C:\\x\\\\\"", "\"a\",\"b\" C:\\x\\", "`escape`"),
        (r"{escape: '\\', quote: ''}", "sku,name\r\nA,1\\,5\\\r\nm\\", "1,5\r\nm\\", "`escape`"),
        ("{trailing_separator: true}", "sku,name\nA,peg,\n", "peg", "`trailing_separator`"),
        ("{trailing_separator: true}", "sku;name\r\n\"A\";; ", "", "`trailing_separator`"),
        ("{trailing_separator: true}", "sku,name\n\"A\",\"peg\",\"\"\n", "peg", "`trailing_separator`"),
        ("{trailing_separator: true, columns: ['sku', 'name']}", "A;peg;\n", "peg", ""),
    ] {
        let run = rule(READ, config).run(file).unwrap();
        assert_eq!(run.texts(), [format!(r#"[{{"sku":"A","name":{}}}]"#, Json::from(name))], "{file:?}");
        assert_eq!(statuses(&run), [""; 0]);
        if !config.contains("columns") {
            assert_fails(&rule(READ, "{}"), file, mention);
        }
    }
    assert_config_refused(READ, "{quote: 'ab'}", "neither one ASCII sign");
    assert_config_refused(READ, "{escape: ';', separator: ';'}", "cannot be `quote` or `escape` too");
}

#[test]
fn a_trailing_separator_hides_no_surplus_or_missing_value() {
    let harness = rule(READ, "{trailing_separator: true}");
    assert_fails(&harness, "sku,net,note\nA,1,50,,\n", "line 2: 4 values");
    assert_fails(&harness, "sku,net\nA,1,50\n", "line 2: 3 values");
    assert_eq!(statuses(&harness.run("sku,net,\nA,1,\n").unwrap()), [""; 0]);
    assert_eq!(statuses(&harness.run("sku,net\nA,\n").unwrap()), ["line 2: the row ends before column \"net\""]);
}

#[test]
fn single_quotes_need_the_option() {
    let file = "'sku','name'\n'A','O''Neil'\n";
    assert!(statuses(&rule(READ, "{}").run(file).unwrap())[0].contains("set `quote`"));
    assert_eq!(text(READ, r#"{quote: "'"}"#, file), r#"[{"sku":"A","name":"O'Neil"}]"#);
}

#[test]
fn utf8_that_is_read_as_a_single_byte_encoding_gets_a_warning() {
    let harness = rule(READ, "{encoding: 'windows-1252', split: true}");
    let warnings = statuses(&harness.run("city\nBonn\nKöln\n").unwrap());
    assert!(matches!(&warnings[..], [only] if only.contains(r#""ö" became "Ã¶"; set `encoding`"#)), "{warnings:?}");
    assert_eq!(statuses(&harness.run(&b"city\nK\xf6ln\n"[..]).unwrap()), [""; 0]);
    assert_eq!(statuses(&harness.run("\u{feff}city\nKöln\n").unwrap()), [""; 0]);
}

#[test]
fn a_workbook_that_is_markup_is_not_read_as_one_column() {
    for file in ["<?xml version=\"1.0\"?>\n<Workbook/>\n", "\n<HTML>\n<table></table>\n"] {
        assert_fails(&rule(READ, "{}"), file, "it is XML or HTML");
    }
}

#[test]
fn spaces_are_data_unless_the_header_has_them_too() {
    assert_eq!(text(READ, "{}", "a,b, c\n 1, 2, 3 "), r#"[{"a":" 1","b":" 2","c":" 3 "}]"#);
    assert_eq!(text(READ, "{}", "a, b, c\n1,  2, \" 3\""), r#"[{"a":"1","b":" 2","c":" 3"}]"#);
}

#[test]
fn a_file_without_even_a_header_is_remarked_on() {
    assert_eq!(statuses(&rule(READ, "{}").run("a,b\n").unwrap()), [""; 0]);
    assert_eq!(statuses(&rule(READ, "{}").run("\n").unwrap()), ["the file is empty, with not even a header"]);
    assert!(rule(READ, "{split: true}").run("").unwrap().log[0].text.contains("the file is empty"));
}

#[test]
fn a_short_row_is_never_silent() {
    let run = rule(READ, "{}").run("sku,qty\nA\n").unwrap();
    assert_eq!(run.texts(), [r#"[{"sku":"A","qty":""}]"#]);
    assert_eq!(statuses(&run), ["line 2: the row ends before column \"qty\""]);
    assert_fails(&rule(READ, "{strict: true}"), "sku,qty\nA\n", "line 2: the row ends");
}

#[test]
fn unreadable_rows_go_to_the_error_port_and_take_no_good_row_along() {
    let file = "sku,note\r\nA,1,50\r\nB,\"two\r\nlines\"\r\nC,\"open\r\nD,fine\r\nE,\"3\" nails\"\r\nF,\"x\"\r\n";
    let run = run_with_error_port(READ, "{split: true}", file);
    let good = [r#"{"sku":"B","note":"two\r\nlines"}"#, r#"{"sku":"D","note":"fine"}"#, r#"{"sku":"F","note":"x"}"#];
    assert_eq!(run.texts(), good);
    assert_eq!(run.port("error"), ["A,1,50", "C,\"open", "E,\"3\" nails\""]);
    let lines: Vec<_> = run.outputs.iter().filter_map(|output| output.envelope.line).collect();
    assert_eq!(lines, [2, 3, 5, 6, 7, 8]);
    assert_fails(&rule(READ, "{split: true}"), file, "line 2: 3 values");
}

#[test]
fn split_rows_are_not_gathered_first() {
    let file = format!("a_long_column_name\n{}", "1\n".repeat(100));
    assert_fails(&rule(READ, "{}").max_payload(300), &file, "`split` gives a message for each record");
    assert_eq!(rule(READ, "{split: true}").max_payload(300).run(file).unwrap().outputs.len(), 100);
}

#[test]
fn nested_values_become_columns() {
    let rows = r#"[{"id":1,"box":null,"tags":[]},{"box":{"kg":4.50},"tags":["a","b"],"ok":true,"id":1E3}]"#;
    assert_eq!(text(WRITE, "{}", rows), "id,box.kg,tags.0,tags.1,ok\n1,,,,\n1E3,4.50,a,b,true\n");
    assert_eq!(text(WRITE, "{columns: ['box.kg', 'x'], header: false}", rows), ",\n4.50,\n");
    assert_fails(&rule(WRITE, "{columns: ['box']}"), rows, "`box` holds several values");
    assert_fails(&rule(WRITE, "{}"), r#"[{},{"a.b":1,"a":{"b":2}}]"#, "[1]: two values would share the column \"a.b\"");
    assert_fails(&rule(WRITE, "{}"), "[{},7]", "[1]: a record must be an object");
    assert_fails(&rule(WRITE, "{encoding: 'latin1'}"), r#"{"a":"€"}"#, "line 2 of the output");
}

#[test]
fn no_rows_are_no_error_but_a_mistyped_option_is() {
    for rows in ["lines", "lines[*]"] {
        assert_eq!(text(WRITE, &format!("{{rows: '{rows}', columns: ['sku']}}"), r#"{"lines":[]}"#), "sku\n");
    }
    let order = r#"{"lines":[{"price":1}]}"#;
    assert_fails(&rule(WRITE, "{rows: 'line[*]'}"), order, "the payload has no line");
    assert_fails(&rule(WRITE, "{rows: 'lines[*].item'}"), order, "lines[0] has no item");
    assert_fails(&rule(WRITE, "{rows: 'lines', columns: ['prize']}"), order, "did you mean `price`?");
}

#[test]
fn a_spreadsheet_sees_no_formula_and_keeps_its_numbers() {
    let row = r#"{"=a":"@x","b":" +1","c":"-E1","d":-1E3,"e":"-2.50","f":"x;=1","g":"\t=1"}"#;
    let written = "'=a,b,c,d,e,f,g\n'@x,' +1,'-E1,-1E3,-2.50,\"x;=1\",\"'\t=1\"\n";
    assert_eq!(text(WRITE, "{spreadsheet: true}", row), written);
}

#[test]
fn xml_records_line_up_in_columns() {
    let xml = r#"<all xmlns="u"><head/><g><po><n>1</n><t>a</t><t>b</t></po></g><po><t>c</t><n>"2"</n></po></all>"#;
    assert_eq!(text("XmlToCsv", "{record: 'po'}", xml), "n,t.0,t.1\n1,a,b\n\"\"\"2\"\"\",c,\n");
    assert_fails(&rule("XmlToCsv", "{record: 'order'}"), xml, "no <order>");
    assert_fails(&rule("XmlToCsv", "{}"), "<all>\n<po>a<b/></po></all>", "line 2: <po> mixes text");
}

#[test]
fn a_chosen_column_is_never_emptied_by_how_often_an_element_repeats() {
    let once = "<po><line><sku>A</sku></line></po>";
    let twice = "<po><line><sku>B</sku></line><line><sku>C</sku></line></po>";
    let numbered = "{columns: ['line.0.sku', 'line.1.sku'], header: false}";
    assert_eq!(text("XmlToCsv", numbered, format!("<all>{once}</all>")), "A,\n");
    let both = format!("<all>{once}{twice}</all>");
    assert_eq!(text("XmlToCsv", numbered, &both), "A,\nB,C\n");
    assert_fails(&rule("XmlToCsv", "{columns: ['id', 'line.sku']}"), both, "name one, as in `line.0.sku`");

    let nil = r#"<all><po><id>1</id><note xsi:nil="true"/></po></all>"#;
    assert_eq!(text("XmlToCsv", "{columns: ['id', 'note']}", nil), "id,note\n1,\n");

    let rows = r##"[{"tag":"a","net":"1"},{"tag":["b","c"],"net":{"@cur":"EUR","#text":"2"}}]"##;
    assert_eq!(text(WRITE, "{columns: ['tag.0', 'net'], header: false}", rows), "a,1\nb,2\n");
    assert_fails(&rule(WRITE, "{columns: ['tag']}"), rows, "name one, as in `tag.0`");
}

#[test]
fn rows_that_stray_quotes_may_have_joined_are_remarked_on() {
    let warnings = |file| statuses(&rule(READ, "{split: true}").run(file).unwrap());
    assert_eq!(
        warnings("sku,name,net\nA,Bolt,1\nB,\",2\nC,\",3"),
        ["line 3: quotes make one row of lines that each look like a row; `quote: ''` reads quotes as text"]
    );
    assert_eq!(warnings("sku,to,net\nA,\"Mill, 4\nBonn\",1\n"), [""; 0]);
}

/// Rows with the same keys. The first value of each is not blank, since a blank row is skipped.
fn tables() -> impl Strategy<Value = Json> {
    let cells = prop::collection::vec("[a0é€ ,;|\t\"\r\n=']{0,6}", 4);
    (1..=4usize, prop::collection::vec(cells, 1..6)).prop_map(|(width, rows)| {
        let row = |mut cells: Vec<String>| {
            cells[0].push('x');
            Json::Object((0..width).zip(cells).map(|(index, cell)| (format!("c{index}"), cell.into())).collect())
        };
        Json::Array(rows.into_iter().map(row).collect())
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_written_reads_back(
        table in tables(),
        separator in "[,;\t]",
        ending in "lf|crlf",
        encoding in "utf-8|utf-16be|windows-1252",
    ) {
        let config = format!("{{separator: {separator:?}, line_ending: '{ending}', encoding: '{encoding}'}}");
        let file = bytes(WRITE, &config, table.to_string());
        prop_assert_eq!(json(READ, &format!("{{encoding: '{encoding}'}}"), file), table);
    }

    #[test]
    fn xml_gives_the_same_csv_as_its_json(table in tables()) {
        let xml = text("JsonToXml", "{root: 'all/row'}", table.to_string());
        prop_assert_eq!(text("XmlToCsv", "{}", xml), text(WRITE, "{}", table.to_string()));
    }

    #[test]
    fn escaped_values_read_back(value in r#"x[é,"\\ \r\n]{0,8}"#, quote in "\"?") {
        let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace(',', r"\,");
        let escaped = escaped.replace('\r', "\\\r").replace('\n', "\\\n");
        let read = json(READ, r"{escape: '\\'}", format!("a,b\n{quote}{escaped}{quote},1\n"));
        prop_assert_eq!(read.to_string(), format!(r#"[{{"a":{},"b":"1"}}]"#, Json::from(value)));
    }

    #[test]
    fn no_text_is_lost_or_doubled_however_broken_the_rows(
        rows in "[xé,\"\\\\\n\r ]{0,60}",
        dialect in prop::sample::select(&["", "quote: ''", r"escape: '\\'", "trailing_separator: true"][..]),
    ) {
        let config = format!("{{split: true, separator: ',', {dialect}}}");
        let run = run_with_error_port(READ, &config, format!("a,b\n{rows}"));
        let kept = [run.texts(), run.port("error")].concat().concat();
        prop_assert_eq!(kept.matches('x').count(), rows.matches('x').count());
    }
}

use std::io::{Cursor, Write};
use std::time::Duration;

use message_transform::Key;
use message_transform_standard::sheet::cell;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const HEADER: &str = "ValueChainId,InboundInterfaceVersion,TransformClass,TransformOn,Precedence,Config";
const ROW: &str = r#"1,1.10,std.Set,Enqueue,10,"{""fields"":{""to"":""Köln"",""at"":12.50}}""#;
const CONFIG: &str = r#"{"fields":{"to":"Köln","at":12.50}}"#;

fn the_rule() -> RuleDefinition {
    let rule = RuleDefinition::new("std.Set", Stage::Enqueue).precedence(10).config(CONFIG);
    rule.matching(Key::InboundInterfaceVersion, "1.10").unwrap()
}

fn parse(bytes: impl AsRef<[u8]>, format: Format) -> RuleFile {
    RuleFile::parse(bytes.as_ref(), format, &Reading::default())
}

#[track_caller]
fn reads_as_the_rule(bytes: impl AsRef<[u8]>, format: Format) {
    let file = parse(&bytes, format);
    assert_eq!((file.rules, file.mistakes), (vec![the_rule()], vec![]), "{}", String::from_utf8_lossy(bytes.as_ref()));
}

/// Each mistake must start as given.
#[track_caller]
fn refused(bytes: impl AsRef<[u8]>, format: Format, starts: &[&str]) {
    let mut mistakes = parse(bytes, format).mistakes;
    mistakes.sort();
    let said: Vec<String> = mistakes.iter().map(Mistake::to_string).collect();
    let is_as_given = said.len() == starts.len() && said.iter().zip(starts).all(|(it, start)| it.starts_with(start));
    assert!(is_as_given, "{said:#?}");
}

#[test]
fn csv_as_people_save_it_gives_the_same_rule() {
    let clean = format!("{HEADER}\n{ROW}\n");
    let separated = |by: &str| format!("{}\n{}", HEADER.replace(',', by), ROW.replacen(',', by, 5));
    let labels = "#* Value Chain Id,inbound_interface_version,* TRANSFORM CLASS,Transform-On,Precedence,Config";
    for text in [
        clean.clone(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        format!("sep=;\n{}", separated(";")),
        separated("\t"),
        separated(" , "),
        format!("\"March\" rules; draft,,\nDescription,Id\n\n{HEADER},,\n,,, ,\n{ROW},,\n\n{HEADER}\n"),
        format!("{labels}\n{ROW}"),
        format!("id,{HEADER},OutboundInterface,timeout_ms,Enabled,Description\n7,{ROW},NULL,null,TRUE"),
        clean.replace(",10,", ",10.0,").replace("Enqueue", "ENQUEUE\u{a0}"),
        clean.replace("1.10", "'1.10"),
        clean.replace("1.10", "=\"1.10\""),
    ] {
        reads_as_the_rule(text, Format::Csv);
    }
    let utf16 = format!("\u{feff}{}", separated("\t")).encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>();
    reads_as_the_rule(utf16, Format::Csv);
}

#[test]
fn another_encoding_must_be_named() {
    let text = format!("{HEADER}\n{ROW}");
    let bytes = encoding_rs::WINDOWS_1252.encode(&text).0;
    refused(&bytes, Format::Csv, &["line 2 is not valid in the encoding UTF-8; save"]);
    let reading = Reading { encoding: Some(encoding_rs::WINDOWS_1252), ..Reading::default() };
    assert_eq!(RuleFile::parse(&bytes, Format::Csv, &reading).rules, [the_rule()]);
}

#[test]
fn every_bad_row_is_reported_by_line_and_column() {
    let rows = [
        "1,,std.Set,Enqueue,1,",
        &format!("{HEADER},InbondInterface"),
        "1,,std.Set,Enqueue,2,\"{\r\n}\"",
        ",,std.Set,Sometimes,1.000,",
        "1,,std.Set,Enqueue,3,\"{never closed}",
        "1,,std.Set,Enqueue,4,{a: 1, b: 2, c: 3}",
        "1,,std.Mask,enqueue,2,",
    ];
    let wanted = [
        "line 1: this rule is above the header",
        "line 2, column 7: unknown column `InbondInterface`; did you mean `InboundInterface`?",
        "line 5, column 1: ValueChainId is empty",
        "line 5, column 4: TransformOn is `Sometimes`",
        "line 5, column 5: Precedence is `1.000`",
        "line 6, column 6: Config opens a quote",
        "line 7, column 8: `c: 3}` is under no column name",
        "line 8: it has the same key as line 3",
    ];
    refused(rows.join("\n"), Format::Csv, &wanted);
    refused("TransformClass,TransformOn\na,Enqueue", Format::Csv, &["line 1: the column ValueChainId is missing"]);
    refused(format!("{HEADER},config"), Format::Csv, &["line 1, column 7: Config is given twice"]);
    refused("", Format::Csv, &["no header row"]);
}

#[test]
fn two_stray_quotes_do_not_merge_rows() {
    for (rows, start) in [
        (
            "1,\"1,std.Set,Enqueue,1,\n1,2\",std.Set,Enqueue,2,",
            "line 2, column 2: InboundInterfaceVersion is quoted up to line 3",
        ),
        ("1,1,std.Set,Enqueue,1,\"a\r\n1,2,std.Set, dequeue,2,12\"", "line 2, column 6: Config is quoted up to line 3"),
    ] {
        refused(format!("{HEADER}\n{rows}"), Format::Csv, &[start]);
        refused(format!("{HEADER}\n{rows}").replace(',', ";"), Format::Csv, &[start]);
    }
    let meant = [the_rule().config("a\n1,2,std.Set,Enqueue")];
    assert_eq!(parse(write(&meant, Format::Csv).unwrap(), Format::Csv).rules, meant);
}

#[test]
fn json_and_toml_keep_numbers_as_typed() {
    let object = format!(
        r#"{{"ValueChainId": 1, "inbound_interface_version": 1.10, "TransformClass": "std.Set",
            "TransformOn": "enqueue", "Precedence": "10", "Ports": null, "Config": {CONFIG}}}"#
    );
    for text in [format!("[{object}]"), format!("{{\"rules\": [{object}]}}"), object] {
        reads_as_the_rule(text, Format::Json);
    }
    let toml = "[[rules]]\nValueChainId = 1\nInboundInterfaceVersion = 1.10\nTransformClass = 'std.Set'\n\
                TransformOn = 'Enqueue'\nPrecedence = 10\n[rules.Config.fields]\nto = 'Köln'\nat = 12.50";
    reads_as_the_rule(toml, Format::Toml);
}

#[test]
fn json_and_toml_mistakes_have_lines() {
    let json = "[{\"ValueChainId\": 1, \"TransformOn\": \"Enqueue\",\n\"transform_on\": \"Dequeue\",\n\
                \"InboundInterface\": [\"a\"]},\n5]";
    let wanted = [
        "line 1: TransformClass is missing",
        "line 2: TransformOn is given twice",
        "line 3: InboundInterface is an array",
        "line 4: a rule must be an object",
    ];
    refused(json, Format::Json, &wanted);
    refused(format!("[{{\"Config\": {}", "[".repeat(100_000)), Format::Json, &["it is not JSON"]);
    let toml = "title = 1\n[[rules]]\nValueChainId = 1\nTransformClass = 'a'\nTransformOn = 'Enqueue'\nPrecedense = 1";
    refused(toml, Format::Toml, &["line 1: `title` is outside", "line 6: unknown field `Precedense`; did you"]);
    refused("[[rules]]\na = ", Format::Toml, &["line 2: not TOML"]);
}

#[test]
fn exported_cells_are_no_formulas_and_no_numbers() {
    for (text, written) in [
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\t-2", "'\t-2"),
        ("1.10", "'1.10"),
        ("004010", "'004010"),
        ("NULL", "'NULL"),
        ("a ", "'a '"),
        ("850", "850"),
        ("'quoted'", "'quoted'"),
    ] {
        assert_eq!((cell::write(text).as_str(), cell::read(written)), (written, Some(text)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn what_is_exported_imports_unchanged(
        texts in proptest::array::uniform3("(['\"=+@,; \t\r\n\u{feff}\\\\aä01.-]|NULL|Enqueue|Config){0,5}"),
        (value_chain, precedence, enabled) in any::<(i64, Option<i64>, bool)>(),
        timeout in proptest::option::of(1..10_000_000_000u64),
    ) {
        let [key, config, description] = texts;
        let mut rule = the_rule().config(config).matching(Key::InboundQueueName, &key).unwrap();
        (rule.value_chain, rule.precedence, rule.enabled) = (value_chain, precedence, enabled);
        (rule.description, rule.timeout) = (Some(description), timeout.map(Duration::from_millis));
        let rules = vec![rule, RuleDefinition::new("std.Fail", Stage::Dequeue)];
        for format in [Format::Csv, Format::Json, Format::Toml] {
            let file = parse(write(&rules, format).unwrap(), format);
            prop_assert_eq!((&file.rules, file.mistakes), (&rules, vec![]), "{:?}", format);
        }
    }

    #[test]
    fn no_text_panics(text in "(ValueChainId,TransformOn,TransformClass\n|\\[\\[rules]]\n|[\"',;{}\\[\\]=:\r\n ä1]){0,30}") {
        for format in Format::value_variants() {
            let file = parse(&text, *format);
            prop_assert_eq!(file.rules.len(), file.lines.len());
        }
    }
}

/// A workbook of one sheet. Style 1 is the format `0.00`, and style 2 a date.
fn workbook(sheet: &str) -> Vec<u8> {
    let parts = [
        (
            "_rels/.rels",
            r#"<Relationships><Relationship Id="r" Target="xl/workbook.xml" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>"#,
        ),
        (
            "xl/workbook.xml",
            r#"<workbook xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"><sheets><sheet name="Rules" sheetId="1" r:id="s"/></sheets></workbook>"#,
        ),
        (
            "xl/_rels/workbook.xml.rels",
            r#"<Relationships><Relationship Id="s" Target="worksheets/sheet1.xml" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"/></Relationships>"#,
        ),
        (
            "xl/styles.xml",
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="2"/><xf numFmtId="14"/></cellXfs></styleSheet>"#,
        ),
        ("xl/worksheets/sheet1.xml", &format!("<worksheet>{sheet}</worksheet>")),
    ];
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_workbook_gives_the_version_that_was_typed_or_is_refused() {
    let text = |text: &str| format!("<c t=\"inlineStr\"><is><t>{text}</t></is></c>");
    let with = |version: &str, merged: &str| {
        let (title, header) = (text("Rules"), HEADER.split(',').map(text).collect::<String>());
        let row =
            format!("<c><v>1</v></c>{version}{}{}<c><v>10</v></c>{}", text("std.Set"), text("Enqueue"), text(CONFIG));
        let rows = format!("<row r=\"1\">{title}</row><row r=\"3\">{header}</row><row r=\"4\">{row}</row>");
        let merged = format!("<mergeCells><mergeCell ref=\"A1:F1\"/>{merged}</mergeCells>");
        workbook(&format!("<sheetData>{rows}</sheetData>{merged}"))
    };
    reads_as_the_rule(with(&text("1.10"), ""), Format::Xlsx);
    reads_as_the_rule(with("<c s=\"1\"><v>1.1</v></c>", ""), Format::Xlsx);
    for (version, merged, why) in [
        ("<c><v>1.1</v></c>", "", "is the number 1.1"),
        ("<c s=\"2\"><v>45931</v></c>", "", "was turned into a date"),
        ("<c t=\"e\"><v>#N/A</v></c>", "", "holds the error #N/A"),
        ("<c><f>A1</f><v></v></c>", "", "is a formula with no saved result"),
        ("<c/>", "<mergeCell ref=\"A4:B4\"/>", "is merged"),
    ] {
        refused(with(version, merged), Format::Xlsx, &[&format!("line 4, column 2: InboundInterfaceVersion {why}")]);
    }
    let empty_result = parse(with("<c t=\"str\"><f>\"\"</f><v></v></c>", ""), Format::Xlsx);
    assert_eq!(empty_result.rules, [the_rule().matching(Key::InboundInterfaceVersion, "").unwrap()]);
    refused(with("", ""), Format::Csv, &["it has NUL bytes: save a spreadsheet as .xlsx"]);
    refused(HEADER, Format::Xlsx, &["it cannot be read as an .xlsx workbook"]);
}

use std::io::{Cursor, Write};

use crate::testing::{assert_fails, rule, run_with_error_port, statuses, text};

#[derive(Default)]
struct Book {
    /// The attributes of each `sheet`, and what its `worksheet` holds.
    sheets: Vec<(&'static str, String)>,
    /// Further elements of `workbook`.
    settings: &'static str,
    /// The number format of style 1.
    format: &'static str,
    more_styles: String,
}

/// Cells are separated by `|`. One that starts with `<` is XML, and one that is no number is text.
fn grid(rows: &str) -> String {
    let cell = |cell: &str| match cell {
        "" => "<c/>".to_owned(),
        _ if cell.starts_with('<') => cell.to_owned(),
        _ if cell.parse::<f64>().is_ok() => format!(r#"<c s="1"><v>{cell}</v></c>"#),
        _ => format!(r#"<c t="inlineStr"><is><t xml:space="preserve">{cell}</t></is></c>"#),
    };
    let rows = rows.lines().map(|row| format!("<row>{}</row>", row.split('|').map(cell).collect::<String>()));
    format!("<sheetData>{}</sheetData>", rows.collect::<String>())
}

impl Book {
    fn of(rows: &str) -> Self {
        Self { sheets: vec![(r#"name="One""#, grid(rows))], ..Self::default() }
    }

    fn merging(mut self, range: &str) -> Self {
        self.sheets[0].1 += &format!(r#"<mergeCells><mergeCell ref="{range}"/></mergeCells>"#);
        self
    }

    fn bytes(&self) -> Vec<u8> {
        let link = |id: &str, target: &str, kind: &str| {
            let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
            format!(r#"<Relationship Id="{id}" Target="{target}" Type="{kind}"/>"#)
        };
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        let mut add = |name: &str, root: &str, content: &str| {
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            write!(zip, "<{root}>{content}</{root}>").unwrap();
        };
        let mut sheets = String::new();
        let mut links = String::new();
        for (at, (attributes, content)) in self.sheets.iter().enumerate() {
            sheets += &format!(r#"<sheet {attributes} r:id="s{at}"/>"#);
            links += &link(&format!("s{at}"), &format!("{at}.xml"), "worksheet");
            add(&format!("xl/{at}.xml"), "worksheet", content);
        }
        add("_rels/.rels", "Relationships", &link("r", "xl/workbook.xml", "officeDocument"));
        add("xl/_rels/workbook.xml.rels", "Relationships", &links);
        add("xl/workbook.xml", "workbook", &format!("<sheets>{sheets}</sheets>{}", self.settings));
        let code = self.format.replace('"', "&quot;").replace('<', "&lt;");
        let formats = format!(r#"<numFmts><numFmt numFmtId="164" formatCode="{code}"/></numFmts>"#);
        let styles = format!(r#"<cellXfs><xf/><xf numFmtId="164"/>{}</cellXfs>"#, self.more_styles);
        add("xl/styles.xml", "styleSheet", &(formats + &styles));
        zip.finish().unwrap().into_inner()
    }

    #[track_caller]
    fn read(&self, config: &str) -> String {
        text("XlsxToJson", config, self.bytes())
    }

    #[track_caller]
    fn fails(&self, config: &str, mention: &str) {
        assert_fails(&rule("XlsxToJson", config), self.bytes(), mention);
    }

    fn warnings(&self, config: &str) -> Vec<String> {
        statuses(&rule("XlsxToJson", config).run(self.bytes()).unwrap())
    }
}

fn one_cell(format: &'static str, value: &str) -> Book {
    Book { format, ..Book::of(&format!("a\n{value}")) }
}

fn one_value(value: &str) -> String {
    format!(r#"[{{"a":"{value}"}}]"#)
}

#[test]
fn a_cell_gives_the_digits_that_it_shows() {
    for (format, stored, shown) in [
        ("General", "0.30000000000000004", "0.3"),
        ("General", "0.09999999999999432", "0.1"),
        ("General", "<c><f>B1-C1</f><v>-1234567.89000001</v></c>", "-1234567.89"),
        ("General", "<c><f>100.1-100</f><v>0.0999999999999943</v></c>", "0.1"),
        ("General", "0.00999999999476131", "0.01"),
        ("General", "0.8899999998975545", "0.89"),
        ("General", "1234567.00000001", "1234567.00000001"),
        ("General", "0.100000000000001", "0.100000000000001"),
        ("\\0#########", "612345678", "0612345678"),
        ("\\0General", "612345678", "0612345678"),
        ("General\" kg\"", "12.5", "12.5"),
        ("0\"000\"", "12", "12000"),
        ("#,##0\"000\"", "-12", "-12000"),
        ("0 \"m2\"", "12", "12"),
        ("\"PO\"0", "42", "PO42"),
        ("\"PO-\"0000", "-42", "-PO-0042"),
        ("0000\"-A\"", "42", "0042-A"),
        ("00;(00)", "-5", "-05"),
        ("\"$\"00", "5", "05"),
        ("\"EUR \"0", "5", "5"),
        ("00 \"kg\"", "5", "05"),
        (".00 EUR", "12.5", "12.50"),
        ("General", "0.3333333333333333", "0.333333333333333"),
        ("General", "1234567890.12345", "1234567890.12345"),
        ("General", "999999999999999", "999999999999999"),
        ("General", "1.5E-7", "0.00000015"),
        ("General", "-0", "0"),
        ("@", "12.5", "12.5"),
        ("00000", "42", "00042"),
        ("000", "-7", "-007"),
        ("0.00", "12.5", "12.50"),
        ("0.00", "0.09999999999999432", "0.10"),
        ("#.0##", "0.25", "0.25"),
        ("#,##0.00\\ [$€-407]", "1250.5", "1250.50"),
        ("#,##0 \"kg.\"", "1250", "1250"),
        ("0.00;[Red](0.000);\"-\"", "-1.5", "-1.500"),
        ("_(* #,##0.00_);_(* (#,##0.00);_(* \"-\"??_);_(@_)", "0", "0.00"),
        ("0.00 USD", "12.5", "12.50"),
        ("#,##0 kg", "1250", "1250"),
        ("0.0%", "0.075", "7.5%"),
        ("\"PO-\"0000", "123456", "PO-123456"),
        ("[<=99999]00000;00000\\-0000", "2134", "02134"),
        ("[<=99999]00000;00000\\-0000", "21340001", "02134-0001"),
        ("0.00E+00", "123456", "123456"),
        ("000.000.000-00", "12345678901", "12345678901"),
        ("0.00;-0.00", "-5", "-5.00"),
        ("\"-\"0.00", "0", "0.00"),
        ("0.0,,\"M\"", "1234567", "1234567"),
        ("# ?/?", "1.25", "1.25"),
        ("dd/mm/yyyy", "45931", "2025-10-01"),
        ("[$-409]mmmm", "59", "1900-02-28"),
        ("d.m.yy", "61", "1900-03-01"),
        ("m/d/yy h:mm", "45931", "2025-10-01T00:00:00"),
        ("m/d/yy h:mm", "45931.999999", "2025-10-02T00:00:00"),
        ("h:mm AM/PM", "0.3541666666666667", "08:30:00"),
        ("mm:ss.0", "0.00001736111111", "00:00:01.500"),
        ("[h]:mm", "1.5", "36:00:00"),
        ("yyyy-mm-dd", r#"<c s="1" t="d"><v>2025-10-01T00:00:00</v></c>"#, "2025-10-01"),
        ("General", r#"<c t="b"><v>1</v></c>"#, "true"),
        ("General", "'NULL ", "'NULL "),
    ] {
        let run = rule("XlsxToJson", "{}").run(one_cell(format, stored).bytes()).unwrap();
        assert_eq!((run.texts(), statuses(&run)), (vec![one_value(shown)], vec![]), "{format}");
    }
    let book = Book { settings: r#"<workbookPr date1904="1"/>"#, ..one_cell("d-mmm-yy", "44469") };
    assert_eq!(book.read("{}"), one_value("2025-10-01"));
    let more_styles = r#"<xf numFmtId="7"/>"#.to_owned();
    assert_eq!(Book { more_styles, ..one_cell("", r#"<c s="2"><v>12.5</v></c>"#) }.read("{}"), one_value("12.50"));
    let book = Book { format: "0.000", ..Book::of("a|b\n1.25|1.250,5 ") };
    assert_eq!(book.read("{decimal: ',', trim: true}"), r#"[{"a":"1,250","b":"1.250,5"}]"#);
    assert_eq!(one_cell("00\\.00", "1234").read("{decimal: ','}"), one_value("12.34"));
}

#[test]
fn a_minus_that_only_the_format_adds_is_read_with_a_warning() {
    for format in ["\"-\"0.00", "\\-\\ \"$\"#,##0.00", "-0.00;0.00"] {
        let run = rule("XlsxToJson", "{}").run(one_cell(format, "5").bytes()).unwrap();
        assert_eq!((run.texts(), statuses(&run).len()), (vec![one_value("-5.00")], 1), "{format}");
        assert_eq!(one_cell(format, "5").read("{values: 'stored'}"), one_value("5"));
    }
}

#[test]
fn hidden_digits_are_never_dropped_silently() {
    for (format, value, shown, stored) in [
        ("0.00", "1.005", "1.01", "1.005"),
        ("0.00", "-0.001", "0.00", "-0.001"),
        ("0%", "0.075", "8%", "0.075"),
        ("yyyy-mm-dd", "45931.75", "2025-10-01", "2025-10-01T18:00:00"),
        ("h:mm", "45931.75", "18:00:00", "2025-10-01T18:00:00"),
    ] {
        let book = one_cell(format, value);
        assert_eq!(book.read("{}"), one_value(shown));
        assert_eq!(book.read("{values: 'stored'}"), one_value(stored));
        let warning = format!("cell A2 shows {shown}, but holds {stored}; set `values` to `shown` or `stored`");
        assert_eq!(book.warnings("{}"), [warning]);
        assert_eq!(book.warnings("{values: 'shown'}"), [""; 0]);
    }
    assert_eq!(one_cell("000", "7").read("{values: 'stored'}"), one_value("007"));
}

#[test]
fn a_cell_without_a_true_value_fails_its_row() {
    for (format, value, why) in [
        ("0", "4012345678901234", "has more digits than a spreadsheet keeps"),
        ("0", "NaN", "has more digits"),
        ("d.m.yy", "60", "is formatted as a date"),
        ("d.m.yy", "-1", "is formatted as a date"),
        ("d.m.yy", "1e300", "is formatted as a date"),
        ("", "<c><f>1+1</f><v/></c>", "is a formula with no saved result"),
        ("", r#"<c><f t="shared" si="0"/></c>"#, "is a formula with no saved result"),
    ] {
        one_cell(format, value).fails("{}", &format!("line 2: cell A2 {why}"));
    }
    let book = Book::of("a|b\nx|<c t=\"e\"><v>#N/A</v></c>\n\ny\na|b\nz|1|<c r=\"AB6\"><v>2</v></c>");
    let run = run_with_error_port("XlsxToJson", "{split: true}", book.bytes());
    assert_eq!(run.texts(), [r#"{"a":"y","b":""}"#]);
    assert_eq!(run.outputs[0].payload(), br##"{"A2":"x","B2":"#N/A"}"##);
    let reasons = statuses(&run).join("\n");
    for reason in ["cell B2 holds the error #N/A", "the header is repeated", "cell AB6 is in a column that has no name"]
    {
        assert!(reasons.contains(reason), "{reasons}");
    }
}

#[test]
fn a_zero_from_a_writer_that_cannot_calculate_is_no_result() {
    let zero = "a\n<c><f>1+1</f><v>0</v></c>";
    let settings = r#"<calcPr fullCalcOnLoad="1"/>"#;
    assert_eq!(Book::of(zero).read("{}"), one_value("0"));
    Book { settings, ..Book::of(zero) }.fails("{}", "cell A2 is a formula with no saved result");
    let mixed = Book { settings, ..Book::of(&format!("{zero}\n<c><f>1+2</f><v>3</v></c>")) };
    assert!(mixed.warnings("{}")[0].starts_with("cell A2 is a formula whose 0"));
}

#[test]
fn titles_are_passed_over_unless_they_may_be_the_table() {
    let wanted = r#"[{"a":"1","b":"2","c":"3","d":"4"}]"#;
    for titles in ["", "\n\n", "Orders\n", "Orders\nMarch\n", "Orders\nCustomer|7\n\n"] {
        assert_eq!(Book::of(&format!("{titles}|a| b |c|d\n\n|1|2|3|4\n| |")).read("{}"), wanted, "{titles}");
    }
    assert_eq!(Book::of("Orders\na|b|c|d\n1|2|3|4").merging("A1:F1").read("{}"), wanted);
    for rows in ["a|b\nw|x|y|z", "a\nx|note\ny", "a\n1|2|3", "Customer|7\na|b\n1|2", "To|Acme\na|b|c\n1|2"] {
        Book::of(rows).fails("{}", "the header may be row 1 or row 2");
    }
    for rows in ["Orders\n\na\nx", "Customer|Acme\n\na|b\n1|2"] {
        Book::of(rows).fails("{}", "the header may be row 1 or row 3");
    }
    assert_eq!(Book::of("Orders\n\na\nx").read("{skip_rows: 2}"), one_value("x"));
    for rows in ["x", "a\nx"] {
        assert_eq!(Book::of(rows).read("{columns: ['a']}"), one_value("x"));
    }
    let sizes = Book::of("sku|38\nx|2");
    sizes.fails("{}", "line 1 has numbers or dates, and may be no header; set `columns`, or `skip_rows: 0`");
    assert_eq!(sizes.read("{skip_rows: 0}"), r#"[{"sku":"x","38":"2"}]"#);
    Book::of("a|a\n1|2").fails("{}", r#"line 1: two columns are named "a""#);
}

#[test]
fn a_narrow_table_above_wider_rows_is_not_taken_for_titles() {
    for table in ["sku|qty\nA|1\nB|2", "sku|name\nA|x\nB|y", "sku|qty\n\nA|1", "sku|qty\nA\nB"] {
        for footer in ["v|w|x|y|z", "v|w|x|y|z\n1|2|3|4|5"] {
            Book::of(&format!("{table}\n\n{footer}")).fails("{}", "the header may be row 1 or row 5");
        }
    }
    Book::of("sku\nA\nB\n\nx|y|z").fails("{}", "the header may be row 1 or row 5");
    let labelled = Book::of("Customer:|Acme\nOrder:|7\n\na|b|c|d\n1|2|3|4");
    assert_eq!(labelled.read("{}"), r#"[{"a":"1","b":"2","c":"3","d":"4"}]"#);
}

#[test]
fn a_shared_string_needs_a_number_as_its_index() {
    for index in ["x", "-1", " ", "99999999999999999999999"] {
        one_cell("", &format!(r#"<c t="s"><v>{index}</v></c>"#))
            .fails("{}", "index into the shared strings is no number");
    }
}

#[test]
fn a_row_of_units_or_totals_is_read_with_a_warning() {
    for (rows, warning) in [
        ("||kg\nx|y|1", "line 2 has only text above numbers"),
        ("x|y|0.1\nx|y|0.2\nSumme||0.3", "line 4 seems to be a total"),
        ("x|y|1\nSubtotal:||1\nx|y|2", "line 3 seems to be a total"),
    ] {
        let book = Book::of(&format!("a|b|c\n{rows}"));
        assert_eq!(book.read("{}").matches('{').count(), rows.lines().count());
        assert!(book.warnings("{}")[0].starts_with(warning), "{rows}");
    }
    for rows in ["x|y|1\nx|y|2\nx|y|3", "x|y|1\nx|y|2\nx||4", "x|y|1\nTotal|oil|2", "x|y|1,5\nx|y|2", "x|y\nx|y|2"] {
        assert_eq!(Book::of(&format!("a|b|c\n{rows}")).warnings("{}"), [""; 0], "{rows}");
    }
}

#[test]
fn merged_cells_are_read_only_as_the_rule_says() {
    let book = Book::of("a|b\nx|1\n|2").merging("A2:A3");
    book.fails("{}", "cell A3 is merged");
    assert_eq!(book.read("{merged: 'repeat'}"), r#"[{"a":"x","b":"1"},{"a":"x","b":"2"}]"#);
    assert_eq!(book.read("{merged: 'empty'}"), r#"[{"a":"x","b":"1"},{"a":"","b":"2"}]"#);
    assert_eq!(Book::of("a|Box\n|kg\nx|1").merging("A1:A2").read("{skip_rows: 1}"), r#"[{"a":"x","kg":"1"}]"#);
}

#[test]
fn the_sheet_is_never_guessed() {
    let hidden = (r#"name="Lists" state="hidden""#, grid("a\nh"));
    let mut book = Book { sheets: vec![hidden, (r#"name="Empty""#, grid(""))], ..Book::default() };
    book.fails("{}", "no visible sheet has rows");
    assert_eq!(book.read("{sheet: 'Lists'}"), one_value("h"));
    assert_eq!(book.warnings("{sheet: 'Empty'}"), ["the sheet is empty, with not even a header"]);
    book.sheets.push((r#"name="May""#, grid("a\nm")));
    assert_eq!(book.read("{}"), one_value("m"));
    book.sheets.push((r#"name="June""#, grid("a\nj")));
    book.fails("{}", r#"the sheets "May" and "June" both have rows"#);
    book.fails("{sheet: 'July'}", "no sheet `July`, but: Lists, Empty, May, June");
}

#[test]
fn what_a_small_workbook_expands_to_is_limited() {
    let limit = "more than the limit of 128 MiB";
    Book::of("a").merging("A1:XFD1048576").fails("{}", limit);
    Book::of(&"x".repeat(30_000)).merging("A1:A9000").fails("{}", limit);
    Book::of(&(1..300).map(|row| format!("<c r=\"XFD{row}\"><v>1</v></c>\n")).collect::<String>()).fails("{}", limit);
    let more_styles = format!(r#"<numFmt formatCode="{}"/>{}"#, "0".repeat(100_000), "<xf/>".repeat(2000));
    Book { more_styles, ..Book::of("a") }.fails("{}", limit);
    Book::of(&("x".repeat(300_000) + &"\n1".repeat(2000))).fails("{split: true}", "over the limit of 512 MiB");
}

#[test]
fn a_damaged_workbook_fails_or_reads_the_same() {
    let bytes = Book::of("a\nx").bytes();
    let chain = rule("XlsxToJson", "{}");
    assert_fails(&chain, "", "it is empty");
    for length in [40, bytes.len() - 30] {
        assert_fails(&chain, &bytes[..length], "it is damaged or cut short");
    }
    let mut random = fastrand::Rng::with_seed(20);
    for _ in 0..100 {
        let mut damaged = bytes.clone();
        damaged[random.usize(..bytes.len())] ^= 1 << random.u8(..8);
        match chain.run(damaged) {
            Ok(run) => assert_eq!(run.texts(), [one_value("x")]),
            Err(error) => assert!(error.to_string().contains("workbook"), "{error}"),
        }
    }
}

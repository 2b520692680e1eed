use message_transform::NewMessage;
use message_transform::testing::Harness;
use message_transform_api::Key;

use crate::testing::{rule, utf16};

const ITEMS: &str = "partner,code,sku\n,007,A-1\nshop,007,S-1\nshop,8,\"S,2\"\n";

fn jq(program: &str, table: impl Into<Vec<u8>>) -> Harness {
    rule("Jq", &format!("{{program: '{program}'}}")).resource("items.csv", table)
}

#[track_caller]
fn error(harness: &Harness, input: &str) -> String {
    harness.run(input).map(|run| run.texts()).unwrap_err().to_string()
}

#[test]
fn a_partners_row_overrides_the_general_one() {
    let harness = jq(r#"map(lookup("items.csv"; {partner, code}).sku)"#, ITEMS);
    let input = r#"[{"partner":"shop","code":"007"},{"partner":"yard","code":"007"},{"code":"007"},
        {"partner":"shop","code":8},{"partner":"yard","code":8},{"partner":"shop","code":7},{"partner":"shop"}]"#;
    assert_eq!(harness.run(input).unwrap().texts(), [r#"["S-1","A-1","A-1","S,2",null,null,null]"#]);
    assert!(error(&harness, r#"[{"code":[1]}]"#).contains("an array is not a part of a key"));
}

#[test]
fn rows_that_match_equally_well_fail_the_message() {
    let harness = |more: &str| {
        jq(r#"lookup("items.csv"; {partner, code}; {default_row: true}).sku"#, format!("{ITEMS}yard,,Y\n,,any\n{more}"))
    };
    let input = r#"{"partner":"yard","code":"007"}"#;
    assert!(error(&harness(""), input).contains(r#"line 2 and line 5 both match partner "yard", code "007""#));
    assert_eq!(harness("yard,007,Y-1").run(input).unwrap().texts(), [r#""Y-1""#]);
    assert_eq!(harness("").run("{}").unwrap().texts(), [r#""any""#]);
}

#[test]
fn a_file_as_people_save_it_gives_the_same_rows() {
    for file in [
        b"code,sku\n007,A 1".to_vec(),
        b"\xef\xbb\xbfCode;SKU\r\n007;A 1\r\n\r\n;\r\n".to_vec(),
        b"sep=|\nCode\n\n code | sku |\n '007 | \"A 1\" |\n code | sku |\n".to_vec(),
        utf16("\u{feff}sku\tcode\rA 1\t=\"007\"\r"),
    ] {
        let harness = jq(r#"lookup("items.csv"; {code: .}) as $row | [$row.sku, $row.code]"#, &file[..]);
        assert_eq!(harness.run(r#""007""#).unwrap().texts(), [r#"["A 1","007"]"#], "{file:?}");
    }
    let harness = jq(r#"lookup("items.csv"; {code: 1}; {encoding: "windows-1252"})"#, &b"code,name\n1,M\xfchle"[..]);
    assert_eq!(harness.run("0").unwrap().texts(), [r#"{"code":"1","name":"Mühle"}"#]);
}

#[test]
fn a_table_that_could_be_misread_stops_the_rule_and_says_where() {
    for (file, reason) in [
        (&b"code,sku\n7,a\n8,b\n7,c"[..], r#"items.csv: line 2 and line 4 have the same key: code "7""#),
        (b"code,sku\n7,a,b", "line 2, column 3: the cell is under no column name"),
        (b"code,sku\n7,\"a\n8,b", "line 2, column 2: the cell opens a quote"),
        (b"code,sku\n7,\"\n8,\"\n9,c", "line 2, column 2: the cell takes in part of the next row"),
        (b"7,a\ncode,sku\n", "line 1 looks like a row, but the header is on line 2"),
        (b"code,sku,SKU\n", "names the column `SKU` a second time"),
        (b"item,sku\n7,a", "no header row names the key's columns: code"),
        (b"code,skus\n7,a", "line 1, column 32: items.csv has no column `sku`; did you mean `skus`?"),
        (b"code,sku\n7,\xfc", "line 2: the bytes are not UTF-8; set `encoding`"),
        (b"", "no header row"),
        (b"code,sku\n7,a\nExported today", "line 3 has 1 of the 2 cells"),
        (b"code,sku\n7,a\n8;b", "line 3 has 1 of the 2 cells"),
        (b"code,sku\n7,a\n,total", "line 3 has no key; remove it, or set `default_row`"),
        (b"code,sku\nNULL,a", "line 2 has no key"),
    ] {
        let error = error(&jq(r#"lookup("items.csv"; {code: .}).sku"#, file), "7");
        assert!(error.contains(reason), "{error}");
    }
    assert!(
        error(&jq(r#"lookup(.table; {code})"#, ITEMS), "{}")
            .contains("write the table's name and the key's columns out")
    );
    assert!(error(&jq(r#"lookup("item.csv"; {code})"#, ITEMS), "{}").contains("did you mean `items.csv`"));
}

#[test]
fn part_of_a_key_without_a_value_is_no_wildcard_and_a_cell_may_have_lines() {
    let program = r#"lookup("items.csv"; {partner, code}).sku"#;
    assert!(error(&jq(program, format!("{ITEMS}web,,")), "{}").contains("line 5 has part of a key and no value"));
    let harness = jq(r#"lookup("items.csv"; {code}).to"#, "code,to\nA,\"1 Main St,\nTown\"");
    assert_eq!(harness.run(r#"{"code":"A"}"#).unwrap().texts(), [r#""1 Main St,\nTown""#]);
}

#[test]
fn a_column_is_checked_wherever_the_row_can_be_followed() {
    for form in [
        "ROW | .name // 0",
        "ROW | {name} | .name",
        "ROW | .name | ascii_downcase?",
        r#"ROW | select(.name == "x") | "\\(.name)""#,
        "ROW as {name: $n} | $n",
        "ROW as {$name} | $name",
        "(ROW // {}).name",
        r#"(lookup("items.csv"; {code: 0}) // {name: "x"}).name"#,
        "(ROW // ROW) as $row | 0 | $row.name",
        "def row: ROW; row | if .name then .name end",
        "reduce ROW as $row (0; $row.name)",
        "ROW | .extra = .name | .extra",
        r#"ROW as $row | {other: "x"} as $row | $row.other + ROW.name[1:]"#,
    ] {
        let program = form.replace("ROW", r#"lookup("items.csv"; {code: "A"})"#);
        assert_eq!(jq(&program, "Code,Name\nA,x").run("0").unwrap().texts(), [r#""x""#], "{form}");
        if !form.contains("{name: \"x\"}") {
            assert!(error(&jq(&program, "Code,Title\nA,x"), "0").contains("has no column `name`"), "{form}");
        }
    }
}

#[test]
fn a_programs_own_lookup_is_left_alone() {
    assert_eq!(jq("def lookup(a; b): a + b; lookup(1; 2)", "").run("0").unwrap().texts(), ["3"]);
}

#[test]
fn std_lookup_takes_the_key_from_the_line_the_payload_and_the_envelope() {
    let table = "partner,site,unit,item,sku\n,,,7,any\nshop,north,KG,7,by weight\nshop,north,,7,of the site\n";
    let lookup = |more: &str| {
        let keys = "key: 'item', fields: {site: 'site', unit: 'lines[*].unit'}, optional: ['unit'], envelope: {partner: 'inbound_queue_enterprise_name'}";
        rule("Lookup", &format!("{{paths: ['lines[*].id'], table: 'items.csv', {keys}, {more}}}"))
            .resource("items.csv", table)
    };
    let input = r#"{"site":"north","lines":[{"id":7,"unit":"KG"},{"id":"7"}]}"#;
    let from_shop = NewMessage::new("q", input).key(Key::InboundQueueEnterpriseName, "shop");
    assert_eq!(
        lookup("column: 'sku'").run_message(from_shop).unwrap().texts(),
        [r#"{"site":"north","lines":[{"id":"by weight","unit":"KG"},{"id":"of the site"}]}"#]
    );
    assert_eq!(
        lookup("into: 'row'").run(r#"{"site":null,"lines":[{"id":7}]}"#).unwrap().texts(),
        [r#"{"site":null,"lines":[{"id":7,"row":{"partner":"","site":"","unit":"","item":"7","sku":"any"}}]}"#]
    );
    assert!(error(&lookup(""), r#"{"lines":[{"id":7}]}"#).contains("`site`, a part of the key, is missing"));
    let miss = error(&lookup(""), r#"{"site":"x","lines":[{"id":8}]}"#);
    assert!(miss.contains(r#"lines[0].id: item "8", site "x", unit "", partner "" has no entry"#), "{miss}");
    assert!(error(&lookup("column: 'skus'"), "{}").contains("did you mean `sku`"));
}

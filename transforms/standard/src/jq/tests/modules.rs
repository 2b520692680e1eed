use message_transform::testing::Harness;

use crate::testing::rule;

fn with_modules(main: &str) -> Harness {
    rule("Jq", "{resource: 'main.jq'}")
        .resource("main.jq", main)
        .resource("lib/money.jq", "# Rates.\ndef rate: 1.19;\ndef gross: . * rate | round(2);\ndef half:\n  . / 2;")
        .resource(
            "order.jq",
            "import \"lib/money\" as m;\ndef length: \"own\";\ndef total(f): map(f | m::gross) | add;",
        )
        .resource("broken.jq", "def fine: 1;\ndef bad: nothing;\ndef table: lookup(\"missing.csv\"; {code});")
        .resource("unclosed.jq", "def a: 1;\ndef b: (;")
        .resource("loop.jq", "include \"loop\";")
}

#[test]
fn a_module_sees_only_its_own_names_and_its_imports() {
    for (main, input, wanted) in [
        (r#"import "lib/money" as m; def rate: 2; [m::gross, rate, m::rate]"#, "12.50", "[14.88,2,1.19]"),
        (
            r#"import "order" as o; [o::total(.net), o::length, length]"#,
            r#"[{"net":1},{"net":2}]"#,
            r#"[3.57,"own",2]"#,
        ),
        (r#"include "lib/money"; def f(gross): gross; [gross, f(0), 7 * 10 % 11]"#, "1", "[1.19,0,4]"),
        (r#"include "broken"; fine"#, "0", "1"),
    ] {
        assert_eq!(with_modules(main).run(input).unwrap().texts(), [wanted], "{main}");
    }
}

#[test]
fn an_error_names_its_file_and_line() {
    for (main, reason) in [
        ("include \"broken\"; bad", "broken.jq, line 2, column 10: there is no function `nothing`"),
        ("include \"broken\"; table", "broken.jq, line 3, column 12: there is no resource `missing.csv`"),
        ("include \"unclosed\"; .", "unclosed.jq, line 2, column"),
        (
            "\nimport \"lib/mony\" as m; .",
            "main.jq, line 2, column 9: there is no resource `lib/mony.jq`; did you mean",
        ),
        (
            "import \"order\" as o;\no::totl(.)",
            "main.jq, line 2, column 1: there is no function `o::totl`; did you mean `total`",
        ),
        ("import \"order\" as o; m::gross", "no module with functions is imported as `m`"),
        ("include \"loop\"; .", "the modules import each other: loop.jq, loop.jq"),
        ("import \"order\" as $data; .", "write `import \"name\" as m;`"),
        ("import \"lib/money\" as m; m::half", "lib/money.jq, line 5: `. / 2`: cannot calculate"),
    ] {
        let error = with_modules(main).run(r#""text""#).map(|run| run.texts()).unwrap_err().to_string();
        assert!(error.contains(reason), "{main}: {error}");
    }
}

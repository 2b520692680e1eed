use super::*;
use crate::testing::assert_config_refused;

#[test]
fn objects_keep_their_order() {
    check(
        r#"
        {z: 1, a: 2, m: 3} | del(.z), .a = 9, .b = 9 => {"a":2,"m":3} {"z":1,"a":9,"m":3} {"z":1,"a":2,"m":3,"b":9}
        {z: 1, a: 2} | keys, keys_unsorted, with_entries(.value += 1), . == {a: 2, z: 1} => ["a","z"] ["z","a"] {"z":2,"a":3} true
        3 as $x | {k: 4} | {$x, k, "a\($x)": (1, 2)} => {"x":3,"k":4,"a3":1} {"x":3,"k":4,"a3":2}
        {a: {x: 1, y: 2}, b: 1} * {a: {x: 3}, b: {}} => {"a":{"x":3,"y":2},"b":{}}
        [{name: "a", v: false}, {key: 1, value: 2}] | from_entries => {"a":false,"1":2}
        {a: 1, b: empty} =>
        {(1): 2, b: 3} !! as a key must be
        "#,
    );
}

#[test]
fn assignments_and_deletions_touch_only_what_they_find() {
    check(
        r#"
        .a.b[1] = 1 => {"a":{"b":[null,1]}}
        {} | .lines[]?.x = 1, ((.a.b | values) |= 1), (.a.b |= empty), del(.a.b), (.a |= empty) => {} {} {} {} {}
        [0, 1, 2, 3] | del(.[0, 2]), (.[0, 2] |= empty), del(.[-1], .[:2]), del(.[9]) => [1,3] [1,3] [2] [0,1,2,3]
        [1, 2, 2, 3] | del(.[] | select(. == 2)), (.[] |= select(. != 2)) => [1,3] [1,3]
        [1, 2, 2] | first(.[] | select(. == 2)) *= 5, (.[1:] = [7]), (.[] | select(. > 1)) += 1 => [1,10,2] [1,7] [1,3,3]
        {a: null, b: 1} | (.a, .b, .c) //= 0 => {"a":0,"b":1,"c":0}
        {a: [{p: 1}]} | def prices: .a[].p; prices |= . + 1 => {"a":[{"p":2}]}
        {a: [{p: 1}]} | (.a[] | .p) |= . + 1 => {"a":[{"p":2}]}
        {a: [1, {b: 2, c: 3}]} | pick(.a[1].b), [leaf_paths] => {"a":[null,{"b":2}]} [["a",0],["a",1,"b"],["a",1,"c"]]
        [{p: 1}, {p: 2}, {p: 3}] | del(.[1:][].p), del(.[1:][0]), del(.[:2][1:]) => [{"p":1},{},{}] [{"p":1},{"p":3}] [{"p":1},{"p":3}]
        [] | .[999999999] = 1 !! out of range
        [] | .[-1] = 1 !! out of range
        1 | delpaths([["a"]]) !! cannot delete "a" from 1
        "#,
    );
}

#[test]
fn the_remainder_binds_like_multiplication() {
    check(
        r#"
        7 * 10 % 11, 7 * (10 % 11), 7 % 4 * 2, 100 % 7 % 3, 1 + 7 % 4, -7 * 10 % 11 => 4 70 6 2 4 -4
        {s: 7380} | .s / 60 % 60, "\(.s / 60 % 60)", {m: .s / 60 % 60}, (.s %= 2 * 50).s => 3 "3" {"m":3} 80
        def f(g): g * 10 % 11; [f(7 * 3 % 14)] => [4]
        {s: 1} | .s * 2 % 0 !! `(.s * 2) % 0`
        "#,
    );
}

#[test]
fn paths_are_read_set_and_streamed() {
    check(
        r#"
        {a: [1]} | getpath(["a", 0], ["b", "c"]), setpath(["a", 2], []; 5) => 1 null {"a":[1,null,5]} 5
        {a: {b: 1}} | path(.a | getpath(["b"])), (getpath(["a", "b"]) += 1), del(getpath(["a"])) => ["a","b"] {"a":{"b":2}} {}
        fromstream(({a: [1.50, {}], b: null}, 7, []) | tostream) => {"a":[1.50,{}],"b":null} 7 []
        {a: 1} | setpath(["a", "b"]; 2) !! cannot index 1
        "#,
    );
}

#[test]
fn letting_go_of_the_input_early_changes_no_result() {
    check(
        r#"
        reduce ("a", "b") as $x (""; . + $x + (try ($x | tonumber) catch ",")), ("a" | "\(.)-\(1)-\(.)") => "a,b," "a-1-a"
        5 | . + 1 + ., . + 1 + (1, 2), . + 1 + if false then 0 end, . + 1 + (. |= 2 * .) => 11 7 8 11 16
        {a: 1} | . + {a: 2} + {a}, . + {a: 2} + (.b = 3), . + {a: 2} + ((.b, .c) = 3) => {"a":1} {"a":1,"b":3} {"a":1,"b":3,"c":3}
        [1, 2] | [try .[]], [try error catch (3, 4)], (def length: 5, 6; [length?]), path(try .[0]) => [1,2] [3,4] [5,6] [0]
        [reduce 1 as $x (0, 1; . + $x)], [foreach (1, 2) as $x (0; . + $x)] => [1,2] [1,3]
        "#,
    );
}

#[test]
fn a_loop_goes_on_with_each_result_of_its_update() {
    check(
        r#"
        [reduce (1, 10) as $x (0; . + $x, . - $x)], [foreach (1, 10) as $x (0; . + $x, . - $x)] => [11,-9,9,-11] [1,11,-9,-1,9,-11]
        [foreach repeat(1) as $x (0; . + $x | select(. < 3))], [reduce (1, 2) as $x (0; empty)] => [1,2] []
        [foreach (1, 2, 3) as $x (0; ($x, -$x) | select(. != 2); [$x, .])] | length => 8
        [label $out | foreach (1, 2, 3) as $x (0; . + $x, (select($x == 3) | break $out))] => [1,3,6]
        [foreach (1, 2, 3) as $x (0; . + $x, error("e"))?], [reduce (1, 2) as $x (0; . + $x, error("e"))?] => [1,3,6] [3]
        range(null; empty) !! null is not a number
        [{a: [1, 2], k: "a"}] as [{(.k): [$x, $k]}] | [$x, $k] => [1,2]
        "#,
    );
}

#[test]
fn recursion_that_is_deep_does_not_overflow_the_stack() {
    check(
        r#"
        0 | until(. == 200000; . + 1), last(limit(200000; recurse(. + 1))) => 200000 199999
        def down(step): if . > 0 then step | down(step) end; 200000 | down(. - 1) => 0
        def up: if . < 30000 then (. + 1 | up), . else . end; [0 | up] | length => 30001
        def up: if . < 30000 then (. + 1, empty) | up end; 0 | up => 30000
        "#,
    );
}

#[test]
fn an_array_that_stays_text_is_written_as_one_that_was_read() {
    let keys = (0..70).map(|key| format!(r#""k{}":{key}"#, key % 69)).collect::<Vec<_>>().join(",");
    let deep = format!("{}1{}", "[".repeat(40), "]".repeat(40));
    for element in [
        r#"{"a":1,"b":[true,false,null],"c":{"a":-0.0},"é":"]}:,"}"#,
        r#"{"card":"1","b":{},"card":"2"}"#,
        r#"{"a":1,"\u0061":2}"#,
        r#""\/\u00e9\"\\""#,
        "1E3,12345678901234567890123456789012345.50",
        "1, 2",
        "{\"a\" :1}",
        &format!("{{{keys}}}"),
        &deep,
    ] {
        let input = format!(r#"{{"lines":[{element}],"n":1}}"#);
        let texts = |program| jq(program).run(input.as_str()).unwrap().texts();
        assert_eq!(texts("."), texts("walk(.)"), "{element}");
        assert_eq!(texts(".lines[0] = 7 | .lines[0], .n"), ["7", "1"]);
    }
    assert_eq!(jq(".").run(r#"{"a":[{"x":1,"x":2}, "\u00e9"]}"#).unwrap().texts(), [r#"{"a":[{"x":2},"é"]}"#]);
    assert_fails(&jq(".n"), r#"{"a":[1e99999]}"#, "more than 5000 digits");
    assert_fails(&jq(".n"), r#"{"a":["\ud800"]}"#, "half of a surrogate pair");
}

#[test]
fn arrays() {
    check(
        r#"
        [{k: 2, n: 1}, {k: 1, n: 2}, {k: 2.0, n: 3}] | (sort_by(.k), unique_by(.k) | map(.n)), (group_by(.k) | map(length)) => [2,1,3] [2,1] [1,2]
        [{k: 1, n: 1}, {k: 1, n: 2}] | min_by(.k).n, max_by(.k).n, INDEX(.n)["2"].n => 1 2 2
        [{}, [], "a", 1, true, false, null] | sort => [null,false,true,1,"a",[],{}]
        [5, [6, [7]]] | flatten, flatten(1), .[1.5], .[-9], has(2), (. - [5]) => [5,6,7] [5,6,[7]] [6,[7]] null false [[6,[7]]]
        [1, {a: 2, b: 3}] | walk(if type == "number" then (., .) | select(. != 3) end) => [1,1,{"a":2}]
        [4, 5, 4, 5] | indices([4, 5]), rindex(5), index(9), .[[5]] => [0,2] 3 null [1,3]
        ([[1, 2], [3]] | transpose), (2 | IN(1, 2)), IN(1, 2; 3), ([1, 3] | bsearch(2)) => [[1,3],[2,null]] true false -2
        {a: ["box", 1]} | contains({a: ["o"]}), inside({a: []}) => true false
        nth(0, 2, 9; 5, 6, 7), ([5, 6] | nth(1, 0)) => 5 7 6 5
        {qty: "3"} | range(.qty) !! "3" is not a number; use `tonumber`
        limit(.max; 1, 2) !! null is not a number
        [1, 2, 3] | del(limit(1; skip(1; .[]))), [limit(-1; .[])] => [1,3] []
        nth(-1; 5, 6) !! no negative index
        "#,
    );
}

#[test]
fn strings_count_characters() {
    check(
        r#"
        "Größe 5" | length, .[2:4], index("e"), match("\\d").offset, reverse, utf8bytelength => 7 "öß" 4 6 "5 eßörG" 9
        "a-b" | split("-"), split(""), ("" | split("-")), ltrimstr("a"), (null | ltrimstr("a")) => ["a","b"] ["a","-","b"] [] "-b" null
        ["a\"b", 1, null, true] | @csv, join("|"), @sh => "\"a\"\"b\",1,,true" "a\"b|1||true" "'a\"b' 1 null true"
        (["a\tb\\"] | @tsv), ("<ü &" | @html, @uri, (@uri | @urid), (@base64 | @base64d)) => "a\\tb\\\\" "&lt;ü &amp;" "%3C%C3%BC%20%26" "<ü &" "<ü &"
        "\(1.50)\(2.50)", "1.5\t2.5", @uri "a b\("&")\(1, 2)", ({a1: 5} | {"a\(1)"}) => "1.502.50" "1.5\t2.5" "a b%261" "a b%262" {"a1":5}
        "a\nb" | . / "\n", "\t" * 2, . / "" => ["a","b"] "\t\t" ["a","\n","b"]
        "/w==" | @base64d !! not UTF-8
        [55296] | implode !! not a code point
        "x" * 999999999999 !! at most
        "#,
    );
}

#[test]
fn regular_expressions() {
    check(
        r##"
        "PO-12/7" | capture("(?<n>\\d+)(?<x>x)?"), [scan("\\d+")], [scan("(\\d)(\\d)")] => {"n":"12","x":null} ["12","7"] [["1","2"]]
        "a1b22" | sub("\\d+"; "#"), gsub("(?<d>\\d)"; "<\(.d)>"), gsub("^"; ">"), [splits("\\d+")] => "a#b22" "a<1>b<2><2>" ">a1b22" ["a","b",""]
        "ÄB" | test("äb"), test("ä b"; "ix"), test("x*"; "n") => false true false
        "éba" | match("(?:(a)|(b))+").captures | map(.offset) => [2,1]
        "ab,,c" | [splits(",*"; "n")], split(",*"; "gn") => ["ab","c"] ["ab","c"]
        "a" | test("(?=a)") !! look-around
        "a" | test("a"; "q") !! none of the flags
        "##,
    );
}

#[test]
fn dates_are_utc_and_now_is_the_streams_start() {
    check(
        r#"
        now | todate => "2025-01-01T00:00:00Z"
        "2025-01-01T01:00:00.25+01:00" | fromdate | ., gmtime => 1735689600.25 [2025,0,1,0,0,0.25,3,0]
        "20240131" | strptime("%Y%m%d") | .[2] += 30 | mktime | strftime("%F") => "2024-03-01"
        "2025-01-01 01:00 +0100" | strptime("%F %R %z") | mktime => 1735689600
        "2025-01-01T01:00:00" | fromdate !! has no offset
        1735689600000 | todate !! is not a time
        [9223372036854775807, 1, 1, 1, 1, 1] | mktime !! is not a time
        "#,
    );
}

#[test]
fn errors_name_the_field() {
    check(
        r#"
        {} | [.order.lines[]] !! `.order.lines[]`: cannot iterate over null
        {} | {net: ((.qty | tonumber) * .price), a: 1} !! `(.qty | tonumber) * .price`: null is not a number
        [{}] | .[] as $line | $line.price * 2 !! `$line.price * 2`: cannot calculate null * 2
        {a: 1} | error("no \(.a)") !! no 1
        error({code: 7}) !! {"code":7}
        {a: "x"} | def f: error; (try (.a | error) catch .), (try (.a | f) catch .) => "x" "x"
        "#,
    );
}

#[test]
fn a_wrong_program_refuses_the_rule() {
    for (program, reason) in [
        (".a |\n  lenght", "line 2, column 3: there is no function `lenght`; did you mean `length`?"),
        ("sub(\"a\", \"b\")", "does not take 1 arguments"),
        ("$mesage", "did you mean `$message`"),
        (".a == 'x'", "column 7: strings take double quotes"),
        ("{a: 1", "expected closing brace at the end"),
        ("if . then 1", "expected else or end"),
        ("", "expected term"),
        ("import \"a\" as a; .", "there is no resource `a.jq`"),
        (&"[".repeat(100_000), "nested more than"),
    ] {
        assert_config_refused("Jq", &config(program), reason);
    }
    for outside in ["env", "$ENV.HOME", "halt", "halt_error(1)", "input", "localtime", "input_filename"] {
        assert_config_refused("Jq", &config(outside), "sees only its message");
    }
}

#[test]
fn no_function_panics_on_any_kind_of_value() {
    let values =
        r#"(null, true, -1, 0.5, 1e30, -9223372036854775808, nan, "", "é%", [], [[-1], "a"], {}, {start: 1, end: []})"#;
    let calls = super::super::builtins::natives().into_iter().filter(|native| !native.name.starts_with('!'));
    let calls = calls.map(|super::super::builtins::Function { name, arity, .. }| match arity {
        0 => name.to_owned(),
        count => format!("{name}({})", ["$a", "$b", "null"][..count].join("; ")),
    });
    let operations =
        ["$a + $b", "$a - $b", "$a * $b", "$a / $b", "$a % $b", ".[$a]", ".[$a:$b]", ".[$a] = $b", ".[$a:$b] = ."];
    for call in calls.chain(operations.map(str::to_owned)) {
        let each = |name| if call.contains(name) { format!("{values} as {name} | ") } else { String::new() };
        let program = format!("[{}{}{values} | [first({call})?]] | length > 0", each("$a"), each("$b"));
        assert_eq!(jq(&program).run("0").unwrap_or_else(|error| panic!("{call}: {error}")).texts(), ["true"]);
    }
}

#[test]
fn the_manual_lists_every_function() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/jq.md")).unwrap();
    let missing: Vec<_> =
        super::super::builtins::names().filter(|name| !manual.contains(&format!("`{name}`"))).collect();
    assert_eq!(missing, [""; 0]);
}

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

#[test]
fn arithmetic_is_exact_and_keeps_scale() {
    check(
        r#"
        19.90 * 3, 0.7 + 0.1, 4.00 - 4, 12.50 * 0, -(0.10), 007, 00.50 => 59.70 0.8 0.00 0.00 -0.10 7 0.50
        [0.10, 0.20, 3] | add => 3.30
        9223372036854775807 + 1, 99999999999999999999 * 99999999999999999999 => 9223372036854775808 9999999999999999999800000000000000000001
        9007199254740993 > 9007199254740992, 1.0 == 1, 1e2 == 100, ([2.50, 1e0, 2.5, 1] | unique) => true true true [1e0,2.50]
        " +007.50 " | tonumber => 7.50
        "\(4.10)", (4.10 | tojson, ([.] | @csv, join(""))) => "4.10" "4.10" "4.10" "4.10"
        7.5 % 2, -7 % 2, 7 % -2 => 1.5 -1 1
        [range(0; 0.3; 0.1)] => [0,0.1,0.2]
        1.00000000000001 * 1.000000000000001 !! does not fit a decimal's 28 digits
        "1,5" | tonumber !! "1,5" is not a number
        last(limit(20; 10 | recurse(. * .))) !! more than 5000 digits
        "#,
    );
}

#[test]
fn division_rounds_only_when_it_is_written() {
    check(
        r#"
        10 / 3 * 3, 10 / 4, 10.00 / 4, 1 / 3 => 10 2.5 2.50 0.3333333333333333333333333333
        100.00 / 1.19 * 0.19 | round(2) => 15.97
        0.01 / 3 * 1.5 | round(2), round(2; "half_even") => 0.01 0.00
        1.005 * pow(10; 2) | round / 100 => 1.01
        -2.5 | round, floor, ceil, trunc, abs => -3 -3 -2 -2 2.5
        0.99999999999999999999 | floor => 0
        pow(1.1; 2), pow(2; -2), pow(4; 0.5), (2 | sqrt) => 1.21 0.25 2 1.4142135623730951
        1 / 0.0 !! cannot be divided by zero
        1 % 0 !! cannot be divided by zero
        [-1 | sqrt] !! nan cannot be written
        1 | round(-1) !! not a number of places
        1 | round(2; "bankers") !! half_even
        "#,
    );
}

#[test]
fn a_numeric_string_is_never_misread() {
    check(
        r#"
        {qty: "3"} | .qty * 2 !! use `tonumber`
        {qty: "3,5"} | 2 * .qty !! cannot calculate
        {qty: "3"} | .qty *= 2 !! use `tonumber`
        {qty: "3"} | .qty > 100 !! `.qty > 100`: cannot compare "3" with 100
        {qty: ""} | select(.qty > 0) !! cannot compare "" with 0
        {a: "10", b: "2"} | .a / .b !! use `tonumber`
        "0" * 3, "0" * 0, "ab" * 2, "1,2" / "," => "000" "" "abab" ["1","2"]
        {qty: ""} | .qty * 2 !! cannot calculate "" * 2
        {qty: "N/A"} | 2 * .qty !! cannot calculate 2 * "N/A"
        {a: "12,5", b: "2"} | .a / .b !! cannot calculate
        {a: "12.5", b: ""} | .a / .b !! cannot calculate
        ["1", "", null, "2"] | add !! map(tonumber)
        "12.50" + "4.90" !! use `tonumber`
        "9" > "10" !! use `tonumber`
        "1.0" >= "1.00" !! use `tonumber`
        "2025" + "01", "0" + "1.50", "1." + "5", (["1", "-", "2"] | add), "0115" < "0203" => "202501" "01.50" "1.5" "1-2" true
        "#,
    );
}

#[test]
fn a_stated_notation_is_read_and_written() {
    check(
        r#"
        {decimal: ",", grouping: "."} as $de | "1.250,50" | tonumber($de) * 2 | ., tostring($de) => 2501.00 "2.501,00"
        1.250 | tonumber({decimal: ",", grouping: "."}) => 1.250
        10000 / 3 | round(2) | tostring({decimal: ".", grouping: "'"}) => "3'333.33"
        "12.50" | tonumber({decimal: ",", grouping: "."}) !! "12.50" is not a number of the form -1.234.567,89
        "" | tonumber({decimal: ","}) !! is not a number
        "1" | tostring({decimal: ","}) !! use `tonumber`
        nan | tostring({decimal: ","}) !! not a finite number
        "1" | tonumber(",") !! is not a notation
        "1" | tonumber({decimal: ",", group: "."}) !! `group`
        "#,
    );
}

fn compact_json() -> impl Strategy<Value = String> {
    let text = || any::<String>().prop_map(|text| Json::from(text).to_string());
    let number = r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,2})?";
    prop_oneof!["null|true|false", number, text()].prop_recursive(3, 24, 12, move |inner| {
        let members = |members: Vec<String>| {
            let keyed = members.iter().enumerate().map(|(at, value)| format!("\"{}\":{value}", 20 - at));
            format!("{{{}}}", keyed.collect::<Vec<_>>().join(","))
        };
        let several = || prop::collection::vec(inner.clone(), 0..12);
        prop_oneof![several().prop_map(|all| format!("[{}]", all.join(","))), several().prop_map(members)]
    })
}

#[test]
fn what_a_program_only_moves_keeps_its_spelling_and_order() {
    let chain = jq("., walk(.), (tojson | fromjson), fromstream(tostream), (.. |= .), ({a: ., b: 1} | del(.b).a)");
    proptest!(seeded(), |(json in compact_json())| {
        prop_assert_eq!(chain.run(json.clone()).unwrap().texts(), vec![json; 6]);
    });
}

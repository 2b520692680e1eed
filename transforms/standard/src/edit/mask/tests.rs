use crate::testing::{apply, assert_config_refused, assert_fails, rule, statuses};

#[test]
fn a_value_that_a_path_passes_by_warns_or_fails() {
    for (path, input, place) in [
        ("card", r#"[{"card":"4000"}]"#, "[0].card"),
        ("card", r#"{"order":{"Card":4000}}"#, "order.Card"),
        ("[*].line[*].card", r#"[{"line":[{"card":1}]},{"line":{"card":1}}]"#, "[1].line.card"),
        ("order.payee.iban", r#"{"payee":{"iban":"DE02"}}"#, "payee.iban"),
        ("order.payee.iban", r#"{"order":{"iban":"DE02"}}"#, "order.iban"),
        (r#"o["a:iban"]"#, r#"{"o":{"a:iban":"DE11","b:iban":"DE22"}}"#, r#"o["b:iban"]"#),
        ("p[*].iban", r#"{"p":[{"iban":"DE02","IBAN":"DE03"}]}"#, "p[0].IBAN"),
        ("cards[*]", r#"{"cards":"4000"}"#, "cards"),
        ("card.number", r#"{"card":"4000"}"#, "card"),
        ("card", r#""4000""#, "the payload"),
        ("card[*].number", r#"{"card":[{"number":1},"4000"]}"#, "card[1]"),
        (r#"["a:po"]["a:card"]"#, r#"{"b:po":{"b:card":{"no":"4000"}}}"#, r#"["b:po"]["b:card"].no"#),
        ("po.card", r##"{"po":{"#content":[{"a":""},{"card":true}]}}"##, r##"po["#content"][1].card"##),
    ] {
        let parsed =
            |path: &str| path.parse::<message_transform_api::Path>().map_or(path.to_owned(), |path| path.to_string());
        let miss = format!("`{}` leaves {} readable; `keys` masks a key at any depth", parsed(path), parsed(place));
        let run = rule("Mask", &format!("{{paths: ['{path}']}}")).run(input).unwrap();
        assert_eq!(statuses(&run), [format!("{miss}, and `strict` fails the message")]);
        assert_fails(&rule("Mask", &format!("{{paths: ['{path}'], strict: true}}")), input, &miss);
    }
}

#[test]
fn a_value_that_is_absent_or_masked_is_no_miss() {
    for (options, input) in [
        ("paths: ['buyer.name']", r#"{"buyer":{},"item":{"name":"peg"}}"#),
        ("paths: ['buyer.name']", r#"{"item":{"name":"peg"}}"#),
        ("paths: ['lines[*].cost']", r#"{"lines":[{"cost":1},{},null,""]}"#),
        ("paths: ['lines[*].cost']", r#"{"lines":" "}"#),
        ("paths: ['lines[1].cost']", r#"{"lines":[{"cost":1}]}"#),
        ("paths: ['card[\"@cvv\"]']", r#"{"card":"visa"}"#),
        ("paths: ['line[*].card', 'line.card'], keep_last: 2", r#"{"line":{"card":"4000"}}"#),
        ("paths: ['card'], keys: ['card']", r#"[{"card":"4000"}]"#),
    ] {
        let run = rule("Mask", &format!("{{{options}, strict: true}}")).run(input);
        assert_eq!(statuses(&run.unwrap_or_else(|error| panic!("{options}: {error}"))), [""; 0]);
    }
}

#[test]
fn keys_are_masked_however_they_are_spelt_and_the_rest_is_kept() {
    let input = r#"{"a":{"\u0069ban":"DE02"}, "a":[[{"@p:IBAN":{"n":[120,null]},"ibans":1.50}]],"iban":"é\"34"}"#;
    let wanted = r#"{"a":{"\u0069ban":"***2"}, "a":[[{"@p:IBAN":{"n":["**0",null]},"ibans":1.50}]],"iban":"***4"}"#;
    assert_eq!(apply("Mask", "{keys: ['x:iban'], keep_last: 1}", input), wanted);
    assert_eq!(apply("Mask", "{keys: ['iban']}", r#" ["iban"] "#), r#" ["iban"] "#);
    assert_fails(&rule("Mask", "{keys: ['iban']}"), "<iban>DE02</iban>", "not JSON");
    assert_config_refused("Mask", "{keep_last: 4}", "give `paths` or `keys`");
}

use message_transform::NewMessage;
use message_transform::testing::Harness;
use message_transform_api::Json;
use proptest::prelude::*;

use crate::testing::{assert_config_refused, assert_fails, rule, seeded};

const ORDER: &str = r#"{"z":"a<b","qty":3,"text":"3","zero":0.00,"in":1,"none":null,
    "lines":[{"price":12.50},{"price":7},{"price":0.10}]}"#;

fn template(escape: &str, text: &str) -> Harness {
    rule("Template", &format!("{{escape: '{escape}', template: {}}}", Json::from(text)))
}

#[track_caller]
fn render(escape: &str, text: &str, payload: &str) -> String {
    template(escape, text).run(payload).unwrap_or_else(|error| panic!("{text}: {error}")).texts().remove(0)
}

#[test]
fn numbers_are_exact() {
    for (expression, wanted) in [
        ("payload.lines[0].price * payload.qty + 0.1 * 3", "37.80"),
        ("10 / 3 * 3 ~ ' ' ~ 1 / 8 ~ ' ' ~ -7 // 2 ~ ' ' ~ -7 % 2", "10 0.125 -4 1"),
        ("-payload.lines[-1].price ~ -1.50|abs", "-0.101.50"),
        ("payload.lines|sum(attribute='price')", "19.60"),
        ("payload.lines|sort(attribute='price')|map(attribute='price')|join(' ')", "0.10 7 12.50"),
        ("payload.lines|selectattr('price', 'gt', 5)|list|length ~ [1.5, 2]|max ~ [1.5, 1]|min", "221"),
        ("payload.zero < 1 and payload.zero == 0 and not payload.zero and 3.0 in [payload.qty]", "true"),
        ("1.005|round(2) ~ ' ' ~ '2.5'|round(0, 'half_even') ~ ' ' ~ payload.text|number * 1.10", "1.01 2 3.30"),
        ("[1.50, none, true]|join(';') ~ ('x' if false)", "1.50;;true"),
        ("payload.none|upper ~ payload.zero|replace('.', ',')", "0,00"),
        ("(-1.50)|pad(7, '0') ~ 'ab'|pad(3) ~ 5|pad(2)", "-001.50ab  5"),
        ("'12'|pad(5, '0') ~ '-1.5'|pad(6, '0') ~ '0' * 2", "00012-001.500"),
        ("[4.0 is even, 3.0 is odd, 12.50 is divisibleby(0.05), 0.5 is odd]|join(' ')", "true true true false"),
        ("[19, 7.5, 19.0, 'ab', 'AB', 7.50]|unique|join(' ')", "19 7.5 ab AB"),
        (
            "payload|list|first ~ payload.lines|tojson ~ payload.none",
            r#"z[{"price":12.50},{"price":7},{"price":0.10}]"#,
        ),
    ] {
        assert_eq!(render("none", &format!("{{{{ {expression} }}}}"), ORDER), wanted, "{expression}");
    }
}

#[test]
fn groups_go_by_value() {
    let lines = r#"[{"rate":19,"net":1},{"rate":7.5,"net":2},{"rate":19.0,"net":4},{"rate":7,"net":8},{"net":16}]"#;
    let pairs = "{% for rate, lines in payload|groupby('rate', default=0) %}{{ rate }}:{{ lines|sum(attribute='net') }} {% endfor %}";
    assert_eq!(render("none", pairs, lines), "0:16 7:8 7.5:2 19:5 ");
    let named = "{% for one in payload|groupby(attribute='sku') %}{{ one.grouper }}{{ one.list|length }}{% endfor %}";
    assert_eq!(render("none", named, r#"[{"sku":"a"},{"sku":"A"},{"sku":"a"}]"#), "A1a2");
    assert_fails(&template("none", named), lines, "no `sku`");
}

#[test]
fn rewriting_keeps_the_meaning_of_every_construct() {
    for text in [
        "{% for n in range(1 + 4) if n % 2 == 0 and n not in [2] %}{{ loop.index - 1 }}:{{ n }} {% endfor %}",
        "{% for a, b in [(1, 2 * 2)] %}{{ a - -b }}{% else %}x{% endfor %}",
        "a {{- 1+2 -}} b {#- 1 + 2 #} {% raw %}{{ 1.5 * 2 }}{% endraw %} 3 * 4",
        "{% set d = {'a': {'b': 1 + 1}, 'if': -1} %}{{ d.a.b * d.if }}{{ 'abcd'[1 + 0:-1] }}",
        "{% macro m(a, b=2 + 1) %}{{ a * b }}{% endmacro %}{{ m(*[2]) }}{{ m(1, **{'b': 5}) }}{{ m(a=1 - 2) }}",
        "{{ 'y' if not 1 + 1 == 3 else 'n' }}{{ 'y' if 1 > 2 }}{{ 'y' if 4 is not odd and 2 is in [2] }}",
        "{% if -1 < 0 %}a{% elif not 2 in [1] %}b{% endif %}{% with x = 2 ** 3 - 1, y = 2 %}{{ x * y }}{% endwith %}",
        "{% set n = namespace(t=0) %}{% for i in [1, 2] %}{% set n.t = n.t + i %}{% endfor %}{{ n.t }}",
        "{{ ([1] + [2])|join('-' * 2) }}{{ 'a' + 'b'|upper }}{{ 'x' if 'a' in 'cab' and 'k' in {'k': 1} }}",
        "{% filter upper %}ü{{ 'é' ~ 1 }}{% endfilter %}{{ [[1, 2]].0.1 + 1 }}{{ missing|default(1 + 1) }}",
        "{{ 'y' if 6 is divisibleby 3 and 1 + 1 > 1 }}{{ 'y' if -1 is lt(0) }}",
    ] {
        assert_eq!(render("none", text, "0"), minijinja::Environment::new().render_str(text, ()).unwrap(), "{text}");
    }
}

#[test]
fn operators_bind_as_in_the_template_engine() {
    let expression = "[1-9]".prop_recursive(4, 16, 2, |inner| {
        prop_oneof![
            4 => (inner.clone(), " [-+*] |[-+*]", inner.clone()).prop_map(|(a, op, b)| format!("{a}{op}{b}")),
            1 => inner.clone().prop_map(|a| format!("({a})")),
            1 => inner.clone().prop_map(|a| format!("-{a}|abs")),
            1 => (inner.clone(), "<|>=|==", inner).prop_map(|(a, op, b)| format!("[2 if {a} {op} {b} else 3][0]")),
        ]
    });
    proptest!(seeded(), |(expression in expression)| {
        let text = format!("{{{{ {expression} }}}}");
        prop_assert_eq!(render("none", &text, "0"), minijinja::Environment::new().render_str(&text, ()).unwrap());
    });
}

#[test]
fn a_value_stays_one_value_in_its_format() {
    let value = r#""=\"a\",<b>&\n""#;
    for (escape, wanted) in [
        ("xml", "=&quot;a&quot;,&lt;b&gt;&amp;&#10;"),
        ("html", "=&quot;a&quot;,&lt;b&gt;&amp;\n"),
        ("json", value),
        ("csv", "\"=\"\"a\"\",<b>&\n\""),
        ("spreadsheet", "\"'=\"\"a\"\",<b>&\n\""),
        ("none", "=\"a\",<b>&\n"),
    ] {
        assert_eq!(render(escape, "{{ payload }}", value), wanted);
    }
    assert_eq!(render("spreadsheet", "{{ payload }}", "-1.50"), "-1.50");
    assert_eq!(render("json", r#"{"a":{{ payload.lines[0] }}}"#, ORDER), r#"{"a":{"price":12.50}}"#);
    assert_eq!(render("json", "{{ payload|tojson }}", "[1.50]"), "[1.50]");
    let twice = "{% macro b(x) %}<b>{{ x }}</b>{% endmacro %}{{ b(payload.z) ~ payload.z }}{{ payload.z|e }}{{ payload.z|safe }}";
    assert_eq!(render("xml", twice, ORDER), "<b>a&lt;b</b>a&lt;ba&lt;ba<b");
    assert_fails(&template("xml", "{{ payload }}"), r#""\u0000""#, "XML cannot hold");
    assert_fails(&template("json", r#""{{ payload.z }}""#), ORDER, "its own quotes");
}

#[test]
fn nothing_is_guessed() {
    for (text, reason) in [
        ("\n{{ payload.nam }}", "template line 2: undefined value: `payload.nam`"),
        ("{{ payload.nam * 2 }}", "payload.nam"),
        ("{{ 'a' ~ payload.nam }}", "payload.nam"),
        ("{% if payload.nam == 1 %}{% endif %}", "payload.nam"),
        ("{{ payload.text * 2 }}", "the filter `number`"),
        ("{{ ['N/A'][0] * 2 }}", r#""N/A" is not a number"#),
        ("{{ '12.50' + '4.90' }}", "the filter `number`"),
        ("{{ payload.text > '20' }}", "use `number`"),
        ("{{ payload.text > 20 }}", r#"cannot compare "3" with 20"#),
        ("{{ [1, 'a']|sort }}", "cannot compare"),
        ("{{ payload.lines }}", "an array is not text"),
        ("{{ payload.lines|sum(attribute='cost') }}", "no `cost`"),
        ("{{ 1.5|int }}", "not whole"),
        ("{{ '%.1f'|format(1.25) }}", "template line 1"),
        ("{{ 1234|pad(3) }}", "longer than 3"),
        ("{{ 1 / 0 }}", "divided by zero"),
    ] {
        assert_fails(&template("none", text), ORDER, reason);
    }
    assert_config_refused("Template", "{escape: 'none', template: '{{ 1|float }}'}", "no filter `float`");
    assert_config_refused("Template", "{template: 'a'}", "`escape` is missing");
    assert_config_refused("Template", "{escape: 'none', template: '{% if %}'}", "template line 1: syntax error");
    assert_config_refused("Template", r#"{escape: 'none', template: '{% include "a" %}'}"#, "there is no resource `a`");
}

#[test]
fn a_runaway_template_stops() {
    let loops = "{% for a in range(9999) %}{% for b in range(9999) %}x{% endfor %}{% endfor %}";
    assert_fails(&template("none", loops).max_payload(100), "0", "over the payload limit");
    assert_fails(&rule("Template", &format!("{{escape: 'none', fuel: 1000, template: '{loops}'}}")), "0", "`fuel`");
    for text in [
        "{{ 'x' * 999999999999 }}",
        "{{ 1|pad(999999999999) }}",
        "{{ 'a\nb'|indent(width=999999999999) }}",
        "{{ ('x' * 99999)|replace('x', 'y' * 99999) }}",
        "{{ '%999999999999s'|format(1) }}",
    ] {
        assert_fails(&template("none", text), "0", "`fuel`");
    }
}

#[test]
fn block_lines_leave_no_trace_and_an_unused_payload_need_not_be_json() {
    let chain = template("none", "  {% if message.sender %}\nFrom {{ message.sender }}\n  {% endif %}\nEnd\n");
    assert_eq!(chain.run_message(NewMessage::new("q", "ISA*").sender("acme")).unwrap().texts(), ["From acme\nEnd\n"]);
}

#[test]
fn a_line_with_text_keeps_its_line_feed() {
    for (text, wanted) in [
        ("{% for n in [1, 2] %}\n{{ n }},{% if n > 1 %}Y{% else %}N{% endif %}\n{% endfor %}\n", "1,N\n2,Y\n"),
        ("{% for n in [1, 2] %}\r\nü{% if n %}{% endif %}\r\n  {% endfor %}\r\n", "ü\r\nü\r\n"),
        ("n{% for n in [1, 2] %}\n{{ n }}{% endfor %}\n", "n\n1\n2\n"),
        ("<a>{% for n in [1, 2] %}\n<b/>\n{% endfor %}</a>", "<a><b/>\n<b/>\n</a>"),
        ("{% for n in [1, 2] %}\n{{ n }}{% if n > 5 and\n n < 9 %}{% endif %}{# a\nb #}\n{% endfor %}", "1\n2\n"),
        ("{% macro m() %}a{{ caller() }}{% endmacro %}\n{% call m() %}{% endcall %}\nb", "a\nb"),
        ("a{# why #}\n{# why #}\nb{% set x = 1 %}\n{% set x = 1 %}{% if x %}\nc\n{% endif %}", "a\nb\nc\n"),
        ("{% raw %}{{ a }}{% endraw %}\n{% raw %}\nb\n{% endraw %}\n", "{{ a }}\nb\n"),
        ("a{% if true %}{% endif -%}\nb{% if true %}{% endif +%}\nc", "ab\nc"),
        ("{% if true %}\na\n{%- endif %}\nb", "ab"),
        ("{% macro m() %}a{% set y = 1 %}{% endmacro %}\n{% set x %}b{% endset %}\n{{ m() ~ x }}\n", "ab\n"),
    ] {
        assert_eq!(render("none", text, "0"), wanted, "{text}");
    }
}

#[test]
fn a_template_that_escapes_nothing_escapes_html_when_asked() {
    for (text, wanted) in [
        ("{{ payload.z|e }} {{ payload.z|escape|e }} {{ payload.z }}{{ payload.none|e }}", "a&lt;b a&lt;b a<b"),
        (
            "{% autoescape true %}{{ payload.z }} {{ payload.z|e }} {{ payload.z|safe }}{% endautoescape %}",
            "a&lt;b a&lt;b a<b",
        ),
        ("{% autoescape 'html' %}{{ payload.z ~ payload.zero }}{% endautoescape %}{{ payload.z }}", "a&lt;b0.00a<b"),
        (
            "{% macro m() %}<{% endmacro %}{{ m()|e }}{% filter e %}&{% endfilter %}{{ ['>']|map('e')|join }}",
            "&lt;&amp;&gt;",
        ),
    ] {
        assert_eq!(render("none", text, ORDER), wanted, "{text}");
    }
}

/// Each filter, on decimals and on null. `!` stands for an error.
#[test]
fn every_filter_takes_decimals_by_value_and_null_as_nothing() {
    let scalars = [
        ("safe e escape upper lower title capitalize trim string indent d(1) default(1) replace('x','y')", "-1.50", ""),
        ("pprint tojson", "-1.50", "null"),
        ("number round(2)", "-1.50", "!"),
        ("abs", "1.50", "!"),
        ("bool", "true", "false"),
        ("pad(6,'0')", "-01.50", "000000"),
        ("int length count reverse first last items dictsort split lines attr('a') format min max", "!", "!"),
    ];
    let arrays = [
        ("sort", "[0.0,2,2.00,9.5,10]", "!"),
        ("min", "0.0", "!"),
        ("max", "10", "!"),
        ("sum", "23.50", "!"),
        ("unique", "[10,9.5,2,0.0]", "[null,1.0]"),
        ("join(';')", r#""10;9.5;2;0.0;2.00""#, r#"";1.0;""#),
        ("list chain([])", "[10,9.5,2,0.0,2.00]", "[null,1.0,null]"),
        ("select", "[10,9.5,2,2.00]", "[1.0]"),
        ("reject", "[0.0]", "[null,null]"),
        ("select('in',[1,2.0]) select('in',{1:0,2:0})", "[2,2.00]", "[1.0]"),
        ("select('startingwith','N') select('endingwith','e')", "[]", "[]"),
        ("map('upper') map('indent') map('safe') map('trim')", r#"["10","9.5","2","0.0","2.00"]"#, r#"["","1.0",""]"#),
        ("batch(2)|first", "[10,9.5]", "[null,1.0]"),
        ("slice(2)|last", "[0.0,2.00]", "[null]"),
        ("zip([0.50])", "[[10,0.50]]", "[[null,0.50]]"),
        ("batch(1)|sort|last batch(1)|max", "[10]", "[null]"),
        ("batch(1)|unique|length", "4", "2"),
        ("safe|string|trim('[')|length", "22", "16"),
    ];
    let outcome = |text: String| template("none", &text).run("0").map_or("!".to_owned(), |run| run.texts().remove(0));
    let tables = [
        (&scalars[..], ["(-1.50)", "none"], ""),
        (&arrays, ["[10, 9.5, 2, 0.0, 2.00]", "[none, 1.0, none]"], "|tojson"),
    ];
    for (table, [decimal, null], ending) in tables {
        for (filters, of_decimal, of_null) in table {
            for filter in filters.split(' ') {
                let results = [decimal, null].map(|input| outcome(format!("{{{{ {input}|{filter}{ending} }}}}")));
                assert_eq!(results, [*of_decimal, *of_null], "{filter}");
            }
        }
    }
    for (expression, wanted) in [
        ("{'a': 10, 'b': 9.5, 'c': none, 'd': 2}|dictsort(by='value')|map('first')|join", "cdba"),
        ("{10: 'a', 9.5: 'b', 2: 'c'}|dictsort(reverse=true)|map('last')|join", "abc"),
        ("{'b': 1, 'C': 1, 'a': 1}|dictsort|map('first')|join", "abC"),
        ("[{'n': 1.0, 'k': 'a'}, {'n': 1, 'k': 'b'}]|max(attribute='n')|attr('k')", "a"),
        ("[{'n': 1.0}, {'n': none}, {'n': 0.0}]|selectattr('n')|list|length", "1"),
        ("[{'n': 1.0}, {'n': none}, {'n': 1}]|rejectattr('n', 'eq', 1)|list|length", "1"),
        ("[{'n': [1.0]}, {'n': none}, {'n': [1]}]|groupby('n')|length", "2"),
        ("[1.0, {'a': 2}] == [1, {'a': 2.00}] and [1.5] < [2] and 99999999999999999999 is integer", "true"),
        (
            "'%s|%5s|%s'|format(none, 1.50, [none]) ~ '%(a)s.'|format(a=none) ~ '%(a)s.'|format({'a': none})",
            "| 1.50|[null]..",
        ),
        ("'%.2f %d'|format(9007199254740993, 9007199254740993)", "9007199254740993.00 9007199254740993"),
        ("'a-b-c'|replace('-', none, 1) ~ 'a-b-c'|replace('-', 0.50, count=1)", "ab-ca0.50b-c"),
        ("[none in 'None', 'None' is startingwith(none), 'None'|replace(none, 'x')]|join(' ')", "false false None"),
        ("'a\\nb'|indent(2, true) ~ 'a\\nb'|indent(width=1)", "  a\n  ba\n b"),
    ] {
        assert_eq!(render("none", &format!("{{{{ {expression} }}}}"), "0"), wanted, "{expression}");
    }
    assert_eq!(render("xml", "{{ '<a>'|safe|replace('a', '&') }}{{ '<'|replace('<', '>') }}", "0"), "<&amp;>&gt;");
}

fn with_includes(main: &str) -> message_transform::testing::Harness {
    rule("Template", "{resource: 'main.xml', escape: 'xml'}")
        .resource("main.xml", main)
        .resource("parts/line.xml", "<l>{{ line.name }} {{ line.net * 3 }} {{ payload.no }}</l>\n")
        .resource("macros.xml", "{% macro tag(name) %}<t>{{ name }}</t>{% endmacro %}\n")
        .resource("base.xml", "<o>{% block body %}{% endblock %}</o>")
        .resource("bad.xml", "\n{{ payload.missing }}")
        .resource("again.xml", "{% include 'again.xml' %}")
}

#[test]
fn included_templates_are_exact_and_escaped_once() {
    let input = r#"{"no":7,"lines":[{"name":"a&b","net":12.50},{"name":"c","net":0.1}]}"#;
    for (main, wanted) in [
        (
            "{% for line in payload.lines %}\n{% include 'parts/line.xml' %}\n{% endfor %}\n",
            "<l>a&amp;b 37.50 7</l>\n<l>c 0.3 7</l>\n",
        ),
        (
            "{% from 'macros.xml' import tag %}{% import 'macros.xml' as m %}{{ tag('&') }}{{ m.tag(1) }}",
            "<t>&amp;</t><t>1</t>",
        ),
        ("{% extends 'base.xml' %}{% block body %}{{ payload.no / 2 }}{% endblock %}", "<o>3.5</o>"),
    ] {
        assert_eq!(with_includes(main).run(input).unwrap().texts(), [wanted]);
    }
}

#[test]
fn an_error_names_the_template_that_it_is_in() {
    for (main, reason) in [
        ("{% include 'bad.xml' %}", "bad.xml line 2: undefined value"),
        ("\n{% include 'bade.xml' %}", "main.xml line 2: there is no resource `bade.xml`"),
        ("{% include payload.name %}", "main.xml line 1: `include` takes the name of one resource"),
        ("{% include 'again.xml' %}", "again.xml line 1: recursion limit"),
    ] {
        let error = with_includes(main).run("{}").map(|run| run.texts()).unwrap_err().to_string();
        assert!(error.contains(reason), "{main}: {error}");
    }
}

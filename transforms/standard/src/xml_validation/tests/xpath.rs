//! XPath, as the text of a report shows it.

use message_transform::testing::Harness;
use proptest::prelude::*;
use quick_xml::escape::escape;

use super::{assert_refused, found, warning_rule};
use crate::testing::seeded;
use crate::xml_validation::document::Document;
use crate::xml_validation::xpath::{Evaluator, Parser, Program, Scope};

const DOCUMENT: &str = include_str!("xpath.xml");

fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("xpath.txt").lines().filter(|line| !line.starts_with('#')).map(|line| line.split_once(" => ").unwrap())
}

fn reporting<'a>(expressions: impl IntoIterator<Item = &'a str>) -> Harness {
    let report = |expression| format!("<report test='true()'><value-of select='{}'/></report>", escape(expression));
    warning_rule(&format!(
        "<pattern><rule context='order'>{}</rule></pattern>",
        expressions.into_iter().map(report).collect::<String>()
    ))
}

#[test]
fn expressions_give_what_the_standard_says() {
    for cases in cases().collect::<Vec<_>>().chunks(50) {
        let results = found(&reporting(cases.iter().map(|(expression, _)| *expression)), DOCUMENT);
        assert_eq!(results.len(), cases.len());
        for ((expression, wanted), result) in cases.iter().zip(results) {
            let result = result.strip_prefix("INVALID line 1, /order: ").unwrap();
            match wanted.strip_prefix("! ") {
                Some(reason) => assert!(result.starts_with('(') && result.contains(reason), "{expression}: {result}"),
                None => assert_eq!(result, *wanted, "{expression}"),
            }
        }
    }
}

#[test]
fn what_is_not_implemented_refuses_the_rule() {
    for (expression, reason) in [
        ("document('codes.xml')", "the function document with 1 argument(s) is not supported"),
        ("contains('a')", "the function contains with 1 argument(s)"),
        ("u:check(.)", "the function u:check"),
        ("xs:dayTimeDuration('P1D')", "xs:dayTimeDuration"),
        ("xs:date(a) - xs:date(b)", "needs durations"),
        ("current-date() - a", "needs durations"),
        ("1 cast as xs:float", "the type xs:float is not supported"),
        ("cbc:ID", "the prefix `cbc` is not declared"),
        ("$total", "the variable $total is not declared"),
        ("namespace::*", "the axis namespace"),
        ("'a' || 'b'", "expected the end at `|| 'b'`"),
        ("a ! b", "`! b` is not XPath 2.0"),
        ("(1", "expected `)` at the end"),
        ("", "expected an expression"),
        (r"matches(., '(a)\1')", r"has \1, which is not supported"),
        ("matches(., '(')", "unclosed group"),
        (&"(".repeat(10_000), "nested more than"),
        (&"1+".repeat(10_000), "operators in a row"),
    ] {
        assert_refused(&reporting([expression]), reason);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_expression_never_panics(cuts: [prop::sample::Index; 2], piece in r#"[(-/:@\[\]$'"é1e]{0,2}"#) {
        let document = Document::parse(DOCUMENT).unwrap();
        for (expression, _) in cases() {
            let [start, end] = cuts.map(|cut| expression.floor_char_boundary(cut.index(expression.len())));
            let source = [&expression[..start], &piece, &expression[end..]].concat();
            let mut program = Program::default();
            if let Ok(expr) = Parser::parse(&source, &mut program, &mut Scope::default(), Parser::expression) {
                Evaluator::new(&program, &document, Default::default()).text_at(&expr, document.root_element()).ok();
            }
        }
    }
}

//! Patterns, rules, variables, includes and functions.

use super::{assert_refused, found, schema, warning_rule};
use crate::testing::rule;

const SCH: &str = "xmlns='http://purl.oclc.org/dsdl/schematron'";

#[test]
fn only_the_first_matching_rule_of_each_pattern_applies() {
    let chain = warning_rule(
        "<pattern><rule context='b[@x] | (c | d)/b'><report id='A' test='1'>first</report></rule>\
         <rule context='b'><report id='B' test='1'><name/> is <emph>second</emph></report></rule></pattern>\
         <pattern><rule context='(/z | /a)[b]/b[1]/@x'><assert id='C' test='. = 2'>is <value-of select='.'/></assert></rule></pattern>",
    );
    assert_eq!(
        found(&chain, "<a><b x='1'/>\n<b/>\n<c><b/></c></a>"),
        [
            "A line 1, /a/b[1]: first",
            "A line 3, /a/c/b: first",
            "B line 2, /a/b[2]: b is second",
            "C line 1, /a/b[1]/@x: is 1"
        ]
    );
}

#[test]
fn variables_have_their_scopes_and_fail_only_when_read() {
    let chain = warning_rule(
        "<let name='twice' value='$limit * 2'/><let name='limit' value='xs:integer(/a/@limit)'/>\
         <pattern><let name='own' value='1'/><let name='shared' value='7'/></pattern>\
         <pattern><let name='own' value='2'/>\
         <rule abstract='true' id='base'><let name='late' value='$n + 1'/><report id='B' test='$late = 6'/></rule>\
         <rule context='b'><let name='n' value='xs:integer(.)'/><let name='bad' value='xs:date(.)'/>\
         <report id='A' test='some $x in $n satisfies $x = 5'><value-of select='$twice, $own, $shared'/></report>\
         <extends rule='base'/></rule></pattern>",
    );
    assert_eq!(found(&chain, "<a limit='3'><b>4</b><b>5</b></a>"), ["A line 1, /a/b[2]: 6 2 7", "B line 1, /a/b[2]: "]);
}

#[test]
fn an_abstract_pattern_takes_its_parameters_from_an_included_one() {
    let model = format!(
        "<pattern {SCH} abstract='true' id='model'><rule context='$Line '><assert id='M-1' test='$M-1'>one</assert>\
         <assert id='M-10' test='$M-10'>ten</assert></rule></pattern>"
    );
    let binding = format!(
        "<pattern {SCH} is-a='model' id='bound'><param name='M-1' value='@sku'/><param name='M-10' value='@qty'/>\
         <param name='Line ' value='line'/></pattern>"
    );
    for name in ["rules", "rules/main/all.sch"] {
        let chain = rule("ValidateXml", &format!("{{schematron: ['{name}'], warn: true}}"))
            .resource(
                "rules/main/all.sch",
                schema("<include href='../the%20model.sch'/><include href='ubl/bound.sch'/>"),
            )
            .resource("rules/the model.sch", model.clone())
            .resource("rules/main/ubl/bound.sch", binding.clone());
        assert_eq!(found(&chain, "<a><line sku='1'/></a>"), ["M-10 line 1, /a/line: ten"]);
    }
}

#[test]
fn the_default_phase_chooses_the_patterns() {
    let pattern = |id| format!("<pattern id='{id}'><rule context='a'><report id='{id}' test='1'/></rule></pattern>");
    let text = schema(&format!("<phase id='p'><active pattern='B'/></phase>{}{}", pattern("A"), pattern("B")));
    let chain = |text: &str| rule("ValidateXml", "{schematron: ['r'], warn: true}").resource("r", text);
    assert_eq!(found(&chain(&text), "<a/>").len(), 2);
    assert_eq!(found(&chain(&text.replace("<schema", "<schema defaultPhase='p'")), "<a/>"), ["B line 1, /a: "]);
}

#[test]
fn functions_convert_their_arguments_and_results() {
    let chain = warning_rule(
        "<xsl:function name='u:near' as='xs:boolean'><xsl:param name='a' as='xs:decimal'/><xsl:param name='b'/>\
           <xsl:value-of select='$a + 0.2 = $b'/></xsl:function>\
         <xsl:function name='u:digits' as='xs:integer'><xsl:param name='text' as='xs:string?'/>\
           <xsl:variable name='known'>0123456789</xsl:variable>\
           <xsl:choose><xsl:when test='not($text)'><xsl:sequence select='0'/></xsl:when><xsl:otherwise>\
           <xsl:variable name='first' as='xs:integer'>\
             <xsl:value-of select='string-length(substring-before($known, substring($text, 1, 1)))'/></xsl:variable>\
           <xsl:sequence select='$first + u:digits(substring($text, 2))'/></xsl:otherwise></xsl:choose></xsl:function>\
         <pattern><rule context='b'><assert id='N' test='u:near(., 0.3)'><value-of select='u:digits(@id)'/></assert>\
         </rule></pattern>",
    );
    assert_eq!(found(&chain, "<a><b>0.1</b><b id='12345678901'>0.2</b></a>"), ["N line 1, /a/b[2]: 46"]);
}

#[test]
fn endless_work_is_stopped_and_reported() {
    for (body, reason) in [
        ("u:f($n)", "nested more than"),
        ("for $x in 1 return a[u:f($x)] or (/a[u:f(string(-$x))])", "cannot be evaluated"),
        ("(/a[concat(u:f($n), 1) = 1])[1]", "nested more than"),
        (
            "for $x in string-join(for $i in 1 to 20000 return \"x\", \"\") return replace($x, \"x\", $x)",
            "too many steps",
        ),
        ("string-join(1 to 20000, string-join(1 to 20000, \"\"))", "too many steps"),
        ("1 to 999999999999", "a sequence has more than"),
        ("if ($n) then u:f(concat($n, $n)) else 0", "too many steps"),
    ] {
        let chain = warning_rule(&format!(
            "<xsl:function name='u:f'><xsl:param name='n'/><xsl:sequence select='{body}'/></xsl:function>\
             <pattern><rule context='a'><assert test='u:f(1)'/></rule></pattern>"
        ));
        let found = found(&chain, "<a/>");
        assert!(found[0].contains(reason), "{body}: {found:?}");
    }
}

#[test]
fn a_rule_for_each_line_that_reads_all_lines_stays_within_the_steps() {
    let chain = warning_rule(
        "<pattern><rule context='b'><assert test='sum(//b[@n > 0]/xs:decimal(@n)) = 8000 and ../c'/></rule></pattern>",
    );
    assert_eq!(found(&chain, format!("<a>{}<c/></a>", "<b n='1'/>".repeat(8000))), [""; 0]);
}

#[test]
fn a_file_that_cannot_be_run_in_full_refuses_the_rule() {
    let in_rule = |content: &str| format!("<pattern><rule context='a'><assert test='1'/>{content}</rule></pattern>");
    for (content, reason) in [
        (in_rule("\n<asert test='0'/>"), "rules/main.sch, line 2: <asert> is not supported here"),
        (in_rule("<assert xmlns='' test='0'/>"), "<assert> is not supported here"),
        (in_rule("<assert id='R-1' test='a b'/>"), "`test` of R-1: expected the end at `b`"),
        (in_rule("<assert/>"), "<assert> needs the attribute `test`"),
        (in_rule("<extends rule='x'/>"), "there is no abstract rule x"),
        ("<xsl:key name='k' match='a' use='b'/>".into(), "<key> is not supported here"),
        ("<xsl:function name='u:f'><xsl:for-each select='1'/></xsl:function>".into(), "<for-each> is not supported"),
        ("<pattern is-a='model'/>".into(), "there is no abstract pattern model"),
        ("<pattern documents='a'/>".into(), "`documents` is not supported"),
        ("<pattern/>".into(), "there is no assertion"),
        ("<include href='missing.sch'/>".into(), "rules/missing.sch"),
        ("<include href='main.sch'/>".into(), "includes go in a circle"),
        ("<include href='../other.sch'/>".into(), "is outside the resource rules"),
        ("<include href='/other.sch'/>".into(), "is outside the resource rules"),
        ("<include href='file:other.sch'/>".into(), "is outside the resource rules"),
    ] {
        assert_refused(&warning_rule(&content).resource("other.sch", format!("<pattern {SCH}/>")), reason);
    }
    for (text, reason) in [
        (format!("<schema {SCH}/>"), "set queryBinding"),
        ("<stylesheet xmlns='http://www.w3.org/1999/XSL/Transform'/>".into(), "this is XSLT"),
        ("<schema/>".into(), "is not in the namespace"),
    ] {
        assert_refused(&rule("ValidateXml", "{schematron: ['r']}").resource("r", text), reason);
    }
}

//! Compares results with those of the real jq. `JQ` names the program, if it is not `jq` on the path.

use std::io::Write;
use std::process::{Command, Stdio};

use message_transform_api::Json;

use super::jq;

const ORDER: &str = r#"{"n":7,"m":-3,"s":"ab,Cd é","t":"","yes":true,"no":false,"none":null,"a":[3,1,2,1],"e":[],
    "o":{"x":1,"y":{"z":2}},"lines":[{"k":"b","q":2},{"k":"a","q":5},{"k":"b","q":1}]}"#;

/// Each line has the forms of one kind of expression, between `¦`. `<N>` stands for an expression of the kind N, and
/// the first line of a kind has no such holes.
///
/// Left out, as `docs/jq.md` lists them: several results on both sides of an operator, a loop's update with none or
/// several, `//` directly beside an assignment, and `%` of fractions.
const GRAMMAR: &str = r#"
N 0 ¦ 1 ¦ 2 ¦ 5 ¦ 11 ¦ 60 ¦ $o.n ¦ $o.m ¦ $o.a[0] ¦ $o.o.y.z
N <N> + <N> ¦ <N> - <N> ¦ <N> * <N> ¦ <N> % <N> ¦ <N> * <N> % <N> ¦ <N> % <N> * <N> ¦ (240 / 4 % <N>) ¦ (<N>) ¦ (-<N>)
N (<N> / (<N>) | floor) ¦ (<A> | length) ¦ (<S> | length) ¦ if <B> then <N> else <N> end ¦ (<N> as $x | $x * <N>)
N reduce (<G>) as $x (<N>; . * 2 + $x) ¦ (first(<G>) // <N>) ¦ ([<G>] | add // 0) ¦ (try error(<N>) catch . + <N>)
N (def f(g): g + g; f(<N>)) ¦ (def f($a; $b): $a - $b; f(<N>; <N>)) ¦ (<N> | abs) ¦ (<N> | tostring | tonumber)
N (<N> - -<N>) ¦ (-<I> + <N>) ¦ (<N> + <N> as $x | $x * 2) ¦ if <B> then <N> elif <B> then <N> else <N> end ¦ (null // <N> + 1)
N (<I> | until(. > 9; . * 2 + 1)) ¦ (<N> * 9999 | gmtime | mktime) ¦ (<O> as {$x, y: {z: $z}} | $x // $z // <N>) ¦ {a: <N>}.a
N (<N> | . + <N> + .) ¦ (<N> | . + 1 + (<N> | . + 1)) ¦ (<O> | length + ({x} | .x // 0)) ¦ (<N> | . * 2 + if <B> then 1 end)
B true ¦ false ¦ $o.yes ¦ $o.no ¦ $o.none
B <N> < <N> ¦ <N> >= <N> ¦ <N> == <N> ¦ (<V>) != (<V>) ¦ <S> < <S> ¦ <A> <= <A> ¦ <B> and <B> ¦ <B> or <B> ¦ (<B> | not)
B any(<G>; . > <N>) ¦ all(<G>; . > <N>) ¦ isempty(<G>) ¦ (<S> | test(<R>)) ¦ (<A> | contains(<A>)) ¦ (<N> | IN(<G>))
B (<O> | has(<S>)) ¦ (<S> | startswith(<S>))
S "" ¦ "a" ¦ "x" ¦ "b,a" ¦ "Größe" ¦ $o.s ¦ $o.t
S <S> + <S> ¦ "<\(<V>)>" ¦ "\(<N>).5\(<N>).25" ¦ (<S>)[<N>:<N>] ¦ (<S>)[<N>:] ¦ (<S> | ascii_upcase) ¦ (<V> | tojson)
S (<A> | join(<S>)) ¦ (<S> | sub(<R>; "_")) ¦ (<S> | gsub(<R>; "_")) ¦ (<S> | ltrimstr(<S>)) ¦ (<V> | type) ¦ @uri "?\(<S>)"
S (<S> + "\n1.5\t2.5" | . / "\n" | @csv) ¦ "\t" * <I> ¦ (<N> * 9999 | todate) ¦ (<I> * 9999999 | strftime("%F %T %j %a"))
S ([<S>, <N>] | @tsv) ¦ (<S> | @base64 | @base64d) ¦ @json "a\(<V>)" ¦ (<S> | sub("(?<x>[ab])"; "<\(.x)>"; "gi")) ¦ (<S> | trim)
S (<S> | "\(.),\(<S>)\(.)") ¦ (<S> | . + "-" + (try ($o.s | tonumber) catch (<S>))) ¦ reduce (<G>) as $x (<S>; . + "\($x)" + ",")
R "a" ¦ "," ¦ "[a-c]+" ¦ "(b)|(,)" ¦ "^." ¦ ".$"
G empty ¦ (1, 2, 3) ¦ $o.a[] ¦ $o.e[] ¦ $o.lines[].q ¦ range(4)
G <N> ¦ (<G>, <G>) ¦ (<G> | <N> + .) ¦ (<G> | select(. > <N>)) ¦ limit(<I>; <G>) ¦ skip(<I>; <G>) ¦ nth(<I>, <I>; <G>)
G first(<G>) ¦ last(<G>) ¦ range(<I>; <I>) ¦ range(<I>; <I>; -1) ¦ (<G> // <G>) ¦ (try (<G>, error, 9) catch (<N>))
G foreach (<G>) as $x (<N>; . + $x) ¦ foreach (<G>) as $x (0; . + 1; $x * ., <N>) ¦ (<G>, error)? ¦ ([<G>] as [$a, $b] | $b // $a // 0)
G (label $out | <G> | if . > <N> then break $out end) ¦ (<G> as $x | <N> - $x) ¦ (<I> | while(. < 4; . + 1)) ¦ (<V> | .. | numbers)
G (try ((<G>, error) // <N>) catch 9) ¦ foreach $o.lines[] as {$q} (0; . + $q; select(. > <N>)) ¦ (<I> | recurse(. + 2; . < 6))
G if <G> > <I> then 1 else <G> end ¦ ((<A>)[<G>] | values) ¦ (<A> | min, max | values) ¦ (try (<G> | error) catch .) ¦ (<V> | .[]? | numbers)
G (<N> + 1 + (<G>)) ¦ (try (<V> | length)) ¦ (try (<A> | .[]) catch 0) ¦ (def length: 1, 2; try length)
I 0 ¦ 1 ¦ 2 ¦ 5
A [] ¦ $o.a ¦ [2, 1] ¦ [1]
A [<G>] ¦ <A> + <A> ¦ <A> - <A> ¦ (<A>)[<N>:<N>] ¦ (<A> | sort) ¦ (<A> | unique) ¦ (<A> | reverse) ¦ (<A> | map(. * <N>))
A (<A> | sort_by(. % 2)) ¦ (<A> | group_by(. % 2) | map(add)) ¦ (<A> | indices(<N>)) ¦ (<A> | del(.[<N>, <N>]))
A (<A> | .[] |= select(. > <N>)) ¦ (<A> | .[<I>:<I>] = <A>) ¦ ([<A>, [<A>]] | flatten) ¦ (<S> | explode)
P .n ¦ .a[1] ¦ .a[] ¦ .o.y.z ¦ .new ¦ .new.deep[1] ¦ .lines[].q ¦ .e[] ¦ .none ¦ .a[-1] ¦ .s.x?
P (<P>, <P>) ¦ first(<P>) ¦ (<P> | select(. != 1)) ¦ getpath(["o", "x"]) ¦ getpath(["p", 0]) ¦ (if <B> then <P> else <P> end)
P (.none // <P>) ¦ (.lines[] | select(.k == "b").q) ¦ (.o | .. | numbers) ¦ limit(<I>; <P>) ¦ .a[<I>]
P .a[1:][0] ¦ .lines[1:][].q ¦ .a[1:][-2:][:1] ¦ .lines[-1]["k"] ¦ (.o | .[]?) ¦ (.lines[0] as $x | .o[$x.k]) ¦ .["n\(<I>)"] ¦ (.a | last) ¦ nth(<I>; .a[])
P (try .o.x) ¦ (.s.x)? ¦ .o.x?
O {} ¦ $o.o ¦ $o.lines[0] ¦ {x: 2, a: null}
O {a: (<V>), (<S>): (<V>)} ¦ <O> + <O> ¦ <O> * <O> ¦ ($o | <P> = (<V>)) ¦ ($o | <P> |= [.]) ¦ ($o | <P> += <N>) ¦ ($o | <P> //= <N>)
O ($o | del(<P>)) ¦ ($o | <P> |= empty) ¦ ($o | pick(.o.y, .a[<I>])) ¦ (<O> | with_entries(.key += <S>)) ¦ (<O> | map_values(<G>))
O (<O> | setpath([<S>, <I>]; <V>)) ¦ fromstream(<O> | tostream) ¦ (<O> | walk(if type == "number" then . + <N> end))
V null ¦ 1
V <N> ¦ <S> ¦ <B> ¦ <A> ¦ <O> ¦ [$o | path(<P>)] ¦ [<O> | paths] ¦ [<O> | tostream] ¦ (<O> | to_entries) ¦ [<S> | splits(<R>)]
V [<S> | match(<R>; "g") | .offset, .string] ¦ [<S> | scan(<R>)] ¦ ([<V>, <V>, <V>] | sort) ¦ [{a: (<G>), b: (<G>)}] ¦ [$o | .n = (<G>) | .n]
V [1 | truncate_stream([[0], 1], [[1, 0], <N>], [[1, 0]], [[1]])] ¦ ([<A>, <A>] | transpose) ¦ [<S> | splits(",*"; "n")]
"#;

/// Every function is called on each of these, with each of them as each argument.
const VALUES: &str = r#"[null, true, 0, -1, 2, 1.5, "", "a", "b,a é", "12", [], [0], [2, 1, 2], ["a", "b"], [[1, 2], [3]],
    [{"key": "a", "value": 1}], {}, {"a": 1, "b": [2]}]"#;

/// The differences that `docs/jq.md` lists: the calls, between `¦`, and the cases on which they are not compared.
const LISTED: &[(&str, &str)] = &[
    ("mktime ¦ todate ¦ todateiso8601", r#"type == "array""#),
    ("strftime($a) ¦ strptime($a)", r#"$a | type == "string""#),
    ("abs ¦ isnan ¦ isinfinite ¦ isnormal", r#"type != "number""#),
    ("reverse ¦ flatten ¦ combinations", r#"type != "array""#),
    ("flatten($a)", r#"type != "array" or ($a | type != "number" or . == 1.5)"#),
    ("indices($a) ¦ index($a) ¦ rindex($a)", r#". == null or type == "object""#),
    ("has($a) ¦ in($a) ¦ . % $a", ". == 1.5 or $a == 1.5"),
    (
        ".[$a] ¦ .[$a]? ¦ .[$a] |= empty ¦ del(.[$a]) ¦ nth($a) ¦ getpath($a)",
        r#". == null and any($a | ..; type == "object")"#,
    ),
    ("range($a; $b; 1)", r#"any($a, $b; type != "number")"#),
    ("pow($a; $b)", "$a == 0"),
    ("path($a) ¦ del($a) ¦ pick($a)", ". == $a"),
    ("limit($a; $b) ¦ skip($a; $b)", r#"$a | type != "number" or . < 0"#),
    ("join($a)", r#"$a | type != "string""#),
    ("ltrimstr($a) ¦ rtrimstr($a) ¦ trimstr($a)", r#"any(., $a; type != "string")"#),
    ("@urid ¦ @base64d", r#"type != "string" or . == "12""#),
    (". * $a ¦ . / $a ¦ . < $a", r#"any(., $a; type == "string")"#),
    (
        "scan($a) ¦ scan($a; $b) ¦ splits($a) ¦ splits($a; $b) ¦ split($a; $b) ¦ gsub($a; $b) ¦ gsub($a; $b; null)",
        r#". == "b,a é" and $a == """#,
    ),
];

fn generate(kind: &str, depth: u32, random: &mut fastrand::Rng) -> String {
    let lines = GRAMMAR.lines().filter_map(|line| line.strip_prefix(kind));
    let lines = lines.take(if depth == 0 || random.u8(..5) == 0 { 1 } else { usize::MAX });
    let forms: Vec<&str> = lines.flat_map(|line| line.split('¦')).collect();
    let form = forms[random.usize(..forms.len())].trim();
    static HOLE: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| "<([A-Z])>".parse().unwrap());
    HOLE.replace_all(form, |hole: &regex::Captures| generate(&hole[1], depth - 1, random)).into_owned()
}

fn real_jq(arguments: &[&str], input: &str) -> Result<String, String> {
    let mut command = Command::new(std::env::var_os("JQ").unwrap_or("jq".into()));
    let command = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("jq is installed");
    // jq reads no input if it refuses the program.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn check_version() {
    let version = real_jq(&["--version"], "").unwrap();
    assert!(version.starts_with("jq-1.8"), "set JQ to the path of jq 1.8; this is {version}");
}

/// Whether two values are the same, with their keys in the same order, but for the precision of doubles.
fn agree(ours: &Json, theirs: &Json) -> bool {
    match (ours, theirs) {
        (Json::Number(ours), Json::Number(theirs)) => {
            let [ours, theirs] = [ours, theirs].map(|number| number.as_str().parse::<f64>().unwrap());
            (ours - theirs).abs() <= 1e-12 * theirs.abs()
        }
        (Json::Array(ours), Json::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| agree(a, b))
        }
        (Json::Object(ours), Json::Object(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs.iter()).all(|(a, b)| a.0 == b.0 && agree(&a.1, &b.1))
        }
        _ => ours == theirs,
    }
}

/// Runs each program on each result of `cases`, here and in jq, and describes the differences. Any two errors agree.
fn differences(cases: &str, programs: &[String], input: &str) -> Vec<String> {
    let run = |(at, program)| format!("[{at}, $case, try [limit(99; {program})] catch tostring]");
    let whole = format!("{cases} | {}", programs.iter().enumerate().map(run).collect::<Vec<_>>().join(", "));
    let ours = jq(&whole).run(input).unwrap_or_else(|error| panic!("{whole}: {error}")).texts();
    let theirs = real_jq(&["-c", &whole], input).unwrap_or_else(|error| panic!("{whole}: {error}"));
    assert_eq!(ours.len(), theirs.lines().count(), "{whole}");
    let read = |line: &str| serde_json::from_str::<(usize, serde_json::Value, serde_json::Value)>(line).unwrap();
    let mut found = Vec::new();
    for (ours, theirs) in ours.iter().zip(theirs.lines()) {
        // Arithmetic here gives no negative zero, which may also have been put in a string.
        let [one, other] = [ours, theirs].map(|line| line.replace("-0", "0").parse().unwrap());
        if !agree(&one, &other) {
            let ((at, case, ours), (.., theirs)) = (read(ours), read(theirs));
            if !(ours.is_string() && theirs.is_string()) {
                found.push(format!("{} on {case} gives {ours}, but jq gives {theirs}", programs[at]));
            }
        }
    }
    found
}

#[test]
#[ignore = "needs jq 1.8"]
fn generated_programs_agree_with_jq() {
    check_version();
    let mut random = fastrand::Rng::with_seed(16);
    let mut found = Vec::new();
    for round in 0..200 {
        let kinds = ["N", "B", "S", "G", "A", "O", "V"].into_iter().cycle().take(50);
        let programs: Vec<_> = kinds.map(|kind| generate(kind, 1 + round % 4, &mut random)).collect();
        found.extend(differences(". as $o | null as $case | null", &programs, ORDER));
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
#[ignore = "needs jq 1.8"]
fn functions_agree_with_jq_on_every_kind_of_value() {
    check_version();
    let known = real_jq(&["-r", "builtins[]"], "0").unwrap();
    let ours: Vec<_> = super::super::builtins::names().collect();
    let calls = known.lines().filter_map(|signature| {
        let (name, count) = signature.split_once('/')?;
        let arguments = ["$a", "$b", if name == "range" { "1" } else { "null" }].get(..count.parse().ok()?)?.join("; ");
        // These read the clock, write a log, need not end, or take events, which only the generated programs have.
        let is_comparable = ours.contains(&name) && !["now", "debug", "until", "fromstream"].contains(&name);
        is_comparable.then(|| if arguments.is_empty() { name.to_owned() } else { format!("{name}({arguments})") })
    });
    let formats = ours.iter().filter(|name| name.starts_with('@')).map(|name| (*name).to_owned());
    let operations = ". + $a ¦ . - $a ¦ . * $a ¦ . / $a ¦ . % $a ¦ . < $a ¦ -. ¦ .[$a] ¦ .[$a]? ¦ .[$a:$b] ¦ .[$a] = $b ¦ \
        .[$a] |= empty ¦ .[$a:] = $b ¦ del(.[$a]) ¦ . as [$x] | $x ¦ . as {a: $x} | $x ¦ {(.): 1} ¦ (.[] // $a) ¦ .[] += $a";
    let mut found = Vec::new();
    for call in calls.chain(formats).chain(operations.split(" ¦ ").map(str::to_owned)) {
        let each = |name| if call.contains(name) { format!(".[] as {name}") } else { format!("null as {name}") };
        let listed = LISTED.iter().find(|(calls, _)| calls.split(" ¦ ").any(|listed| listed == call));
        let listed = listed.map_or("false", |(_, cases)| cases);
        let cases = format!("{} | {} | .[] | select({listed} | not) | [., $a, $b] as $case", each("$a"), each("$b"));
        // JSON has no `nan` or `infinite`.
        let program = format!("{call} | if type == \"number\" and (isnan or isinfinite) then \"not finite\" end");
        found.extend(differences(&cases, &[program], VALUES));
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

//! Evaluates expressions on one document.

use std::borrow::Cow;

use jiff::civil::DateTime;
use regex::Regex;

use super::Result;
use super::atomic::{Atomic, Type};
use super::axes::Navigator;
use super::functions::{Builtin, Call};
use super::operators::{Arithmetic, Comparison, general_order, order};
use super::sequence::{Item, Sequence};
use super::syntax::{Expr, ItemType, Program, SequenceType, Step};
use crate::xml_validation::document::{Document, NodeId, ROOT};

/// Keeps a recursive function within a thread's stack.
const MAX_DEPTH: usize = 250;
/// The work that one document may take is `BASE_STEPS`, and `STEPS_PER_NODE` for each of its nodes.
const BASE_STEPS: usize = 20_000_000;
const STEPS_PER_NODE: usize = 2000;
/// What compiling a regular expression counts as.
const STEPS_PER_REGEX: usize = 1000;
/// How much new text counts as one step.
const BYTES_PER_STEP: usize = 4;
/// How many more items a sequence may have than the document has nodes.
const EXTRA_ITEMS: usize = 1_000_000;

#[derive(Clone, Copy)]
pub(super) struct Focus<'f, 'a> {
    /// A function has none.
    item: Option<&'f Item<'a>>,
    pub position: usize,
    pub size: usize,
}

impl<'f, 'a> Focus<'f, 'a> {
    fn on(items: &'f [Item<'a>], index: usize) -> Self {
        Self { item: items.get(index), position: index + 1, size: items.len() }
    }

    pub fn item(self) -> Result<&'f Item<'a>> {
        self.item.ok_or_else(|| "a function has no context item".to_owned())
    }
}

pub(crate) struct Evaluator<'a> {
    program: &'a Program,
    document: &'a Document,
    navigator: Navigator<'a>,
    now: DateTime,
    /// The globals, and then the slots of cached expressions.
    cache: Vec<Option<Result<Sequence<'a>>>>,
    /// A variable keeps its error until it is read, since rule files rely on XSLT evaluating it only then.
    locals: Vec<Result<Sequence<'a>>>,
    /// Where the locals of the running function start.
    frame: usize,
    depth: usize,
    steps_left: usize,
    limit_reached: Option<String>,
    /// While a pattern is matched: the nodes on which its predicates could not be evaluated, with the reasons.
    undecided: Option<Vec<(NodeId, String)>>,
}

impl<'a> Evaluator<'a> {
    /// `now` is in UTC.
    pub fn new(program: &'a Program, document: &'a Document, now: DateTime) -> Self {
        Self {
            program,
            document,
            navigator: Navigator::new(document, program),
            now,
            cache: vec![None; program.globals.len() + program.cache_size],
            locals: Vec::new(),
            frame: 0,
            depth: 0,
            steps_left: BASE_STEPS + STEPS_PER_NODE * document.len(),
            limit_reached: None,
            undecided: None,
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.steps_left == 0
    }

    /// The nodes that a pattern matches. As XSLT lays down, a node on which a predicate fails is not one of them.
    /// Such nodes are added to `undecided`.
    pub fn matches(&mut self, pattern: &'a Expr, undecided: &mut Vec<(NodeId, String)>) -> Result<Vec<NodeId>> {
        self.locals.clear();
        self.undecided = Some(Vec::new());
        let nodes = self.evaluate_at(pattern, ROOT);
        undecided.extend(self.undecided.take().unwrap_or_default());
        nodes?.iter().map(Item::node).collect()
    }

    /// Makes `node` the first local, and the only one.
    pub fn enter_rule(&mut self, node: NodeId) {
        self.locals.clear();
        self.locals.push(Ok(Sequence::One(Item::Node(node))));
    }

    pub fn bind_at(&mut self, variable: &'a Expr, node: NodeId) {
        let value = self.evaluate_at(variable, node);
        self.locals.push(value);
    }

    pub fn truth_at(&mut self, expr: &'a Expr, node: NodeId) -> Result<bool> {
        self.evaluate_at(expr, node)?.truth()
    }

    pub fn text_at(&mut self, expr: &'a Expr, node: NodeId) -> Result<String> {
        let value = self.evaluate_at(expr, node)?;
        self.check_join(&value, " ")?;
        Ok(value.join(" ", self.document))
    }

    fn evaluate_at(&mut self, expr: &'a Expr, node: NodeId) -> Result<Sequence<'a>> {
        self.evaluate(expr, Focus::on(&[Item::Node(node)], 0))
    }

    fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps_left = self.steps_left.saturating_sub(steps);
        if self.is_exhausted() { self.give_up("the rules take too many steps on this document".into()) } else { Ok(()) }
    }

    /// A limit ends the evaluation of the whole document, and the first to be reached is the reason for all that follows.
    fn give_up<T>(&mut self, reason: String) -> Result<T> {
        self.steps_left = 0;
        Err(self.limit_reached.get_or_insert(reason).clone())
    }

    fn check_length(&mut self, length: usize) -> Result<()> {
        let limit = EXTRA_ITEMS + self.document.len();
        if length > limit { self.give_up(format!("a sequence has more than {limit} items")) } else { Ok(()) }
    }

    /// One long text may be in a sequence many times.
    fn check_join(&mut self, value: &Sequence<'a>, separator: &str) -> Result<()> {
        let steps = if value.len() > 1 { value.joined_length(separator, self.document) / BYTES_PER_STEP } else { 0 };
        if steps > self.steps_left { self.spend(steps) } else { Ok(()) }
    }

    fn append(&mut self, all: &mut Sequence<'a>, more: Sequence<'a>) -> Result<()> {
        if all.is_empty() {
            *all = more;
            return Ok(());
        }
        self.check_length(all.len() + more.len())?;
        all.extend(more.iter().cloned());
        self.spend(more.len())
    }

    fn evaluate(&mut self, expr: &'a Expr, focus: Focus<'_, 'a>) -> Result<Sequence<'a>> {
        self.spend(1)?;
        if self.depth == MAX_DEPTH {
            return self
                .give_up(format!("expressions, variables and function calls are nested more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let value = self.dispatch(expr, focus);
        self.depth -= 1;
        value
    }

    /// Each arm is one call, which keeps this function's stack frame small.
    fn dispatch(&mut self, expr: &'a Expr, focus: Focus<'_, 'a>) -> Result<Sequence<'a>> {
        match expr {
            Expr::Literal(atomic) => Ok(atomic.borrowed().into()),
            Expr::Context => focus.item().cloned().map(Sequence::One),
            Expr::Root => Ok(Sequence::One(Item::Node(ROOT))),
            Expr::Global(index) => self.once(*index, |this| {
                this.in_frame(Vec::new(), |this| this.evaluate_at(&this.program.globals[*index], ROOT))
            }),
            Expr::Local(index) => self.locals[self.frame + index].clone(),
            Expr::Cached(slot, expr) => self.once(self.program.globals.len() + slot, |this| this.evaluate(expr, focus)),
            Expr::Sequence(parts) => self.concatenate(parts, focus),
            Expr::Range(parts) => self.range(parts, focus),
            Expr::If(parts) => {
                self.truth(&parts[0], focus).and_then(|holds| self.evaluate(&parts[if holds { 1 } else { 2 }], focus))
            }
            Expr::Let(parts) => {
                let value = self.evaluate(&parts[0], focus);
                self.with_local(value, &parts[1], focus)
            }
            Expr::For(parts) => self.for_each(parts, focus),
            Expr::Quantified { every, parts } => self.quantified(*every, parts, focus),
            Expr::Or(parts) => self.any_is(true, parts, focus).map(Sequence::from),
            Expr::And(parts) => self.any_is(false, parts, focus).map(|found| Sequence::from(!found)),
            Expr::General(comparison, parts) => self.compare_all(*comparison, parts, focus),
            Expr::Value(comparison, parts) => self.compare_values(*comparison, parts, focus),
            Expr::Order(comparison, parts) => self.compare_nodes(*comparison, parts, focus),
            Expr::Arithmetic(operator, parts) => self.calculate(*operator, parts, focus),
            Expr::Union(parts) => self.concatenate(parts, focus).and_then(Sequence::into_node_set),
            Expr::Intersect { keep, parts } => self.intersect(*keep, parts, focus),
            Expr::InstanceOf(value, wanted) => {
                self.evaluate(value, focus).map(|value| self.is_a(&value, wanted).into())
            }
            Expr::Cast { value, to, optional } => {
                self.evaluate(value, focus).and_then(|value| self.cast(&value, *to, *optional))
            }
            Expr::Castable { value, to, optional } => {
                self.evaluate(value, focus).map(|value| self.cast(&value, *to, *optional).is_ok().into())
            }
            Expr::Convert(value, wanted) => self.evaluate(value, focus).and_then(|value| self.convert(value, wanted)),
            Expr::Text(value, separator) => self.evaluate(value, focus).and_then(|value| {
                self.check_join(&value, separator.as_deref().unwrap_or(" "))?;
                self.charged(Sequence::One(Item::Text(value.construct(separator.as_deref(), self.document).into())))
            }),
            Expr::Path(parts) => self.path(parts, focus),
            Expr::Step(step) => self.step(step, focus).and_then(Sequence::into_node_set),
            Expr::Filter(items, predicates) => {
                self.evaluate(items, focus).and_then(|items| self.filter(items, predicates))
            }
            Expr::Builtin(function, arguments, regex) => self.builtin(function, arguments, regex.as_deref(), focus),
            Expr::Call(index, arguments) => self.call(*index, arguments, focus),
        }
    }

    fn truth(&mut self, expr: &'a Expr, focus: Focus<'_, 'a>) -> Result<bool> {
        self.evaluate(expr, focus)?.truth()
    }

    fn once(&mut self, slot: usize, make: impl FnOnce(&mut Self) -> Result<Sequence<'a>>) -> Result<Sequence<'a>> {
        if let Some(known) = &self.cache[slot] {
            return known.clone();
        }
        let undecided = self.undecided.take();
        let value = make(self);
        self.undecided = undecided;
        self.cache[slot].insert(value).clone()
    }

    fn in_frame(
        &mut self,
        arguments: Vec<Result<Sequence<'a>>>,
        run: impl FnOnce(&mut Self) -> Result<Sequence<'a>>,
    ) -> Result<Sequence<'a>> {
        let outer = std::mem::replace(&mut self.frame, self.locals.len());
        self.locals.extend(arguments);
        let value = run(self);
        self.locals.truncate(self.frame);
        self.frame = outer;
        value
    }

    fn with_local(
        &mut self,
        value: Result<Sequence<'a>>,
        body: &'a Expr,
        focus: Focus<'_, 'a>,
    ) -> Result<Sequence<'a>> {
        self.locals.push(value);
        let result = self.evaluate(body, focus);
        self.locals.pop();
        result
    }

    fn call(&mut self, index: usize, arguments: &'a [Expr], focus: Focus<'_, 'a>) -> Result<Sequence<'a>> {
        let arguments = arguments.iter().map(|argument| self.evaluate(argument, focus)).collect();
        self.in_frame(arguments, |this| this.evaluate(&this.program.functions[index], Focus::on(&[], 0)))
    }

    fn builtin(
        &mut self,
        function: &Builtin,
        arguments: &'a [Expr],
        regex: Option<&Regex>,
        focus: Focus<'_, 'a>,
    ) -> Result<Sequence<'a>> {
        let mut values = Vec::with_capacity(arguments.len());
        for argument in arguments {
            values.push(self.evaluate(argument, focus)?);
        }
        if function.reads_all {
            self.spend(values.iter().map(|value| value.len()).sum())?;
        }
        if function.flags_at.is_some() && regex.is_none() {
            self.spend(STEPS_PER_REGEX)?;
        }
        let room = Some(self.steps_left.saturating_mul(BYTES_PER_STEP)).into();
        let call = Call { function, arguments: &values, regex, focus, document: self.document, now: self.now, room };
        let value = (function.run)(&call);
        if call.room.get().is_none() {
            self.spend(usize::MAX)?;
        }
        self.charged(value.map_err(|reason| format!("{}(): {reason}", function.name))?)
    }

    /// Counts new text as work, which stops a function that doubles a string before it fills the memory.
    fn charged(&mut self, value: Sequence<'a>) -> Result<Sequence<'a>> {
        self.spend(match &*value {
            [Item::Text(text) | Item::Atomic(Atomic::String(text @ Cow::Owned(_)))] => text.len() / BYTES_PER_STEP,
            _ => 0,
        })?;
        Ok(value)
    }

    fn concatenate(&mut self, parts: &'a [Expr], focus: Focus<'_, 'a>) -> Result<Sequence<'a>> {
        let mut all = Sequence::Empty;
        for part in parts {
            let more = self.evaluate(part, focus)?;
            self.append(&mut all, more)?;
        }
        Ok(all)
    }

    /// The operands of an operator that gives nothing if either is empty.
    fn operands(&mut self, parts: &'a [Expr; 2], focus: Focus<'_, 'a>) -> Result<Option<(Atomic<'a>, Atomic<'a>)>> {
        let Some(left) = self.evaluate(&parts[0], focus)?.atomic(self.document)? else { return Ok(None) };
        Ok(self.evaluate(&parts[1], focus)?.atomic(self.document)?.map(|right| (left, right)))
    }

    fn range(&mut self, parts: &'a [Expr; 2], focus: Focus<'_, 'a>) -> Result<Sequence<'a>> {
        let Some((first, last)) = self.operands(parts, focus)? else { return Ok(Sequence::Empty) };
        let range = first.to_index()?..=last.to_index()?;
        self.check_length(range.size_hint().0)?;
        self.spend(range.size_hint().0)?;
        Ok(range.map(|number| Item::Atomic(Atomic::integer(number))).collect())
    }

    fn for_each(&mut self, [items, body]: &'a [Expr; 2], focus: Focus<'_, 'a>) -> Result<Sequence<'a>> {
        let mut all = Sequence::Empty;
        for item in self.evaluate(items, focus)?.iter() {
            let more = self.with_local(Ok(Sequence::One(item.clone())), body, focus)?;
            self.append(&mut all, more)?;
        }
        Ok(all)
    }

    fn quantified(&mut self, every: bool, [items, test]: &'a [Expr; 2], focus: Focus<'_, 'a>) -> Result<Sequence<'a>> {
        for item in self.evaluate(items, focus)?.iter() {
            if self.with_local(Ok(Sequence::One(item.clone())), test, focus)?.truth()? != every {
                return Ok((!every).into());
            }
        }
        Ok(every.into())
    }

    fn any_is(&mut self, wanted: bool, parts: &'a [Expr], focus: Focus<'_, 'a>) -> Result<bool> {
        for part in parts {
            if self.truth(part, focus)? == wanted {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn compare_all(
        &mut self,
        comparison: Comparison,
        parts: &'a [Expr; 2],
        focus: Focus<'_, 'a>,
    ) -> Result<Sequence<'a>> {
        let left = self.evaluate(&parts[0], focus)?;
        if left.is_empty() {
            return Ok(false.into());
        }
        let right = self.evaluate(&parts[1], focus)?;
        for one in left.iter() {
            let one = one.atomize(self.document);
            for other in right.iter() {
                self.spend(1)?;
                if comparison.holds(general_order(&one, &other.atomize(self.document))?) {
                    return Ok(true.into());
                }
            }
        }
        Ok(false.into())
    }

    fn compare_values(
        &mut self,
        comparison: Comparison,
        parts: &'a [Expr; 2],
        focus: Focus<'_, 'a>,
    ) -> Result<Sequence<'a>> {
        let Some((left, right)) = self.operands(parts, focus)? else { return Ok(Sequence::Empty) };
        Ok(comparison.holds(order(&left, &right)?).into())
    }

    fn compare_nodes(
        &mut self,
        comparison: Comparison,
        parts: &'a [Expr; 2],
        focus: Focus<'_, 'a>,
    ) -> Result<Sequence<'a>> {
        let mut node = |part| self.evaluate(part, focus)?.at_most_one()?.map(Item::node).transpose();
        let Some((left, right)) = node(&parts[0])?.zip(node(&parts[1])?) else { return Ok(Sequence::Empty) };
        Ok(comparison.holds(Some(left.cmp(&right))).into())
    }

    fn calculate(&mut self, operator: Arithmetic, parts: &'a [Expr; 2], focus: Focus<'_, 'a>) -> Result<Sequence<'a>> {
        let Some((left, right)) = self.operands(parts, focus)? else { return Ok(Sequence::Empty) };
        operator.apply(left, right).map(Sequence::from)
    }

    fn intersect(&mut self, keep: bool, parts: &'a [Expr; 2], focus: Focus<'_, 'a>) -> Result<Sequence<'a>> {
        let left = self.evaluate(&parts[0], focus)?.into_node_set()?;
        let right = self.evaluate(&parts[1], focus)?.into_node_set()?;
        self.spend(left.len() + right.len())?;
        let is_shared = |item: &Item| right.binary_search_by_key(&item.node(), Item::node).is_ok();
        Ok(left.iter().filter(|item| is_shared(item) == keep).cloned().collect())
    }

    fn cast(&self, value: &Sequence<'a>, to: Type, optional: bool) -> Result<Sequence<'a>> {
        match value.atomic(self.document)? {
            Some(atomic) => atomic.cast(to).map(Sequence::from),
            None if optional => Ok(Sequence::Empty),
            None => Err("there is no value to cast".into()),
        }
    }

    fn is_a(&self, value: &Sequence, wanted: &SequenceType) -> bool {
        let fits = |item: &Item| match (item, &wanted.item) {
            (_, ItemType::Any) | (Item::Atomic(_), ItemType::AnyAtomic) => true,
            (Item::Atomic(atomic), ItemType::Atomic(wanted)) => atomic.is_a(*wanted),
            (Item::Node(node), ItemType::Node(test)) => self.navigator.passes(*node, test),
            _ => false,
        };
        (wanted.may_be_empty || !value.is_empty()) && (wanted.may_be_many || value.len() < 2) && value.iter().all(fits)
    }

    fn convert(&self, value: Sequence<'a>, wanted: &SequenceType) -> Result<Sequence<'a>> {
        let atomics = value.iter().map(|item| item.atomize(self.document));
        let value = match wanted.item {
            ItemType::Atomic(to) => {
                atomics.map(|atomic| atomic.convert(to).map(Item::Atomic)).collect::<Result<_>>()?
            }
            ItemType::AnyAtomic => atomics.map(Item::Atomic).collect(),
            _ => value.clone(),
        };
        if self.is_a(&value, wanted) {
            Ok(value)
        } else {
            Err(format!("a sequence of {} item(s) is given where {} is needed", value.len(), wanted.text))
        }
    }

    fn path(&mut self, parts: &'a [Expr], focus: Focus<'_, 'a>) -> Result<Sequence<'a>> {
        let mut current = self.evaluate(&parts[0], focus)?;
        for part in &parts[1..] {
            if current.is_empty() {
                break;
            }
            let mut next = Sequence::Empty;
            for (index, item) in current.iter().enumerate() {
                item.node()?;
                let focus = Focus::on(&current, index);
                let more =
                    if let Expr::Step(step) = part { self.step(step, focus) } else { self.evaluate(part, focus) };
                self.append(&mut next, more?)?;
            }
            current = if next.iter().any(|item| matches!(item, Item::Node(_))) { next.into_node_set()? } else { next };
        }
        Ok(current)
    }

    /// The nodes are in the order of the axis.
    fn step(&mut self, step: &'a Step, focus: Focus<'_, 'a>) -> Result<Sequence<'a>> {
        let mut found = Sequence::Empty;
        let visited = self.navigator.select(focus.item()?.node()?, step.axis, &step.test, &mut found);
        self.spend(1 + visited)?;
        self.filter(found, &step.predicates)
    }

    fn filter(&mut self, mut items: Sequence<'a>, predicates: &'a [Expr]) -> Result<Sequence<'a>> {
        for predicate in predicates {
            let mut kept = Sequence::Empty;
            for (index, item) in items.iter().enumerate() {
                let undecided = self.undecided.take();
                let holds = self.evaluate(predicate, Focus::on(&items, index)).and_then(|value| match &*value {
                    [Item::Atomic(number)] if number.type_of().is_numeric() => {
                        Ok(Comparison::Equal.holds(order(number, &Atomic::integer(index as i64 + 1))?))
                    }
                    _ => value.truth(),
                });
                self.undecided = undecided;
                match (holds, &mut self.undecided) {
                    (Err(reason), Some(undecided)) if self.steps_left > 0 => undecided.push((item.node()?, reason)),
                    (holds, _) => kept.extend(holds?.then(|| item.clone())),
                }
            }
            items = kept;
        }
        Ok(items)
    }
}

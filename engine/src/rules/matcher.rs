//! Finds the rules that match a message, at a cost that grows with the patterns of nulls in use
//! rather than with the number of rules.
//!
//! Each rule is a path in a tree, with a step for each key that has a value, the most varied key first. One partner's
//! rules then lie side by side in memory, which among many rules counts for more than the number of steps.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use message_transform_api::{Key, Stage};
use smallvec::SmallVec;

use crate::{RoutingKeys, Rule};

/// A key with one value. They are numbered from 0, key after key.
type Symbol = u32;
/// The symbols of a rule or a message, ascending.
type Symbols = SmallVec<[Symbol; Key::ALL.len()]>;
/// Most values are stored inline in the table, which saves a cache miss.
type Values = HashMap<SmallVec<[u8; 16]>, Symbol>;

/// The rules of one value chain and stage.
struct Tree {
    /// The keys for which any rule has a value.
    keys: Vec<(Key, Values)>,
    /// The nodes, each before its children: two counts, the positions of the rules that end there, and for each child
    /// its symbol and offset.
    cells: Vec<u32>,
}

pub(crate) struct Matcher(HashMap<(i64, Stage), Tree>);

impl Matcher {
    /// `rules` are in run order, and are known by their position there.
    pub fn new<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> Self {
        let mut groups = HashMap::<_, Vec<_>>::default();
        for (position, Rule { definition: rule, .. }) in (0..).zip(rules).filter(|(_, rule)| rule.definition.enabled) {
            groups.entry((rule.value_chain, rule.stage)).or_default().push((&rule.keys, position));
        }
        Self(groups.into_iter().map(|(group, rules)| (group, Tree::new(&rules))).collect())
    }

    /// The positions of the matching rules, in run order.
    pub fn matches(&self, value_chain: i64, stage: Stage, keys: &RoutingKeys) -> Vec<u32> {
        let Some(tree) = self.0.get(&(value_chain, stage)) else { return Vec::new() };
        let mut found = Vec::with_capacity(8);
        tree.collect(0, &tree.symbols_of(keys), &mut found);
        found.sort_unstable();
        found
    }
}

impl Tree {
    fn new(rules: &[(&RoutingKeys, u32)]) -> Self {
        let distinct = |key| rules.iter().filter_map(|(keys, _)| keys.get(key)).collect::<HashSet<&str>>();
        let mut all = Key::ALL.map(|key| (key, distinct(key)));
        let mut numbers = 0..;
        all.sort_by_key(|(_, values)| Reverse(values.len()));
        let numbered = |(key, values): (Key, HashSet<&str>)| {
            (key, values.into_iter().map(|value| value.as_bytes().into()).zip(&mut numbers).collect())
        };
        let keys = all.into_iter().filter(|(_, values)| !values.is_empty()).map(numbered).collect();
        let mut tree = Self { keys, cells: Vec::new() };
        let mut paths: Vec<_> = rules.iter().map(|(keys, position)| (tree.symbols_of(keys), *position)).collect();
        paths.sort_unstable();
        tree.grow(&paths, 0);
        tree
    }

    /// It leaves out the values that no rule has.
    fn symbols_of(&self, keys: &RoutingKeys) -> Symbols {
        self.keys.iter().filter_map(|(key, values)| values.get(keys.get(*key)?.as_bytes()).copied()).collect()
    }

    /// Adds the node of sorted paths whose first `depth` steps are the same.
    fn grow(&mut self, paths: &[(Symbols, u32)], depth: usize) {
        let (ending, longer) = paths.split_at(paths.partition_point(|(path, _)| path.len() == depth));
        let children = || longer.chunk_by(|one, next| one.0[depth] == next.0[depth]);
        self.cells.extend([ending.len() as u32, children().count() as u32]);
        self.cells.extend(ending.iter().map(|(_, position)| position));
        let steps = self.cells.len();
        self.cells.extend(children().flat_map(|child| [child[0].0[depth], 0]));
        for (at, child) in children().enumerate() {
            self.cells[steps + 2 * at + 1] = self.cells.len() as u32;
            self.grow(child, depth + 1);
        }
    }

    /// Finds the rules at and below a node whose further steps are all among `symbols`.
    fn collect(&self, node: u32, symbols: &[Symbol], found: &mut Vec<u32>) {
        let node = &self.cells[node as usize..];
        let (positions, rest) = node[2..].split_at(node[0] as usize);
        let steps: &[[u32; 2]] = &rest.as_chunks().0[..node[1] as usize];
        positions.iter().for_each(|position| found.push(*position));
        let Some([highest, _]) = steps.last() else { return };
        for (at, symbol) in symbols.iter().enumerate().take_while(|(_, symbol)| *symbol <= highest) {
            // The root has every symbol of the first key, so those need no search.
            let direct = steps.get(*symbol as usize).filter(|[own, _]| own == symbol);
            let searched = || Some(&steps[steps.binary_search_by_key(symbol, |[own, _]| *own).ok()?]);
            if let Some([_, child]) = direct.or_else(searched) {
                self.collect(*child, &symbols[at + 1..], found);
            }
        }
    }
}

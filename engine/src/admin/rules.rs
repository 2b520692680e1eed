//! Reads and changes rules.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::queue::Engine;
use crate::rules::Ports;
use crate::store::RuleEdits;
use crate::{Error, Result, Rule, RuleDefinition, RuleRevision};

/// Options for [`Engine::import_rules`]. By default it checks classes, and only adds and changes.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// Saves rules without checking class and Config, for a library that is deployed later.
    pub unchecked: bool,
    /// Lets a rule change its class.
    pub replace: bool,
    /// Removes every other rule of the value chains that the given rules belong to, unless a deployment owns it.
    pub prune: bool,
    /// Reports, and saves nothing. Rules that would be added have the id 0.
    pub dry_run: bool,
}

/// What an import did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportReport {
    /// The new rules.
    pub added: Vec<Rule>,
    /// Each changed rule, before and after.
    pub changed: Vec<(Rule, Rule)>,
    /// How many were already as given.
    pub unchanged: usize,
    /// The pruned rules.
    pub removed: Vec<Rule>,
}

impl Engine {
    /// The rules of every value chain, in run order.
    pub fn rules(&self) -> Result<Vec<Rule>> {
        let mut rules = self.inner.store.rule_book()?.rules;
        rules.sort_by_key(Rule::run_order);
        Ok(rules)
    }

    /// One rule.
    pub fn rule(&self, id: i64) -> Result<Rule> {
        self.inner.store.rule_book()?.rules.into_iter().find(|rule| rule.id == id).ok_or_else(|| Error::no_rule(id))
    }

    /// Every change to one rule or to all, oldest first, whatever client made it.
    pub fn rule_history(&self, rule: Option<i64>) -> Result<Vec<RuleRevision>> {
        self.inner.store.rule_history(rule)
    }

    /// Saves a new rule, once its class has accepted its Config and ports.
    pub fn add_rule(&self, definition: RuleDefinition) -> Result<Rule> {
        self.save_rule(None, definition, true)
    }

    /// Saves a new rule whose library may be deployed later.
    pub fn add_rule_unchecked(&self, definition: RuleDefinition) -> Result<Rule> {
        self.save_rule(None, definition, false)
    }

    /// Replaces what a rule says, once its class has accepted the Config and ports. The rule keeps its id.
    pub fn edit_rule(&self, id: i64, definition: RuleDefinition) -> Result<Rule> {
        self.save_rule(Some(id), definition, true)
    }

    /// Replaces what a rule says, although its library may be deployed later.
    pub fn edit_rule_unchecked(&self, id: i64, definition: RuleDefinition) -> Result<Rule> {
        self.save_rule(Some(id), definition, false)
    }

    /// Deletes a rule, and gives it as it was.
    pub fn remove_rule(&self, id: i64) -> Result<Rule> {
        self.inner.store.edit_rules(&self.actor, |table| table.remove(id))
    }

    /// Adds or changes rules by their key, in the order given, all or nothing.
    ///
    /// [`Error::RulesRefused`] has every rule that is wrong, by its position in `definitions`.
    ///
    /// ```
    /// use message_transform::{ImportOptions, Key, RuleDefinition, Stage};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = message_transform::Engine::builder(folder.path().join("orders.db")).open()?;
    /// let rule = RuleDefinition::new("acme.AddTax", Stage::Enqueue).matching(Key::InboundInterface, "Order")?;
    /// let mut options = ImportOptions::default();
    /// options.unchecked = true; // Its library is deployed later.
    /// assert_eq!(engine.import_rules(&[rule.clone()], options)?.added.len(), 1);
    /// assert_eq!(engine.import_rules(&[rule.config("{rate: 0.19}")], options)?.changed.len(), 1);
    /// # Ok::<(), message_transform::Error>(())
    /// ```
    pub fn import_rules(&self, definitions: &[RuleDefinition], import: ImportOptions) -> Result<ImportReport> {
        let mut refusals = self.refusals(definitions, !import.unchecked)?;
        let mut seen = HashMap::default();
        for (at, definition) in definitions.iter().enumerate() {
            let first = *seen.entry(definition.key()).or_insert(at);
            refusals.extend(
                (first != at).then(|| (at, format!("it has the same key as rule number {} of the import", first + 1))),
            );
        }
        self.inner.store.edit_rules(&self.actor, |table| merge(table, definitions, import, refusals.clone()))
    }

    fn save_rule(&self, id: Option<i64>, definition: RuleDefinition, check_class: bool) -> Result<Rule> {
        self.check_rule(&definition, check_class)?;
        self.inner.store.edit_rules(&self.actor, |table| save(table, id, &definition))
    }

    pub(crate) fn check_rule(&self, definition: &RuleDefinition, check_class: bool) -> Result<()> {
        let refusals = self.refusals(std::slice::from_ref(definition), check_class)?;
        if refusals.is_empty() { Ok(()) } else { Err(Error::RulesRefused(refusals)) }
    }

    /// What is wrong with each rule by itself. A broken rule can always be disabled.
    pub(crate) fn refusals(&self, definitions: &[RuleDefinition], check_class: bool) -> Result<Vec<(usize, String)>> {
        let engine = &*self.inner;
        let counters = crate::stream::MemoryCounters::default();
        let plan = check_class.then(|| engine.plan()).transpose()?;
        let check = |definition: &RuleDefinition| {
            if definition.class.trim().is_empty() {
                return Err("it names no class".to_owned());
            }
            if definition.timeout.is_some_and(|timeout| timeout.is_zero()) {
                return Err("its timeout must be more than zero".to_owned());
            }
            if !definition.enabled {
                return Ok(());
            }
            Ports::parse(definition.ports.as_deref())?;
            let Some(plan) = &plan else { return Ok(()) };
            let rule = Arc::new(Rule { id: 0, revision: 0, definition: definition.clone() });
            plan.catalog.class(&definition.class)?;
            let prepared = plan.prepare(&engine.runner, plan.context(&counters, true), rule);
            prepared.map(drop).map_err(|why| format!("{}: {why}", definition.class))
        };
        Ok(definitions.iter().enumerate().filter_map(|(at, definition)| Some((at, check(definition).err()?))).collect())
    }
}

/// Adds a rule, or replaces what the rule `id` says.
pub(super) fn save(table: &mut RuleEdits, id: Option<i64>, definition: &RuleDefinition) -> Result<Rule> {
    let current = id.map(|id| table.get(id)).transpose()?;
    check_key_is_free(&table.all()?, id, definition)?;
    match current {
        Some(rule) if rule.definition == *definition => Ok(rule),
        Some(rule) => table.change(rule.id, definition),
        None => table.add(definition),
    }
}

/// Refuses a definition for the rule `id`, or for a new one, whose key another rule has.
pub(crate) fn check_key_is_free<'a>(
    rules: impl IntoIterator<Item = &'a Rule>,
    id: Option<i64>,
    definition: &RuleDefinition,
) -> Result<()> {
    let is_same = |other: &&Rule| Some(other.id) != id && other.definition.key() == definition.key();
    let Some(Rule { id, definition: RuleDefinition { class, .. }, .. }) = rules.into_iter().find(is_same) else {
        return Ok(());
    };
    let why = format!("rule {id} ({class}) has the same key; edit that one, or give this one another Precedence");
    Err(Error::RulesRefused(vec![(0, why)]))
}

fn merge(
    table: &mut RuleEdits,
    definitions: &[RuleDefinition],
    import: ImportOptions,
    mut refusals: Vec<(usize, String)>,
) -> Result<ImportReport> {
    let stored = table.all()?;
    let mut report = ImportReport::default();
    let mut unnamed: HashMap<_, &Rule> = stored.iter().map(|rule| (rule.definition.key(), rule)).collect();
    for (at, definition) in definitions.iter().enumerate() {
        let proposed = |id| Rule { id, revision: 0, definition: definition.clone() };
        match unnamed.remove(&definition.key()) {
            None => report.added.push(proposed(0)),
            Some(rule) if rule.definition == *definition => report.unchanged += 1,
            Some(rule) if rule.definition.class == definition.class || import.replace => {
                report.changed.push((rule.clone(), proposed(rule.id)));
            }
            Some(Rule { id, definition: old, .. }) => {
                let old = &old.class;
                let new = &definition.class;
                let advice = "give it another Precedence to run both, or import with --replace";
                refusals.push((
                    at,
                    format!("it has the key of rule {id}, whose class is {old} rather than {new}; {advice}"),
                ));
            }
        }
    }
    if !refusals.is_empty() {
        refusals.sort();
        return Err(Error::RulesRefused(refusals));
    }
    if import.prune {
        let value_chains: HashSet<i64> = definitions.iter().map(|definition| definition.value_chain).collect();
        let deployed: HashSet<String> = table.deployed_ids()?.into_iter().collect();
        let is_pruned = |rule: &&Rule| {
            value_chains.contains(&rule.definition.value_chain) && !deployed.contains(&rule.id.to_string())
        };
        report.removed.extend(unnamed.into_values().filter(is_pruned).cloned());
        report.removed.sort_by_key(|rule| rule.id);
    }
    if !import.dry_run {
        report.removed.iter().try_for_each(|rule| table.remove(rule.id).map(drop))?;
        for (_, rule) in &mut report.changed {
            *rule = table.change(rule.id, &rule.definition)?;
        }
        for rule in &mut report.added {
            *rule = table.add(&rule.definition)?;
        }
    }
    Ok(report)
}

//! The rule table and its history.

use std::sync::LazyLock;

use super::notifier::QueueNotifier;
use super::sql::{Row, Value, values};
use super::tx::Tx;
use super::{Actor, Store, resources, types};
use crate::clock::millis;
use crate::types::Types;
use crate::{Error, Key, ResourceRevision, Result, RoutingKeys, Rule, RuleDefinition, RuleRevision, Stage};

/// The columns of a [`RuleDefinition`], in the order of `read_rule` and `definition_values`.
static COLUMNS: LazyLock<String> = LazyLock::new(|| {
    let keys = Key::ALL.map(Key::name).join(", ");
    format!(
        "{keys}, value_chain_id, transform_class, transform_on, precedence, config, ports, timeout_ms, enabled, \
         description, rematch"
    )
});

/// The rules, types and resources of one moment.
pub(crate) struct RuleBook {
    pub generation: i64,
    pub rules: Vec<Rule>,
    pub types: Types,
    pub resources: Vec<ResourceRevision>,
}

/// Changes the rule table within one transaction, during which nobody else can.
pub(crate) struct RuleEdits<'a, 'b>(pub(super) &'a mut Tx<'b>);

impl Store {
    /// A number that increases whenever a rule, a type or a resource changes.
    pub fn generation(&self) -> Result<i64> {
        self.quick_read(|tx| installation(tx, "SELECT generation FROM installation"))
    }

    pub fn salt(&self) -> Result<i64> {
        self.quick_read(|tx| installation(tx, "SELECT salt FROM installation"))
    }

    pub fn rule_book(&self) -> Result<RuleBook> {
        self.read(|tx| {
            let generation = installation(tx, "SELECT generation FROM installation")?;
            let rules = RuleEdits(tx).all()?;
            Ok(RuleBook { generation, rules, types: types::all(tx)?, resources: resources::current(tx)? })
        })
    }

    /// Oldest first.
    pub fn rule_history(&self, rule: Option<i64>) -> Result<Vec<RuleRevision>> {
        self.quick_read(|tx| RuleEdits(tx).history(rule))
    }

    /// Newest first.
    pub fn rule_history_before(
        &self,
        value_chain: Option<i64>,
        before: i64,
        limit: usize,
    ) -> Result<Vec<RuleRevision>> {
        let (first, last) = range_of(value_chain);
        let rest = "WHERE value_chain_id BETWEEN ?1 AND ?2 AND revision < ?3 ORDER BY revision DESC LIMIT ?4";
        self.quick_read(|tx| RuleEdits(tx).revisions(rest, &values![first, last, before, limit]))
    }

    pub fn edit_rules<T>(&self, actor: &Actor, mut edit: impl FnMut(&mut RuleEdits) -> Result<T>) -> Result<T> {
        self.write_as(actor, |tx| {
            // Every change of a rule updates this row.
            installation(tx, "SELECT generation FROM installation FOR UPDATE")?;
            tx.wake_mask = QueueNotifier::ALL;
            attributed(tx, |tx| edit(&mut RuleEdits(tx)))
        })
    }
}

/// Runs `edit`, and records the transaction's actor with the revisions that it made. The caller has locked the rules.
pub(super) fn attributed<T>(tx: &mut Tx, edit: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
    let Some(actor) = tx.actor.clone() else { return edit(tx) };
    let last = tx.row("SELECT coalesce(max(revision), 0) FROM rule_history", &[], |row| row.take::<i64>())?;
    let result = edit(tx)?;
    let insert = "INSERT INTO rule_actor SELECT revision, ?2 FROM rule_history WHERE revision > ?1";
    tx.change(insert, &values![last, &*actor]).map(|()| result)
}

fn installation(tx: &mut Tx, select: &str) -> Result<i64> {
    tx.row(select, &[], |row| row.take())?.ok_or_else(|| Error::damaged("the table `installation` is empty"))
}

/// The one id, or else all.
fn range_of(id: Option<i64>) -> (i64, i64) {
    id.map_or((i64::MIN, i64::MAX), |id| (id, id))
}

impl RuleEdits<'_, '_> {
    fn revisions(&mut self, rest: &str, parameters: &[Value]) -> Result<Vec<RuleRevision>> {
        let select = format!(
            "SELECT action, changed_at, actor, rule_id, revision, {} FROM rule_history LEFT JOIN rule_actor USING (revision) {rest}",
            *COLUMNS
        );
        self.0.rows(&select, parameters, |row| {
            Ok(RuleRevision {
                action: row.take::<&str>()?.parse()?,
                at: row.take()?,
                actor: row.take()?,
                rule: read_rule(row)?,
            })
        })
    }

    /// Oldest first.
    pub fn history(&mut self, rule: Option<i64>) -> Result<Vec<RuleRevision>> {
        let (first, last) = range_of(rule);
        self.revisions("WHERE rule_id BETWEEN ?1 AND ?2 ORDER BY revision", &values![first, last])
    }

    /// Oldest first.
    pub fn history_after(&mut self, revision: i64) -> Result<Vec<RuleRevision>> {
        self.revisions("WHERE revision > ?1 ORDER BY revision", &values![revision])
    }

    fn select(condition: &str) -> String {
        format!("SELECT id, revision, {} FROM message_transform JOIN rule_head ON rule_id = id {condition}", *COLUMNS)
    }

    pub fn all(&mut self) -> Result<Vec<Rule>> {
        self.0.rows(&Self::select("ORDER BY id"), &[], read_rule)
    }

    pub fn get(&mut self, id: i64) -> Result<Rule> {
        self.0.row(&Self::select("WHERE id = ?1"), &values![id], read_rule)?.ok_or_else(|| Error::no_rule(id))
    }

    pub fn add(&mut self, definition: &RuleDefinition) -> Result<Rule> {
        let insert = format!("INSERT INTO message_transform ({}) VALUES ({}) RETURNING id", *COLUMNS, placeholders());
        let id = self.0.row(&insert, &definition_values(definition), |row| row.take())?;
        self.get(id.ok_or_else(|| Error::damaged("a new rule got no id"))?)
    }

    pub fn change(&mut self, id: i64, definition: &RuleDefinition) -> Result<Rule> {
        let update = format!("UPDATE message_transform SET ({}) = ({}) WHERE id = ?21", *COLUMNS, placeholders());
        self.0.execute(&update, &[definition_values(definition), vec![id.into()]].concat())?;
        self.get(id)
    }

    pub fn remove(&mut self, id: i64) -> Result<Rule> {
        let rule = self.get(id)?;
        self.0.execute("DELETE FROM message_transform WHERE id = ?1", &values![id]).map(|_| rule)
    }
}

fn placeholders() -> String {
    (1..=20).map(|at| format!("?{at}")).collect::<Vec<_>>().join(", ")
}

fn definition_values(rule: &RuleDefinition) -> Vec<Value<'_>> {
    let key = |key: Key| match rule.keys.get(key) {
        Some(number) if key.is_integer() => number.parse::<i64>().ok().into(),
        text => text.into(),
    };
    let stage = if rule.stage == Stage::Enqueue { "Enqueue" } else { "Dequeue" };
    let rest = values![
        rule.value_chain,
        &rule.class,
        stage,
        rule.precedence,
        rule.config.as_ref(),
        rule.ports.as_ref(),
        rule.timeout.map(millis),
        rule.enabled,
        rule.description.as_ref(),
        rule.rematch
    ];
    Key::ALL.map(key).into_iter().chain(rest).collect()
}

fn read_rule(row: &mut Row) -> Result<Rule> {
    let (id, revision) = (row.take()?, row.take()?);
    let definition =
        read_definition(row).map_err(|error| Error::Invalid(format!("rule {id} cannot be read: {error}")))?;
    Ok(Rule { id, revision, definition })
}

fn read_definition(row: &mut Row) -> Result<RuleDefinition> {
    let mut keys = RoutingKeys::default();
    for key in Key::ALL {
        match key.is_integer() {
            true => row.take::<Option<i64>>()?.map_or(Ok(()), |number| keys.set(key, &number.to_string()))?,
            false => keys.set(key, row.take::<Option<&str>>()?.unwrap_or_default())?,
        }
    }
    Ok(RuleDefinition {
        keys,
        value_chain: row.take()?,
        class: row.take()?,
        stage: row.take::<&str>()?.parse().map_err(Error::damaged)?,
        precedence: row.take()?,
        config: row.take()?,
        ports: row.take()?,
        timeout: row.take()?,
        enabled: row.take()?,
        description: row.take()?,
        rematch: row.take()?,
    })
}

//! `msgt rules add` and `edit`.

use anyhow::Result;
use clap::Args;
use message_transform::{Engine, Rule, RuleDefinition, Stage};

use super::text::print_change;
use crate::args::config::ConfigArgs;
use crate::args::envelope::KeyArgs;
use crate::print::report::{self, Exit, Problem};
use crate::rule_file::save_rule;
use crate::rule_file::{self, Field};

#[derive(Args, Default)]
pub struct CheckFlag {
    /// Do not check class and Config, for a library that is deployed later
    #[arg(long)]
    pub no_check: bool,
}

impl CheckFlag {
    /// Saves a new rule, or a new state of `current`, and reports it.
    pub fn save(&self, engine: &Engine, current: Option<&Rule>, rule: RuleDefinition) -> Result<()> {
        let saved = save_rule(engine, current.map(|rule| rule.id), rule, self.no_check);
        print_change(current, Some(&saved?))
    }

    pub fn change(&self, engine: &Engine, id: i64, change: impl FnOnce(&mut RuleDefinition)) -> Result<()> {
        let current = engine.rule(id)?;
        let mut rule = current.definition.clone();
        change(&mut rule);
        self.save(engine, Some(&current), rule)
    }
}

/// Add one rule
#[derive(Args)]
#[command(after_help = r#"Example:
  msgt rules add std.Set --on Enqueue --inbound-interface Order --config "{fields: {source: 'erp'}}""#)]
pub struct Add {
    /// The class, as `msgt classes` lists it
    class: String,
    /// When it runs: Enqueue or Dequeue
    #[arg(long, value_name = "STAGE", alias = "transform-on")]
    on: Stage,
    /// Save it disabled
    #[arg(long)]
    disabled: bool,
    #[command(flatten)]
    fields: FieldArgs,
}

/// Change a rule, its key included. An empty value clears a field
#[derive(Args)]
#[command(after_help = "Example:\n  msgt rules edit 12 --precedence 20 --inbound-interface-version ''")]
pub struct Edit {
    id: i64,
    /// The class that it runs
    #[arg(long, alias = "transform-class")]
    class: Option<String>,
    /// When it runs: Enqueue or Dequeue
    #[arg(long, value_name = "STAGE", alias = "transform-on")]
    on: Option<Stage>,
    #[command(flatten)]
    fields: FieldArgs,
}

#[derive(Args)]
struct FieldArgs {
    /// The value chain whose messages it sees [for a new rule: 1]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    value_chain: Option<String>,
    /// Lower runs first, and none last
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    precedence: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
    /// The queues of its ports: "{error: 'inbox/errors'}"
    #[arg(long, value_name = "TEXT")]
    ports: Option<String>,
    /// How long the class may take over one message and all that it is split into, in place of --transform-timeout
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// Match each message that leaves it again, against the later rules. `--rematch=false` stops that
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    rematch: Option<String>,
    /// For people
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    #[command(flatten)]
    check: CheckFlag,
    #[command(flatten)]
    keys: KeyArgs,
}

impl FieldArgs {
    fn save(self, engine: &Engine, current: Option<&Rule>, mut rule: RuleDefinition) -> Result<()> {
        let config = self.config.text()?;
        let given = [
            (Field::ValueChainId, self.value_chain),
            (Field::Precedence, self.precedence),
            (Field::Config, config),
            (Field::Ports, self.ports),
            (Field::Timeout, self.timeout),
            (Field::Rematch, self.rematch),
            (Field::Description, self.description),
        ];
        let given = given.into_iter().filter_map(|(field, text)| Some((field, text?)));
        for (field, text) in given.chain(self.keys.0.into_iter().map(|(key, text)| (Field::Key(key), text))) {
            let text = Some(text.as_str()).filter(|text| !text.is_empty());
            field.set(&mut rule, text).map_err(|why| Problem::new(Exit::Usage, format!("{field} {why}")))?;
        }
        rule_file::doubts(&rule).for_each(report::warning);
        self.check.save(engine, current, rule)
    }
}

impl Add {
    pub fn run(self, engine: &Engine) -> Result<()> {
        let mut rule = RuleDefinition::new(self.class, self.on);
        rule.enabled = !self.disabled;
        self.fields.save(engine, None, rule)
    }
}

impl Edit {
    pub fn run(self, engine: &Engine) -> Result<()> {
        let current = engine.rule(self.id)?;
        let mut rule = current.definition.clone();
        (rule.class, rule.stage) = (self.class.unwrap_or(rule.class), self.on.unwrap_or(rule.stage));
        self.fields.save(engine, Some(&current), rule)
    }
}

//! Runs the cases of one file, on a new database that has their rules.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use message_transform::{DeployOptions, Engine, Envelope, Forwarding, Hop, ImportOptions, OutputMessage, Prediction};
use tempfile::TempDir;

use super::answers::{Answering, Calls};
use super::cases::{Case, CaseFile};
use super::files::{checked, register_types};
use crate::args::globals::Globals;
use crate::deployment::{self, DeploymentFiles};
use crate::diff::Change;
use crate::print::report::{Exit, Problem};
use crate::resource_files;
use crate::rule_file::{Reading, RuleFile};
use crate::settings::Settings;

/// 2025-01-01T00:00:00Z.
const DEFAULT_NOW: DateTime<Utc> = DateTime::from_timestamp_nanos(1_735_689_600_000_000_000);

pub struct CaseRunner<'a> {
    file: &'a CaseFile,
    folder: &'a Path,
    max_payload: usize,
    is_live: bool,
    has_rule_file: bool,
    answering: Answering,
    forwards: Option<Arc<dyn Forwarding>>,
    engine: Engine,
    _scratch: TempDir,
}

impl<'a> CaseRunner<'a> {
    /// `rules` is a rule file in place of what `file`, at `path`, names.
    pub fn open(
        globals: &Globals,
        file: &'a CaseFile,
        path: &'a Path,
        rules: Option<&Path>,
        reading: &Reading,
        is_live: bool,
    ) -> Result<Self> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let rules = rules.map(Path::to_owned).or_else(|| file.rules.as_ref().map(|rules| folder.join(rules)));
        let settings = globals.settings_using(&[])?;
        let answering = Answering::default();
        let scratch = tempfile::tempdir()?;
        let runner = Self {
            file,
            folder,
            max_payload: globals.max_payload(),
            is_live,
            has_rule_file: rules.is_some(),
            forwards: settings.forwards_or_warn(globals.max_payload()),
            engine: globals.scratch_engine_with(&scratch, |name, service| service.stand_in(answering.service(name)))?,
            answering,
            _scratch: scratch,
        };
        // A class may call a service as it takes its Config.
        runner.start_answering(None);
        match rules {
            Some(rules) => runner.import(&rules, reading),
            None => runner.deploy(&settings),
        }?;
        Ok(runner)
    }

    fn import(&self, path: &Path, reading: &Reading) -> Result<()> {
        let mut file = RuleFile::read(path, reading)?;
        register_types(
            &self.engine,
            &file,
            self.file.types.iter().map(|(name, schema)| (name, self.folder.join(schema))),
        )?;
        for value_chain in file.rules.iter().map(|rule| rule.value_chain).collect::<BTreeSet<_>>() {
            for (name, path) in &self.file.resources {
                resource_files::save(&self.engine, value_chain, name, &self.folder.join(path), self.max_payload)?;
            }
        }
        let outcome = self.engine.import_rules(&file.rules, ImportOptions::default());
        checked(&mut file, path, outcome).map(drop)
    }

    fn deploy(&self, settings: &Settings) -> Result<()> {
        let missing =
            Problem::new(Exit::Usage, "the cases name no rule file, and there is no msgt.toml with a deployment");
        ensure!(
            deployment::is_described(settings),
            missing.help("add `rules = \"rules.csv\"`, or give --rules or --settings")
        );
        let mut files = DeploymentFiles::read(settings, &self.file.variables, self.max_payload)?;
        self.file
            .resources
            .iter()
            .for_each(|(name, path)| files.add_resource(name, &self.folder.join(path), self.max_payload));
        self.file.types.iter().for_each(|(name, schema)| files.add_type(name, &self.folder.join(schema)));
        files.deploy(&self.engine, DeployOptions::default()).map(drop)
    }

    fn start_answering(&self, case: Option<&Case>) {
        let (own, shared) = (case.and_then(|case| case.answers.as_deref()), self.file.answers.as_deref());
        // Cases for a rule file have always called the real services, and still do unless they give answers.
        let is_live = self.is_live || self.has_rule_file && own.is_none() && shared.is_none();
        self.answering.start(is_live, own.unwrap_or_default(), shared.unwrap_or_default());
    }

    /// Gives how the result differs from what the case expects, the result, and the calls.
    pub fn run(&self, case: &Case) -> Result<(Vec<Change>, Prediction, Calls)> {
        self.start_answering(Some(case));
        if let Some(forwards) = self.forwards.clone() {
            self.engine.follow_forwards(Arc::new(CaseForwards { forwards, expected: case.expected_queues() }));
        }
        let now = case.now.or(self.file.now).map_or(DEFAULT_NOW, |now| now.0);
        let got = self.engine.simulate(case.message(self.folder, self.max_payload)?, now)?;
        Ok((case.differences(&got, self.folder, self.max_payload)?, got, self.answering.finish()))
    }
}

/// Follows a message no further than a queue for which the case expects something.
struct CaseForwards {
    forwards: Arc<dyn Forwarding>,
    expected: BTreeSet<String>,
}

impl Forwarding for CaseForwards {
    fn hop(&self, message: &OutputMessage, idempotency_key: &str) -> Hop {
        match self.forwards.hop(message, idempotency_key) {
            Hop::Fail(_) | Hop::Forward(_) if self.expected.contains(&message.envelope.queue) => Hop::Out,
            hop => hop,
        }
    }

    fn origin(&self, envelope: &Envelope) -> Option<i64> {
        self.forwards.origin(envelope)
    }
}

//! Reads the deployment that `msgt.toml` describes, with every mistake in its files.

mod queues;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::Result;
use message_transform::variables::Secrets;
use message_transform::{DeployOptions, Deployment, DeploymentReport, Engine, Error, Rule};
use toml::Value;

use crate::print::output::or_blank;
use crate::print::report::{Exit, Problem};
use crate::rule_file::MOST_LISTED;
use crate::settings::Settings;
use crate::{input, resource_files};

/// A deployment as its files have it. Only [`Self::deploy`] tells whether it is sound.
pub struct DeploymentFiles {
    pub deployment: Deployment,
    /// Keys that are valid, yet probably match no message.
    pub doubts: Vec<String>,
    /// Where each rule is written: the file's place in `files`, and the line.
    places: Vec<(usize, u64)>,
    files: Vec<PathBuf>,
    positions: rules::Positions,
    mistakes: Vec<String>,
}

/// Values that come before those of the environment.
pub type Variables = BTreeMap<String, String>;

/// Expands variables. What is deployed is stored and shown, so their values are not treated as secrets.
struct Expander<'a> {
    folder: &'a Path,
    variables: &'a Variables,
}

impl Expander<'_> {
    fn text(&self, text: &str) -> Result<String, String> {
        Secrets::default().expand_with(text, self.folder, self.variables).map_err(|error| error.to_string())
    }

    fn string(&self, value: &Value) -> Result<String, String> {
        self.text(value.as_str().ok_or("it must be text in quotes")?)
    }

    fn path(&self, value: &Value) -> Result<PathBuf, String> {
        Ok(self.folder.join(self.string(value)?))
    }
}

/// The name under which the settings deploy.
pub fn name(settings: &Settings, variables: &Variables) -> Result<String> {
    let expander = Expander { folder: &settings.folder, variables };
    let name = settings.deployment.as_ref().map_or(Ok("default".to_owned()), |name| expander.string(name));
    Ok(name.map_err(|why| Problem::new(Exit::Failed, format!("`deployment` in the settings: {why}")))?)
}

pub fn is_described(settings: &Settings) -> bool {
    [&settings.rules, &settings.resources, &settings.types, &settings.queues].iter().any(|key| key.is_some())
}

impl DeploymentFiles {
    pub fn read(settings: &Settings, variables: &Variables, max_payload: usize) -> Result<Self> {
        // Run in the wrong folder, an empty deployment would remove everything.
        if !is_described(settings) {
            let text = "there is no msgt.toml with `rules`, `resources`, `types` or `[[queues]]`";
            return Err(Problem::new(Exit::Usage, text)
                .help("`--settings` names one, and `msgt init` writes one")
                .into());
        }
        let expander = Expander { folder: &settings.folder, variables };
        let mut files = Self {
            deployment: Deployment::new(name(settings, variables)?),
            doubts: Vec::new(),
            places: Vec::new(),
            files: Vec::new(),
            positions: Default::default(),
            mistakes: Vec::new(),
        };
        settings.rules.iter().for_each(|rules| files.read_rules(rules, &expander));
        settings.queues.iter().for_each(|queues| files.read_queues(queues, &expander));
        settings.types.iter().for_each(|types| files.read_types(types, &expander));
        match settings.resources.as_ref().map(|folder| expander.path(folder)) {
            Some(Ok(folder)) if folder.is_dir() => files.add_resource("", &folder, max_payload),
            Some(Ok(other)) => files.mistake(
                "`resources` in the settings",
                format_args!("{} is no folder; git keeps no empty one", other.display()),
            ),
            Some(Err(why)) => files.mistake("`resources` in the settings", why),
            None => {}
        }
        for name in settings.initial_resources.iter().flat_map(one_or_many) {
            const PLACE: &str = "`initial_resources` in the settings";
            match expander.string(name) {
                Ok(name) if files.deployment.resources.keys().any(|(_, known)| *known == name) => {
                    files.deployment.initial_resources.insert(name);
                }
                Ok(name) => files.mistake(PLACE, format_args!("the folder of resources has no file `{name}`")),
                Err(why) => files.mistake(PLACE, why),
            }
        }
        Ok(files)
    }

    pub fn add_resource(&mut self, name: &str, path: &Path, max_payload: usize) {
        match resource_files::read(name, path, max_payload) {
            Ok(files) => {
                for value_chain in self.value_chains() {
                    let own = files.iter().map(|(name, content)| ((value_chain, name.clone()), content.clone()));
                    self.deployment.resources.extend(own);
                }
            }
            Err(error) => self.mistake("the resources", format_args!("{error:#}")),
        }
    }

    fn read_types(&mut self, types: &Value, expander: &Expander) {
        let Some(types) = types.as_table() else {
            return self.mistake("`types` in the settings", r#"it must look like { Order = "order.schema.json" }"#);
        };
        for (name, file) in types {
            match expander.path(file) {
                Ok(file) => self.add_type(name, &file),
                Err(why) => self.mistake(format_args!("`types.{name}` in the settings"), why),
            }
        }
    }

    pub fn add_type(&mut self, name: &str, file: &Path) {
        match input::text_file(file) {
            Ok(schema) => {
                let types = self.value_chains().into_iter().map(|id| ((id, name.to_owned()), schema.clone()));
                self.deployment.types.extend(types);
            }
            Err(error) => self.mistake(format_args!("the type `{name}`"), format_args!("{error:#}")),
        }
    }

    /// Those that get the types and resources.
    fn value_chains(&self) -> BTreeSet<i64> {
        let Deployment { rules, queues, .. } = &self.deployment;
        let named = rules.iter().map(|rule| rule.value_chain).chain(queues.keys().map(|queue| queue.value_chain));
        Some(named.collect::<BTreeSet<_>>()).filter(|named| !named.is_empty()).unwrap_or([1].into())
    }

    fn mistake(&mut self, place: impl Display, why: impl Display) {
        self.mistakes.push(format!("{place}: {why}"));
    }

    fn place(&self, position: usize) -> String {
        let (file, line) = self.places[position];
        format!("{}, line {line}", self.files[file].display())
    }

    /// Where a rule is written, if it is one of the deployment's.
    pub fn place_of(&self, rule: &Rule) -> Option<String> {
        self.positions.get(&rules::key(&rule.definition)).map(|position| self.place(*position))
    }

    /// Deploys, or else gives every mistake. What is sound in bad files is still checked, so that one run shows all.
    pub fn try_deploy(
        &self,
        engine: &Engine,
        mut options: DeployOptions,
    ) -> Result<Result<DeploymentReport, Vec<String>>> {
        options.dry_run |= !self.mistakes.is_empty();
        let refusals = match engine.deploy(&self.deployment, options) {
            Ok(report) if self.mistakes.is_empty() => return Ok(Ok(report)),
            Ok(_) => Vec::new(),
            Err(Error::DeploymentRefused(refusals)) => refusals,
            Err(error) => return Err(error.into()),
        };
        let located = |(position, why): (Option<usize>, String)| {
            format!("{}{why}", or_blank(position.map(|position| self.place(position) + ": ")))
        };
        Ok(Err(self.mistakes.iter().cloned().chain(refusals.into_iter().map(located)).collect()))
    }

    /// The same, with the mistakes as one error.
    pub fn deploy(&self, engine: &Engine, options: DeployOptions) -> Result<DeploymentReport> {
        Ok(self.try_deploy(engine, options)?.map_err(|mistakes| refusal(&mistakes))?)
    }
}

pub fn refusal(mistakes: &[String]) -> Problem {
    let text = match mistakes {
        [only] => only.clone(),
        several => {
            let listed = several[..several.len().min(MOST_LISTED)].join("\n");
            let more = (several.len() > MOST_LISTED).then(|| format!("\nand {} more", several.len() - MOST_LISTED));
            format!("there are {} mistakes:\n{listed}{}", several.len(), or_blank(more))
        }
    };
    Problem::new(Exit::Failed, text).help("nothing was changed")
}

/// The elements of a list, or a single value.
fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

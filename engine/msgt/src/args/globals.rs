//! The flags that every command takes, and the engine or harness that they describe.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command};
use message_transform::testing::Harness;
use message_transform::{Engine, EngineBuilder, Isolation, Service};

use crate::args::values;
use crate::settings::Settings;

#[derive(Args)]
#[command(next_help_heading = "Global options", next_display_order = 900)]
pub struct Globals {
    /// The database [default: ./msgt.db]
    #[arg(long, global = true, env = "MSGT_DB", hide_env_values = true, value_name = "PATH|URL")]
    db: Option<String>,
    /// A folder of transform libraries. Repeat the flag, or separate folders with colons
    #[arg(long, global = true, env = "MSGT_PLUGINS", hide_env_values = true, value_name = "DIR")]
    #[arg(value_parser = clap::builder::OsStringValueParser::new())]
    plugins: Vec<std::ffi::OsString>,
    /// The settings file [default: ./msgt.toml, if there is one]
    #[arg(long, global = true, env = "MSGT_SETTINGS", hide_env_values = true, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// The largest payload
    #[arg(long, global = true, env = "MSGT_MAX_PAYLOAD", value_name = "SIZE")]
    #[arg(default_value = "256MiB", value_parser = values::size)]
    max_payload: u64,
    /// The deepest nesting of a document
    #[arg(long, global = true, env = "MSGT_MAX_DEPTH", value_name = "N", default_value = "256")]
    max_depth: usize,
    /// Run libraries in this process: no deadline or memory cap applies, and a crash ends the command
    #[arg(long, global = true)]
    in_process: bool,
    /// How long a rule without a Timeout of its own may take over one message, with all that it is split into [default: 30s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = values::duration)]
    transform_timeout: Option<Duration>,
    /// The memory at which a worker process is stopped [default: 2GiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = values::size)]
    worker_memory: Option<u64>,
    /// Do not wait for the disk: a power cut may lose the last messages, though a crash cannot
    #[arg(long, global = true)]
    fast_commits: bool,
    /// Also print what classes log as information. Twice: the engine's debugging output
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    /// Print no notes, warnings from the log or progress
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
}

const PLUGINS: &str = "plugins";
/// Even a class whose memory grew with the square of its input could not use up the main process's on this much.
const ISOLATE_ABOVE: usize = 64 << 10;

/// Gives each level of the command a `--plugins` of its own. Of a global flag, clap keeps only one level's values.
pub fn plugins_at_each_level(command: Command) -> Command {
    fn spread(command: Command, flag: &Arg) -> Command {
        command.mut_subcommands(|inner| spread(inner.arg(flag), flag))
    }
    let command = command.mut_arg(PLUGINS, |flag| flag.global(false));
    let flag = command.get_arguments().find(|flag| flag.get_id() == PLUGINS).expect("it was just changed").clone();
    spread(command, &flag)
}

impl Globals {
    /// Takes the folders of every level of [`plugins_at_each_level`], in place of the variable's.
    pub fn gather_plugins(&mut self, matches: &ArgMatches) {
        let levels = std::iter::successors(Some(matches), |level| level.subcommand().map(|(_, inner)| inner));
        let typed = levels.filter(|level| level.value_source(PLUGINS) == Some(ValueSource::CommandLine));
        let folders: Vec<_> = typed.filter_map(|level| level.get_many(PLUGINS)).flatten().cloned().collect();
        if !folders.is_empty() {
            self.plugins = folders;
        }
    }

    pub fn max_payload(&self) -> usize {
        self.max_payload.try_into().unwrap_or(usize::MAX)
    }

    /// The settings file, with what the flags say in place of what it says.
    pub fn settings(&self) -> Result<Settings> {
        self.settings_using(&["db", "plugins"])
    }

    /// The same, for a command that uses these keys of the file. See [`Settings::read`].
    pub fn settings_using(&self, keys: &[&str]) -> Result<Settings> {
        let db = self.db.clone().filter(|db| !db.is_empty());
        let folders = self.plugins.iter().flat_map(std::env::split_paths);
        let folders: Vec<PathBuf> = folders.filter(|folder| !folder.as_os_str().is_empty()).collect();
        let is_overridden = |key: &str| key == "db" && db.is_some() || key == "plugins" && !folders.is_empty();
        let used: Vec<&str> = keys.iter().copied().filter(|key| !is_overridden(key)).collect();
        let mut settings = Settings::read(self.settings.as_deref(), &used)?;
        settings.db = db.or(settings.db);
        if !folders.is_empty() {
            settings.plugins = folders;
        }
        Ok(settings)
    }

    fn isolation(&self) -> Option<Isolation> {
        if self.in_process {
            if self.transform_timeout.is_some() || self.worker_memory.is_some() {
                crate::print::report::warning("no deadline or memory cap applies with --in-process");
            }
            return None;
        }
        let isolation =
            self.transform_timeout.into_iter().fold(Isolation::new().isolate_above(ISOLATE_ABOVE), Isolation::timeout);
        Some(self.worker_memory.into_iter().fold(isolation, Isolation::max_memory))
    }

    /// The engine that the flags and the settings describe, not yet open.
    pub fn builder(&self) -> Result<EngineBuilder> {
        self.builder_for(self.settings()?)
    }

    /// The same engine on a new database in `folder`, for rules that are not to be saved.
    pub fn scratch_engine(&self, folder: &tempfile::TempDir) -> Result<Engine> {
        self.scratch_engine_with(folder, |_, service| service)
    }

    /// The same, with each service as `replace` makes it of its name and itself.
    pub fn scratch_engine_with(
        &self,
        folder: &tempfile::TempDir,
        replace: impl Fn(&str, Service) -> Service,
    ) -> Result<Engine> {
        let mut settings = self.settings_using(&["plugins"])?;
        settings.db = Some(folder.path().join("msgt.db").to_string_lossy().into_owned());
        settings.services.iter_mut().for_each(|it| it.service = replace(&it.name, it.service.clone()));
        Ok(self.builder_for(settings)?.fast_commits().open()?)
    }

    fn builder_for(&self, Settings { db, plugins, services, .. }: Settings) -> Result<EngineBuilder> {
        let mut builder =
            Engine::builder(db.as_deref().unwrap_or("msgt.db")).link(message_transform_standard::library());
        builder = builder.max_payload(self.max_payload()).max_depth(self.max_depth);
        builder = plugins.into_iter().fold(builder, EngineBuilder::plugins);
        for declared in services {
            builder = builder.service(declared.value_chain, declared.name, declared.service);
        }
        builder = self.isolation().into_iter().fold(builder, EngineBuilder::isolation);
        Ok(if self.fast_commits { builder.fast_commits() } else { builder })
    }

    /// Opens the database, and creates it if need be.
    pub fn engine(&self) -> Result<Engine> {
        let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        Ok(self.builder()?.open()?.acting_as(&user.map_or("a command".to_owned(), |user| format!("user {user}"))))
    }

    /// Runs classes with no database, on the real clock, with the services of one value chain.
    pub fn harness(&self, value_chain: i64) -> Result<Harness> {
        let settings = self.settings_using(&["plugins"])?;
        let mut harness = Harness::new().link(message_transform_standard::library()).at(chrono::Utc::now());
        harness = harness.max_payload(self.max_payload()).max_depth(self.max_depth);
        harness = settings.plugins.into_iter().fold(harness, Harness::plugins);
        for declared in settings.services.into_iter().filter(|declared| declared.value_chain == value_chain) {
            harness = harness.service(&declared.name, declared.service);
        }
        Ok(self.isolation().into_iter().fold(harness, Harness::isolation))
    }
}

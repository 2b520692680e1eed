//! The flags that give a class its Config.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::input;

#[derive(Args)]
pub struct ConfigArgs {
    /// The class's Config
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    config: Option<String>,
    /// Read the Config from a file
    #[arg(long, value_name = "FILE", conflicts_with = "config")]
    config_file: Option<PathBuf>,
}

impl ConfigArgs {
    /// The Config, if either flag was given.
    pub fn text(&self) -> Result<Option<String>> {
        Ok(self.config_file.as_deref().map(input::text_file).transpose()?.or_else(|| self.config.clone()))
    }
}

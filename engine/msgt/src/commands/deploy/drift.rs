//! How the database differs from the deployment in the settings, for `msgt doctor`.

use anyhow::Result;
use message_transform::{DeployOptions, Engine};

use super::changes::Summary;
use crate::deployment::{DeploymentFiles, Variables};
use crate::settings::Settings;

pub fn drift(engine: &Engine, settings: &Settings, max_payload: usize) -> Result<Vec<String>> {
    let mut options = DeployOptions::default();
    options.dry_run = true;
    // Whether the saved rules can run is another check.
    options.unchecked = true;
    let report = match DeploymentFiles::read(settings, &Variables::new(), max_payload)?.try_deploy(engine, options)? {
        Ok(report) => report,
        Err(mistakes) => return Ok(mistakes),
    };
    let differing = report.changes.iter().filter_map(Summary::of).map(|summary| {
        let state = match summary.action {
            "added" => "not deployed",
            "removed" => "deployed, but no longer in the files",
            _ => "not as in the files",
        };
        format!("{state}: {}; see `msgt deploy --dry-run`", summary.subject())
    });
    let unmanaged = report.unmanaged.iter().map(|rule| {
        let (id, class) = (rule.id, &rule.definition.class);
        format!("in no deployment: rule {id} ({class}); add it to the files, or `msgt rules remove {id}`")
    });
    Ok(differing.chain(unmanaged).collect())
}

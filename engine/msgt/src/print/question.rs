//! Asks before something that is hard to undo.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

use super::report::{Exit, Problem};

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Fails unless the user agrees. `action` reads like `purge 3 messages`.
pub fn confirm(action: &str) -> Result<()> {
    let refusal = Problem::new(Exit::Usage, format!("this would {action}, and there is no terminal to ask on"));
    ensure!(can_ask(), refusal.help("add --yes to go ahead"));
    eprint!("This will {action}. Go ahead? [y/N] ");
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_else(|| {
        eprintln!();
        String::new()
    });
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}

//! `msgt tokens`.

use anyhow::Result;
use clap::{Args, Subcommand};
use message_transform::{AccessToken, Grant, Role};

use crate::args::globals::Globals;
use crate::json;
use crate::print::output::{self, JsonFlag, or_blank, printable, time};
use crate::print::report::{self, Exit};

/// Make, list and revoke the access tokens of the HTTP API
#[derive(Subcommand)]
pub enum Tokens {
    Create(Create),
    /// List the tokens, revoked ones included
    List(JsonFlag),
    /// Stop a token from working, within a second on running servers
    Revoke(Name),
}

#[derive(Args)]
pub struct Name {
    /// What people call the token
    name: String,
    /// The only value chain that it reaches
    #[arg(long, value_name = "ID", default_value = "1", allow_negative_numbers = true)]
    value_chain: i64,
}

/// Make a token and print it, this once. From the first token on, the server wants one of every caller
#[derive(Args)]
#[command(after_help = "Examples:
  msgt tokens create operations --role admin
  msgt tokens create acme --role produce --sender acme --queue inbox/Orders")]
pub struct Create {
    #[command(flatten)]
    token: Name,
    /// produce, consume, monitor (queues' figures only) or admin
    #[arg(long)]
    role: Role,
    /// The sender of all that it enqueues
    #[arg(long)]
    sender: Option<String>,
    /// A queue that it reaches, which may be repeated [default: all]
    #[arg(long = "queue", value_name = "QUEUE")]
    queues: Vec<String>,
}

impl Tokens {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let engine = globals.engine()?;
        match self {
            Tokens::Create(Create { token, role, sender, queues }) => {
                let mut grant = Grant::new(token.value_chain, role);
                (grant.sender, grant.queues) = (sender, queues);
                output::line(engine.create_access_token(&token.name, &grant)?)?;
                report::note("keep it now: only its hash is stored");
            }
            Tokens::List(form) if form.json => {
                output::json_lines(engine.access_tokens()?.iter().map(json::access_token))?
            }
            Tokens::List(_) => {
                let header = ["NAME", "VALUE CHAIN", "ROLE", "SENDER", "QUEUES", "CREATED", "REVOKED"];
                output::table(&header, engine.access_tokens()?.into_iter().map(row))?;
            }
            Tokens::Revoke(Name { name, value_chain }) => {
                engine.revoke_access_token(value_chain, &name)?;
                output::line(format_args!("revoked {}", printable(&name)))?;
            }
        }
        Ok(Exit::Done)
    }
}

fn row(AccessToken { name, grant, created_at, revoked_at, .. }: AccessToken) -> Vec<String> {
    let (sender, queues, revoked) = (or_blank(grant.sender), grant.queues.join(", "), or_blank(revoked_at.map(time)));
    vec![name, grant.value_chain.to_string(), grant.role.to_string(), sender, queues, time(created_at), revoked]
}

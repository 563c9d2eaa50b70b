//! The command line. Every command but `serve` and `copy-to-postgres` is a client of the SDK.

/// The end of a command's help.
macro_rules! examples {
    ($($line:literal),+) => { concat!("Examples:", $("\n  ", $line),+) };
}

mod backup;
mod copy;
mod dead_letter;
mod event;
mod forward;
mod output;
mod send;
mod serve;
mod subscription;
mod tail;
mod terminal;
mod token;

use std::io;
use std::path::Path;

use clap::{Args, CommandFactory, Parser, Subcommand};
use hookbridge_sdk::wire::Problem;
use hookbridge_sdk::{Bridge, ErrorKind, Secret};
use tokio_util::sync::CancellationToken;

use crate::settings;

/// Verifies, stores and orders webhooks for listeners that connect out to it
#[derive(Debug, Parser)]
#[command(
    name = "hookbridge",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  hookbridge serve &
  export BRIDGE_TOKEN=$(cat hookbridge-data/admin-token)
  hookbridge terminal create github --adapter github
  echo '{\"action\":\"opened\"}' | hookbridge send github - --event issues
  hookbridge tail github --from earliest"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the server
    #[command(after_help = serve::EXAMPLES)]
    Serve(serve::Serve),
    /// Manage terminals: one for each sender of webhooks
    #[command(after_help = terminal::EXAMPLES)]
    Terminal(Group<terminal::Command>),
    /// Manage reader tokens
    #[command(after_help = token::EXAMPLES)]
    Token(Group<token::Command>),
    /// Manage subscriptions: named positions that the bridge keeps
    #[command(after_help = subscription::EXAMPLES)]
    Subscription(Group<subscription::Command>),
    /// Print a terminal's events as they arrive
    #[command(after_help = tail::EXAMPLES)]
    Tail(Client<tail::Tail>),
    /// Read or erase one delivery
    #[command(after_help = event::EXAMPLES)]
    Event(Group<event::Command>),
    /// Post each delivery to a local service, with the sender's own headers
    #[command(after_help = forward::EXAMPLES)]
    Forward(Client<forward::Forward>),
    /// Sign and post a test delivery
    #[command(after_help = send::EXAMPLES)]
    Send(Client<send::Send>),
    /// Save a consistent copy of the running bridge's database
    #[command(after_help = backup::EXAMPLES)]
    Backup(Client<backup::Backup>),
    /// List and retry deliveries that never left the outage inbox
    #[command(after_help = dead_letter::EXAMPLES)]
    DeadLetter(Group<dead_letter::Command>),
    /// Copy a stopped SQLite bridge into PostgreSQL, so that its listeners carry on
    #[command(after_help = copy::EXAMPLES)]
    CopyToPostgres(copy::CopyToPostgres),
    /// Print a completion script for a shell
    #[command(after_help = examples!("hookbridge completions bash > /etc/bash_completion.d/hookbridge"))]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// A command that talks to a bridge.
#[derive(Debug, Args)]
struct Client<A: Args> {
    #[command(flatten)]
    args: A,
    #[command(flatten)]
    connection: Connection,
}

/// Several such commands under one noun.
#[derive(Debug, Args)]
struct Group<C: Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Connection")]
struct Connection {
    /// The bridge's address
    #[arg(
        long,
        global = true,
        env = "BRIDGE_URL",
        hide_env_values = true,
        default_value = "http://127.0.0.1:8787"
    )]
    url: String,
    /// The admin token or a reader token
    #[arg(long, global = true, env = "BRIDGE_TOKEN", hide_env_values = true, value_parser = settings::secret)]
    token: Option<Secret>,
    /// More certificate authorities to trust, as PEM
    #[arg(long, global = true, env = "BRIDGE_CA_FILE", value_name = "FILE")]
    ca_file: Option<String>,
}

impl Connection {
    fn ca_file(&self) -> &Path {
        Path::new(self.ca_file.as_deref().unwrap_or_default())
    }

    fn bridge(&self) -> anyhow::Result<Bridge> {
        let token = self.token.clone().filter(|token| !token.expose().is_empty()).ok_or_else(|| {
            Problem::invalid(
                "BRIDGE_TOKEN is not set; the admin token is in the file admin-token in the data folder",
            )
        })?;
        Bridge::builder(&self.url, token).ca_file(self.ca_file()).build().map_err(|error| {
            anyhow::Error::new(error).context("check BRIDGE_URL, BRIDGE_TOKEN and BRIDGE_CA_FILE")
        })
    }
}

impl Cli {
    /// Whether the log is a server's.
    pub fn is_server(&self) -> bool {
        matches!(self.command, Command::Serve(_))
    }

    /// Whether the command has work to finish when it is told to stop.
    pub fn runs_until_stopped(&self) -> bool {
        matches!(self.command, Command::Serve(_) | Command::Tail(_) | Command::Forward(_))
    }

    /// Runs the command. One that runs until stopped returns soon after `shutdown` is cancelled.
    pub async fn run(self, shutdown: CancellationToken) -> anyhow::Result<()> {
        match self.command {
            Command::Serve(serve) => serve.run(shutdown).await,
            Command::Terminal(group) => group.command.run(&group.connection.bridge()?).await,
            Command::Token(group) => group.command.run(&group.connection.bridge()?).await,
            Command::Subscription(group) => group.command.run(&group.connection.bridge()?).await,
            Command::Event(group) => group.command.run(&group.connection.bridge()?).await,
            Command::Tail(client) => client.args.run(&client.connection.bridge()?, &shutdown).await,
            Command::Forward(client) => client.args.run(&client.connection, &shutdown).await,
            Command::Send(client) => client.args.run(&client.connection.bridge()?).await,
            Command::Backup(client) => client.args.run(&client.connection.bridge()?).await,
            Command::DeadLetter(group) => group.command.run(&group.connection.bridge()?).await,
            Command::CopyToPostgres(copy) => copy.run().await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "hookbridge", &mut script);
                output::bytes(&script)
            }
        }
    }
}

/// 2 for bad usage or settings, and otherwise 1. It is 0 when the reader of our output has left, as
/// `head` does.
pub fn exit_code(error: &anyhow::Error) -> u8 {
    let from_bridge = error.downcast_ref::<hookbridge_sdk::Error>().map(hookbridge_sdk::Error::kind);
    if from_bridge.or(error.downcast_ref::<Problem>().map(|problem| problem.code)) == Some(ErrorKind::Invalid)
    {
        return 2;
    }
    u8::from(error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe))
}

//! What a server is started with. The same structs are `serve`'s flags.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser};
use hookbridge_sdk::Secret;
use jiff::{Span, SpanRelativeTo};

/// A server's settings.
#[derive(Clone, Debug, Args)]
#[non_exhaustive]
pub struct Settings {
    /// Folder for the database and the admin token
    #[arg(long, env = "BRIDGE_DATA", value_name = "DIR", default_value = "hookbridge-data", value_parser = folder)]
    pub data: PathBuf,

    /// The admin token [default: made at first start and kept in DIR/admin-token]
    #[arg(long, env = "BRIDGE_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true, value_parser = secret)]
    pub admin_token: Option<Secret>,

    /// Keep everything in PostgreSQL, which several replicas can share [default: SQLite in DIR]
    #[arg(long, env = "BRIDGE_DATABASE_URL", value_name = "URL", hide_env_values = true, value_parser = secret)]
    pub database_url: Option<Secret>,

    /// Keep bodies, and deliveries while the database is down, in s3://bucket/prefix; reads AWS_*
    #[arg(long, env = "BRIDGE_OBJECT_STORE_URL", value_name = "URL", hide_env_values = true)]
    pub object_store_url: Option<String>,

    #[command(flatten)]
    pub limits: Limits,
}

impl Settings {
    /// The defaults, with this data folder. The environment is not read.
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            data: data.into(),
            admin_token: None,
            database_url: None,
            object_store_url: None,
            limits: Limits::default(),
        }
    }

    /// Uses this admin token rather than making one.
    pub fn with_admin_token(self, token: impl Into<Secret>) -> Self {
        Self { admin_token: Some(token.into()), ..self }
    }
}

/// What one stranger, or all of them together, may cost the server.
#[derive(Clone, Debug, Parser)]
#[command(next_help_heading = "Limits")]
#[non_exhaustive]
pub struct Limits {
    /// Open connections, readers' sockets included
    #[arg(long, env = "BRIDGE_MAX_CONNECTIONS", value_name = "N", default_value_t = 4096)]
    #[arg(value_parser = within(1..=1_000_000))]
    pub max_connections: u32,

    /// Time for a new connection to send its request's headers
    #[arg(long, env = "BRIDGE_HEADER_TIMEOUT", value_name = "TIME", default_value = "10s", value_parser = timeout)]
    pub header_timeout: Duration,

    /// Time for a request's body to arrive
    #[arg(long, env = "BRIDGE_BODY_TIMEOUT", value_name = "TIME", default_value = "60s", value_parser = timeout)]
    pub body_timeout: Duration,

    /// Time that a connection may rest between requests, or leave an answer unread
    #[arg(long, env = "BRIDGE_IDLE_TIMEOUT", value_name = "TIME", default_value = "75s", value_parser = timeout)]
    pub idle_timeout: Duration,

    /// Disk space for deliveries that are still arriving, in MiB
    #[arg(long, env = "BRIDGE_MAX_SPOOL_MIB", value_name = "N", default_value_t = 4096)]
    #[arg(value_parser = within(0..=u32::MAX))]
    pub max_spool_mib: u32,

    /// Attempts to move a delivery from the inbox to the database before it becomes a dead letter
    #[arg(long, env = "BRIDGE_INBOX_ATTEMPTS", value_name = "N", default_value_t = 100)]
    #[arg(value_parser = within(1..=u32::MAX))]
    pub inbox_attempts: u32,
}

impl Default for Limits {
    /// The flags' defaults, so that each is written once.
    fn default() -> Self {
        use clap::{CommandFactory, FromArgMatches};
        let flags = Self::command().mut_args(|flag| flag.env(None)).get_matches_from(["limits"]);
        Self::from_arg_matches(&flags).expect("every limit has a default")
    }
}

pub(crate) fn secret(text: &str) -> Result<Secret, !> {
    Ok(text.trim().into())
}

/// Trimmed, since the line end of an environment file would name another, empty folder.
pub(crate) fn folder(text: &str) -> Result<PathBuf, &'static str> {
    Some(text.trim()).filter(|path| !path.is_empty()).map(PathBuf::from).ok_or("must not be blank")
}

fn within(range: RangeInclusive<u32>) -> impl Fn(&str) -> Result<u32, String> + Clone {
    move |text| {
        let number = text.trim().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
    }
}

/// Parses `200ms`, `7d` or `0`.
pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let parse = |text: &str| {
        let span: Span = text.parse().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    match text.trim() {
        "0" => Ok(Duration::ZERO),
        text => parse(&text.to_ascii_lowercase()).ok_or("expected a duration such as 200ms, 30s, 12h or 7d"),
    }
}

pub(crate) fn timeout(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|time| !time.is_zero()).ok_or("must be more than 0")
}

//! `github-sync explain`

use std::io;

use super::Outcome;
use super::look::{self, NotSynced};
use super::output::{print, print_table};
use crate::api::Failure;
use crate::engine::{Engine, Forecast, Pauses, Target};
use crate::model::{Both, End, Fields, Issue, Link, Reference, Single, Standing};
use crate::plan::Step;
use crate::settings::Settings;
use crate::store::{self, Db};

pub const EXAMPLES: &str = examples!(
    "github-sync explain acme/widget#12",
    "github-sync explain WID-7",
    "github-sync explain https://github.com/acme/widget/issues/12"
);

const MOST_ACTIONS: u32 = 10;
const WIDEST_VALUE: usize = 60;

#[derive(clap::Args)]
pub struct Explain {
    /// The issue: owner/repo#12, KEY-7, gitea:owner/repo#12, or its URL
    #[arg(value_name = "REF")]
    reference: Reference,
}

impl Explain {
    pub async fn run(self, settings: Settings) -> anyhow::Result<Outcome> {
        let engine = look::open(settings)?;
        let target = match look::find(&engine, &self.reference).await {
            Err(outside) if outside.is::<NotSynced>() => return Ok(print(outside).map(|()| Outcome::Done)?),
            target => target?,
        };
        let record = engine.store.read(|db| Record::read(db, &engine, &target))?;
        let forecast = engine.forecast(target.key.clone(), target.repo).await;

        print(&record.headline)?;
        let key = |end| record.link.as_ref().map_or(target.key.clone(), |link| link.key(end));
        let issues = Both::from_fn(|end| {
            let key = Some(key(end)).filter(|key| key.end == end)?;
            forecast.as_ref().ok()?.facts.issues.get(&key)?.issue()
        });
        print_values(issues, record.link.as_ref())?;
        section("Staying on its own side", &record.kept)?;
        section("Recent actions", &record.actions)?;
        section("In the way", &record.obstacles)?;
        section("Next reconcile", &next_steps(&forecast))?;
        Ok(if forecast.is_ok_and(|forecast| forecast.end.is_ok()) {
            Outcome::Done
        } else {
            Outcome::WorkLeft
        })
    }
}

/// What the state file has on an issue, in words.
struct Record {
    link: Option<Link>,
    headline: String,
    kept: Vec<String>,
    actions: Vec<String>,
    obstacles: Vec<String>,
}

impl Record {
    fn read(db: &Db<'_>, engine: &Engine, target: &Target) -> store::Result<Self> {
        let (link, name) = (db.link(&target.key)?, &target.name);
        let (mut kept, mut obstacles, mut keys) = (Vec::new(), Vec::new(), vec![target.key.clone()]);
        let headline = match (&link, db.single(&target.key)?) {
            (Some(link), _) => {
                keys = vec![link.key(End::Tracker), link.key(End::GitHub)];
                for end in End::BOTH {
                    let fields = link.members[end].kept.iter();
                    kept.extend(fields.map(|(field, it)| format!("the {field} on {end}: {}", it.reason)));
                }
                let comments = db.kept_comments(link)?.into_iter();
                kept.extend(comments.map(|(end, id, reason)| format!("comment {id} on {end}: {reason}")));
                let (original, copy) = (&link.members[link.origin], &link.members[link.origin.other()]);
                format!("{} is linked to {}, and was opened first", original.name, copy.name)
            }
            (None, Some(Single { standing, .. })) => {
                let awaits_backfill = matches!(standing, Standing::Older | Standing::Withheld(_));
                if awaits_backfill {
                    let flag = if target.key.end == End::Tracker { " --to-github" } else { "" };
                    obstacles.push(format!("it waits for `github-sync backfill{flag}`"));
                }
                format!("{name} is not linked: {standing}")
            }
            (None, None) => format!("{name} is not linked"),
        };

        for key in &keys {
            obstacles.extend(db.why_parked(key)?.map(|why| format!("it is parked: {why}")));
        }
        obstacles.dedup();
        obstacles.extend(
            Pauses::stored(db)?.of(target.repo).map(|why| format!("its repository is paused: {why}")),
        );
        if let Some(repo) = engine.catalog().repos.get(&target.repo) {
            obstacles.extend(repo.problem.iter().map(|problem| format!("{}: {problem}", repo.name)));
            if !repo.surveyed {
                obstacles.push(format!("the first listing of {} has not ended", repo.name));
            }
        }
        let actions = db.actions(&keys[0].id, MOST_ACTIONS)?.into_iter().rev();
        let actions = actions.map(|(at, what)| format!("{at:.0}  {what}")).collect();
        Ok(Self { link, headline, kept, actions, obstacles })
    }
}

fn values(fields: &Fields) -> [(&'static str, String); 5] {
    let labels: Vec<&str> = fields.labels.iter().map(|label| label.name.as_str()).collect();
    [
        ("title", format!("{:?}", fields.title)),
        ("body", format!("{:?}", fields.body)),
        ("state", fields.state.to_string()),
        ("labels", format!("{labels:?}")),
        ("assignees", format!("{:?}", Vec::from_iter(&fields.assignees))),
    ]
}

fn shorten(value: &str) -> String {
    match value.char_indices().nth(WIDEST_VALUE) {
        Some((cut, _)) => format!("{}… ({} more)", &value[..cut], value[cut..].chars().count()),
        None => value.into(),
    }
}

/// Each side's values as just read, beside its snapshot.
fn print_values(issues: Both<Option<&Issue>>, link: Option<&Link>) -> io::Result<()> {
    for end in End::BOTH {
        let member = link.map(|link| &link.members[end]);
        let Some(url) = issues[end].map(|issue| &issue.url).or(member.map(|member| &member.url)) else {
            continue;
        };
        let (now, snapshot) =
            (issues[end].map(|it| values(&it.fields)), member.map(|it| values(&it.snapshot)));
        let rows = values(&Fields::default()).into_iter().enumerate().map(|(row, (field, _))| {
            let [now, snapshot] =
                [&now, &snapshot].map(|values| values.as_ref().map(|values| &values[row].1));
            let snapshot = match snapshot {
                Some(_) if snapshot == now => "the same".into(),
                _ => snapshot.map_or("none".into(), |value| shorten(value)),
            };
            [format!("  {field}"), now.map_or("unread".into(), |value| shorten(value)), snapshot]
        });
        print("")?;
        print(format_args!("On {end}: {url}"))?;
        print_table([["", "NOW", "SNAPSHOT"].map(String::from)].into_iter().chain(rows))?;
    }
    Ok(())
}

fn next_steps(forecast: &Result<Forecast, Failure>) -> Vec<String> {
    let writes = forecast.iter().flat_map(|forecast| &forecast.writes);
    let mut steps: Vec<String> = writes.map(|write| format!("on {}: {}", write.to, write.what)).collect();
    steps.extend(match forecast.as_ref().and_then(|forecast| forecast.end.as_ref()) {
        Err(failure) => Some(format!("it would fail: {failure}")),
        Ok(Step::Wait { until, why }) => Some(format!("wait until {until:.0}: {why}")),
        Ok(Step::Park(why)) => Some(format!("park it: {why}")),
        Ok(Step::Pause(_, why)) => Some(format!("pause the repository: {why}")),
        Ok(Step::Settled(Some(why))) => Some(format!("leave it alone: {why}")),
        Ok(_) => steps.is_empty().then(|| "nothing to write".into()),
    });
    steps
}

fn section(heading: &str, lines: &[String]) -> io::Result<()> {
    if !lines.is_empty() {
        print("")?;
        print(format_args!("{heading}:"))?;
    }
    lines.iter().try_for_each(|line| print(format_args!("  {line}")))
}

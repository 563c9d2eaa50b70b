//! Listing and searching issues, with keyset paging.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::gateway::page;
use super::model::{Actor, Issue, Level, State, serial, type_id};
use super::problem::{body, flag, invalid, limit, problem};
use crate::Call;
use crate::exchange::Outcome;

/// The orders that the stand-in can list in.
const SORTS: [&str; 6] = ["updatedAt", "-updatedAt", "createdAt", "-createdAt", "key", "-key"];
const EVERY_PROJECT: u64 = 0;

/// Project, place in [`SORTS`], sort key, issue. So ties go by id, ascending.
type Entry = (u64, usize, i64, u64);

#[derive(Clone, Default)]
pub(super) struct Index(BTreeSet<Entry>);

impl Index {
    fn entries(issue: &Issue) -> impl Iterator<Item = Entry> {
        let keys = [issue.updated_at.0, issue.created_at.0, issue.number.cast_signed()];
        let (project, id) = (serial(&issue.project_id), serial(&issue.id));
        let sorts = keys.into_iter().flat_map(|key| [key, -key]).enumerate();
        sorts.flat_map(move |(sort, key)| [(project, sort, key, id), (EVERY_PROJECT, sort, key, id)])
    }

    pub fn insert(&mut self, issue: &Issue) {
        self.0.extend(Self::entries(issue));
    }

    pub fn remove(&mut self, issue: &Issue) {
        for entry in Self::entries(issue) {
            self.0.remove(&entry);
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Search {
    project: Option<String>,
    filter: Filter,
    sort: Vec<Sort>,
    limit: Option<usize>,
    cursor: Option<String>,
    include_deleted: bool,
}

#[derive(Default, Deserialize)]
struct Filter {
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Condition {
    field: String,
    op: String,
    #[serde(default)]
    value: Value,
}

#[derive(Deserialize)]
struct Sort {
    field: String,
    dir: Option<String>,
}

impl Condition {
    fn check(&self) -> Outcome<()> {
        let ops: &[&str] = match self.field.as_str() {
            "createdAt" | "updatedAt" | "completedAt" => &["gt", "gte", "lt", "lte"],
            "status" | "statusCategory" | "creator" => &["eq", "neq", "in", "nin"],
            "repo" | "labels" | "assignee" => &["eq", "neq", "in", "nin", "isNull"],
            "key" => &["eq", "in"],
            "title" => &["eq", "contains"],
            "text" => &["contains"],
            _ => &[],
        };
        let known = ops.contains(&self.op.as_str());
        known.ok_or_else(|| invalid(&format!("Unknown filter {}.{}", self.field, self.op)))
    }

    fn accepts(&self, actor: &Actor, issue: &Issue) -> bool {
        let has: Vec<String> = match self.field.as_str() {
            "createdAt" => vec![issue.created_at.to_string()],
            "updatedAt" => vec![issue.updated_at.to_string()],
            "completedAt" => issue.completed_at.iter().map(ToString::to_string).collect(),
            "status" => vec![issue.status_id.clone(), issue.status.name.clone()],
            "statusCategory" => vec![format!("{:?}", issue.category())],
            "creator" => vec![issue.creator_id.clone(), issue.creator.handle.clone()],
            "assignee" => {
                issue.assignee.iter().flat_map(|user| [user.id.clone(), user.handle.clone()]).collect()
            }
            "labels" => [issue.label_ids.clone(), issue.label_names()].concat(),
            "repo" => issue.repo.iter().cloned().collect(),
            "key" => vec![issue.key.clone()],
            "title" => vec![issue.title.clone()],
            _ => vec![issue.key.clone(), issue.title.clone(), issue.description.clone()],
        };
        let values = self.value.as_array().map_or(std::slice::from_ref(&self.value), Vec::as_slice);
        let wanted = values.iter().filter_map(Value::as_str).map(|value| match (value, &actor.user) {
            ("me", Some(me)) => &me.id,
            _ => value,
        });
        let any = |test: fn(&str, &str) -> bool| {
            wanted.clone().any(|wanted| has.iter().any(|has| test(has, wanted)))
        };
        // Times are compared as text, as SQLite does it.
        match self.op.as_str() {
            "gt" => any(|has, wanted| has > wanted),
            "gte" => any(|has, wanted| has >= wanted),
            "lt" => any(|has, wanted| has < wanted),
            "lte" => any(|has, wanted| has <= wanted),
            "contains" => any(|has, wanted| has.to_lowercase().contains(&wanted.to_lowercase())),
            "isNull" => has.is_empty() != (self.value == false || self.value == "false"),
            op => any(str::eq_ignore_ascii_case) == matches!(op, "eq" | "in"),
        }
    }
}

impl State {
    pub fn list_issues(&self, call: &Call, actor: &Actor, project: &str) -> Outcome {
        let mut search = Search { project: Some(project.into()), ..Search::default() };
        for (name, value) in call.params() {
            let (field, op) = match &*name {
                "limit" => {
                    search.limit = Some(limit(Some(&value), 50, 200)?);
                    continue;
                }
                "cursor" => {
                    search.cursor = Some(value.into());
                    continue;
                }
                "sort" => {
                    search.sort =
                        value.split(',').map(|field| Sort { field: field.into(), dir: None }).collect();
                    continue;
                }
                "includeDeleted" => {
                    search.include_deleted = flag(call, "includeDeleted")?;
                    continue;
                }
                "q" => ("text", "contains"),
                "label" => ("labels", "in"),
                "title" => ("title", "eq"),
                name => name.split_once('.').unwrap_or((name, "in")),
            };
            let value = if op.ends_with("in") { value.split(',').collect() } else { json!(value) };
            search.filter.conditions.push(Condition { field: field.into(), op: op.into(), value });
        }
        self.search(actor, search)
    }

    pub fn search_issues(&self, call: &Call, actor: &Actor) -> Outcome {
        self.search(actor, body(call)?)
    }

    fn search(&self, actor: &Actor, search: Search) -> Outcome {
        let conditions = &search.filter.conditions;
        conditions.iter().try_for_each(Condition::check)?;
        let limit = limit(search.limit.map(|limit| limit.to_string()).as_deref(), 50, 200)?;
        let project = search.project.map(|project| self.project(actor, &project, Level::Read)).transpose()?;
        let scope = project.map_or(EVERY_PROJECT, |project| serial(&project.id));
        let name = match &search.sort[..] {
            [] => "-updatedAt".into(),
            [Sort { field, dir }] if dir.as_deref() == Some("desc") => format!("-{field}"),
            sorts => sorts.iter().map(|sort| sort.field.as_str()).collect::<Vec<_>>().join(","),
        };
        let unsupported = || problem(501, "INTERNAL", &format!("The stand-in cannot sort by {name}"));
        let sort = SORTS.iter().position(|sort| *sort == name).ok_or_else(unsupported)?;
        let (key, id) = match &search.cursor {
            Some(cursor) => {
                let place =
                    cursor.split_once('~').and_then(|(key, id)| Some((key.parse().ok()?, id.parse().ok()?)));
                place.ok_or_else(|| invalid("cursor: not from this list"))?
            }
            None => (earliest(&name, conditions).unwrap_or(i64::MIN), 0),
        };
        let entries = self.db.index.0.range((scope, sort, key, id)..(scope, sort + 1, i64::MIN, 0));
        let mut found =
            entries.map(|entry| (entry, &self.db.issues[&type_id("iss", entry.3)])).filter(|(_, issue)| {
                (search.include_deleted || issue.deleted_at.is_none())
                    && self.can_see(actor, issue)
                    && conditions.iter().all(|condition| condition.accepts(actor, issue))
            });
        let issues = found.by_ref().take(limit).map(|(_, issue)| issue).collect();
        Ok(page(issues, found.next().map(|((_, _, key, id), _)| format!("{key}~{id}"))))
    }
}

/// Where in the index an incremental listing can start.
fn earliest(sort: &str, conditions: &[Condition]) -> Option<i64> {
    let bound =
        conditions.iter().find(|condition| condition.field == sort && condition.op.starts_with("gt"))?;
    Some(bound.value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond())
}

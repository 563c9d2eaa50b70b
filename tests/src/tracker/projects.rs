//! Projects, with their repositories, statuses and labels.

use serde::Deserialize;
use serde_json::{Value, json};

use super::events::changes;
use super::gateway::list;
use super::model::{Actor, Category, Issue, Label, Level, Project, Repo, State, Status};
use super::problem::{body, conflict, flag, invalid, no_route, not_found, sized, trim};
use crate::exchange::{Outcome, merged, present};
use crate::{Call, Reply, Visibility};

const DEFAULT_COLOR: &str = "#8a8f98";
const FIRST_STATUSES: [(&str, Category, &str); 6] = [
    ("Backlog", Category::Backlog, "#95a2b3"),
    ("Todo", Category::Unstarted, "#e2e2e2"),
    ("In Progress", Category::Started, "#f2c94c"),
    ("In Review", Category::Started, "#5e6ad2"),
    ("Done", Category::Completed, "#4cb782"),
    ("Canceled", Category::Canceled, "#95a2b3"),
];

/// The writable fields of a project, a status or a label.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    key: String,
    repo: String,
    name: Option<String>,
    #[serde(deserialize_with = "present")]
    description: Option<String>,
    visibility: Option<Visibility>,
    archived: Option<bool>,
    category: Option<Category>,
    color: Option<String>,
    position: Option<usize>,
}

fn color(text: String) -> Outcome<String> {
    let valid = text
        .strip_prefix('#')
        .is_some_and(|hex| hex.len() == 6 && hex.bytes().all(|b| b.is_ascii_hexdigit()));
    if valid { Ok(text) } else { Err(invalid("color: expected # and six hex digits")) }
}

/// The owner and name in `owner/name` or in a github.com URL.
pub(super) fn parse_repo(text: &str) -> Outcome<(&str, &str)> {
    let parts: Vec<_> = match trim(text).strip_prefix("https://github.com/") {
        Some(path) => path.split('/').take(2).collect(),
        None => trim(text).split('/').collect(),
    };
    let made_of = |part: &str, marks: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    match parts[..] {
        [owner, name] if made_of(owner, "-") && made_of(name, "._-") => {
            Ok((owner, name.trim_end_matches(".git")))
        }
        _ => Err(invalid("repo: expected owner/name")),
    }
}

impl Project {
    pub(super) fn repo(&self, owner: &str, name: &str) -> Option<&Repo> {
        self.repos
            .iter()
            .find(|repo| repo.owner.eq_ignore_ascii_case(owner) && repo.name.eq_ignore_ascii_case(name))
    }
}

impl State {
    pub fn route_projects(&mut self, call: &Call, actor: &Actor, path: &[&str]) -> Outcome {
        let (reference, rest) = match (call.method.as_str(), path) {
            ("GET", []) => {
                let archived_too = flag(call, "includeArchived")?;
                let shown = |project: &&Project| archived_too || project.archived_at.is_none();
                let mut projects: Vec<_> = self.db.projects.values().filter(shown).collect();
                projects.sort_by_key(|project| &project.key);
                return Ok(list(
                    projects.into_iter().filter_map(|project| self.project_json(actor, project)),
                ));
            }
            ("POST", []) => {
                let project = self.create_project(actor, body(call)?)?;
                return Ok(Reply::new(201, &self.project_json(actor, &project)));
            }
            (_, [reference, rest @ ..]) => (*reference, rest),
            _ => return Err(no_route(call)),
        };
        let needed = match (call.method.as_str(), rest) {
            ("GET", _) => Level::Read,
            (_, [] | ["repos", ..]) => Level::Manage,
            _ => Level::Write,
        };
        let project = self.project(actor, reference, needed)?.clone();
        match (call.method.as_str(), rest) {
            ("GET", []) => Ok(Reply::new(200, &self.project_json(actor, &project))),
            ("PATCH", []) => {
                let project = self.store_project(actor, project, body(call)?)?;
                Ok(Reply::new(200, &self.project_json(actor, &project)))
            }
            ("POST", ["repos"]) => self.link_repo(actor, project, &body::<Fields>(call)?.repo),
            ("DELETE", ["repos", repo]) => self.unlink_repo(actor, project, repo),
            ("GET", ["statuses"]) => Ok(list(self.statuses(&project.id))),
            ("POST", ["statuses"]) => {
                Ok(Reply::new(201, &self.create_status(actor, &project.id, body(call)?)?))
            }
            ("GET", ["labels"]) => Ok(list(self.labels(&project.id))),
            ("POST", ["labels"]) => Ok(Reply::new(201, &self.create_label(actor, &project.id, body(call)?)?)),
            ("GET", ["issues"]) => self.list_issues(call, actor, &project.id),
            ("POST", ["issues"]) => {
                let issue = self.create_issue(actor, &project.id, body(call)?)?;
                Ok(issue.reply(201).with("location", format!("/api/v1/issues/{}", issue.key)))
            }
            _ => Err(no_route(call)),
        }
    }

    fn project_json(&self, actor: &Actor, project: &Project) -> Option<Value> {
        self.level(actor, project).map(|level| merged(json!(project), json!({ "myAccess": level })))
    }

    fn create_project(&mut self, actor: &Actor, fields: Fields) -> Outcome<Project> {
        actor.admin()?;
        let key = sized("key", &trim(&fields.key).to_uppercase(), 2..=10)?;
        if !key.starts_with(|c: char| c.is_ascii_uppercase())
            || !key.bytes().all(|b| b.is_ascii_alphanumeric())
        {
            return Err(invalid("key: expected a letter, then letters and digits"));
        } else if self.db.projects.values().any(|project| project.key == key) {
            return Err(conflict("This key is taken"));
        }
        let blank = Project {
            id: self.next_id("prj"),
            key,
            name: String::new(),
            description: String::new(),
            visibility: Visibility::Private,
            repos: Vec::new(),
            created_at: self.now(),
            updated_at: self.now(),
            archived_at: None,
        };
        let project = self.store_project(actor, blank, fields)?;
        for (name, category, color) in FIRST_STATUSES {
            let (name, color) = (Some(name.into()), Some(color.into()));
            self.create_status(
                actor,
                &project.id,
                Fields { name, category: Some(category), color, ..Fields::default() },
            )?;
        }
        Ok(project)
    }

    fn store_project(&mut self, actor: &Actor, mut project: Project, fields: Fields) -> Outcome<Project> {
        project.name = sized("name", &fields.name.unwrap_or(project.name), 1..=100)?;
        project.description =
            sized("description", &fields.description.unwrap_or(project.description), 0..=10_000)?;
        project.visibility = fields.visibility.unwrap_or(project.visibility);
        if let Some(archived) = fields.archived {
            actor.admin()?;
            project.archived_at = project.archived_at.or(Some(self.now())).filter(|_| archived);
        }
        project.updated_at = self.now();
        let old = self.db.projects.insert(project.id.clone(), project.clone());
        self.log_stored(actor, "project", &project.id, old.map(|old| json!(old)), json!(project));
        Ok(project)
    }

    /// Logs `<noun>.created`, or `<noun>.updated` if anything changed.
    fn log_stored(&mut self, actor: &Actor, noun: &str, project: &str, old: Option<Value>, new: Value) {
        let fields = ["name", "description", "visibility", "archivedAt", "category", "color"];
        match old.map(|old| changes(&old, &new, &fields)) {
            None => self.log(actor, &format!("{noun}.created"), project, None, json!({ noun: new })),
            Some(changes) if changes.is_empty() => {}
            Some(changes) => {
                self.log(
                    actor,
                    &format!("{noun}.updated"),
                    project,
                    None,
                    json!({ noun: new, "changes": changes }),
                );
            }
        }
    }

    fn link_repo(&mut self, actor: &Actor, mut project: Project, text: &str) -> Outcome {
        let (owner, name) = parse_repo(text)?;
        if project.repo(owner, name).is_some() {
            return Err(conflict("This repository is already in the project"));
        }
        let (id, full_name) = (self.next_id("rpo"), format!("{owner}/{name}"));
        let url = format!("https://github.com/{full_name}");
        let repo =
            Repo { id, owner: owner.into(), name: name.into(), full_name, url, created_at: self.now() };
        project.repos.push(repo.clone());
        project.repos.sort_by_key(|repo| (repo.owner.to_lowercase(), repo.name.to_lowercase()));
        self.log(actor, "project.repo_added", &project.id, None, json!({ "repo": repo }));
        self.db.projects.insert(project.id.clone(), project);
        Ok(Reply::new(201, &repo))
    }

    fn unlink_repo(&mut self, actor: &Actor, mut project: Project, reference: &str) -> Outcome {
        let place = project
            .repos
            .iter()
            .position(|r| r.id == reference || r.full_name.eq_ignore_ascii_case(reference));
        let repo = project.repos.remove(place.ok_or_else(|| not_found("Repo", reference))?);
        for issue in self.issues_where(|issue| {
            issue.project_id == project.id && issue.repo.as_ref() == Some(&repo.full_name)
        }) {
            self.update_issue(actor, Issue { repo: None, ..issue });
        }
        self.log(actor, "project.repo_removed", &project.id, None, json!({ "repo": repo }));
        self.db.projects.insert(project.id.clone(), project);
        Ok(Reply::empty(204))
    }

    fn issues_where(&self, wanted: impl Fn(&Issue) -> bool) -> Vec<Issue> {
        self.db.issues.values().filter(|issue| wanted(issue)).cloned().collect()
    }

    /// Shows a status's or label's change on its issues, with no new version and no event.
    fn redraw_issues(&mut self, id: &String) {
        for issue in self.issues_where(|issue| issue.status_id == *id || issue.label_ids.contains(id)) {
            self.put_issue(self.drawn(issue));
        }
    }

    pub fn statuses(&self, project: &str) -> Vec<&Status> {
        let mut statuses: Vec<_> =
            self.db.statuses.values().filter(|status| status.project_id == project).collect();
        statuses.sort_by_key(|status| status.position);
        statuses
    }

    /// By id or name.
    pub fn status(&self, project: &str, reference: &str) -> Outcome<&Status> {
        let name = trim(reference).to_lowercase();
        let status =
            self.statuses(project).into_iter().find(|s| s.id == reference || s.name.to_lowercase() == name);
        status.ok_or_else(|| not_found("Status", reference))
    }

    pub fn route_status(&mut self, call: &Call, actor: &Actor, id: &str) -> Outcome {
        let status = self.db.statuses.get(id).ok_or_else(|| not_found("Status", id))?.clone();
        self.project(actor, &status.project_id, Level::Write)?;
        match call.method.as_str() {
            "PATCH" => Ok(Reply::new(200, &self.store_status(actor, status, body(call)?)?)),
            "DELETE" if self.statuses(&status.project_id).len() == 1 => {
                Err(invalid("This is the last status"))
            }
            "DELETE" => {
                for issue in self.issues_where(|issue| issue.status_id == id) {
                    let target =
                        call.param("moveIssuesTo").ok_or_else(|| conflict("This status is in use"))?;
                    let status_id = self.status(&status.project_id, &target)?.id.clone();
                    let moved =
                        Issue { status_id, version: issue.version + 1, updated_at: self.now(), ..issue };
                    self.put_issue(self.drawn(moved));
                }
                self.db.statuses.remove(id);
                self.log(actor, "status.deleted", &status.project_id, None, json!({ "status": status }));
                Ok(Reply::new(200, &status))
            }
            _ => Err(no_route(call)),
        }
    }

    fn create_status(&mut self, actor: &Actor, project: &str, fields: Fields) -> Outcome<Status> {
        let end = self.statuses(project).last().map_or_default(|last| last.position + 1);
        let blank = Status {
            id: self.next_id("sts"),
            project_id: project.into(),
            name: String::new(),
            category: fields.category.ok_or_else(|| invalid("category: required"))?,
            color: DEFAULT_COLOR.into(),
            position: fields.position.unwrap_or(end),
            created_at: self.now(),
            updated_at: self.now(),
        };
        let status = self.store_status(actor, blank, fields)?;
        let others = self
            .db
            .statuses
            .values_mut()
            .filter(|other| other.project_id == project && other.id != status.id);
        others.filter(|other| other.position >= status.position).for_each(|later| later.position += 1);
        Ok(status)
    }

    fn store_status(&mut self, actor: &Actor, mut status: Status, fields: Fields) -> Outcome<Status> {
        status.name = sized("name", &fields.name.unwrap_or(status.name), 1..=50)?;
        status.color = color(fields.color.unwrap_or(status.color))?;
        (status.category, status.updated_at) = (fields.category.unwrap_or(status.category), self.now());
        if self.status(&status.project_id, &status.name).is_ok_and(|other| other.id != status.id) {
            return Err(conflict("This name is taken"));
        }
        let old = self.db.statuses.insert(status.id.clone(), status.clone());
        if old.is_some() {
            self.redraw_issues(&status.id);
        }
        self.log_stored(actor, "status", &status.project_id, old.map(|old| json!(old)), json!(status));
        Ok(status)
    }

    pub fn labels(&self, project: &str) -> Vec<&Label> {
        let mut labels: Vec<_> =
            self.db.labels.values().filter(|label| label.project_id == project).collect();
        labels.sort_by_key(|label| &label.name);
        labels
    }

    /// By id or name. The reference is trimmed and the stored name is not.
    pub fn label(&self, project: &str, reference: &str) -> Option<&Label> {
        let name = trim(reference).to_lowercase();
        self.labels(project)
            .into_iter()
            .find(|label| label.id == reference || label.name.to_lowercase() == name)
    }

    pub fn route_label(&mut self, call: &Call, actor: &Actor, id: &str) -> Outcome {
        let label = self.db.labels.get(id).ok_or_else(|| not_found("Label", id))?.clone();
        self.project(actor, &label.project_id, Level::Write)?;
        match call.method.as_str() {
            "PATCH" => Ok(Reply::new(200, &self.store_label(actor, label, body(call)?)?)),
            "DELETE" => {
                self.db.labels.remove(id);
                self.redraw_issues(&label.id);
                self.log(actor, "label.deleted", &label.project_id, None, json!({ "label": label }));
                Ok(Reply::new(200, &label))
            }
            _ => Err(no_route(call)),
        }
    }

    fn create_label(&mut self, actor: &Actor, project: &str, fields: Fields) -> Outcome<Label> {
        let blank = Label {
            id: self.next_id("lbl"),
            project_id: project.into(),
            name: String::new(),
            color: DEFAULT_COLOR.into(),
            description: String::new(),
            created_at: self.now(),
            updated_at: self.now(),
        };
        self.store_label(actor, blank, fields)
    }

    fn store_label(&mut self, actor: &Actor, mut label: Label, fields: Fields) -> Outcome<Label> {
        label.name = sized("name", &fields.name.unwrap_or(label.name), 1..=50)?;
        label.description = sized("description", &fields.description.unwrap_or(label.description), 0..=500)?;
        (label.color, label.updated_at) = (color(fields.color.unwrap_or(label.color))?, self.now());
        // The hosted database folds ASCII only, so `É` and `é` can both exist.
        let taken = |other: &&Label| other.id != label.id && other.name.eq_ignore_ascii_case(&label.name);
        if self.labels(&label.project_id).iter().any(taken) {
            return Err(conflict("This name is taken"));
        }
        let old = self.db.labels.insert(label.id.clone(), label.clone());
        if old.is_some() {
            self.redraw_issues(&label.id);
        }
        self.log_stored(actor, "label", &label.project_id, old.map(|old| json!(old)), json!(label));
        Ok(label)
    }
}

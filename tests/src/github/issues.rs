//! Reading and changing issues.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::labels::LabelName;
use super::model::{Access, AccountKind, Departure, Grant, Issue, Label, Reason, State};
use super::paging::{Window, decode_cursor, encode_cursor};
use super::refusals::{error, invalid, not_accessible, not_found, redirect};
use super::routes::{Actor, body, id};
use crate::exchange::{Outcome, present};
use crate::{Call, Reply};

const TITLE_CHARACTERS: usize = 256;
const NEW_BODY_CHARACTERS: usize = 65_536;
/// The limit for comments, and for an issue's body once the issue exists.
pub(super) const BODY_BYTES: usize = 262_144;
pub(super) const BODY_TOO_LONG: &str = "body is too long (maximum is 65536 characters)";
const ASSIGNEES: usize = 10;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Openness {
    Open,
    Closed,
}

/// The body of a create or a PATCH.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Patch {
    pub title: Option<String>,
    #[serde(deserialize_with = "present")]
    pub body: Option<Option<String>>,
    pub state: Option<Openness>,
    pub state_reason: Option<Reason>,
    pub labels: Option<Vec<LabelName>>,
    pub assignees: Option<Vec<String>>,
    #[serde(deserialize_with = "present")]
    pub milestone: Option<Option<u64>>,
}

/// Whether an issue passes a list's `state` parameter.
pub(super) fn state_filter(call: &Call) -> Outcome<fn(&Issue) -> bool> {
    match call.param("state").as_deref() {
        None | Some("open") => Ok(Issue::is_open),
        Some("closed") => Ok(|issue| !issue.is_open()),
        Some("all") => Ok(|_| true),
        Some(_) => Err(invalid("Issue", "state", "invalid", "unknown state")),
    }
}

impl State {
    pub fn route_issues(&mut self, call: &Call, grant: &Grant, actor: Actor, path: &[&str]) -> Outcome {
        let (number, rest) = match (call.method.as_str(), path) {
            ("GET", []) => return self.list_issues(call, actor.repo),
            ("POST", []) => {
                let number = self.open_issue(actor, body(call)?)?;
                let issue = self.current_issue_json(actor.repo, number);
                return Ok(
                    Reply::new(201, &issue).with("location", issue["url"].as_str().unwrap_or_default())
                );
            }
            (_, [number, rest @ ..]) => (id(number)?, rest),
            _ => return Err(not_found()),
        };
        let issue = self.find_issue(call, grant, actor.repo, number, rest)?;
        let status = match (call.method.as_str(), rest) {
            ("GET", []) => return Ok(Reply::new(200, &self.issue_json(&self.repos[&actor.repo], issue))),
            ("GET", ["events" | "timeline"]) => return Ok(self.list_label_events(call, actor.repo, number)),
            (_, ["comments"]) => return self.route_thread(call, actor, number),
            (_, ["labels", rest @ ..]) => return self.route_issue_labels(call, actor, issue.clone(), rest),
            ("PATCH", []) if actor.can_push || issue.author == actor.login => {
                self.edit_issue(actor, number, body(call)?).map(|()| 200)?
            }
            _ if call.is_write() && !actor.can_push => return Err(not_accessible()),
            (method @ ("POST" | "DELETE"), ["assignees"]) => {
                let logins = body::<Patch>(call)?.assignees.unwrap_or_default();
                self.change_assignees(actor, number, &logins, method == "POST")?;
                if method == "POST" { 201 } else { 200 }
            }
            (method @ ("PUT" | "DELETE"), ["lock"]) => {
                self.change_issue(actor, number, |issue| issue.locked = method == "PUT")?;
                return Ok(Reply::empty(204));
            }
            _ => return Err(not_found()),
        };
        Ok(Reply::new(status, &self.current_issue_json(actor.repo, number)))
    }

    /// The issue as this request sees it, or the answer that says where it went.
    fn find_issue(
        &self,
        call: &Call,
        grant: &Grant,
        repo: u64,
        number: u64,
        rest: &[&str],
    ) -> Outcome<&Issue> {
        let repo = &self.repos[&repo];
        let issue = match call.is_write() {
            true => repo.issues.get(number),
            false => repo.issues.as_of(self.as_of(call, self.quirks.read_lag)).get(number),
        };
        issue.ok_or_else(|| match repo.departed.get(&number) {
            Some(Departure::Deleted) => error(410, "This issue was deleted"),
            Some(Departure::Transferred { repo, number })
                if grant.access(&self.repos[repo]) > Access::None =>
            {
                let tail: Vec<_> = call.path().rsplit('/').take(rest.len()).collect();
                let tail = tail.iter().rev().fold(String::new(), |tail, segment| tail + "/" + segment);
                let status = if call.is_write() { self.quirks.transferred_write_status } else { 301 };
                let query = &call.target[call.path().len()..];
                redirect(status, format!("{}/repositories/{repo}/issues/{number}{tail}{query}", self.api()))
            }
            _ => not_found(),
        })
    }

    fn list_issues(&self, call: &Call, repo: u64) -> Outcome {
        let (repo, window) = (&self.repos[&repo], Window::of(call));
        let mut listing = self.listing(call, true)?;
        let mut start = window.start();
        match call.param("after") {
            Some(cursor) => {
                let after = decode_cursor(&cursor)
                    .ok_or_else(|| invalid("Issue", "after", "invalid", "bad cursor"))?;
                if !self.quirks.cursor_is_offset {
                    (listing.after, start) = (Some(after), 0);
                }
            }
            None if window.end() > self.quirks.issue_page_cap => {
                return Err(error(
                    422,
                    "Pagination with the page parameter is not supported for large datasets",
                ));
            }
            None => {}
        }
        let (in_state, creator, labels) = (state_filter(call)?, call.param("creator"), call.param("labels"));
        let has =
            |issue: &Issue, name: &str| issue.labels.iter().any(|label| self.same_label(&label.name, name));
        let rows = repo.issues.list(listing, start + window.size + 1, |issue| {
            in_state(issue)
                && creator.as_ref().is_none_or(|creator| creator.eq_ignore_ascii_case(&issue.author))
                && labels.as_ref().is_none_or(|labels| labels.split(',').all(|name| has(issue, name)))
        });
        let end = start + window.size;
        let page: Vec<_> =
            rows.iter().take(end).skip(start).map(|issue| self.issue_json(repo, issue)).collect();
        let next = (rows.len() > end).then(|| Some(encode_cursor(listing.place(rows[end - 1]))));
        Ok(self.link(Reply::new(200, &page), call, Some(repo.id), next))
    }

    pub fn issue(&self, repo: u64, number: u64) -> Outcome<&Issue> {
        self.repos[&repo].issues.get(number).ok_or_else(not_found)
    }

    pub fn current_issue_json(&self, repo: u64, number: u64) -> Value {
        let repo = &self.repos[&repo];
        repo.issues.get(number).map_or_default(|issue| self.issue_json(repo, issue))
    }

    /// Stores an issue, or with `None` removes it, and tells nobody.
    pub fn put_issue(&mut self, repo: u64, number: u64, issue: Option<Issue>) {
        let now = self.clock.now();
        let repo = self.repo_mut(repo);
        repo.open_issues += u64::from(issue.as_ref().is_some_and(Issue::is_open));
        repo.open_issues -= u64::from(repo.issues.get(number).is_some_and(Issue::is_open));
        repo.last_number = repo.last_number.max(number);
        repo.issues.set(number, issue, now);
    }

    /// An issue with the repository's next number, not stored yet.
    pub fn blank_issue(&mut self, actor: Actor) -> Issue {
        self.ensure_account(actor.login, AccountKind::User);
        let now = self.stamp();
        Issue {
            id: self.next_id(),
            number: self.repos[&actor.repo].last_number + 1,
            author: actor.login.into(),
            title: String::new(),
            body: String::new(),
            reason: None,
            labels: Vec::new(),
            assignees: Vec::new(),
            milestone: None,
            locked: false,
            comments: 0,
            created_at: now,
            updated_at: now,
            closed_at: None,
            pull: None,
        }
    }

    pub fn open_issue(&mut self, actor: Actor, patch: Patch) -> Outcome<u64> {
        if patch.title.is_none() {
            return Err(error(422, "Invalid request.\n\n\"title\" wasn't supplied."));
        }
        if patch.body.iter().flatten().any(|body| body.chars().count() > NEW_BODY_CHARACTERS) {
            return Err(invalid("Issue", "body", "custom", BODY_TOO_LONG));
        }
        let blank = self.blank_issue(actor);
        // A new issue is open, whatever the request says.
        let issue = self.patched(actor, blank, Patch { state: None, ..patch })?;
        let bare = Issue { labels: Vec::new(), assignees: Vec::new(), ..issue.clone() };
        self.put_issue(actor.repo, issue.number, Some(issue.clone()));
        self.announce_issue(actor, &issue, "opened", json!({}));
        self.announce_changes(actor, &bare, &issue);
        Ok(issue.number)
    }

    pub fn edit_issue(&mut self, actor: Actor, number: u64, patch: Patch) -> Outcome<()> {
        let mut edited = self.patched(actor, self.issue(actor.repo, number)?.clone(), patch)?;
        if self.quirks.idle_patch_touches_issue {
            edited.updated_at = self.stamp();
        }
        self.change_issue(actor, number, |issue| *issue = edited)
    }

    fn patched(&mut self, actor: Actor, mut issue: Issue, patch: Patch) -> Outcome<Issue> {
        if let Some(title) = patch.title {
            issue.title = title.trim().into();
            if issue.title.is_empty() {
                return Err(invalid("Issue", "title", "missing_field", "title can't be blank"));
            } else if issue.title.chars().count() > TITLE_CHARACTERS {
                return Err(invalid(
                    "Issue",
                    "title",
                    "custom",
                    "title is too long (maximum is 256 characters)",
                ));
            }
        }
        match patch.body.map(Option::unwrap_or_default) {
            Some(body) if body.len() <= BODY_BYTES => issue.body = self.stored_text(&body),
            Some(_) if !self.quirks.oversize_patch_is_ignored => {
                return Err(invalid("Issue", "body", "custom", BODY_TOO_LONG));
            }
            _ => {}
        }
        match (patch.state, patch.state_reason.filter(|reason| *reason != Reason::Reopened)) {
            (Some(Openness::Closed), reason) if issue.is_open() => {
                (issue.closed_at, issue.reason) = (Some(self.stamp()), reason.or(Some(Reason::Completed)));
            }
            (Some(Openness::Closed), reason) => issue.reason = reason.or(issue.reason),
            (Some(Openness::Open), _) if !issue.is_open() => {
                (issue.closed_at, issue.reason) = (None, Some(Reason::Reopened));
            }
            _ => {}
        }
        // Without push access the rest is dropped, and the call still succeeds.
        if !actor.can_push {
            return Ok(issue);
        }
        if let Some(logins) = patch.assignees {
            let found = logins.iter().map(|login| self.repos[&actor.repo].assignee(login).cloned());
            let unassignable = || invalid("Issue", "assignees", "invalid", "cannot be assigned");
            issue.assignees = found.collect::<Option<_>>().ok_or_else(unassignable)?;
        }
        if let Some(names) = patch.labels {
            issue.labels = self.labels_with(actor, Vec::new(), &names)?;
        }
        issue.milestone = patch.milestone.unwrap_or(issue.milestone);
        Ok(issue)
    }

    pub fn stored_text(&self, text: &str) -> String {
        if self.quirks.trims_trailing_space { text.trim_end() } else { text }.into()
    }

    /// Adds or removes assignees, skipping those who cannot be assigned.
    pub fn change_assignees(
        &mut self,
        actor: Actor,
        number: u64,
        logins: &[String],
        add: bool,
    ) -> Outcome<()> {
        let repo = &self.repos[&actor.repo];
        let logins: Vec<_> = logins.iter().filter_map(|login| repo.assignee(login).cloned()).collect();
        self.change_issue(actor, number, |issue| {
            for login in logins {
                if !add {
                    issue.assignees.retain(|other| *other != login);
                } else if !issue.assignees.contains(&login) && issue.assignees.len() < ASSIGNEES {
                    issue.assignees.push(login);
                }
            }
        })
    }

    /// Applies a change and, if it is one, stamps the issue and sends its webhooks.
    pub fn change_issue(
        &mut self,
        actor: Actor,
        number: u64,
        change: impl FnOnce(&mut Issue),
    ) -> Outcome<()> {
        let old = self.issue(actor.repo, number)?.clone();
        let mut new = old.clone();
        change(&mut new);
        if new != old {
            new.updated_at = self.stamp();
            self.put_issue(actor.repo, number, Some(new.clone()));
            self.announce_changes(actor, &old, &new);
        }
        Ok(())
    }

    fn announce_changes(&mut self, actor: Actor, old: &Issue, new: &Issue) {
        self.record_label_events(actor, old, new);
        if self.hooks.is_empty() || new.pull.is_some() {
            return;
        }
        let mut events = Vec::new();
        let mut changes = Map::new();
        if old.title != new.title {
            changes.insert("title".into(), json!({ "from": old.title }));
        }
        if old.body != new.body {
            changes.insert("body".into(), json!({ "from": old.body }));
        }
        if !changes.is_empty() {
            events.push(("edited", json!({ "changes": changes })));
        }
        if old.reason != new.reason {
            events.push((if new.is_open() { "reopened" } else { "closed" }, json!({})));
        }
        if old.locked != new.locked {
            events.push((if new.locked { "locked" } else { "unlocked" }, json!({})));
        }
        let repo = &self.repos[&actor.repo];
        for (from, to, labeling, assigning) in
            [(old, new, "labeled", "assigned"), (new, old, "unlabeled", "unassigned")]
        {
            let labels = to.labels.iter().filter(|label| !from.labels.contains(label));
            events.extend(labels.map(|label| (labeling, json!({ "label": self.label_json(repo, label) }))));
            let logins = to.assignees.iter().filter(|login| !from.assignees.contains(login));
            events.extend(logins.map(|login| (assigning, json!({ "assignee": self.user_json(login) }))));
        }
        for (action, details) in events {
            self.announce_issue(actor, new, action, details);
        }
    }

    pub fn announce_issue(&mut self, actor: Actor, issue: &Issue, action: &str, details: Value) {
        self.announce("issues", action, actor.repo, actor.login, |state| {
            crate::exchange::merged(
                json!({ "issue": state.issue_json(&state.repos[&actor.repo], issue) }),
                details,
            )
        });
    }

    /// Takes an issue and its comments out of their repository.
    pub fn remove_issue(&mut self, repo: u64, number: u64, departure: Departure) {
        self.put_issue(repo, number, None);
        let now = self.clock.now();
        let repo = self.repo_mut(repo);
        repo.departed.insert(number, departure);
        for id in repo.threads.get(&number).into_iter().flatten() {
            repo.comments.set(*id, None, now);
        }
    }

    /// A transfer makes a new issue with new comments, and keeps the labels that the target also has.
    pub fn transfer_issue(&mut self, actor: Actor, number: u64, target: u64) -> Outcome<u64> {
        let (old, arrival) = (self.issue(actor.repo, number)?.clone(), Actor { repo: target, ..actor });
        let blank = self.blank_issue(arrival);
        let kept = |label: &Label| self.find_label(target, &label.name).cloned();
        let labels = old.labels.iter().filter_map(kept).collect();
        let new =
            Issue { id: blank.id, number: blank.number, updated_at: blank.updated_at, labels, ..old.clone() };
        for mut comment in self.thread(actor.repo, number) {
            (comment.id, comment.issue) = (self.next_id(), new.number);
            self.add_to_thread(target, comment);
        }
        self.remove_issue(actor.repo, number, Departure::Transferred { repo: target, number: new.number });
        self.put_issue(target, new.number, Some(new.clone()));

        let (from, to) = (&self.repos[&actor.repo], &self.repos[&target]);
        let left = json!({ "new_issue": self.issue_json(to, &new), "new_repository": self.repo_json(to) });
        let came =
            json!({ "old_issue": self.issue_json(from, &old), "old_repository": self.repo_json(from) });
        self.announce_issue(actor, &old, "transferred", json!({ "changes": left }));
        self.announce_issue(arrival, &new, "opened", json!({ "changes": came }));
        Ok(new.number)
    }
}

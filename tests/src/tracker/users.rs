//! Users, and what they may do.

use serde::Deserialize;

use super::gateway::list;
use super::model::{Actor, Level, Project, State, User, UserSummary};
use super::problem::{body, conflict, flag, forbidden, no_route, not_found, trim, unauthenticated};
use crate::exchange::Outcome;
use crate::{Call, Reply, Visibility};

#[derive(Deserialize)]
struct UserPatch {
    handle: Option<String>,
    name: Option<String>,
    kind: Option<String>,
    role: Option<String>,
}

impl User {
    pub fn actor(&self) -> Actor {
        Actor { user: Some(self.summary.clone()), is_admin: self.role == "admin", ..Actor::default() }
    }
}

impl Actor {
    pub fn signed_in(&self) -> Outcome<&UserSummary> {
        self.user.as_ref().ok_or_else(unauthenticated)
    }

    pub fn admin(&self) -> Outcome<&UserSummary> {
        self.is_admin.then_some(self.signed_in()?).ok_or_else(forbidden)
    }
}

impl State {
    pub fn route_users(&mut self, call: &Call, actor: &Actor, path: &[&str]) -> Outcome {
        actor.signed_in()?;
        let (status, id, patch): (_, _, UserPatch) = match (call.method.as_str(), path) {
            ("GET", []) => {
                let everyone = flag(call, "includeDeactivated")?;
                let mut users: Vec<_> =
                    self.db.users.values().filter(|u| everyone || u.deactivated_at.is_none()).collect();
                users.sort_by_key(|user| &user.summary.handle);
                return Ok(list(users));
            }
            ("GET", [reference]) => return Ok(Reply::new(200, self.user(actor, reference)?)),
            _ if !actor.is_admin => return Err(forbidden()),
            ("POST", []) => {
                let patch: UserPatch = body(call)?;
                let handle = patch.handle.as_deref().unwrap_or_default();
                if self.user(actor, handle).is_ok() {
                    return Err(conflict("This handle is taken"));
                }
                let id = self.ensure_user(handle, patch.kind.as_deref().unwrap_or("human"));
                (201, id, UserPatch { role: patch.role.or(Some("member".into())), ..patch })
            }
            ("PATCH", [reference]) => (200, self.user(actor, reference)?.summary.id.clone(), body(call)?),
            _ => return Err(no_route(call)),
        };
        let user = self.db.users.get_mut(&id).expect("just found");
        patch.name.into_iter().for_each(|name| user.summary.name = name);
        patch.role.into_iter().for_each(|role| user.role = role);
        Ok(Reply::new(status, user))
    }

    /// By id, `handle`, `@handle` or `me`.
    pub fn user(&self, actor: &Actor, reference: &str) -> Outcome<&User> {
        let name = match (trim(reference), &actor.user) {
            ("me", Some(me)) => &me.id,
            (name, _) => name.trim_start_matches('@'),
        };
        let by_handle = || self.db.users.values().find(|user| user.summary.handle.eq_ignore_ascii_case(name));
        self.db.users.get(name).or_else(by_handle).ok_or_else(|| not_found("User", reference))
    }

    pub fn ensure_user(&mut self, handle: &str, kind: &str) -> String {
        if let Ok(user) = self.user(&Actor::default(), handle) {
            return user.summary.id.clone();
        }
        let (id, now, handle) = (self.next_id("usr"), self.now(), handle.to_lowercase());
        let mut letters = handle.chars();
        let name = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
        let user = User {
            summary: UserSummary {
                id: id.clone(),
                handle,
                name,
                kind: kind.into(),
                avatar_url: (),
                owner: (),
            },
            email: (),
            role: "admin".into(),
            owner_id: (),
            created_at: now,
            updated_at: now,
            deactivated_at: None,
        };
        self.db.users.insert(id.clone(), user);
        id
    }

    pub fn level(&self, actor: &Actor, project: &Project) -> Option<Level> {
        if actor.is_admin {
            return Some(Level::Manage);
        }
        let granted =
            actor.user.as_ref().and_then(|user| self.db.members.get(&(project.id.clone(), user.id.clone())));
        granted.copied().max((project.visibility == Visibility::Public).then_some(Level::Read))
    }

    /// A project by id or key. One that the actor cannot read does not exist.
    pub fn project(&self, actor: &Actor, reference: &str, needed: Level) -> Outcome<&Project> {
        let by_key =
            || self.db.projects.values().find(|project| project.key.eq_ignore_ascii_case(trim(reference)));
        let project = self.db.projects.get(reference).or_else(by_key);
        match project.and_then(|project| Some((project, self.level(actor, project)?))) {
            Some((project, level)) if level >= needed => Ok(project),
            Some(_) => Err(forbidden()),
            None => Err(not_found("Project", reference)),
        }
    }
}

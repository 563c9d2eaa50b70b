//! The event log, and the opening frames of its stream.

use serde_json::{Map, Value, json};

use super::gateway::page;
use super::model::{Actor, Event, Level, State};
use super::problem::{invalid, limit};
use crate::exchange::Outcome;
use crate::{Call, Reply};

const LONGEST_REPLAY: usize = 1000;

/// `{field: {from, to}}` for the fields whose JSON text differs, so the order of keys counts.
pub(super) fn changes(old: &Value, new: &Value, fields: &[&str]) -> Map<String, Value> {
    let text = |value: &Value| serde_json::to_vec(value).ok();
    let changed = fields.iter().filter(|field| text(&old[field]) != text(&new[field]));
    changed.map(|field| (field.to_string(), json!({ "from": old[field], "to": new[field] }))).collect()
}

impl State {
    pub fn head(&self) -> u64 {
        self.db.events.last().map_or_default(|event| event.seq)
    }

    pub fn log(&mut self, actor: &Actor, kind: &str, project: &str, issue: Option<&str>, mut data: Value) {
        data["requestId"] = actor.request_id.as_str().into();
        if let Some(reason) = &actor.reason {
            data["reason"] = reason.as_str().into();
        }
        let user = actor.user.clone().expect("only users write");
        let event = Event {
            // Sequence numbers have gaps.
            seq: self.head() + if self.db.events.len() % 7 == 6 { 2 } else { 1 },
            id: self.next_id("evt"),
            r#type: kind.into(),
            actor_id: user.id.clone(),
            actor: user,
            project_id: project.into(),
            issue_id: issue.map(Into::into),
            data: serde_json::value::to_raw_value(&data).expect("JSON with string keys").into(),
            created_at: self.now(),
        };
        self.send_notices(&event);
        self.db.events.push(event);
    }

    /// Events after a position, in the project that the request names if it names one.
    fn events_after(&self, call: &Call, actor: &Actor, after: u64) -> Outcome<impl Iterator<Item = &Event>> {
        let project =
            call.param("project").map(|project| self.project(actor, &project, Level::Read)).transpose()?;
        let events = &self.db.events[self.db.events.partition_point(|event| event.seq <= after)..];
        Ok(events.iter().filter(move |event| project.is_none_or(|project| project.id == event.project_id)))
    }

    fn can_read(&self, actor: &Actor, event: &Event) -> bool {
        match event.issue_id.as_ref().and_then(|id| self.db.issues.get(id)) {
            Some(issue) => self.can_see(actor, issue),
            None => self.level(actor, &self.db.projects[&event.project_id]).is_some(),
        }
    }

    pub fn list_events(&self, call: &Call, actor: &Actor, issue: Option<&str>, most: usize) -> Outcome {
        let after = call
            .param("after")
            .map_or(Ok(0), |seq| seq.parse().map_err(|_| invalid("after: not a number")))?;
        let (limit, types) = (limit(call.param("limit").as_deref(), 100, most)?, call.param("types"));
        let issue = issue.map(|issue| self.issue(actor, issue, Level::Read)).transpose()?;
        let mut events = self.events_after(call, actor, after)?.filter(|event| {
            issue.is_none_or(|issue| event.issue_id.as_ref() == Some(&issue.id))
                && types.as_ref().is_none_or(|types| types.split(',').any(|kind| kind == event.r#type))
        });
        // Access is checked after paging, so a page can be empty and still have a cursor.
        let mut scanned: Vec<_> = events.by_ref().take(limit).collect();
        let cursor = events.next().and(scanned.last()).map(|last| last.seq.to_string());
        scanned.retain(|event| self.can_read(actor, event));
        Ok(page(scanned, cursor))
    }

    pub fn open_stream(&self, call: &Call, actor: &Actor) -> Outcome {
        let resume = call.header("last-event-id").and_then(|seq| seq.parse().ok());
        let after = resume.or_else(|| call.param("after")?.parse().ok()).unwrap_or(self.head());
        let replay: Vec<_> =
            self.events_after(call, actor, after)?.filter(|event| self.can_read(actor, event)).collect();
        let frames = if replay.len() > LONGEST_REPLAY {
            format!("id: {0}\nevent: reset\ndata: {{\"seq\":{0}}}\n\n", self.head())
        } else {
            let frame = |event: &&Event| {
                format!("id: {}\nevent: {}\ndata: {}\n\n", event.seq, event.r#type, json!(event))
            };
            let ready = format!(
                "event: ready\ndata: {{\"seq\":{}}}\n\n",
                replay.last().map_or(after, |last| last.seq)
            );
            replay.iter().map(frame).chain([ready]).collect()
        };
        Ok(Reply::text(200, frames).with("content-type", "text/event-stream"))
    }
}

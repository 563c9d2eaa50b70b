//! Projects the log into nodes and edges. An id is a hash of what it names, so repeated rows collapse.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::Event;
use crate::count;
use crate::store::{self, Db, Store};

/// The sequence number of the last row projected.
const POSITION: &str = "graph.position";

/// Rows in one transaction: few enough to keep memory flat and let a running service write in between.
const BATCH: usize = 4000;

/// What a projection did.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Projection {
    pub rows: usize,
    pub nodes: usize,
    pub edges: usize,
    pub updated_nodes: usize,
}

impl fmt::Display for Projection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, updated) = (count(self.rows, "new row"), count(self.updated_nodes, "node"));
        let (nodes, edges) = (count(self.nodes, "node"), count(self.edges, "edge"));
        write!(f, "Projected {rows}: {nodes} and {edges} added, {updated} updated.")
    }
}

/// Projects the rows appended since the last projection.
pub fn project(store: &Store) -> store::Result<Projection> {
    let mut done = Projection::default();
    while store.write(|db| project_batch(db, &mut done))? {}
    Ok(done)
}

/// Answers whether there may be more.
fn project_batch(db: &Db<'_>, done: &mut Projection) -> store::Result<bool> {
    let rows = db.events_after(db.get(POSITION)?.unwrap_or(0), BATCH)?;
    let Some((last, _)) = rows.last() else { return Ok(false) };
    let mut graph = Graph::default();
    for (_, event) in &rows {
        graph.add(event);
    }
    for node in graph.nodes.values() {
        if db.add_node(node)? {
            done.nodes += 1;
        } else if db.update_node(node)? {
            done.updated_nodes += 1;
        }
    }
    for (id, edge) in &graph.edges {
        done.edges += usize::from(db.add_edge(id, edge)?);
    }
    done.rows += rows.len();
    db.put(POSITION, last)?;
    Ok(rows.len() == BATCH)
}

/// Either end of an edge, which need not exist as a node.
pub(crate) struct Vertex {
    pub id: String,
    pub kind: &'static str,
    pub key: String,
}

/// The earliest row that gave rise to a node or an edge.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub at: Option<&'a str>,
    pub event_id: &'a str,
}

pub(crate) struct Node<'a> {
    pub vertex: Rc<Vertex>,
    pub label: Option<String>,
    pub props: Option<String>,
    pub origin: Origin<'a>,
}

pub(crate) struct Edge<'a> {
    pub kind: &'static str,
    pub from: Rc<Vertex>,
    pub to: Rc<Vertex>,
    pub origin: Origin<'a>,
}

fn id(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..12])
}

fn vertex(kind: &'static str, key: String) -> Rc<Vertex> {
    Rc::new(Vertex { id: id(&["node", kind, &key]), kind, key })
}

fn normal_path(path: &str) -> Option<String> {
    let path = path.replace('\\', "/");
    Some(path.trim_start_matches("./").trim_start_matches('/').to_owned()).filter(|path| !path.is_empty())
}

impl<'a> Origin<'a> {
    fn of(event: &'a Event) -> Self {
        Self { at: event.created_at.as_deref(), event_id: &event.id }
    }

    /// A known time beats an unknown one.
    fn keep_earlier(&mut self, other: Self) {
        if other.at.is_some() && (self.at.is_none() || other.at < self.at) {
            *self = other;
        }
    }
}

type End = Option<Rc<Vertex>>;

/// One batch's nodes and edges, merged by id.
#[derive(Default)]
struct Graph<'a> {
    nodes: BTreeMap<String, Node<'a>>,
    edges: BTreeMap<String, Edge<'a>>,
}

impl<'a> Graph<'a> {
    /// Applies the rules to one row. A rule whose key is missing yields nothing.
    fn add(&mut self, event: &'a Event) {
        let numbered =
            |kind, number: Option<u64>| number.map(|n| vertex(kind, format!("{}#{n}", event.repo)));
        let path = event.path.as_deref().and_then(normal_path);
        let login = event.actor_login.as_deref().map(str::to_lowercase);
        let repo = Some(vertex("Repo", event.repo.clone()));
        let actor = login.clone().map(|login| vertex("Actor", login));
        let file = path.as_ref().map(|path| vertex("File", format!("{}:{path}", event.repo)));
        let commit = event.sha.as_ref().map(|sha| vertex("Commit", sha.to_lowercase()));

        self.node(event, &repo, Some(&event.repo), None);
        self.node(event, &actor, login.as_deref(), Some("actor_type").zip(event.actor_type.as_deref()));
        self.node(event, &file, path.as_deref().and_then(|path| path.rsplit('/').next()), None);
        self.edge(event, &file, "in", &repo);
        match event.kind.as_str() {
            kind @ ("issue" | "pull_request") => {
                let item = numbered(if kind == "issue" { "Issue" } else { "PullRequest" }, event.number);
                self.node(event, &item, None, Some("state").zip(event.state.as_deref()));
                self.edge(event, &item, "in", &repo);
                self.edge(event, &actor, "opened", &item);
            }
            "commit" => {
                self.node(event, &commit, None, None);
                self.edge(event, &commit, "in", &repo);
                self.edge(event, &actor, "authored", &commit);
                self.edge(event, &numbered("PullRequest", event.pr_number), "references", &commit);
            }
            "review" => {
                let review = event.review_id.map(|id| vertex("Review", format!("review/{id}")));
                self.node(event, &review, None, Some("state").zip(event.review_state.as_deref()));
                self.edge(event, &actor, "submitted", &review);
                self.edge(event, &review, "on", &numbered("PullRequest", event.pr_number));
            }
            "commit_file" => self.edge(event, &commit, "touched", &file),
            "pull_request_file" => self.edge(event, &numbered("PullRequest", event.number), "touched", &file),
            "issue_comment" => self.edge(event, &actor, "commented", &numbered("Issue", event.number)),
            "pull_request_comment" => {
                self.edge(event, &actor, "commented", &numbered("PullRequest", event.number))
            }
            _ => {}
        }
    }

    /// The latest row's property wins, so that a reopened issue shows as open.
    fn node(&mut self, event: &'a Event, vertex: &End, label: Option<&str>, prop: Option<(&str, &str)>) {
        let Some(vertex) = vertex else { return };
        let origin = Origin::of(event);
        let new = || Node { vertex: vertex.clone(), label: label.map(String::from), props: None, origin };
        let node = self.nodes.entry(vertex.id.clone()).or_insert_with(new);
        node.origin.keep_earlier(origin);
        if let Some((name, value)) = prop {
            node.props = Some(json!({ name: value }).to_string());
        }
    }

    fn edge(&mut self, event: &'a Event, from: &End, kind: &'static str, to: &End) {
        let (Some(from), Some(to)) = (from, to) else { return };
        let origin = Origin::of(event);
        let new = || Edge { kind, from: from.clone(), to: to.clone(), origin };
        self.edges
            .entry(id(&["edge", &from.id, kind, &to.id]))
            .or_insert_with(new)
            .origin
            .keep_earlier(origin);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(kind: &str) -> Event {
        Event { kind: kind.into(), repo: "octocat/hello-world".into(), ..Event::default() }
    }

    #[test]
    fn ids_match_those_of_other_projectors() {
        let sha = Some("6DCB09B5B57875F334F61AEBED695E2E4193DB5E".to_owned());
        let events = [
            Event { sha: sha.clone(), ..event("commit") },
            Event { sha, path: Some(r"./src\App.js".into()), ..event("commit_file") },
            Event { number: Some(42), actor_login: Some("OctoCat".into()), ..event("issue") },
            Event { number: Some(42), ..event("pull_request") },
            Event { review_id: Some(80), ..event("review") },
        ];
        let mut graph = Graph::default();
        events.iter().for_each(|event| graph.add(event));
        let nodes: Vec<_> =
            graph.nodes.iter().map(|(id, node)| (id.as_str(), node.vertex.key.as_str())).collect();
        assert_eq!(
            nodes,
            [
                ("04d803c4d755fddc7c90845d", "octocat/hello-world#42"),
                ("5bbb70f2c487c4f987dd80ac", "octocat"),
                ("c03ae77df218af182c39d8d3", "octocat/hello-world#42"),
                ("c40ec7e789b96f5b036504dd", "6dcb09b5b57875f334f61aebed695e2e4193db5e"),
                ("ca7c3b2086e794a4ac00a9e0", "octocat/hello-world:src/App.js"),
                ("d48db5eff55f8c444c1fb0a6", "review/80"),
                ("e1505143b1ca95f6a92c3681", "octocat/hello-world"),
            ]
        );
        assert_eq!(graph.edges["f036a2845fc3f585cb6cbfe2"].kind, "in");
        assert_eq!(graph.edges["ab9867868193fb52940ba93c"].kind, "opened");
    }

    #[test]
    fn a_path_that_names_no_file_yields_none() {
        assert_eq!(normal_path(r".\./"), None);
        assert_eq!(normal_path("././/a/./É").as_deref(), Some("a/./É"));
    }
}

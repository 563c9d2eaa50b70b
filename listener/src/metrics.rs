//! `/metrics`. No label names a repository or an issue, since the port asks for no token.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::Engine;
use crate::model::{Both, End};
use crate::status::{Changes, RepoStatus, Status};

/// A metric for each side that has a value.
fn by_side<M: Default>(
    value: impl Fn(End) -> Option<u64>,
    set: impl Fn(&M, u64),
) -> Family<[(&'static str, &'static str); 1], M> {
    let (family, names) = (Family::default(), Both { github: "github", tracker: "tracker" });
    for end in End::BOTH {
        value(end).into_iter().for_each(|value| set(&family.get_or_create(&[("side", names[end])]), value));
    }
    family
}

pub fn render(engine: &Engine) -> anyhow::Result<String> {
    let status = engine.store.read(|db| Status::read(db, engine.clock.now()))?;
    let counts = engine.state().counts;
    let usage = Both::from_fn(|end| engine.sides[end].client().usage());
    let sides = Both::from_fn(|end| engine.connection(end));
    let total = |count: fn(&RepoStatus) -> u64| status.repos.iter().map(count).sum();
    let paused = status.repos.iter().filter(|repo| repo.paused.is_some() || status.paused.is_some()).count();

    let mut registry = Registry::with_prefix("github_sync");
    for (name, help, value) in [
        ("lag_seconds", "How long the oldest queued change has waited", status.lag_seconds),
        ("queue_changes", "Issues with changes to look at", status.queue.changes),
        ("queue_background", "Issues that a backfill or a sweep has queued", status.queue.background),
        ("parked", "Issues whose work is parked", status.queue.parked),
        ("pairs", "Linked pairs", total(|repo| repo.pairs)),
        ("older", "Issues left alone for being older than the sync", total(|repo| repo.older)),
        ("paused_repositories", "Repositories that are paused", paused as u64),
        ("problems", "Background tasks that are failing", status.problems.len() as u64),
    ] {
        registry.register(name, help, ConstGauge::new(value.cast_signed()));
    }
    registry.register(
        "conflicts",
        "Replaced values that were kept in a note",
        ConstCounter::new(counts.conflicts),
    );

    let mut counter = |name: &str, help: &str, value: &dyn Fn(End) -> u64| {
        registry.register(
            name,
            help,
            by_side(|end| Some(value(end)), |it: &Counter, value| _ = it.inc_by(value)),
        );
    };
    counter("requests", "HTTP requests", &|end| usage[end].requests);
    counter("not_modified", "Requests answered 304", &|end| usage[end].not_modified);
    counter("writes", "Changes applied", &|end| counts.to[end].writes);

    let mut gauge = |name: &str, help: &str, value: &dyn Fn(End) -> Option<u64>| {
        registry.register(name, help, by_side(value, |it: &Gauge, value| _ = it.set(value.cast_signed())));
    };
    gauge("allowance_remaining", "Requests left this hour", &|end| {
        usage[end].allowance.map(|it| it.remaining)
    });
    gauge("allowance_limit", "Requests allowed an hour", &|end| usage[end].allowance.map(|it| it.limit));
    gauge("bridge_connected", "Whether the side's terminals are connected", &|end| {
        Some(sides[end].bridge_connected.into())
    });
    gauge("polling", "Whether the side is polled for want of working webhooks", &|end| {
        Some((sides[end].changes != Changes::Webhooks).into())
    });

    let mut text = String::new();
    encode(&mut text, &registry)?;
    Ok(text)
}

//! The service: the engine, the bridge's terminals and the probes, until told to stop.

use std::future::pending;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::api::Network;
use crate::capture::Capture;
use crate::clock::Clock;
use crate::settings::Settings;
use crate::store::Store;
use crate::wake::bridge;
use crate::{Engine, health};

/// Runs the service until `shutdown`. Signals, logging and the exit code are the caller's.
pub async fn run(settings: Settings, shutdown: CancellationToken) -> anyhow::Result<()> {
    settings.require_access()?;
    let (settings, clock) = (Arc::new(settings), Clock::system());
    let (network, bridge) =
        (Arc::new(Network::new(settings.ca_file.as_deref())?), bridge::connect(&settings)?);
    let store = Store::open(&settings.state_file)?;
    let _lock = store.try_lock()?.with_context(|| {
        format!(
            "another github-sync is running on {}; one state file takes one",
            settings.state_file.display()
        )
    })?;
    let (engine, capture) = if settings.tracker.is_some() {
        let engine = Arc::new(Engine::new(settings.clone(), store.clone(), network, clock.clone())?);
        let capture = Capture::new(settings.clone(), engine.github.clone(), store, clock);
        (Some(engine), capture)
    } else {
        (None, Capture::alone(settings.clone(), store)?)
    };

    let port = settings.health_port;
    let probes = TcpListener::bind((settings.health_host, port)).await;
    let probes = probes.with_context(|| format!("cannot listen on SYNC_HEALTH_PORT {port}"))?;
    tracing::info!(address = %probes.local_addr()?, "serving probes");
    let follow = async {
        match engine.as_ref().zip(bridge.as_ref()) {
            Some((engine, bridge)) => bridge::follow(engine, bridge).await,
            None => pending().await,
        }
    };
    let sync = async {
        match &engine {
            Some(engine) => tokio::select! {
                biased;
                stopped = engine.run(shutdown) => stopped?,
                never = engine.keep_publishing() => never,
            },
            None => shutdown.cancelled().await,
        }
        anyhow::Ok(())
    };
    tokio::select! {
        biased;
        stopped = sync => stopped?,
        failed = capture.run(), if settings.capture => match failed? {},
        served = axum::serve(probes, health::routes(engine.clone())) => served?,
        never = follow => never,
    }
    tracing::info!("stopped");
    Ok(())
}

//! Runs the engine on a thread of its own, so that a slow write holds up nothing but other writes.

use std::sync::Arc;

use anyhow::Context;
use hcc_platform::data_dir::DataDir;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    config::Config,
    engine::{handle::EngineHandle, worker::Engine},
    host,
    host::{
        clock::{Clock, SystemClock},
        system::SystemHost,
    },
    store::{errors::failed, maintenance::schema, writer::Writer},
};

/// Opens the database and starts the engine. The returned future completes when the engine has ended, after `stop` or a
/// panic.
pub async fn start(
    data_dir: DataDir,
    config: Config,
    stop: CancellationToken,
) -> anyhow::Result<(EngineHandle, impl Future<Output = anyhow::Result<()>>)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (started, has_started) = oneshot::channel();
    let (ended, has_ended) = oneshot::channel();
    std::thread::Builder::new().name("engine".into()).spawn(move || {
        // The sends fail only if the daemon is ending anyway.
        runtime.block_on(async {
            match load(data_dir, config) {
                Ok((handle, mut engine)) => {
                    let _ = started.send(Ok(handle));
                    engine.serve(stop).await;
                    close(engine.into_store());
                }
                Err(error) => drop(started.send(Err(error))),
            }
        });
        let _ = ended.send(());
    })?;
    let handle = has_started.await.context("the engine failed while it started")??;
    Ok((handle, async { has_ended.await.context("the engine failed") }))
}

fn load(data_dir: DataDir, config: Config) -> anyhow::Result<(EngineHandle, Engine)> {
    let clock = Arc::new(SystemClock::start());
    let store =
        schema::prepare(&data_dir, &host::name(), clock.now().wall).and_then(|()| Writer::open(&data_dir.database()));
    let store = store.with_context(|| format!("cannot open {}", data_dir.database().display()))?;
    Ok(EngineHandle::start(store, Box::new(SystemHost::new(data_dir)?), clock, config)?)
}

/// Checkpoints and closes the database. The main file then holds everything, even if a reader is the last to close.
fn close(mut store: Writer) {
    let checkpointed = store.checkpoint();
    let closed = store.into_connection().close().map_err(|(_, error)| failed(error));
    if let Err(failure) = checkpointed.and(closed) {
        tracing::error!(%failure, "the database was not closed cleanly");
    }
}

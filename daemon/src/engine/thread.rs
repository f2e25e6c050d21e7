//! Starts and stops the engine's thread.

use std::sync::Arc;

use anyhow::Context;
use hcc_platform::data_dir::DataDir;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    config::Config,
    engine::{
        handle::EngineHandle,
        standby::{STACK_BYTES, Standby},
        worker::Engine,
    },
    host,
    host::{
        clock::{Clock, SystemClock},
        system::SystemHost,
    },
    store::{errors::failed, maintenance::schema, search::backlog::Backlog, writer::Writer},
};

/// Opens the database and starts the engine. The returned future completes when the engine has ended, after `stop` or a
/// panic.
pub async fn start(
    data_dir: DataDir,
    config: Config,
    search_backlog: Backlog,
    standby: Arc<Standby>,
    stop: CancellationToken,
) -> anyhow::Result<(EngineHandle, impl Future<Output = anyhow::Result<()>>)> {
    let (started, has_started) = oneshot::channel();
    let (ended, has_ended) = oneshot::channel();
    std::thread::Builder::new().name("engine".into()).stack_size(STACK_BYTES).spawn(move || {
        let _in_runtime = standby.runtime().enter();
        // The sends fail only if the daemon is ending anyway.
        match load(data_dir, config, search_backlog) {
            Ok((handle, engine)) => {
                let _ = started.send(Ok(handle));
                serve(engine, &standby, &stop);
            }
            Err(error) => drop(started.send(Err(error))),
        }
        let _ = ended.send(());
    })?;
    let handle = has_started.await.context("the engine failed while it started")??;
    Ok((handle, async { has_ended.await.context("the engine failed") }))
}

/// Serves the queue until `stop`, and then until it is empty. While it waits for jobs, this thread runs the daemon's
/// tasks. After a panic in a batch, the standby sees that batch as still running, and so takes the tasks over.
fn serve(mut engine: Engine, standby: &Standby, stop: &CancellationToken) {
    while let Some(jobs) = standby.runtime().block_on(engine.next_jobs(stop)) {
        standby.cover(engine.count_runnable(&jobs), || engine.run(jobs));
    }
    standby.take_over();
    engine.finish();
    close(engine.into_store());
}

fn load(data_dir: DataDir, config: Config, search_backlog: Backlog) -> anyhow::Result<(EngineHandle, Engine)> {
    let clock = Arc::new(SystemClock::start());
    let store = schema::prepare(&data_dir, &host::name(), clock.now().wall)
        .and_then(|()| Writer::open(&data_dir.database(), search_backlog));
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

//! This host's connection to a cluster. It makes the calls to the database, and leaves every decision to the engine.

mod follower;
mod pool;
pub mod reports;
pub mod session;

use std::{sync::Arc, time::Duration};

use futures_util::future::OptionFuture;
use hcc_platform::data_dir::DataDir;
use hcc_proto::{Code, Failure, Result};
use tokio::sync::watch;

use crate::{
    cluster::session::Session,
    domain::cluster::Membership,
    engine::{commands::cluster::membership, handle::EngineHandle},
    store::postgres::{Postgres, address::Address},
};

/// How long it waits before it looks again for a URL that is missing or wrong.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// A handle to the running session, if this node is in a cluster. A clone shares it.
#[derive(Clone)]
pub struct Cluster {
    engine: EngineHandle,
    data_dir: DataDir,
    retention_ms: i64,
    session: watch::Sender<Option<Arc<Session>>>,
}

impl Cluster {
    pub fn new(engine: EngineHandle, data_dir: DataDir, retention_ms: i64) -> Self {
        Self { engine, data_dir, retention_ms, session: watch::Sender::default() }
    }

    /// Returns this host's access to its cluster's database, from the stored URL.
    pub fn postgres(&self) -> Result<Postgres> {
        let (status, path) = (self.engine.status(), self.data_dir.cluster_url());
        let Membership { cluster, machine, .. } = *membership::check_is_member(&status)?;
        let unusable = |why: &dyn std::fmt::Display| {
            Code::ClusterRefused.because(format!("{}: {why}; run `hccctl cluster join` again", path.display()))
        };
        let url = std::fs::read_to_string(&path).map_err(|why| unusable(&why))?;
        let address = Address::parse(&url).map_err(|why| unusable(&why))?;
        Ok(Postgres { address, cluster, machine, node: status.nodes.id, node_name: status.nodes.name.clone() })
    }

    /// Replaces the session with one for the stored URL, or with none if this node is in no cluster.
    pub fn restart(&self) -> Result<()> {
        let postgres = self.engine.status().cluster().map(|_| self.postgres()).transpose();
        let session = |postgres| Arc::new(Session::new(self.engine.clone(), Box::new(postgres), self.retention_ms));
        self.session.send_replace(postgres.clone().ok().flatten().map(session));
        postgres.map(drop)
    }

    /// Sends a heartbeat now, so that this host knows all the hosts and projects that there are.
    pub async fn beat(&self) -> Result<()> {
        let session = self.session.borrow().clone();
        match session {
            Some(session) => session.beat().await,
            None => self.restart(),
        }
    }

    /// Runs each session until it is replaced.
    pub async fn run(self) {
        while let Err(failure) = self.restart() {
            self.lose_database(failure).await;
            let _ = tokio::time::timeout(LOOK_AGAIN_AFTER, self.session.subscribe().changed()).await;
        }
        let mut sessions = self.session.subscribe();
        loop {
            let session = sessions.borrow_and_update().clone();
            let running =
                async |session: Arc<Session>| tokio::join!(session.run(), reports::keep_reporting(&self.engine));
            tokio::select! {
                Some(_) = OptionFuture::from(session.map(running)) => {}
                _ = sessions.changed() => {}
            }
        }
    }

    async fn lose_database(&self, failure: Failure) {
        // This fails only if the daemon is stopping.
        let _ = self.engine.step(move |step| step.lose_database(&failure)).await;
    }
}

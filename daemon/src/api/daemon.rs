//! The `Daemon` service.

use std::path::Path;

use hcc_platform::locate;
use hcc_proto::{Code, pb};
use tonic::Request;

use super::{Api, Reply, arrival::check_root, off_thread, reply};
use crate::{
    arbiter::projects::{Describe, Forget, Link, List},
    store,
};

impl Api {
    /// And those of its WAL.
    pub(super) fn database_bytes(&self) -> (u64, u64) {
        let size =
            |extension| self.data_dir.database().with_extension(extension).metadata().map_or(0, |file| file.len());
        (size("db"), size("db-wal"))
    }

    fn about(&self) -> pb::DaemonInfo {
        pb::DaemonInfo {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            node: self.arbiter.standing().nodes.name.clone(),
            db: self.data_dir.database().display().to_string(),
        }
    }
}

#[tonic::async_trait]
impl pb::daemon_server::Daemon for Api {
    async fn info(&self, _: Request<pb::InfoRequest>) -> Reply<pb::DaemonInfo> {
        reply(Ok(self.about()))
    }

    async fn stop(&self, _: Request<pb::StopRequest>) -> Reply<pb::DaemonInfo> {
        self.stop.cancel();
        reply(Ok(self.about()))
    }

    async fn check_database(&self, _: Request<pb::CheckDatabaseRequest>) -> Reply<pb::DatabaseHealth> {
        let health = store::schema::check(&mut *self.readers.get().await?).await?;
        let (db_size_bytes, wal_size_bytes) = self.database_bytes();
        reply(Ok(pb::DatabaseHealth { db_size_bytes, wal_size_bytes, ..health }))
    }

    async fn register_project(&self, request: Request<pb::RegisterProjectRequest>) -> Reply<pb::Project> {
        let (arrival, request) = self.arrive(request).await?;
        if arrival.is_remote {
            return reply(self.arbiter.submit(Describe(arrival.project_or(None)?)).await);
        }
        if !request.exact {
            return reply(self.register_by_default(&arrival).await);
        }
        // A separate project in a linked worktree is that worktree's alone.
        let at = if request.separate { &arrival.ancestry.candidates[0] } else { arrival.ancestry.itself() };
        if arrival.caller.place.is_registered() && arrival.caller.place.root != at.root {
            let inside = arrival.resource(at.tree.display().to_string()).await?;
            if let Some(owner) = self.arbiter.view(arrival.project(), move |view| view.holder_of(&inside)).await? {
                let why = format!("{owner} holds a lock here, which a separate project would not know of");
                return reply(Err(Code::LockHeld.because(why).with("owner", owner)));
            }
        }
        reply(self.register(&arrival.ancestry, at.clone(), request.separate).await)
    }

    async fn list_projects(&self, request: Request<pb::ListProjectsRequest>) -> Reply<pb::ProjectList> {
        let mut list = self.arbiter.submit(List(request.into_inner().page.unwrap_or_default())).await?;
        let with_missing_roots = off_thread(move || {
            for project in &mut list.rows {
                project.missing_roots =
                    project.roots.iter().filter(|root| !Path::new(root).is_dir()).cloned().collect();
            }
            Ok(list)
        });
        reply(with_missing_roots.await)
    }

    async fn link_project(&self, request: Request<pb::LinkProjectRequest>) -> Reply<pb::Project> {
        let (arrival, request) = self.arrive(request).await?;
        if arrival.is_remote {
            return reply(Err(Code::BadArgs.because("a directory is linked on the daemon's own host")));
        }
        let root = arrival.caller.place.root;
        check_root(&root)?;
        reply(self.arbiter.submit(Link { root, project: request.project }).await)
    }

    async fn forget_root(&self, request: Request<pb::ForgetRootRequest>) -> Reply<pb::Project> {
        // A root that is gone from the disk can only be named.
        let named = request.get_ref().call.as_ref().and_then(|call| call.root.clone());
        let root = match named {
            Some(root) => off_thread(move || Ok(locate::resolve(root.as_ref()))).await?,
            None => self.arrive(request).await?.0.caller.place.root,
        };
        reply(self.arbiter.submit(Forget(root)).await)
    }
}

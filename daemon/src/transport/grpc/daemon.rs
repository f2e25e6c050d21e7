//! The `Daemon` service.

use std::path::Path;

use hcc_platform::locate;
use hcc_proto::{Code, pb};
use tonic::Request;

use crate::{
    engine::{
        commands::projects::{ForgetRoot, LinkRoot},
        state::describe,
    },
    services::{Daemon, off_thread, registration, registration::check_root},
    store::read,
    transport::grpc::{Reply, reply, unpack},
};

pub struct DaemonService {
    pub daemon: Daemon,
}

impl DaemonService {
    fn about(&self) -> pb::DaemonInfo {
        pb::DaemonInfo {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            node: self.daemon.engine.status().nodes.name.clone(),
            db: self.daemon.data_dir.database().display().to_string(),
        }
    }
}

#[tonic::async_trait]
impl pb::daemon_server::Daemon for DaemonService {
    async fn info(&self, _: Request<pb::InfoRequest>) -> Reply<pb::DaemonInfo> {
        reply(Ok(self.about()))
    }

    async fn stop(&self, _: Request<pb::StopRequest>) -> Reply<pb::DaemonInfo> {
        self.daemon.stop.cancel();
        reply(Ok(self.about()))
    }

    async fn check_database(&self, _: Request<pb::CheckDatabaseRequest>) -> Reply<pb::DatabaseHealth> {
        let health = self.daemon.readers.one(read::node::health()).await?;
        let (db_size_bytes, wal_size_bytes) = self.daemon.database_bytes();
        reply(Ok(pb::DatabaseHealth { db_size_bytes, wal_size_bytes, ..health }))
    }

    async fn register_project(&self, request: Request<pb::RegisterProjectRequest>) -> Reply<pb::Project> {
        let (context, request) = unpack(&self.daemon, request).await?;
        if context.is_remote {
            return reply(describe::named_project(&self.daemon.engine.snapshot(), &context.project_or(None)?));
        }
        if !request.exact {
            return reply(registration::register_by_default(&self.daemon, &context).await);
        }
        // A separate project in a linked worktree gets the worktree's own path as its root, not the repository's.
        let at = if request.separate { &context.ancestry.candidates[0] } else { context.ancestry.itself() };
        if context.caller.place.is_registered() && context.caller.place.root != at.root {
            let inside = context.resource(at.tree.display().to_string()).await?;
            if let Some(owner) = self.daemon.engine.view(context.project(), move |view| view.holder_of(&inside)).await?
            {
                let why = format!("{owner} holds a lock here, which a separate project would not know of");
                return reply(Err(Code::LockHeld.because(why).with("owner", owner.address())));
            }
        }
        reply(registration::register(&self.daemon, &context.ancestry, at.clone(), request.separate).await)
    }

    async fn list_projects(&self, request: Request<pb::ListProjectsRequest>) -> Reply<pb::ProjectList> {
        let mut list =
            describe::projects(&self.daemon.engine.snapshot(), &request.into_inner().page.unwrap_or_default());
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
        let (context, request) = unpack(&self.daemon, request).await?;
        if context.is_remote {
            return reply(Err(Code::BadArgs.because("a directory is linked on the daemon's own host")));
        }
        let root = context.caller.place.root;
        check_root(&root)?;
        reply(self.daemon.engine.submit(LinkRoot { root, project: request.project }).await)
    }

    async fn forget_root(&self, request: Request<pb::ForgetRootRequest>) -> Reply<pb::Project> {
        // A named root is not required to exist, so that one which was deleted can be forgotten.
        let named = request.get_ref().call.as_ref().and_then(|call| call.root.clone());
        let root = match named {
            Some(root) => off_thread(move || Ok(locate::resolve(root.as_ref()))).await?,
            None => unpack(&self.daemon, request).await?.0.caller.place.root,
        };
        reply(self.daemon.engine.submit(ForgetRoot(root)).await)
    }
}

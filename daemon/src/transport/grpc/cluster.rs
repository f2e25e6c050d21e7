//! The `Cluster` service.

use std::time::Duration;

use hcc_proto::pb;
use tonic::Request;

use crate::{
    services::{Daemon, cluster, uncancelled},
    store::cluster::losses,
    transport::grpc::{Reply, reply},
};

pub struct ClusterService {
    pub daemon: Daemon,
}

#[tonic::async_trait]
impl pb::cluster_server::Cluster for ClusterService {
    async fn join_cluster(&self, request: Request<pb::JoinClusterRequest>) -> Reply<pb::ClusterStatus> {
        let daemon = self.daemon.clone();
        reply(uncancelled(async move { cluster::join(&daemon, request.into_inner().url).await }).await)
    }

    async fn get_cluster_status(&self, _: Request<pb::GetClusterStatusRequest>) -> Reply<pb::ClusterStatus> {
        reply(cluster::describe(&self.daemon).await)
    }

    async fn wait_for_cluster(&self, request: Request<pb::WaitForClusterRequest>) -> Reply<pb::ClusterStatus> {
        cluster::wait(&self.daemon, Duration::from_millis(request.get_ref().timeout_ms)).await?;
        reply(cluster::describe(&self.daemon).await)
    }

    async fn resync_cluster(&self, _: Request<pb::ResyncClusterRequest>) -> Reply<pb::Resynced> {
        reply(cluster::resync(&self.daemon).await)
    }

    async fn list_losses(&self, request: Request<pb::ListLossesRequest>) -> Reply<pb::LostRowList> {
        let pb::ListLossesRequest { page, all } = request.into_inner();
        reply(self.daemon.readers.page(losses::list(all, &page.unwrap_or_default())?).await)
    }

    async fn ack_losses(&self, request: Request<pb::AckLossesRequest>) -> Reply<pb::Done> {
        reply(self.daemon.engine.submit(request.into_inner()).await)
    }

    async fn forget_host(&self, request: Request<pb::ForgetHostRequest>) -> Reply<pb::ClusterStatus> {
        reply(cluster::forget(&self.daemon, &request.get_ref().name).await)
    }

    async fn leave_cluster(&self, request: Request<pb::LeaveClusterRequest>) -> Reply<pb::ClusterStatus> {
        let daemon = self.daemon.clone();
        reply(uncancelled(async move { cluster::leave(&daemon, request.get_ref().force).await }).await)
    }
}

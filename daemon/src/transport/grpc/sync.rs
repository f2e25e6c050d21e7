//! The `Sync` service.

use std::time::Duration;

use hcc_proto::{Result, pb};
use tokio::time::timeout;
use tonic::Request;

use crate::{
    engine::commands::pairing::{Pause, RemovePartner, Share},
    services::{Daemon, cluster, streams, streams::StreamSender},
    store::replication::reports,
    sync::{Pair, dialer, listener, near_matches, status},
    transport::grpc::{Reply, Stream, reply, reply_stream, unpack},
};

const LINK_UP_WITHIN: Duration = Duration::from_secs(3);
const PROGRESS_EVERY: Duration = Duration::from_millis(250);
/// How often the nodes are compared before they count as different. Rows written during a comparison can make it fail.
const COMPARISONS: usize = 3;

pub struct SyncService {
    pub daemon: Daemon,
}

#[tonic::async_trait]
impl pb::sync_server::Sync for SyncService {
    type WaitForSyncStream = Stream<pb::SyncProgress>;

    async fn invite(&self, request: Request<pb::InviteRequest>) -> Reply<pb::Invitation> {
        reply(listener::invite(&self.daemon.pair, request.into_inner()).await)
    }

    async fn join_pair(&self, request: Request<pb::JoinPairRequest>) -> Reply<pb::SyncStatus> {
        dialer::join(&self.daemon.pair, request.into_inner()).await?;
        // The wait is limited, and a large first copy continues after the reply.
        let _ = timeout(LINK_UP_WITHIN, status::catch_up(&self.daemon.pair)).await;
        reply(status::describe(&self.daemon.pair).await)
    }

    async fn remove_partner(&self, _: Request<pb::RemovePartnerRequest>) -> Reply<pb::SyncStatus> {
        self.daemon.engine.submit(RemovePartner).await?;
        reply(status::describe(&self.daemon.pair).await)
    }

    async fn share_project(&self, request: Request<pb::ShareProjectRequest>) -> Reply<pb::Project> {
        let (context, request) = unpack(&self.daemon, request).await?;
        cluster::check_reachable(&self.daemon).await?;
        reply(self.daemon.engine.submit(Share { project: context.project_or(request.project)? }).await)
    }

    async fn get_sync_status(&self, _: Request<pb::GetSyncStatusRequest>) -> Reply<pb::SyncStatus> {
        reply(status::describe(&self.daemon.pair).await)
    }

    async fn wait_for_sync(&self, request: Request<pb::WaitForSyncRequest>) -> Reply<Self::WaitForSyncStream> {
        self.daemon.engine.status().pairing.check_paired()?;
        let ((sender, stream), daemon) = (streams::open_stream(&self.daemon)?, self.daemon.clone());
        let patience = streams::timeout(request.get_ref().timeout_ms);
        tokio::spawn(async move {
            let waiting = async {
                tokio::select! {
                    caught_up = timeout(patience, status::catch_up(&daemon.pair)) => {
                        caught_up.unwrap_or_else(|_| Err(status::behind(&daemon.pair, "the wait timed out")))
                    }
                    never = report_progress(&daemon.pair, &sender) => never,
                }
            };
            sender.send(sender.while_open(waiting).await.map(|()| status::progress(&daemon.pair, true))).await
        });
        reply_stream(stream)
    }

    async fn list_near_matches(&self, _: Request<pb::ListNearMatchesRequest>) -> Reply<pb::NearMatches> {
        self.daemon.engine.status().pairing.check_paired()?;
        let (pair, too_slow) =
            (&self.daemon.pair, |_| status::behind(&self.daemon.pair, "the projects cannot be compared"));
        reply(timeout(LINK_UP_WITHIN, near_matches::list(pair)).await.map_err(too_slow).flatten())
    }

    async fn verify_sync(&self, _: Request<pb::VerifySyncRequest>) -> Reply<pb::SyncVerdict> {
        self.daemon.engine.status().pairing.check_paired()?;
        self.daemon.pair.dial_now();
        let _ = timeout(LINK_UP_WITHIN, self.daemon.pair.state().wait_for(|state| state.usable_link().is_some())).await;
        let mut verdict = status::compare(&self.daemon.pair).await?;
        for _ in 1..COMPARISONS {
            if !verdict.equal {
                verdict = status::compare(&self.daemon.pair).await?;
            }
        }
        reply(Ok(verdict))
    }

    async fn pause_sync(&self, request: Request<pb::PauseSyncRequest>) -> Reply<pb::SyncStatus> {
        self.daemon.engine.submit(Pause { paused: request.get_ref().paused }).await?;
        self.daemon.pair.dial_now();
        reply(status::describe(&self.daemon.pair).await)
    }

    async fn list_conflicts(&self, request: Request<pb::ListConflictsRequest>) -> Reply<pb::SyncRowList> {
        let page = request.into_inner().page.unwrap_or_default();
        reply(if status::has_ledger(&self.daemon.pair) {
            reports::conflicts(&self.daemon.readers, &page).await
        } else {
            Ok(pb::SyncRowList::default())
        })
    }

    async fn list_dead_letters(&self, request: Request<pb::ListDeadLettersRequest>) -> Reply<pb::SyncRowList> {
        let page = request.into_inner().page.unwrap_or_default();
        reply(if status::has_ledger(&self.daemon.pair) {
            reports::dead_letters(&self.daemon.readers, &page).await
        } else {
            Ok(pb::SyncRowList::default())
        })
    }

    async fn retry_dead_letters(&self, request: Request<pb::RetryDeadLettersRequest>) -> Reply<pb::Retried> {
        reply(self.daemon.engine.submit(request.into_inner()).await)
    }

    async fn restamp(&self, request: Request<pb::RestampRequest>) -> Reply<pb::Restamped> {
        reply(self.daemon.engine.submit(request.into_inner()).await)
    }
}

/// Sends the counts of rows whenever they change.
async fn report_progress(pair: &Pair, sender: &StreamSender<pb::SyncProgress>) -> Result<()> {
    let mut told = None;
    loop {
        tokio::time::sleep(PROGRESS_EVERY).await;
        let progress = status::progress(pair, false);
        if told.replace(progress) != Some(progress) {
            sender.send(Ok(progress)).await;
        }
    }
}

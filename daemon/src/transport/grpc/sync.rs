//! The `Sync` service.

use std::{sync::atomic::Ordering, time::Duration};

use hcc_proto::{
    Code, Failure, Result,
    pb::{
        question::About,
        {self},
    },
};
use tokio::time::timeout;
use tonic::Request;

use crate::{
    domain::{pairing::Role, secret::Digest},
    engine::pairing::{Pause, RemovePartner, Share},
    transport::grpc::{
        Api, Reply, reply, streams,
        streams::{Stream, StreamSender},
    },
};

const LINK_UP_WITHIN: Duration = Duration::from_secs(3);
const PROGRESS_EVERY: Duration = Duration::from_millis(250);
/// Rows that are written during a comparison make it fail.
const COMPARISONS: usize = 3;

#[tonic::async_trait]
impl pb::sync_server::Sync for Api {
    type WaitForSyncStream = Stream<pb::SyncProgress>;

    async fn invite(&self, request: Request<pb::InviteRequest>) -> Reply<pb::Invitation> {
        reply(self.pair.invite(request.into_inner()).await)
    }

    async fn join_pair(&self, request: Request<pb::JoinPairRequest>) -> Reply<pb::SyncStatus> {
        self.pair.join(request.into_inner()).await?;
        // A large first copy goes on without the caller.
        let _ = timeout(LINK_UP_WITHIN, self.catch_up()).await;
        reply(self.sync_status().await)
    }

    async fn remove_partner(&self, _: Request<pb::RemovePartnerRequest>) -> Reply<pb::SyncStatus> {
        self.engine.submit(RemovePartner).await?;
        reply(self.sync_status().await)
    }

    async fn share_project(&self, request: Request<pb::ShareProjectRequest>) -> Reply<pb::Project> {
        let (context, request) = self.arrive(request).await?;
        reply(self.engine.submit(Share(context.project_or(request.project)?)).await)
    }

    async fn get_sync_status(&self, _: Request<pb::GetSyncStatusRequest>) -> Reply<pb::SyncStatus> {
        reply(self.sync_status().await)
    }

    async fn wait_for_sync(&self, request: Request<pb::WaitForSyncRequest>) -> Reply<Self::WaitForSyncStream> {
        self.engine.status().pairing.check_paired()?;
        let ((sender, stream), api) = (self.open_stream()?, self.clone());
        let patience = streams::timeout(request.get_ref().timeout_ms);
        tokio::spawn(async move {
            let waiting = async {
                tokio::select! {
                    caught_up = timeout(patience, api.catch_up()) => caught_up.map_err(|_| api.behind("the wait timed out")),
                    never = api.report_progress(&sender) => never,
                }
            };
            sender.send(sender.while_open(waiting).await.map(|()| api.progress(true))).await
        });
        reply(Ok(stream))
    }

    async fn verify_sync(&self, _: Request<pb::VerifySyncRequest>) -> Reply<pb::SyncVerdict> {
        self.engine.status().pairing.check_paired()?;
        self.pair.dial_now();
        let _ = timeout(LINK_UP_WITHIN, self.pair.state().wait_for(|state| state.usable_link().is_some())).await;
        let mut verdict = self.compare().await?;
        for _ in 1..COMPARISONS {
            if !verdict.equal {
                verdict = self.compare().await?;
            }
        }
        reply(Ok(verdict))
    }

    async fn pause_sync(&self, request: Request<pb::PauseSyncRequest>) -> Reply<pb::SyncStatus> {
        self.engine.submit(Pause(request.get_ref().paused)).await?;
        self.pair.dial_now();
        reply(self.sync_status().await)
    }

    async fn list_conflicts(&self, request: Request<pb::ListConflictsRequest>) -> Reply<pb::SyncRowList> {
        let page = request.into_inner().page.unwrap_or_default();
        reply(if self.has_ledger() { self.readers.conflicts(&page).await } else { Ok(pb::SyncRowList::default()) })
    }

    async fn list_dead_letters(&self, request: Request<pb::ListDeadLettersRequest>) -> Reply<pb::SyncRowList> {
        let page = request.into_inner().page.unwrap_or_default();
        reply(if self.has_ledger() { self.readers.dead_letters(&page).await } else { Ok(pb::SyncRowList::default()) })
    }

    async fn retry_dead_letters(&self, request: Request<pb::RetryDeadLettersRequest>) -> Reply<pb::Retried> {
        reply(self.engine.submit(request.into_inner()).await)
    }

    async fn restamp(&self, request: Request<pb::RestampRequest>) -> Reply<pb::Restamped> {
        reply(self.engine.submit(request.into_inner()).await)
    }
}

impl Api {
    pub fn has_ledger(&self) -> bool {
        self.engine.status().pairing.has_ledger()
    }

    async fn sync_status(&self) -> Result<pb::SyncStatus> {
        let counts = if self.has_ledger() { self.readers.sync_status().await? } else { pb::SyncStatus::default() };
        let (status, link) = (self.engine.status(), self.pair.state().borrow().clone());
        let (pairing, is_meant_to_be_up) = (&status.pairing, status.pairing.link_terms().is_some());
        Ok(pb::SyncStatus {
            paired: pairing.role().is_some(),
            connected: is_meant_to_be_up && link.link.is_some(),
            clock_offset_ms: link.clock_offset_ms,
            last_error: link.trouble().filter(|_| is_meant_to_be_up),
            node: status.nodes.name.clone(),
            partner: status.partner_name().cloned(),
            home: pairing.is_home(),
            paused: pairing.is_paused(),
            address: pairing.role().and_then(|role| match role {
                Role::Home { .. } => pairing.door.as_ref().map(|door| door.listen.to_string()),
                Role::Joiner(dial) => Some(dial.address.clone()),
            }),
            shared: status.shared.values().filter(|_| pairing.role().is_some()).cloned().collect(),
            ..counts
        })
    }

    /// `None` if the link is down or goes.
    pub async fn exchange_rounds(&self) -> Option<Result<()>> {
        // The first may share a project or bring grants to settle. The second carries what follows from that.
        for _ in 0..2 {
            if let Err(failure) = self.pair.ask(About::Arrival(pb::Done {}))?.next::<pb::Done>().await? {
                return Some(Err(failure));
            }
        }
        Some(Ok(()))
    }

    async fn catch_up(&self) {
        self.pair.dial_now();
        let mut link = self.pair.state();
        while self.exchange_rounds().await.is_none() {
            // Its sender lives as long as `self`.
            let _ = link.wait_for(|link| link.usable_link().is_some()).await;
        }
    }

    async fn report_progress(&self, sender: &StreamSender<pb::SyncProgress>) -> Result<()> {
        let mut told = None;
        loop {
            tokio::time::sleep(PROGRESS_EVERY).await;
            let progress = self.progress(false);
            if told.replace(progress) != Some(progress) {
                sender.send(Ok(progress)).await;
            }
        }
    }

    fn progress(&self, done: bool) -> pb::SyncProgress {
        let line = self.pair.state().borrow().link.clone();
        let counts =
            line.as_ref().map(|line| [&line.rows_sent, &line.rows_received].map(|rows| rows.load(Ordering::Relaxed)));
        let [sent, received] = counts.unwrap_or_default();
        pb::SyncProgress { done, connected: line.is_some(), sent, received }
    }

    pub fn behind(&self, what: &str) -> Failure {
        let link = self.pair.state().borrow().clone();
        let why = match link.trouble() {
            _ if self.engine.status().pairing.is_paused() => "the sync is paused; run `hccctl sync resume`".into(),
            Some(trouble) => trouble,
            None if link.link.is_some() => "the partner has not caught up yet".into(),
            None => "the partner is not connected".into(),
        };
        Code::PartnerUnreachable.because(format!("{what}: {why}"))
    }

    async fn compare(&self) -> Result<pb::SyncVerdict> {
        let cut_off = || self.behind("the nodes cannot be compared");
        self.exchange_rounds().await.ok_or_else(cut_off)??;
        let mut answers = self.pair.ask(About::Digests(pb::Done {})).ok_or_else(cut_off)?;
        let (own, theirs) = tokio::join!(self.readers.digests(), answers.next::<pb::Digests>());
        let (own, theirs) = (own?.by_table, theirs.ok_or_else(cut_off)??.by_table);
        let [digest, partner_digest] = [&own, &theirs]
            .map(|tables| hex::encode(Digest::of(String::from_iter(tables.values().cloned()).as_bytes()).0));
        let differing = own.keys().filter(|table| own.get(*table) != theirs.get(*table)).cloned().collect();
        Ok(pb::SyncVerdict { equal: own == theirs, digest, partner_digest, differing })
    }
}

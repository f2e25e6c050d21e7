//! The `Mail` service.

use hcc_proto::{Result, pb};
use tonic::Request;
use uuid::Uuid;

use super::{
    Api, Reply, auth, reply,
    streams::{self, Stream},
};
use crate::{
    arbiter::{peers::Attend, signals::Topic},
    host::git,
    rules::access::Scope,
    store::{self, mail::Inbox},
};

#[tonic::async_trait]
impl pb::mail_server::Mail for Api {
    type WaitForMailStream = Stream<pb::MessageList>;

    async fn send(&self, request: Request<pb::SendRequest>) -> Reply<pb::Sent> {
        self.write_and_wake(request, |sent| (&sent.message.get_or_insert_default().recipient, &mut sent.wake)).await
    }

    async fn ack(&self, request: Request<pb::AckRequest>) -> Reply<pb::Acked> {
        self.write(request).await
    }

    async fn inbox(&self, request: Request<pb::InboxRequest>) -> Reply<pb::MessageList> {
        let may_write = auth::scope(&request) > Scope::Read;
        let (arrival, request) = self.arrive(request).await?;
        let project = arrival.project();
        if !arrival.caller.place.is_registered() {
            return reply(Ok(pb::MessageList::default()));
        }
        let attending = may_write.then(|| self.arbiter.command(arrival.caller.clone(), Attend { waits: false }));
        let peer = match futures_util::future::OptionFuture::from(attending).await {
            Some(Ok(identity)) => identity.peer,
            // Mail stays readable when the store takes no writes.
            _ => self.arbiter.view(project, move |view| view.who(&arrival.caller.clues)).await?,
        };
        reply(self.read_inbox(project, &peer, request.all, &request.page.unwrap_or_default()).await)
    }

    async fn wait_for_mail(&self, request: Request<pb::WaitForMailRequest>) -> Reply<Self::WaitForMailStream> {
        let (outlet, stream) = self.open_stream()?;
        let (arrival, request) = self.arrive_to_write(request).await?;
        let (api, project, page) = (self.clone(), arrival.project(), request.page.unwrap_or_default());
        let place = arrival.caller.place.clone();
        let peer = self.arbiter.command(arrival.caller, Attend { waits: true }).await?.peer;
        let deadline = tokio::time::Instant::now() + streams::timeout(request.timeout_ms);
        tokio::spawn(async move {
            let mut arrivals = api.arbiter.signals.listen(Topic::Inbox(project, peer.clone()));
            let mail = outlet.while_open(async {
                loop {
                    api.check_still_there(&place)?;
                    let list = api.read_inbox(project, &peer, request.all, &page).await?;
                    if !list.rows.is_empty() || tokio::time::timeout_at(deadline, arrivals.changed()).await.is_err() {
                        return Ok(list);
                    }
                }
            });
            outlet.send(mail.await).await
        });
        reply(Ok(stream))
    }

    async fn get_message(&self, request: Request<pb::GetMessageRequest>) -> Reply<pb::Message> {
        let (arrival, request) = self.arrive(request).await?;
        reply(Ok(store::mail::get(&mut *self.readers.get().await?, arrival.project(), request.id).await?.row))
    }

    async fn list_messages(&self, request: Request<pb::ListMessagesRequest>) -> Reply<pb::MessageList> {
        let (arrival, request) = self.arrive(request).await?;
        let (db, page) = (&mut *self.readers.get().await?, request.page.unwrap_or_default());
        let Some(number) = request.thread_of else {
            return reply(store::mail::recent(db, arrival.project(), &page).await);
        };
        let member = store::mail::get(db, arrival.project(), number).await?;
        reply(store::mail::thread(db, &member, &page).await)
    }

    async fn create_handoff(&self, request: Request<pb::CreateHandoffRequest>) -> Reply<pb::Handoff> {
        let (arrival, mut request) = self.arrive_to_write(request).await?;
        if request.changed_files_from_git && arrival.ancestry.in_git && !arrival.is_remote {
            request.changed_files = git::changed_files(&arrival.tree().await?).await?;
        }
        reply(self.arbiter.command(arrival.caller, request).await)
    }

    async fn list_handoffs(&self, request: Request<pb::ListHandoffsRequest>) -> Reply<pb::HandoffList> {
        let (arrival, request) = self.arrive(request).await?;
        let task = self.task_uuid(arrival.project(), request.task_id).await?;
        let (db, page) = (&mut *self.readers.get().await?, request.page.unwrap_or_default());
        reply(store::handoffs::list(db, arrival.project(), task, request.with_subtasks, &page).await)
    }
}

impl Api {
    async fn read_inbox(&self, project: Uuid, peer: &str, read_too: bool, page: &pb::Page) -> Result<pb::MessageList> {
        Inbox { project, node: self.arbiter.standing().nodes.id, peer }
            .list(&mut *self.readers.get().await?, read_too, page)
            .await
    }
}

//! The `Mail` service.

use hcc_proto::{Result, pb};
use tonic::Request;
use uuid::Uuid;

use crate::{
    domain::tokens::Scope,
    engine::{peers::Attend, signals::Topic},
    host::git,
    store,
    store::mail::Inbox,
    transport::grpc::{Api, Reply, auth, reply, streams, streams::Stream},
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
        let (context, request) = self.arrive(request).await?;
        let project = context.project();
        if !context.caller.place.is_registered() {
            return reply(Ok(pb::MessageList::default()));
        }
        let attending = may_write.then(|| self.engine.command(context.caller.clone(), Attend { waits: false }));
        let peer = match futures_util::future::OptionFuture::from(attending).await {
            Some(Ok(identity)) => identity.peer,
            // Mail stays readable when the store takes no writes.
            _ => self.engine.view(project, move |view| view.who(&context.caller.hints)).await?,
        };
        reply(self.read_inbox(project, &peer, request.all, &request.page.unwrap_or_default()).await)
    }

    async fn wait_for_mail(&self, request: Request<pb::WaitForMailRequest>) -> Reply<Self::WaitForMailStream> {
        let (sender, stream) = self.open_stream()?;
        let (context, request) = self.arrive_to_write(request).await?;
        let (api, project, page) = (self.clone(), context.project(), request.page.unwrap_or_default());
        let place = context.caller.place.clone();
        let peer = self.engine.command(context.caller, Attend { waits: true }).await?.peer;
        let deadline = tokio::time::Instant::now() + streams::timeout(request.timeout_ms);
        tokio::spawn(async move {
            let mut arrivals = api.engine.signals.listen(Topic::Inbox(project, peer.clone()));
            let mail = sender.while_open(async {
                loop {
                    api.check_still_there(&place)?;
                    let list = api.read_inbox(project, &peer, request.all, &page).await?;
                    if !list.rows.is_empty() || tokio::time::timeout_at(deadline, arrivals.changed()).await.is_err() {
                        return Ok(list);
                    }
                }
            });
            sender.send(mail.await).await
        });
        reply(Ok(stream))
    }

    async fn get_message(&self, request: Request<pb::GetMessageRequest>) -> Reply<pb::Message> {
        let (context, request) = self.arrive(request).await?;
        reply(Ok(store::mail::get(&mut *self.readers.get().await?, context.project(), request.id).await?.row))
    }

    async fn list_messages(&self, request: Request<pb::ListMessagesRequest>) -> Reply<pb::MessageList> {
        let (context, request) = self.arrive(request).await?;
        let (db, page) = (&mut *self.readers.get().await?, request.page.unwrap_or_default());
        let Some(number) = request.thread_of else {
            return reply(store::mail::recent(db, context.project(), &page).await);
        };
        let member = store::mail::get(db, context.project(), number).await?;
        reply(store::mail::thread(db, &member, &page).await)
    }

    async fn create_handoff(&self, request: Request<pb::CreateHandoffRequest>) -> Reply<pb::Handoff> {
        let (context, mut request) = self.arrive_to_write(request).await?;
        if request.changed_files_from_git && context.ancestry.in_git && !context.is_remote {
            request.changed_files = git::changed_files(&context.tree().await?).await?;
        }
        reply(self.engine.command(context.caller, request).await)
    }

    async fn list_handoffs(&self, request: Request<pb::ListHandoffsRequest>) -> Reply<pb::HandoffList> {
        let (context, request) = self.arrive(request).await?;
        let task = self.task_uuid(context.project(), request.task_id).await?;
        let (db, page) = (&mut *self.readers.get().await?, request.page.unwrap_or_default());
        reply(store::handoffs::list(db, context.project(), task, request.with_subtasks, &page).await)
    }
}

impl Api {
    async fn read_inbox(&self, project: Uuid, peer: &str, read_too: bool, page: &pb::Page) -> Result<pb::MessageList> {
        Inbox { project, node: self.engine.status().nodes.id, peer }
            .list(&mut *self.readers.get().await?, read_too, page)
            .await
    }
}

//! The `Mail` service.

use hcc_proto::pb;
use tonic::Request;

use crate::{
    domain::{ids::PeerId, tokens::Scope},
    engine::{commands::peers::OpenInbox, state::signals::Topic},
    services::{Daemon, handoffs, streams, wakes},
    store::read,
    transport::{
        grpc::{Reply, Stream, peers, reply, reply_stream, run, unpack, unpack_write},
        middleware::auth,
    },
};

pub struct MailService {
    pub daemon: Daemon,
}

#[tonic::async_trait]
impl pb::mail_server::Mail for MailService {
    type WaitForMailStream = Stream<pb::MessageList>;
    type WaitForReplyStream = Stream<pb::MessageList>;

    async fn send(&self, request: Request<pb::SendRequest>) -> Reply<pb::Sent> {
        let (context, request) = unpack_write(&self.daemon, request).await?;
        reply(
            wakes::run_and_wake(&self.daemon, context.caller, request, |sent| {
                (&sent.message.get_or_insert_default().recipient, &mut sent.wake)
            })
            .await,
        )
    }

    async fn ack(&self, request: Request<pb::AckRequest>) -> Reply<pb::Acked> {
        run(&self.daemon, request).await
    }

    async fn inbox(&self, request: Request<pb::InboxRequest>) -> Reply<pb::MessageList> {
        let may_write = auth::scope(&request) > Scope::Read;
        let (context, request) = unpack(&self.daemon, request).await?;
        let project = context.project();
        if !context.caller.place.is_registered() {
            return reply(Ok(pb::MessageList::default()));
        }
        let opening = may_write.then(|| self.daemon.engine.command(context.caller.clone(), OpenInbox { waits: false }));
        let peer = match futures_util::future::OptionFuture::from(opening).await {
            Some(Ok(identity)) => PeerId::from(identity.peer),
            // Mail stays readable when the store takes no writes.
            _ => self.daemon.engine.view(project, move |view| view.who(&context.caller.hints)).await?,
        };
        reply(
            self.daemon
                .readers
                .page(read::mail::inbox(project, &peer, request.all, &request.page.unwrap_or_default())?)
                .await,
        )
    }

    async fn wait_for_mail(&self, request: Request<pb::WaitForMailRequest>) -> Reply<Self::WaitForMailStream> {
        let (sender, stream) = streams::open_stream(&self.daemon)?;
        let (context, request) = unpack_write(&self.daemon, request).await?;
        let (daemon, project, page) = (self.daemon.clone(), context.project(), request.page.unwrap_or_default());
        let place = context.caller.place.clone();
        let peer = PeerId::from(self.daemon.engine.command(context.caller, OpenInbox { waits: true }).await?.peer);
        let deadline = tokio::time::Instant::now() + streams::timeout(request.timeout_ms);
        tokio::spawn(async move {
            let mut arrivals = daemon.engine.listen(Topic::Inbox(project, peer.clone()));
            let mail = sender.while_open(async {
                loop {
                    streams::check_still_there(&daemon, &place)?;
                    let list = daemon.readers.page(read::mail::inbox(project, &peer, request.all, &page)?).await?;
                    if !list.rows.is_empty() || tokio::time::timeout_at(deadline, arrivals.changed()).await.is_err() {
                        return Ok(list);
                    }
                }
            });
            sender.send(mail.await).await
        });
        reply_stream(stream)
    }

    async fn wait_for_reply(&self, request: Request<pb::WaitForReplyRequest>) -> Reply<Self::WaitForReplyStream> {
        let (sender, stream) = streams::open_stream(&self.daemon)?;
        let (context, request) = unpack_write(&self.daemon, request).await?;
        let (daemon, place) = (self.daemon.clone(), context.caller.place.clone());
        let question = daemon.readers.by_number(read::mail::get(place.project, request.id)).await?;
        let peer = PeerId::from(daemon.engine.command(context.caller, OpenInbox { waits: true }).await?.peer);
        let deadline = tokio::time::Instant::now() + streams::timeout(request.timeout_ms);
        let waiting = async move {
            // Listening to the inbox instead would tell other senders that their mail is awaited.
            let mut events = daemon.engine.listen(Topic::Events(place.project));
            let _keeps_its_leases = daemon.engine.listen(Topic::OpenWait(place.project, peer));
            loop {
                streams::check_still_there(&daemon, &place)?;
                let rows = daemon.readers.all(read::mail::first_reply(&question)).await?;
                if !rows.is_empty() || tokio::time::timeout_at(deadline, events.changed()).await.is_err() {
                    return Ok(pb::MessageList { rows, next: String::new() });
                }
            }
        };
        tokio::spawn(async move { sender.finish_with(waiting).await });
        reply_stream(stream)
    }

    async fn get_message(&self, request: Request<pb::GetMessageRequest>) -> Reply<pb::Message> {
        let (context, request) = unpack(&self.daemon, request).await?;
        reply(Ok(self.daemon.readers.by_number(read::mail::get(context.project(), request.id)).await?.row))
    }

    async fn list_messages(&self, request: Request<pb::ListMessagesRequest>) -> Reply<pb::MessageList> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let (readers, page) = (&self.daemon.readers, request.page.unwrap_or_default());
        let Some(number) = request.thread_of else {
            let filter = read::mail::MessageFilter {
                peer: peers::resolve(&self.daemon, context.project(), request.peer).await?,
                task: read::tasks::uuid_of(&self.daemon.readers, context.project(), request.task_id).await?,
                only_unread: request.only_unread,
                is_unread_rare: request.only_unread
                    && readers.one(read::mail::is_unread_rare(context.project())).await?,
            };
            return reply(readers.page(read::mail::recent(context.project(), &filter, &page)?).await);
        };
        let member = readers.by_number(read::mail::get(context.project(), number)).await?;
        reply(readers.page(read::mail::thread(&member, &page)?).await)
    }

    async fn create_handoff(&self, request: Request<pb::CreateHandoffRequest>) -> Reply<pb::Handoff> {
        let (context, request) = unpack_write(&self.daemon, request).await?;
        reply(handoffs::create(&self.daemon, context, request).await)
    }

    async fn list_handoffs(&self, request: Request<pb::ListHandoffsRequest>) -> Reply<pb::HandoffList> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let task = read::tasks::uuid_of(&self.daemon.readers, context.project(), request.task_id).await?;
        let (readers, page) = (&self.daemon.readers, request.page.unwrap_or_default());
        if let Some(number) = request.id {
            // This explains a number that no handoff has, or more than one.
            readers.by_number(read::handoffs::uuid_of(context.project(), number)).await?;
        }
        let filter = read::handoffs::HandoffFilter { task, with_subtasks: request.with_subtasks, number: request.id };
        reply(readers.page(read::handoffs::list(context.project(), &filter, &page)?).await)
    }
}

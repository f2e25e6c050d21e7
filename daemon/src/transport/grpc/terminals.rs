//! The `Terminals` service.

use hcc_proto::pb;
use tonic::Request;

use crate::{
    engine::state::describe,
    services::{Daemon, terminals, uncancelled},
    transport::grpc::{Reply, reply, unpack, unpack_write},
};

pub struct TerminalsService {
    pub daemon: Daemon,
}

#[tonic::async_trait]
impl pb::terminals_server::Terminals for TerminalsService {
    async fn start_terminal(&self, request: Request<pb::StartTerminalRequest>) -> Reply<pb::Terminal> {
        let (context, request) = unpack_write(&self.daemon, request).await?;
        reply(
            {
                let daemon = self.daemon.clone();
                uncancelled(async move { terminals::start(&daemon, context, request).await })
            }
            .await,
        )
    }

    async fn adopt_terminal(&self, request: Request<pb::AdoptTerminalRequest>) -> Reply<pb::Terminal> {
        let (context, request) = unpack_write(&self.daemon, request).await?;
        reply(terminals::adopt(&self.daemon, context, request).await)
    }

    async fn stop_terminal(&self, request: Request<pb::StopTerminalRequest>) -> Reply<pb::Terminal> {
        let (context, request) = unpack(&self.daemon, request).await?;
        reply(terminals::stop(&self.daemon, context, request).await)
    }

    async fn get_terminal(&self, request: Request<pb::GetTerminalRequest>) -> Reply<pb::Terminal> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let (terminal, place) =
            (terminals::find(&self.daemon, &context, &request.terminal).await?, context.caller.place);
        reply(
            self.daemon.engine.view(place.project, move |view| describe::terminal(view, &terminal, &place.root)).await,
        )
    }

    async fn list_terminals(&self, request: Request<pb::ListTerminalsRequest>) -> Reply<pb::TerminalList> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let (place, page) = (context.caller.place, request.page.unwrap_or_default());
        reply(self.daemon.engine.view(place.project, move |view| describe::terminals(view, &place.root, &page)).await)
    }

    async fn tail_terminal(&self, request: Request<pb::TailTerminalRequest>) -> Reply<pb::TerminalText> {
        let (context, request) = unpack(&self.daemon, request).await?;
        reply(terminals::tail(&self.daemon, context, request).await)
    }

    async fn inject(&self, request: Request<pb::InjectRequest>) -> Reply<pb::Injected> {
        let (context, request) = unpack(&self.daemon, request).await?;
        reply(terminals::inject(&self.daemon, context, request).await)
    }

    async fn inject_message(&self, request: Request<pb::InjectMessageRequest>) -> Reply<pb::Injected> {
        let (context, request) = unpack(&self.daemon, request).await?;
        reply(terminals::inject_message(&self.daemon, context, request).await)
    }
}

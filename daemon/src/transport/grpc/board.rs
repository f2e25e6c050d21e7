//! The `Board` service.

use hcc_proto::{Code, HUMAN, Result, limits, pb};
use tonic::Request;

use crate::{
    domain::{
        events,
        ids::{PeerId, ProjectId},
        input,
        locks::checked_scope,
    },
    engine::{commands, commands::advice::AdviceRequest, state::describe},
    host::tree::Reach,
    services::{Daemon, changes::status, conflicts, streams},
    store::{read, read::events::EventFilter},
    transport::grpc::{Reply, Stream, peers, reply, reply_stream, run, unpack},
};

pub struct BoardService {
    pub daemon: Daemon,
}

impl BoardService {
    async fn event_filter(&self, project: ProjectId, given: Option<pb::EventFilter>) -> Result<EventFilter> {
        let pb::EventFilter { by, types, task_id } = given.unwrap_or_default();
        limits::check_items("types", types.len())?;
        let by = peers::resolve(&self.daemon, project, by).await?;
        let types = types.iter().map(|name| name.trim().trim_end_matches(['*', '.']));
        let types = Vec::from_iter(types.filter(|name| !name.is_empty()).map(String::from));
        for kind in types.iter().filter(|kind| !events::has_known_group(kind)) {
            if !self.has_event(project, EventFilter { types: vec![kind.clone()], ..Default::default() }).await? {
                let groups = events::GROUPS.join(", ");
                return Err(Code::BadArgs.because(format!("no event has the type {kind:?}; the groups are {groups}")));
            }
        }
        Ok(EventFilter { by, types, task: read::tasks::uuid_of(&self.daemon.readers, project, task_id).await? })
    }

    async fn has_event(&self, project: ProjectId, filter: EventFilter) -> Result<bool> {
        let one = pb::Page { limit: 1, after: String::new() };
        Ok(!self.daemon.readers.page(read::events::recent(project, &filter, &one)?).await?.rows.is_empty())
    }

    /// Fails for a peer that is unknown and has no event, since that is a typing mistake.
    async fn check_actor(&self, project: ProjectId, peer: PeerId) -> Result<()> {
        let state = self.daemon.engine.snapshot();
        let roster = &state.project(project)?.roster;
        let is_known = roster.get(&peer).is_some()
            || peer.name() == HUMAN
            || self.has_event(project, EventFilter { by: Some(peer.clone()), ..Default::default() }).await?;
        if is_known { Ok(()) } else { Err(roster.no_such_peer(peer.address())) }
    }
}

#[tonic::async_trait]
impl pb::board_server::Board for BoardService {
    type WatchStream = Stream<pb::EventList>;

    async fn get_status(&self, request: Request<pb::GetStatusRequest>) -> Reply<pb::ProjectStatus> {
        let caller = unpack(&self.daemon, request).await?.0.caller;
        let mut live =
            self.daemon.engine.view(caller.place.project, move |view| describe::status(view, &caller.hints)).await?;
        if caller.place.is_registered() {
            conflicts::add_to_status(&self.daemon, caller.place.project, &mut live).await;
        }
        reply(Ok(pb::ProjectStatus {
            root: caller.place.root.display().to_string(),
            registered: caller.place.is_registered(),
            db: self.daemon.data_dir.database().display().to_string(),
            tasks: self.daemon.readers.all(read::tasks::counts(caller.place.project)).await?,
            changes: Some(status::describe(&self.daemon, caller.place.project).await),
            ..live
        }))
    }

    async fn advise(&self, request: Request<pb::AdviseRequest>) -> Reply<pb::Advice> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let resolved = context.resources(request.resources.clone(), Reach::Project).await?;
        let advise = AdviceRequest {
            caller: context.caller,
            resources: request.resources.into_iter().zip(resolved).collect(),
            scope: checked_scope(request.scope.as_deref())?,
            intent: request.intent.map(|intent| input::word("intent", &intent)).transpose()?.unwrap_or_default(),
        };
        reply(self.daemon.engine.read(move |tx| commands::advice::advise(tx, &advise)).await)
    }

    async fn set_note(&self, request: Request<pb::SetNoteRequest>) -> Reply<pb::Note> {
        run(&self.daemon, request).await
    }

    async fn remove_note(&self, request: Request<pb::RemoveNoteRequest>) -> Reply<pb::Note> {
        run(&self.daemon, request).await
    }

    async fn get_note(&self, request: Request<pb::GetNoteRequest>) -> Reply<pb::Note> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let key = input::line("note's key", &request.key, limits::NAME)?;
        let note = self.daemon.readers.optional(read::notes::get(context.project(), key)).await?;
        reply(note.ok_or_else(|| read::notes::not_found(key)))
    }

    async fn list_notes(&self, request: Request<pb::ListNotesRequest>) -> Reply<pb::NoteList> {
        let (context, request) = unpack(&self.daemon, request).await?;
        reply(self.daemon.readers.page(read::notes::list(context.project(), &request.page.unwrap_or_default())?).await)
    }

    async fn search(&self, request: Request<pb::SearchRequest>) -> Reply<pb::HitList> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let (words, page) =
            (input::filled("search text", &request.text, limits::TITLE)?, request.page.unwrap_or_default());
        let nodes = self.daemon.engine.status().nodes.clone();
        reply(self.daemon.searches.find(context.project(), words, &page, nodes).await)
    }

    async fn list_events(&self, request: Request<pb::ListEventsRequest>) -> Reply<pb::EventList> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let (project, page) = (context.project(), request.page.unwrap_or_default());
        let filter = self.event_filter(project, request.filter).await?;
        let events = self.daemon.readers.page(read::events::recent(project, &filter, &page)?).await?;
        if let Some(peer) = filter.by.filter(|_| events.rows.is_empty()) {
            self.check_actor(project, peer).await?;
        }
        reply(Ok(events))
    }

    async fn watch(&self, request: Request<pb::WatchRequest>) -> Reply<Self::WatchStream> {
        let (sender, stream) = streams::open_stream(&self.daemon)?;
        let (context, request) = unpack(&self.daemon, request).await?;
        if !context.caller.place.is_registered() {
            return reply(Err(context.not_a_project()));
        }
        let (daemon, place) = (self.daemon.clone(), context.caller.place);
        let last = self.daemon.readers.one(read::events::last_position(place.project)).await?;
        let (since, filter) = (request.since.unwrap_or(last), self.event_filter(place.project, request.filter).await?);
        if !(0..=last).contains(&since) {
            return reply(Err(Code::BadArgs.because(format!("{since} is no cursor here; the last event is {last}"))));
        }
        tokio::spawn(async move {
            let Err(failure) =
                sender.while_open(crate::services::watch::follow(&daemon, &place, &filter, since, &sender)).await;
            sender.send(Err(failure)).await
        });
        reply_stream(stream)
    }
}

//! The `Board` service.

use hcc_proto::{Code, Result, limits, pb};
use tonic::Request;

use crate::{
    domain::input,
    engine::{Advise, signals::Topic},
    host::tree::{ProjectLocation, Reach},
    store,
    transport::grpc::{
        Api, Reply, reply,
        streams::{Stream, StreamSender},
    },
};

#[tonic::async_trait]
impl pb::board_server::Board for Api {
    type WatchStream = Stream<pb::EventList>;

    async fn get_status(&self, request: Request<pb::GetStatusRequest>) -> Reply<pb::ProjectStatus> {
        let caller = self.arrive(request).await?.0.caller;
        let live = self.engine.view(caller.place.project, move |view| view.status(&caller.hints)).await?;
        reply(Ok(pb::ProjectStatus {
            root: caller.place.root.display().to_string(),
            registered: caller.place.is_registered(),
            db: self.data_dir.database().display().to_string(),
            tasks: store::tasks::counts(&mut *self.readers.get().await?, caller.place.project).await?,
            ..live
        }))
    }

    async fn advise(&self, request: Request<pb::AdviseRequest>) -> Reply<pb::Advice> {
        let (context, request) = self.arrive(request).await?;
        let resolved = context.resources(request.resources.clone(), Reach::Project).await?;
        let advise = Advise {
            resources: request.resources.into_iter().zip(resolved).collect(),
            scope: input::scope(request.scope.as_deref())?,
            intent: request.intent.map(|intent| input::word("intent", &intent)).transpose()?.unwrap_or_default(),
        };
        reply(self.engine.command(context.caller, advise).await)
    }

    async fn set_note(&self, request: Request<pb::SetNoteRequest>) -> Reply<pb::Note> {
        self.write(request).await
    }

    async fn remove_note(&self, request: Request<pb::RemoveNoteRequest>) -> Reply<pb::Note> {
        self.write(request).await
    }

    async fn get_note(&self, request: Request<pb::GetNoteRequest>) -> Reply<pb::Note> {
        let (context, request) = self.arrive(request).await?;
        let key = input::line("note's key", &request.key, limits::NAME)?;
        reply(store::notes::get(&mut *self.readers.get().await?, context.project(), key).await)
    }

    async fn list_notes(&self, request: Request<pb::ListNotesRequest>) -> Reply<pb::NoteList> {
        let (context, request) = self.arrive(request).await?;
        reply(
            store::notes::list(&mut *self.readers.get().await?, context.project(), &request.page.unwrap_or_default())
                .await,
        )
    }

    async fn search(&self, request: Request<pb::SearchRequest>) -> Reply<pb::HitList> {
        let (context, request) = self.arrive(request).await?;
        let (words, page) =
            (input::filled("search text", &request.text, limits::TITLE)?, request.page.unwrap_or_default());
        reply(store::search::find(&mut *self.readers.get().await?, context.project(), words, &page).await)
    }

    async fn list_events(&self, request: Request<pb::ListEventsRequest>) -> Reply<pb::EventList> {
        let (context, request) = self.arrive(request).await?;
        reply(
            store::events::recent(
                &mut *self.readers.get().await?,
                context.project(),
                &request.page.unwrap_or_default(),
            )
            .await,
        )
    }

    async fn watch(&self, request: Request<pb::WatchRequest>) -> Reply<Self::WatchStream> {
        let (sender, stream) = self.open_stream()?;
        let (context, request) = self.arrive(request).await?;
        if !context.caller.place.is_registered() {
            return reply(Err(context.not_a_project()));
        }
        let (api, place) = (self.clone(), context.caller.place);
        let last = store::events::last_position(&mut *self.readers.get().await?, place.project).await?;
        let since = request.since.unwrap_or(last);
        if !(0..=last).contains(&since) {
            return reply(Err(Code::BadArgs.because(format!("{since} is no cursor here; the last event is {last}"))));
        }
        tokio::spawn(async move {
            let Err(failure) = sender.while_open(api.feed(&place, since, &sender)).await;
            sender.send(Err(failure)).await
        });
        reply(Ok(stream))
    }
}

impl Api {
    async fn feed(
        &self,
        place: &ProjectLocation,
        mut cursor: i64,
        sender: &StreamSender<pb::EventList>,
    ) -> Result<std::convert::Infallible> {
        let project = place.project;
        let mut commits = self.engine.signals.listen(Topic::Events(project));
        sender.send(Ok(pb::EventList { rows: Vec::new(), next: cursor.to_string() })).await;
        loop {
            let pb::EventList { rows, next: more } =
                store::events::after(&mut *self.readers.get().await?, project, cursor).await?;
            if let Some(last) = rows.last() {
                cursor = last.id;
                sender.send(Ok(pb::EventList { rows, next: cursor.to_string() })).await;
            }
            if more.is_empty() {
                self.check_still_there(place)?;
                commits.changed().await.map_err(|_| crate::engine::stopping())?;
            }
        }
    }
}

//! Streams a project's events.

use hcc_proto::{Result, pb};

use crate::{
    engine::state::signals::Topic,
    host::tree::ProjectLocation,
    services::{Daemon, streams, streams::StreamSender},
    store::{read, read::events::EventFilter},
};

/// Sends the events after `cursor`, and then each new one.
pub async fn follow(
    daemon: &Daemon,
    place: &ProjectLocation,
    filter: &EventFilter,
    mut cursor: i64,
    sender: &StreamSender<pb::EventList>,
) -> Result<std::convert::Infallible> {
    let project = place.project;
    let mut commits = daemon.engine.listen(Topic::Events(project));
    sender.send(Ok(pb::EventList { rows: Vec::new(), next: cursor.to_string() })).await;
    loop {
        let newest = daemon.readers.one(read::events::last_position(project)).await?;
        let pb::EventList { rows, next: more } =
            daemon.readers.page(read::events::between(project, filter, cursor, newest)).await?;
        // The cursor passes the events that the filter has left out, so that they are not read again.
        cursor = rows.last().filter(|_| !more.is_empty()).map_or(newest, |last| last.id);
        if !rows.is_empty() {
            sender.send(Ok(pb::EventList { rows, next: cursor.to_string() })).await;
        }
        if more.is_empty() {
            streams::check_still_there(daemon, place)?;
            commits.changed().await.map_err(|_| crate::engine::stopping())?;
        }
    }
}

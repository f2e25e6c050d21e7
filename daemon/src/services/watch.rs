//! Streams a project's events.

use hcc_proto::{Result, pb};

use crate::{
    engine::state::signals::Topic,
    host::tree::ProjectLocation,
    services::{Daemon, streams, streams::StreamSender},
    store::read,
};

/// Sends the events after `cursor`, and then each new one.
pub async fn follow(
    daemon: &Daemon,
    place: &ProjectLocation,
    mut cursor: i64,
    sender: &StreamSender<pb::EventList>,
) -> Result<std::convert::Infallible> {
    let project = place.project;
    let mut commits = daemon.engine.listen(Topic::Events(project));
    sender.send(Ok(pb::EventList { rows: Vec::new(), next: cursor.to_string() })).await;
    loop {
        let pb::EventList { rows, next: more } = daemon.readers.page(read::events::after(project, cursor)).await?;
        if let Some(last) = rows.last() {
            cursor = last.id;
            sender.send(Ok(pb::EventList { rows, next: cursor.to_string() })).await;
        }
        if more.is_empty() {
            streams::check_still_there(daemon, place)?;
            commits.changed().await.map_err(|_| crate::engine::stopping())?;
        }
    }
}

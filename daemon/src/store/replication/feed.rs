//! Reads what this node must send to its partner. It sees only what is committed, on a connection of its own.

use hcc_proto::{Result, pb};
use hcc_replica::{Frame, Outbound, Settings};
use rusqlite::Connection;
use uuid::Uuid;

use crate::{
    domain::secret::Digest,
    store::errors::{failed, replica_failed},
};

/// The source of one link's outgoing frames and project lists.
pub struct Feed {
    db: Connection,
    pub outbound: Outbound,
    offers_projects: bool,
    /// The shared and the registered projects, as the partner was last told them.
    told: Option<(String, String)>,
}

/// The next messages for the partner. `sharing` must be sent before `frame`.
pub struct FeedItem {
    pub sharing: Option<pb::Sharing>,
    pub frame: Option<Frame>,
    /// Whether more frames must follow before the round is over.
    pub goes_on: bool,
}

impl Feed {
    /// Creates a feed. `offers_projects` is set on the joiner, which tells the home what it has registered.
    pub fn new(db: Connection, settings: Settings, offers_projects: bool) -> hcc_replica::Result<Self> {
        Ok(Self { outbound: Outbound::new(&db, settings)?, db, offers_projects, told: None })
    }

    /// Reads the next item to send. It blocks.
    pub fn next(&mut self) -> Result<FeedItem> {
        let frame = self.outbound.next_frame(&self.db).map_err(replica_failed)?;
        // The projects are read after the frame, so that they include every project that the frame has rows of.
        let sharing = self.sharing_if_changed().map_err(failed)?;
        Ok(FeedItem { sharing, goes_on: frame.is_some() && !self.outbound.is_caught_up(), frame })
    }

    #[cfg(test)]
    pub fn into_connection(self) -> Connection {
        self.db
    }

    fn sharing_if_changed(&mut self) -> rusqlite::Result<Option<pb::Sharing>> {
        let sql = "SELECT concat((SELECT group_concat(hex(project)) FROM shared_projects)),
                          concat((SELECT group_concat(hex(project)) FROM roots WHERE ?))";
        let now = Some(self.db.prepare_cached(sql)?.query_row([self.offers_projects], |row| row.try_into())?);
        if self.told == now {
            return Ok(None);
        }
        self.told = now;
        let mut shared = self.db.prepare(
            "SELECT project, name, coalesce(task, 0), coalesce(message, 0), coalesce(handoff, 0), coalesce(fence, 0)
             FROM shared_projects JOIN projects USING (project) LEFT JOIN counters USING (project)",
        )?;
        let project = |(id, name, task, message, handoff, fence): (Uuid, _, _, _, _, _)| pb::SharedProject {
            id: id.to_string(),
            name,
            task,
            message,
            handoff,
            fence,
        };
        let mut registered = self.db.prepare("SELECT DISTINCT project FROM roots WHERE ?")?;
        let offer = |row: &rusqlite::Row| Ok(Digest::of(row.get::<_, Uuid>(0)?.as_bytes()).0.into());
        Ok(Some(pb::Sharing {
            shared: shared.query_map([], |row| row.try_into().map(project))?.collect::<rusqlite::Result<_>>()?,
            offered: registered.query_map([self.offers_projects], offer)?.collect::<rusqlite::Result<_>>()?,
        }))
    }
}

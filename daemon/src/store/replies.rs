//! Stores the replies to the latest writes, so that a write which is sent again does not act twice.

use std::collections::{HashMap, VecDeque};

use hcc_proto::{Code, Result};

use crate::{
    domain::{ids::RequestId, time::WallTime},
    store::{
        query::{Query, Row},
        value::row,
        writer::{Table, Writer},
    },
};

const REQUESTS: Table = Table { name: "requests", key: "serial", rest: "request, method, created_ms, reply" };
const KEPT: i64 = 28_000;
/// Old rows are deleted this many at a time, so that most writes pay for no delete.
const DROPPED_TOGETHER: i64 = 64;

/// The index of the stored replies. It keeps their request ids in memory, so that a new request costs no query.
#[derive(Default)]
pub struct Replies {
    serials: HashMap<RequestId, i64>,
    oldest_first: VecDeque<(i64, RequestId)>,
    /// The open transaction's new replies, in order.
    added: Vec<RequestId>,
    /// The open transaction's changes to `serials`. `None` is a reply that it forgets.
    changed: HashMap<RequestId, Option<i64>>,
}

impl Replies {
    pub fn load(store: &mut Writer) -> Result<Self> {
        let sql = "SELECT serial, request FROM requests ORDER BY serial";
        let stored = store.all(Query::new(sql, [], |row| Ok((row.get("serial")?, row.get("request")?))))?;
        let serials = stored.iter().map(|(serial, request)| (*request, *serial)).collect();
        Ok(Self { serials, oldest_first: stored.into(), ..Self::default() })
    }

    fn serial_of(&self, request: RequestId) -> Option<i64> {
        self.changed.get(&request).copied().unwrap_or_else(|| self.serials.get(&request).copied())
    }

    fn last_committed_serial(&self) -> i64 {
        self.oldest_first.back().map_or(0, |(serial, _)| *serial)
    }

    pub fn has(&self, request: RequestId) -> bool {
        self.serial_of(request).is_some()
    }

    /// Returns the stored reply to `request`, if any. It fails if the id was used for another method.
    pub fn find<R: prost::Message + Default>(
        &self,
        store: &mut Writer,
        request: RequestId,
        method: &str,
    ) -> Result<Option<R>> {
        let Some(serial) = self.serial_of(request) else { return Ok(None) };
        let decode = |row: &Row| Ok((row.get::<String>("method")?, row.get::<Vec<u8>>("reply")?));
        let (first_method, reply) =
            store.one(Query::new("SELECT method, reply FROM requests WHERE serial = ?", row![serial], decode))?;
        match R::decode(&*reply) {
            Ok(reply) if first_method == method => Ok(Some(reply)),
            _ => Err(Code::BadArgs.because(format!("request id {request} was used for {first_method}"))),
        }
    }

    /// Stores a reply in the open transaction, and occasionally deletes the oldest ones.
    pub fn keep(&mut self, store: &mut Writer, request: RequestId, method: &str, reply: Vec<u8>) {
        self.added.push(request);
        let serial = self.last_committed_serial() + self.added.len() as i64;
        self.changed.insert(request, Some(serial));
        store.put(&REQUESTS, row![serial, request, method, store.context().now, reply]);
        if serial % DROPPED_TOGETHER == 0 && serial > KEPT {
            let dropped = serial - KEPT;
            store.delete_up_to(&REQUESTS, row![dropped]);
            for (serial, request) in self.oldest_first.iter().take_while(|(serial, _)| *serial <= dropped) {
                if self.serial_of(*request) == Some(*serial) {
                    self.changed.insert(*request, None);
                }
            }
        }
    }

    /// Drops a reply, so that the request acts again if it is sent again.
    pub fn forget(&mut self, store: &mut Writer, request: RequestId) {
        if let Some(serial) = self.serial_of(request) {
            store.delete(&REQUESTS, row![serial]);
            self.changed.insert(request, None);
        }
    }

    /// Updates the index after the transaction has been committed.
    pub fn commit(&mut self) {
        let first = self.last_committed_serial() + 1;
        self.oldest_first.extend((first..).zip(self.added.drain(..)));
        for (request, serial) in self.changed.drain() {
            match serial {
                Some(serial) => self.serials.insert(request, serial),
                None => self.serials.remove(&request),
            };
        }
        // The newest entry stays, because the next serial follows from it.
        while self.oldest_first.len() > 1
            && self.oldest_first.front().is_some_and(|(serial, request)| self.serials.get(request) != Some(serial))
        {
            self.oldest_first.pop_front();
        }
    }

    pub fn roll_back(&mut self) {
        self.added.clear();
        self.changed.clear();
    }
}

/// A stored reply, as GC sees it.
pub struct KeptReply {
    pub serial: i64,
    pub request: RequestId,
    pub created_at: WallTime,
}

/// Selects the replies that were stored by `until`, starting after `after_serial`.
pub fn kept_until(until: WallTime, after_serial: i64, limit: usize) -> Query<KeptReply> {
    let sql =
        "SELECT serial, request, created_ms FROM requests WHERE created_ms <= ? AND serial > ? ORDER BY serial LIMIT ?";
    Query::new(sql, row![until, after_serial, limit], |row| {
        Ok(KeptReply { serial: row.get("serial")?, request: row.get("request")?, created_at: row.get("created_ms")? })
    })
}

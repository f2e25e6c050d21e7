//! The replies to the latest writes, so that one sent again does not act twice.

use std::collections::{HashMap, VecDeque};

use hcc_proto::{Code, Result};
use uuid::Uuid;

use crate::store::{
    Db, Writer,
    errors::failed,
    writer::{Table, row},
};

const REQUESTS: Table = Table { name: "requests", key: "serial", rest: "request, method, created_ms, reply" };
const KEPT: usize = 28_000;
/// Old rows go this many at a time, so that most writes pay for no delete.
const DROPPED_TOGETHER: usize = 64;

/// The ids are in memory, so a request that is new costs no query.
#[derive(Default)]
pub struct Replies {
    serials: HashMap<Uuid, i64>,
    oldest_first: VecDeque<(i64, Uuid)>,
}

/// The serial, id and time of those from `until_ms` or before.
pub async fn until(db: &mut Db, until_ms: i64, after_serial: i64, limit: usize) -> Result<Vec<(i64, Uuid, i64)>> {
    let sql =
        "SELECT serial, request, created_ms FROM requests WHERE created_ms <= ? AND serial > ? ORDER BY serial LIMIT ?";
    sqlx::query_as(sql).bind(until_ms).bind(after_serial).bind(limit as i64).fetch_all(db).await.map_err(failed)
}

impl Replies {
    pub async fn load(db: &mut Db) -> Result<Self> {
        // As one row: fetching thousands would be most of the daemon's start.
        let sql = "SELECT json_group_array(json_array(serial, hex(request)) ORDER BY serial) FROM requests";
        let all: String = sqlx::query_scalar(sql).fetch_one(db).await.map_err(failed)?;
        let oldest_first: VecDeque<(i64, Uuid)> = super::json_column(&all).map_err(failed)?;
        Ok(Self { serials: oldest_first.iter().map(|(serial, request)| (*request, *serial)).collect(), oldest_first })
    }

    pub fn has(&self, request: Uuid) -> bool {
        self.serials.contains_key(&request)
    }

    pub async fn find<R: prost::Message + Default>(
        &self,
        store: &mut Writer,
        request: Uuid,
        method: &str,
    ) -> Result<Option<R>> {
        let Some(serial) = self.serials.get(&request) else { return Ok(None) };
        let query = sqlx::query_as("SELECT method, reply FROM requests WHERE serial = ?").bind(serial);
        let (first_method, reply): (String, Vec<u8>) = query.fetch_one(store.db().await?).await.map_err(failed)?;
        let reply = R::decode(&*reply).ok().filter(|_| first_method == method);
        reply
            .map(Some)
            .ok_or_else(|| Code::BadArgs.because(format!("request id {request} was used for {first_method}")))
    }

    pub fn keep(&mut self, store: &mut Writer, request: Uuid, method: &str, reply: &impl prost::Message, now_ms: i64) {
        let serial = self.oldest_first.back().map_or(1, |(last, _)| last + 1);
        store.put(&REQUESTS, row![serial, request, method, now_ms, reply.encode_to_vec()]);
        self.serials.insert(request, serial);
        self.oldest_first.push_back((serial, request));
        if self.oldest_first.len() >= KEPT + DROPPED_TOGETHER {
            for (serial, request) in self.oldest_first.drain(..DROPPED_TOGETHER) {
                store.delete(&REQUESTS, row![serial]);
                if self.serials.get(&request) == Some(&serial) {
                    self.serials.remove(&request);
                }
            }
        }
    }

    /// Sent again, the request acts again.
    pub fn forget(&mut self, store: &mut Writer, request: Uuid) {
        if let Some(serial) = self.serials.remove(&request) {
            store.delete(&REQUESTS, row![serial]);
        }
    }
}

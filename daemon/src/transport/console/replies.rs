//! Remembers the replies to the latest actions, so that a page which lost an answer can ask again without acting twice.

use std::{
    collections::VecDeque,
    sync::{Mutex, PoisonError},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use hcc_proto::{Code, Result};
use serde_json::Value;

const KEPT: usize = 64;

/// A method's path and a request id.
type Key = (String, String);
type Reply = Shared<BoxFuture<'static, Result<Value>>>;

/// The replies, oldest first. Some may still be on their way.
#[derive(Default)]
pub struct RecentReplies(Mutex<VecDeque<(Key, Reply)>>);

impl RecentReplies {
    /// Runs `action` to its end, even if the caller leaves, unless the same request has been made before.
    pub fn once(&self, key: Key, action: impl Future<Output = Result<Value>> + Send + 'static) -> Reply {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, reply)) = kept.iter().find(|(known, _)| *known == key) {
            return reply.clone();
        }
        let reply =
            tokio::spawn(action).map(|ended| ended.map_err(|error| Code::Internal.because(error.to_string()))?);
        let reply = reply.boxed().shared();
        if kept.len() == KEPT {
            kept.pop_front();
        }
        kept.push_back((key, reply.clone()));
        reply
    }
}

//! hello-cc's rows, and their conversion to hcc's types.

use std::collections::BTreeMap;

use hcc_proto::{limits, pb};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::domain::{
    ids::{PeerId, ProjectId},
    input,
    locks::{Lock, LockTerms, WHOLE, resource::Resource},
    mail::Recipient,
    tasks::{Task, TaskKey, TaskStatus},
    time::WallTime,
};

pub struct OldTask {
    pub uuid: Uuid,
    pub parent: Option<Uuid>,
    pub row: pb::Task,
}

pub struct OldMessage {
    pub uuid: Uuid,
    pub task: Option<Uuid>,
    pub reply_to: Option<Uuid>,
    pub thread: Option<Uuid>,
    /// When each peer read it.
    pub reads: BTreeMap<PeerId, WallTime>,
    pub row: pb::Message,
}

pub struct OldHandoff {
    pub uuid: Uuid,
    pub task: Option<Uuid>,
    pub row: pb::Handoff,
}

pub struct OldEvent {
    pub uuid: Uuid,
    pub kind: String,
    pub actor: Option<PeerId>,
    pub task: Option<Uuid>,
    pub payload: Value,
    pub created_at: WallTime,
}

pub struct OldLock {
    pub uuid: Uuid,
    /// The resource as it was written. hello-cc treated it as a plain string.
    pub spelled: String,
    pub scope: Option<String>,
    pub owner: PeerId,
    pub task: Option<Uuid>,
    pub reason: Option<String>,
    pub ttl_sec: Option<i64>,
    pub created_at: WallTime,
    pub expires_at: WallTime,
}

/// Derives the UUID of an imported row. It starts with the time, as other ids do, so that rows are written near one
/// another.
pub fn identity(project: ProjectId, kind: &str, parts: &[String], created_ms: i64) -> Uuid {
    let digest = Uuid::new_v5(&project.into(), json!([kind, parts]).to_string().as_bytes()).into_bytes();
    uuid::Builder::from_unix_timestamp_millis(created_ms as u64, digest.first_chunk().expect("16 bytes")).into_uuid()
}

/// Makes a valid peer name from a hello-cc name, which may be any text.
pub fn peer_name(old: &str) -> String {
    let plain = old.trim().replace('@', "_at_").replace(char::is_control, "_");
    let plain = &plain[..plain.floor_char_boundary(limits::NAME.bytes - 1)];
    input::peer_name(plain).map_or_else(|_| format!("_{plain}"), String::from)
}

/// Parses a JSON list, or else text that is separated by commas.
pub fn list(old: &str) -> Vec<String> {
    let item = |item: Value| item.as_str().map_or_else(|| item.to_string(), String::from);
    match serde_json::from_str::<Vec<Value>>(old) {
        Ok(items) => items.into_iter().map(item).collect(),
        Err(_) => old.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect(),
    }
}

/// Parses an event's payload. Anything but a JSON object is wrapped in one.
pub fn payload(old: &str) -> Value {
    let other = || if old.is_empty() { json!({}) } else { json!({"text": old}) };
    serde_json::from_str(old).ok().filter(Value::is_object).unwrap_or_else(other)
}

impl OldTask {
    pub fn as_task(&self, number: i64) -> Task {
        let status = self.row.status.parse().unwrap_or(TaskStatus::Pending);
        let mut owner = self.row.owner.as_deref().map(PeerId::local);
        let mut assignee = self.row.assignee.as_deref().map(PeerId::local);
        if status == TaskStatus::Pending {
            // In hello-cc, a task that was given up kept its owner.
            assignee = assignee.or(owner.take());
        }
        let claim = owner.is_some().then(|| self.uuid.into());
        Task { key: TaskKey { uuid: self.uuid, number }, status, claim, owner, assignee }
    }
}

impl OldMessage {
    /// Returns each peer that has the message, with when it read it. A broadcast goes to those of `peers` that had
    /// joined by then.
    pub fn inboxes(&self, peers: &[(PeerId, WallTime)]) -> BTreeMap<PeerId, Option<WallTime>> {
        let pb::Message { sender, recipient, created_at, .. } = &self.row;
        let mut inboxes = match Recipient::from_address(recipient) {
            Recipient::Peer(peer) => BTreeMap::from([(peer, None)]),
            Recipient::Everyone => {
                let present =
                    peers.iter().filter(|(peer, joined)| peer.name() != sender && joined.seconds() <= *created_at);
                present.map(|(peer, _)| (peer.clone(), None)).collect()
            }
        };
        inboxes.extend(self.reads.iter().map(|(peer, read_at)| (peer.clone(), Some(*read_at))));
        inboxes
    }
}

impl OldLock {
    /// Converts the lock. Its lease ends when it would have ended in hello-cc.
    pub fn as_lock(&self, resource: Resource) -> Lock {
        let ttl_sec = self.ttl_sec.unwrap_or((self.expires_at - self.created_at) / 1000).clamp(1, limits::DURATION_SEC);
        let scope = self.scope.clone().unwrap_or_else(|| WHOLE.into());
        Lock {
            grant: (self.uuid.into(), 0),
            firm: None,
            resource,
            terms: LockTerms {
                scope,
                ttl_sec,
                reason: self.reason.clone(),
                ..LockTerms::exclusive(self.owner.clone())
            },
            created_at: self.created_at,
            renewed_at: self.expires_at - ttl_sec * 1000,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_lists_and_payloads() {
        assert_eq!(["小明", "a@b", "all", "-x", ""].map(peer_name), ["小明", "a_at_b", "_all", "_-x", "_"]);
        assert_eq!([r#"["a, b", 1]"#, "a, b,", ""].map(list), [vec!["a, b", "1"], vec!["a", "b"], vec![]]);
        assert_eq!([r#"{"a":1}"#, "", "x"].map(payload), [json!({"a": 1}), json!({}), json!({"text": "x"})]);
    }

    proptest! {
        #![proptest_config(crate::domain::seeded(300))]

        #[test]
        fn any_text_becomes_a_name(old in "(?s).{0,200}") {
            prop_assert!(input::peer_name(&peer_name(&old)).is_ok());
        }
    }
}

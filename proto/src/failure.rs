//! Errors as callers see them: a code, a message that names the cause and the next step, and fields for scripts.

use prost::Message;
use prost_types::Any;
use serde_json::{Map, Value};

use crate::{limits, pb, text};

const ERROR_DOMAIN: &str = "hcc";
const DETAILS_TYPE_URL: &str = "type.googleapis.com/hcc.v1.FailureDetails";

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The kind of a failure. The variants' doc comments also appear in the manual's table of error codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::EnumIter, strum::EnumMessage)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    /// A flag or value is wrong or missing.
    BadArgs,
    /// The task, message, note, lock, peer or project does not exist.
    NotFound,
    /// The subject's state does not allow this.
    BadState,
    /// A value is past a size limit.
    TooLarge,
    /// Too many calls, waits or watches are open.
    Busy,
    /// A destructive command was given without `--yes`.
    ConfirmRequired,
    /// The task has subtasks already.
    TeamExists,
    /// Another peer holds an overlapping lock.
    LockHeld,
    /// The lock to renew or release is another peer's.
    LockOwned,
    /// Waiting would never end, because the holder waits for the caller.
    Deadlock,
    /// The lines to undo or commit overlap somebody else's.
    Conflict,
    /// What the request says that its caller saw has changed since, so nothing was done.
    Changed,
    /// Another peer owns the task.
    TaskOwned,
    /// The task is assigned to another peer.
    TaskAssigned,
    /// The task's owner does not meet the takeover policy.
    TakeoverPolicy,
    /// Another running process is this peer.
    PeerInUse,
    /// The peer has a terminal that is running.
    SessionExists,
    /// The terminal's command has exited, or its pane is gone.
    SessionNotRunning,
    /// The session to resume is open in another process.
    ProviderSessionInUse,
    /// tmux is missing, or refused.
    TmuxFailed,
    /// This node has no partner.
    NotPaired,
    /// The other node could not be reached to pair with, or refused.
    PairingRefused,
    /// Only the pair's home can decide this, and it is cut off.
    HomeUnreachable,
    /// The link to the partner is down, or the nodes did not catch up in time.
    PartnerUnreachable,
    /// The two nodes run versions that cannot sync.
    SyncMismatch,
    /// The cluster's database could not be reached, and nothing was sent to it.
    ClusterUnreachable,
    /// The cluster's database refused this node: its password, certificate, privileges or format.
    ClusterRefused,
    /// The cluster's database has lost commits. Writes go on after `hccctl cluster resync`.
    ClusterWentBack,
    /// The write was sent to the cluster's database, and may or may not have been committed.
    OutcomeUnknown,
    /// The number was given out on both nodes or in two merged projects, and its rows have new ones.
    Renumbered,
    /// The clock jumped and that could not be stored, so nothing was changed.
    ClockSafetyUnavailable,
    /// The database could not be read or written.
    StorageFailed,
    /// A provider's settings file does not parse or cannot be written.
    BadSettings,
    /// A file or program could not be used.
    Io,
    /// The token is missing, wrong, expired or revoked.
    Unauthenticated,
    /// The token's scope does not allow this.
    Forbidden,
    /// No daemon runs, and none may be started.
    RuntimeNotRunning,
    /// The daemon could not be started.
    RuntimeStartFailed,
    /// The daemon did not answer.
    RuntimeUnreachable,
    /// A fault in hcc.
    Internal,
}

impl Code {
    /// Whether the request was valid, but another peer has what it asked for.
    pub fn means_held(self) -> bool {
        use Code::*;
        matches!(
            self,
            LockHeld
                | LockOwned
                | Deadlock
                | TaskOwned
                | TaskAssigned
                | TakeoverPolicy
                | PeerInUse
                | ProviderSessionInUse
        )
    }

    /// Returns the status with which `hccctl` exits on this failure.
    pub fn exit_code(self) -> u8 {
        use Code::*;
        match self {
            BadArgs => 2,
            _ if matches!(self, Conflict | Changed) || self.means_held() => 3,
            RuntimeNotRunning | RuntimeStartFailed | RuntimeUnreachable => 4,
            _ => 1,
        }
    }

    /// Makes a failure with this code and `message`.
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into(), extras: Box::default() }
    }

    fn grpc(self) -> tonic::Code {
        use Code::*;
        match self {
            BadArgs => tonic::Code::InvalidArgument,
            NotFound => tonic::Code::NotFound,
            TooLarge | Busy => tonic::Code::ResourceExhausted,
            Unauthenticated => tonic::Code::Unauthenticated,
            Forbidden => tonic::Code::PermissionDenied,
            ClockSafetyUnavailable | StorageFailed | ClusterUnreachable => tonic::Code::Unavailable,
            OutcomeUnknown => tonic::Code::Unknown,
            Internal | Io => tonic::Code::Internal,
            _ if self.exit_code() == 4 => tonic::Code::Unavailable,
            _ => tonic::Code::FailedPrecondition,
        }
    }
}

/// An error for a caller: a code, a message, and extra fields for scripts.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub code: Code,
    pub message: String,
    pub extras: Box<Map<String, Value>>,
}

impl Failure {
    /// Adds a field for scripts.
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.extras.insert(field.to_owned(), value.into());
        self
    }

    pub fn io(what: impl std::fmt::Display, error: impl std::fmt::Display) -> Self {
        Code::Io.because(format!("{what}: {error}"))
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl From<Failure> for pb::FailureDetails {
    fn from(failure: Failure) -> Self {
        // The message is clipped, because a gRPC status travels in headers, which must stay small.
        Self {
            code: failure.code.to_string(),
            message: text::clip(&failure.message, 3 * limits::PATH.bytes).into_owned(),
            extras: Value::Object(*failure.extras).to_string(),
        }
    }
}

impl From<pb::FailureDetails> for Failure {
    fn from(details: pb::FailureDetails) -> Self {
        Self {
            code: details.code.parse().unwrap_or(Code::Internal),
            message: details.message,
            extras: serde_json::from_str(&details.extras).unwrap_or_default(),
        }
    }
}

/// The details are a `google.rpc.Status`. Standard clients read its `ErrorInfo`, whose fields are plain text.
/// hcc's own client reads its `FailureDetails`, which keeps each field's JSON type.
impl From<Failure> for tonic::Status {
    fn from(failure: Failure) -> Self {
        let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let fields = failure.extras.iter().filter(|(_, value)| !value.is_null());
        let info = tonic_types::pb::ErrorInfo {
            reason: failure.code.to_string(),
            domain: ERROR_DOMAIN.into(),
            metadata: fields.map(|(name, value)| (name.clone(), as_text(value))).collect(),
        };
        let code = failure.code.grpc();
        let own = pb::FailureDetails::from(failure);
        let status = tonic_types::Status {
            code: code.into(),
            message: text::clip(&own.message, 512).into_owned(),
            details: vec![
                Any { type_url: tonic_types::ErrorInfo::TYPE_URL.into(), value: info.encode_to_vec() },
                Any { type_url: DETAILS_TYPE_URL.into(), value: own.encode_to_vec() },
            ],
        };
        Self::with_details(code, &status.message, status.encode_to_vec().into())
    }
}

fn own_details(status: &tonic::Status) -> Option<pb::FailureDetails> {
    let details = tonic_types::Status::decode(status.details()).ok()?.details;
    let own = details.into_iter().find(|detail| detail.type_url == DETAILS_TYPE_URL)?;
    pb::FailureDetails::decode(&*own.value).ok()
}

impl From<tonic::Status> for Failure {
    fn from(status: tonic::Status) -> Self {
        if let Some(details) = own_details(&status) {
            return details.into();
        }
        match status.code() {
            tonic::Code::OutOfRange => Code::TooLarge.because(status.message()),
            tonic::Code::Unimplemented => Code::BadState
                .because("the running hccd is older than this hccctl; run `hccctl down`, then the command again"),
            // A broken connection has no details, so the daemon did answer.
            _ if !status.details().is_empty() => Code::BadState.because(format!(
                "{}; the daemon that said so is another version of hcc, so restart it with `hccctl down`",
                status.message()
            )),
            _ => Code::RuntimeUnreachable.because(format!("the connection to hccd broke: {}", status.message())),
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn every_code_crosses_the_wire_with_its_fields() {
        for code in Code::iter() {
            let failure = code.because("被占用").with("owner", "a");
            assert_eq!(Failure::from(tonic::Status::from(failure.clone())), failure);
        }
    }
}

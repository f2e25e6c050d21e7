//! Checks bearer tokens, slows down wrong guesses, and notices when a token expires or is revoked.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use hcc_proto::{Code, Failure, Result};
use tokio::time::Instant;

use crate::{
    domain::{secret::Digest, tokens::Scope},
    engine::handle::EngineHandle,
    host::clock::wall_time,
    metrics::METRICS,
};

/// After a burst of a hundred, each wrong token from the network adds this much delay, up to [`LONGEST_DELAY`].
const PER_FAILURE: Duration = Duration::from_millis(100);
const FREE_FAILURES: u32 = 100;
const LONGEST_DELAY: Duration = Duration::from_secs(2);
/// How often a token's expiry is checked against the wall clock, because timers stand still while a machine sleeps.
const LOOK_AT_CLOCK_EVERY: Duration = Duration::from_secs(60);

/// Checks tokens against the owner's token and the stored ones.
#[derive(Clone)]
pub struct Authenticator {
    engine: EngineHandle,
    owner: Digest,
    failures_paid_until: Arc<Mutex<Instant>>,
}

/// What a valid token allows. It is in the extensions of each request that was admitted.
#[derive(Clone, Copy)]
pub struct Credential {
    pub scope: Scope,
    /// The digest of a token that can expire or be revoked, or `None` for one that lasts as long as the daemon runs.
    pub revocable_as: Option<Digest>,
}

pub fn refusal() -> Failure {
    Code::Unauthenticated.because("hccd refused the token: it is missing, wrong, expired or revoked")
}

impl Authenticator {
    pub fn new(engine: EngineHandle, owners_token: &str) -> Self {
        Self {
            engine,
            owner: Digest::of(owners_token.as_bytes()),
            failures_paid_until: Arc::new(Instant::now().into()),
        }
    }

    /// Returns the credential of a valid token. Only digests are compared, so the time taken reveals nothing about a
    /// token.
    pub fn credential_for(&self, digest: Digest) -> Option<Credential> {
        if digest == self.owner {
            return Some(Credential { scope: Scope::Admin, revocable_as: None });
        }
        let scope = self.engine.status().tokens.get(&digest).filter(|token| token.is_valid(wall_time()))?.scope;
        Some(Credential { scope, revocable_as: Some(digest) })
    }

    /// Checks the bearer token in a request's headers.
    pub async fn admit(&self, headers: &http::HeaderMap, is_remote: bool) -> Result<Credential> {
        match hcc_proto::bearer(headers).and_then(|token| self.credential_for(Digest::of(token.as_bytes()))) {
            Some(pass) => Ok(pass),
            None => Err(self.reject(is_remote).await),
        }
    }

    /// Counts a failed login and returns its refusal, after a delay if many have come from the network. Valid tokens
    /// are never delayed, so an attacker cannot lock anybody out.
    pub async fn reject(&self, is_remote: bool) -> Failure {
        METRICS.failed_logins.inc();
        if is_remote {
            let (now, burst) = (Instant::now(), PER_FAILURE * FREE_FAILURES);
            let owed = {
                let mut paid_until = self.failures_paid_until.lock().unwrap_or_else(PoisonError::into_inner);
                *paid_until = (paid_until.max(now) + PER_FAILURE).min(now + burst + LONGEST_DELAY);
                *paid_until - now
            };
            tokio::time::sleep(owed.saturating_sub(burst)).await;
        }
        refusal()
    }

    /// Returns when the token has been revoked or has expired.
    pub async fn until_invalid(self, pass: Credential) {
        let Some(digest) = pass.revocable_as else { return std::future::pending().await };
        let mut status = self.engine.shared().watch_status();
        loop {
            let token = status.borrow_and_update().tokens.get(&digest).cloned();
            let Some(token) = token.filter(|token| token.is_valid(wall_time())) else { return };
            let left = token
                .expires_at
                .map(|time| Duration::from_millis((time - wall_time()).max(0) as u64).min(LOOK_AT_CLOCK_EVERY));
            if tokio::time::timeout(left.unwrap_or(Duration::MAX), status.changed()).await.is_ok_and(|it| it.is_err()) {
                return;
            }
        }
    }
}

/// Requires the admin scope for a forced request, since it takes something from an owner who may be alive.
pub fn check_force<R>(request: &tonic::Request<R>, is_forced: impl FnOnce(&R) -> bool) -> Result<()> {
    let needed = if is_forced(request.get_ref()) { Scope::Admin } else { Scope::Agent };
    scope(request).check(needed, "force")
}

/// Returns the scope of the request's token.
pub fn scope<R>(request: &tonic::Request<R>) -> Scope {
    request.extensions().get::<Credential>().map_or(Scope::Read, |pass| pass.scope)
}

//! Controls access to the console, with checks on Host and Origin, and with sessions.
//!
//! A browser sends a cookie to every port of a host, so any other server there may learn it. A session therefore has a
//! second secret, its proof, which the page stores under its own origin and sends in a header.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use axum::{
    Extension, Json,
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use cookie::{Cookie, SameSite};
use hcc_proto::{Code, Result};
use http::{HeaderMap, HeaderValue, Method, header};
use rustls::{client::verify_server_name, server::ParsedCertificate};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    domain::{secret::Digest, tokens::Scope},
    host,
    host::listen::RemoteConnection,
    transport::{
        console::{Console, Refusal, new_secret},
        middleware::auth::Credential,
    },
};

const MAX_SESSIONS: usize = 256;
/// The content security policy. It allows inline styles because xterm.js sets them. They can load nothing from another
/// host, since the policy allows none.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// A browser that has signed in.
#[derive(Clone)]
pub struct Session {
    cookie: Digest,
    proof: Digest,
    pub pass: Credential,
    pub ended: CancellationToken,
}

/// The open sessions, oldest first.
#[derive(Default)]
pub struct Sessions(Mutex<VecDeque<Session>>);

impl Sessions {
    fn all(&self) -> MutexGuard<'_, VecDeque<Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the proofs of the sessions that have not ended.
    pub fn open_proofs(&self) -> Vec<Digest> {
        self.all().iter().filter(|session| !session.ended.is_cancelled()).map(|session| session.proof).collect()
    }
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

impl Console {
    fn cookie_name(&self) -> String {
        format!("hcc-{}", self.site.address.port())
    }

    /// Finds a request's session by its cookie alone, without checking the proof.
    pub fn session(&self, headers: &HeaderMap) -> Option<Session> {
        let lines = headers.get_all(header::COOKIE).into_iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let mut cookies = lines.flat_map(Cookie::split_parse).flatten().filter(|it| it.name() == self.cookie_name());
        let find =
            |cookie: Cookie| self.sessions.all().iter().find(|it| it.cookie.is_of(cookie.value().as_bytes())).cloned();
        let is_good = |session: &Session| {
            session.pass.revocable_as.is_none_or(|token| self.backend.authenticator.credential_for(token).is_some())
        };
        cookies.find_map(find).filter(|session| is_good(session) && !session.ended.is_cancelled())
    }

    fn is_own_name(&self, name: &str) -> bool {
        let is_certified = || {
            verify_server_name(&ParsedCertificate::try_from(self.certificate.as_ref()?).ok()?, &name.try_into().ok()?)
                .ok()
        };
        name.eq_ignore_ascii_case(&host::full_name()) || is_certified().is_some()
    }
}

/// Refuses a request whose Host or Origin is not the console's, and adds security headers to every response.
pub async fn require_own_site(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = request.uri().authority().map(|it| it.as_str()).or(text(headers, header::HOST)).unwrap_or_default();
    let only_looks = request.method() == Method::GET && !headers.contains_key(header::UPGRADE);
    let refuse = |why| Refusal(Code::Forbidden.because(why)).into_response();
    let mut response =
        match (console.site.origin_for(host, |name| console.is_own_name(name)), headers.get(header::ORIGIN)) {
            (None, _) => refuse("the console is not served under that Host"),
            (Some(own), Some(origin)) if *origin == own => next.run(request).await,
            (_, None) if only_looks => next.run(request).await,
            _ => refuse("the request's Origin is not the console's"),
        };
    let protections = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(protections.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Refuses a request that lacks a session's cookie or its proof.
pub async fn require_session(
    State(console): State<Arc<Console>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let headers = request.headers();
    // A WebSocket sends the proof in its protocol header, the only one that a page can set there.
    let proof = text(headers, "x-hcc-proof")
        .or(text(headers, header::SEC_WEBSOCKET_PROTOCOL).and_then(|it| it.strip_prefix("hcc, ")));
    let session =
        console.session(headers).filter(|session| proof.is_some_and(|proof| session.proof.is_of(proof.as_bytes())));
    let Some(session) = session else {
        let was_replaced =
            proof.is_some_and(|proof| console.replaced_proofs.iter().any(|it| it.is_of(proof.as_bytes())));
        let why = if was_replaced {
            "`hccctl web` was run again, which signs everybody out and makes a new link"
        } else {
            "this browser has no session; one ends when hccd restarts, or its token expires or is revoked"
        };
        return Err(Code::Unauthenticated.because(why).into());
    };
    RemoteConnection::admit(request.extensions());
    request.extensions_mut().insert(session);
    Ok(next.run(request).await)
}

#[derive(Deserialize)]
pub struct SignIn {
    token: String,
}

/// Starts a session, given the token from the console's link or any of the daemon's tokens. A browser has one
/// session, so its earlier one ends, with the sockets that its other tabs hold.
pub async fn sign_in(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
    Json(SignIn { token }): Json<SignIn>,
) -> Result<Response, Refusal> {
    let by_link =
        console.link_token.is_of(token.as_bytes()).then_some(Credential { scope: Scope::Admin, revocable_as: None });
    let Some(pass) = by_link.or_else(|| console.backend.authenticator.credential_for(Digest::of(token.as_bytes())))
    else {
        console.backend.authenticator.reject(true).await;
        return Err(Code::Unauthenticated.because("That token is wrong, or from an earlier run.").into());
    };
    if let Some(earlier) = console.session(&headers) {
        earlier.ended.cancel();
    }
    let (secret, proof, mut sessions) = (new_secret(), new_secret(), console.sessions.all());
    sessions.retain(|session| !session.ended.is_cancelled());
    if sessions.len() == MAX_SESSIONS {
        sessions.pop_front().iter().for_each(|oldest| oldest.ended.cancel());
    }
    let ended = console.closed.child_token();
    sessions.push_back(Session {
        cookie: Digest::of(secret.as_bytes()),
        proof: Digest::of(proof.as_bytes()),
        pass,
        ended,
    });
    let cookie = Cookie::build((console.cookie_name(), secret)).path("/").http_only(true).same_site(SameSite::Strict);
    Ok(([(header::SET_COOKIE, cookie.secure(console.site.is_secure()).to_string())], Json(json!({"proof": proof})))
        .into_response())
}

/// Returns the session's scope, the kinds of terminal that it can start, this node's name, and whether it
/// records changes.
pub async fn describe(State(console): State<Arc<Console>>, Extension(session): Extension<Session>) -> Json<Value> {
    let daemon = &console.backend.daemon;
    Json(json!({
        "scope": session.pass.scope.to_string(),
        "kinds": Vec::from_iter(console.launches.keys()),
        "node": daemon.engine.status().nodes.name,
        "records_changes": daemon.record.settings.enabled,
    }))
}

pub async fn sign_out(Extension(session): Extension<Session>) -> Json<()> {
    session.ended.cancel();
    Json(())
}

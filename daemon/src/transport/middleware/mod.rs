//! The middleware that every call passes, whether it comes over the socket, over TLS or from the console.

pub mod auth;
pub mod scopes;

use std::time::{Duration, Instant};

use axum::{
    Router,
    body::Body,
    error_handling::HandleErrorLayer,
    extract::{Request, State},
    middleware::{Next, from_fn, from_fn_with_state},
    response::Response,
};
use futures_util::{StreamExt, stream};
use hcc_proto::{Code, Failure, METHODS, VERSION, VERSION_HEADER, limits};
use http_body::{Body as _, Frame};
use http_body_util::{BodyStream, StreamBody};
use tonic::{Status, service::Routes};
use tower::{BoxError, ServiceBuilder, limit::GlobalConcurrencyLimitLayer, load_shed::error::Overloaded};

use crate::{
    host::listen::RemoteConnection,
    metrics::METRICS,
    transport::middleware::auth::{Authenticator, Credential},
};

/// How long a reply may take to begin. It also cuts off a caller that never finishes its request.
const DEADLINE: Duration = Duration::from_secs(120);

/// Adds metrics, authorization, a concurrency limit and a deadline to routes. All routes that it wraps share one limit.
pub struct Middleware {
    authenticator: Authenticator,
    limit: GlobalConcurrencyLimitLayer,
}

impl Middleware {
    pub fn new(authenticator: Authenticator) -> Self {
        Self { authenticator, limit: GlobalConcurrencyLimitLayer::new(limits::CALLS) }
    }

    pub fn wrap(&self, routes: Routes) -> Router {
        let layers = ServiceBuilder::new()
            .layer(from_fn(measure))
            .layer(from_fn_with_state(self.authenticator.clone(), authorize))
            .layer(HandleErrorLayer::new(explain))
            .load_shed()
            .layer(self.limit.clone())
            .timeout(DEADLINE);
        routes.into_axum_router().layer(layers).with_state(())
    }
}

fn refuse(failure: Failure) -> Response {
    Status::from(failure).into_http()
}

/// Turns the errors of the concurrency limit and the deadline into gRPC replies.
async fn explain(error: BoxError) -> Response {
    if error.is::<Overloaded>() {
        let why = format!("hccd is at its limit of {} calls at once; try again", limits::CALLS);
        return refuse(Code::Busy.because(why).with("limit", limits::CALLS));
    }
    Status::deadline_exceeded("hccd gave up on the call; a write may still take effect").into_http()
}

/// Counts and times the call, and puts the daemon's version in its reply.
async fn measure(request: Request, next: Next) -> Response {
    // Unknown paths share one label, so that callers cannot create labels.
    let method = METHODS
        .iter()
        .find(|known| **known == request.uri().path())
        .map_or("other", |known| &known["/hcc.v1.".len()..]);
    let started = Instant::now();
    let mut response = next.run(request).await;
    let code = response
        .headers()
        .get(Status::GRPC_STATUS)
        .map_or(tonic::Code::Ok, |code| tonic::Code::from_bytes(code.as_bytes()));
    METRICS.called(method, code, started.elapsed());
    tracing::debug!(method, ?code, micros = started.elapsed().as_micros() as u64, "a call was answered");
    response.headers_mut().insert(VERSION_HEADER, http::HeaderValue::from_static(VERSION));
    response
}

/// Checks the token and its scope, and ends the reply if the token is revoked meanwhile.
async fn authorize(State(authenticator): State<Authenticator>, mut request: Request, next: Next) -> Response {
    let admitted = match request.extensions().get::<Credential>() {
        // Only the console sets this, for a session that has signed in.
        Some(credential) => Ok(*credential),
        None => authenticator.admit(request.headers(), request.extensions().get::<RemoteConnection>().is_some()).await,
    };
    let pass =
        match admitted.and_then(|pass| pass.scope.check(scopes::needed(request.uri().path()), "that").map(|()| pass)) {
            Ok(pass) => pass,
            Err(failure) => return refuse(failure),
        };
    RemoteConnection::admit(request.extensions());
    request.extensions_mut().insert(pass);
    let response = next.run(request).await;
    if pass.revocable_as.is_none() || response.body().is_end_stream() {
        return response;
    }
    response.map(|body| cut_short(body, authenticator.until_invalid(pass)))
}

/// Ends a reply with a refusal once `void` has returned.
fn cut_short(body: Body, void: impl Future<Output = ()> + Send + 'static) -> Body {
    let frames = stream::unfold(Some((BodyStream::new(body), Box::pin(void))), |open| async {
        let (mut frames, mut void) = open?;
        tokio::select! {
            biased;
            () = &mut void => Some((Ok(Frame::trailers(refuse(auth::refusal()).into_parts().0.headers)), None)),
            frame = frames.next() => Some((frame?, Some((frames, void)))),
        }
    });
    Body::new(StreamBody::new(frames))
}

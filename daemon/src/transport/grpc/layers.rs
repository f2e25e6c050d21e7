//! What every gRPC call passes on its way in, outermost first: measuring, the token, a place, and a deadline.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    middleware::{Next, from_fn_with_state},
    response::Response,
};
use futures_util::{StreamExt, stream};
use hcc_proto::{Code, Failure, METHODS, VERSION, VERSION_HEADER, limits};
use http_body::{Body as _, Frame};
use http_body_util::{BodyStream, StreamBody};
use tokio::sync::Semaphore;
use tonic::Status;

use crate::{
    domain::tokens,
    host::listen::RemoteConnection,
    metrics::METRICS,
    transport::grpc::{auth, auth::Authenticator},
};

/// Until a reply begins. It ends a caller that never finishes its request.
const DEADLINE: Duration = Duration::from_secs(120);

/// As one layer: each further one would clone and box all below it for every call.
pub fn guarded(services: Router, keys: Authenticator) -> Router {
    services.layer(from_fn_with_state(Arc::new(Gate { keys, places: Semaphore::new(limits::CALLS) }), measure))
}

struct Gate {
    keys: Authenticator,
    places: Semaphore,
}

fn refuse(failure: Failure) -> Response {
    Status::from(failure).into_http()
}

async fn measure(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    // Callers must not be able to make up labels.
    let method = METHODS
        .iter()
        .find(|known| **known == request.uri().path())
        .map_or("other", |known| &known["/hcc.v1.".len()..]);
    let started = Instant::now();
    let mut response = authorize(&gate, request, next).await;
    let code = response
        .headers()
        .get(Status::GRPC_STATUS)
        .map_or(tonic::Code::Ok, |code| tonic::Code::from_bytes(code.as_bytes()));
    METRICS.called(method, code, started.elapsed());
    tracing::debug!(method, ?code, micros = started.elapsed().as_micros() as u64, "a call was answered");
    response.headers_mut().insert(VERSION_HEADER, http::HeaderValue::from_static(VERSION));
    response
}

async fn authorize(Gate { keys, places }: &Gate, mut request: Request, next: Next) -> Response {
    let admitted = keys.admit(request.headers(), request.extensions().get::<RemoteConnection>().is_some()).await;
    let pass =
        match admitted.and_then(|pass| pass.scope.check(tokens::needed(request.uri().path()), "that").map(|()| pass)) {
            Ok(pass) => pass,
            Err(failure) => return refuse(failure),
        };
    RemoteConnection::admit(request.extensions());
    request.extensions_mut().insert(pass);
    let response = shed_load(places, request, next).await;
    if pass.revocable_as.is_none() || response.body().is_end_stream() {
        return response;
    }
    response.map(|body| cut_short(body, keys.clone().until_void(pass)))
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

async fn shed_load(places: &Semaphore, request: Request, next: Next) -> Response {
    let Ok(_place) = places.try_acquire() else {
        let why = format!("hccd is at its limit of {} calls at once; try again", limits::CALLS);
        return refuse(Code::Busy.because(why).with("limit", limits::CALLS));
    };
    end_in_time(request, next).await
}

async fn end_in_time(request: Request, next: Next) -> Response {
    let late = |_| Status::deadline_exceeded("hccd gave up on the call; a write may still take effect").into_http();
    tokio::time::timeout(DEADLINE, next.run(request)).await.unwrap_or_else(late)
}

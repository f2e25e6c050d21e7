//! Lets the page call gRPC methods in JSON. The methods' own checks still apply.

use std::{borrow::Cow, sync::Arc};

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use futures_util::TryStreamExt;
use hcc_proto::{Code, Result, Rpc, pb, text};
use http::uri::PathAndQuery;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tonic::{Request, client::Grpc};
use tonic_prost::ProstCodec;

use crate::{
    domain::tokens,
    transport::{
        console::{Console, Refusal, gate::Session},
        middleware::{auth::Credential, scopes},
    },
};

/// Long texts in a list are cut to this size. The page fetches the single row to see all of it.
const LISTED_TEXT_BYTES: usize = 1000;

pub async fn call(
    State(console): State<Arc<Console>>,
    Extension(session): Extension<Session>,
    Path((service, method)): Path<(String, String)>,
    Json(body): Json<Map<String, Value>>,
) -> Result<Json<Value>, Refusal> {
    let path = format!("/hcc.v1.{service}/{method}");
    session.pass.scope.check(scopes::needed(&path), "that")?;
    // These calls count as local ones, in which naming a directory can register it. So that needs the admin scope.
    let call = body.get("call").map_or(Ok(None), |call| parsed::<Option<pb::Call>>(call.clone()))?;
    if call.is_some_and(|call| {
        call != pb::Call { project: call.project.clone(), peer: call.peer.clone(), ..Default::default() }
    }) {
        session.pass.scope.check(tokens::Scope::Admin, "naming more than a project and a peer")?;
    }
    // An inbox is read with the read scope, so that looking at it does not register a peer.
    let pass = if path == pb::InboxRequest::PATH {
        Credential { scope: tokens::Scope::Read, ..session.pass }
    } else {
        session.pass
    };
    let mut reply = console.dispatch(&path, body.into(), pass).await?;
    reply.get_mut("rows").into_iter().for_each(shorten);
    Ok(Json(reply))
}

impl Console {
    async fn dispatch(&self, path: &str, body: Value, pass: Credential) -> Result<Value> {
        macro_rules! methods {
            ($($request:ident),* $(,)?) => {
                match path {
                    $(pb::$request::PATH => return json(self.call(parsed::<pb::$request>(body)?, pass).await?),)*
                    _ => {}
                }
            };
        }
        methods! {
            ListProjectsRequest,
            RegisterProjectRequest,
            GetStatusRequest,
            ListEventsRequest,
            ListPeersRequest,
            ListLocksRequest,
            ReleaseRequest,
            TakeOverLockRequest,
            ListTasksRequest,
            GetTaskRequest,
            CreateTaskRequest,
            DispatchTaskRequest,
            InboxRequest,
            ListMessagesRequest,
            GetMessageRequest,
            SendRequest,
            AckRequest,
            ListHandoffsRequest,
            ListTerminalsRequest,
            StopTerminalRequest,
            GetSyncStatusRequest,
            ListConflictsRequest,
            CollectGarbageRequest,
        }
        match path {
            pb::StartTerminalRequest::PATH => json(self.start(parsed(body)?, pass).await?),
            _ => Err(Code::NotFound.because("the console does not offer that method")),
        }
    }

    /// Calls a gRPC method within this process. Of a stream of progress reports, it returns the last.
    async fn call<R: Rpc>(&self, message: R, pass: Credential) -> Result<R::Reply> {
        let mut request = Request::new(message);
        request.extensions_mut().insert(pass);
        let mut grpc = Grpc::new(self.backend.api.clone()).max_decoding_message_size(usize::MAX);
        let replies = grpc.server_streaming(request, PathAndQuery::from_static(R::PATH), ProstCodec::default()).await?;
        let last = replies.into_inner().try_fold(None, async |_, later| Ok(Some(later))).await?;
        last.ok_or_else(|| Code::Internal.because("the call ended with no reply"))
    }

    /// Starts a terminal with the command and the environment that `hccctl web` found.
    async fn start(&self, mut request: pb::StartTerminalRequest, pass: Credential) -> Result<pb::Terminal> {
        let launch = self.launches.get(&request.kind).cloned();
        let launch =
            launch.ok_or_else(|| Code::NotFound.because("that program was not on the PATH of `hccctl web`"))?;
        let cwd = self.call(pb::IdentifyRequest { call: request.call.clone() }, pass).await?.root;
        request.launch = Some(pb::Launch { cwd, ..launch });
        self.call(request, pass).await
    }
}

fn parsed<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|error| Code::BadArgs.because(error.to_string()))
}

fn json(reply: impl Serialize) -> Result<Value> {
    serde_json::to_value(reply).map_err(|error| Code::Internal.because(error.to_string()))
}

/// Cuts the long text fields in a list's rows.
fn shorten(value: &mut Value) {
    match value {
        Value::Array(rows) => rows.iter_mut().for_each(shorten),
        Value::Object(row) => {
            for (_, field) in row.iter_mut().filter(|(name, _)| matches!(name.as_str(), "body" | "values")) {
                if let Some(Cow::Owned(start)) = field.as_str().map(|whole| text::clip(whole, LISTED_TEXT_BYTES)) {
                    *field = start.into();
                }
            }
        }
        _ => {}
    }
}

//! The page's calls: the gRPC methods with their own checks, in JSON.

use std::{borrow::Cow, sync::Arc};

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use futures_util::TryStreamExt;
use hcc_proto::{
    Code, Result, Rpc,
    pb::{
        board_server::Board,
        daemon_server::Daemon,
        data_server::Data,
        locks_server::Locks,
        mail_server::Mail,
        peers_server::Peers,
        sync_server::Sync,
        tasks_server::Tasks,
        terminals_server::Terminals,
        {self},
    },
    text,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tonic::Request;

use crate::{
    domain::tokens,
    transport::{
        console::{Console, Refusal, gate::Session},
        grpc::auth::Credential,
    },
};

/// A text in a list is cut to this. The page asks for the one row to see all of it.
const LISTED_TEXT_BYTES: usize = 1000;

pub async fn call(
    State(console): State<Arc<Console>>,
    Extension(session): Extension<Session>,
    Path((service, method)): Path<(String, String)>,
    Json(body): Json<Map<String, Value>>,
) -> Result<Json<Value>, Refusal> {
    let path = format!("/hcc.v1.{service}/{method}");
    session.pass.scope.check(tokens::needed(&path), "that")?;
    // These calls count as local ones, in which naming a directory can register it.
    let call = body.get("call").map_or(Ok(None), |call| parsed::<Option<pb::Call>>(call.clone()))?;
    if call.is_some_and(|call| {
        call != pb::Call { project: call.project.clone(), peer: call.peer.clone(), ..Default::default() }
    }) {
        session.pass.scope.check(tokens::Scope::Admin, "naming more than a project and a peer")?;
    }
    // Looking at the page makes nobody a peer.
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
            ($($request:ident => $method:ident),* $(,)?) => {
                match path {
                    $(pb::$request::PATH => return json(self.api.$method(request(body, pass)?).await?.into_inner()),)*
                    _ => {}
                }
            };
        }
        methods! {
            ListProjectsRequest => list_projects,
            RegisterProjectRequest => register_project,
            GetStatusRequest => get_status,
            ListEventsRequest => list_events,
            ListPeersRequest => list_peers,
            ListLocksRequest => list_locks,
            ReleaseRequest => release,
            TakeOverLockRequest => take_over_lock,
            ListTasksRequest => list_tasks,
            GetTaskRequest => get_task,
            CreateTaskRequest => create_task,
            DispatchTaskRequest => dispatch_task,
            InboxRequest => inbox,
            ListMessagesRequest => list_messages,
            GetMessageRequest => get_message,
            SendRequest => send,
            AckRequest => ack,
            ListHandoffsRequest => list_handoffs,
            ListTerminalsRequest => list_terminals,
            StopTerminalRequest => stop_terminal,
            GetSyncStatusRequest => get_sync_status,
            ListConflictsRequest => list_conflicts,
        }
        match path {
            pb::StartTerminalRequest::PATH => json(self.start(request(body, pass)?).await?),
            pb::CollectGarbageRequest::PATH => {
                let reports = self.api.collect_garbage(request(body, pass)?).await?.into_inner();
                json(reports.try_fold(None, async |_, later| Ok(Some(later))).await?)
            }
            _ => Err(Code::NotFound.because("the console does not offer that method")),
        }
    }

    /// The command and its environment are those that `hccctl web` found.
    async fn start(&self, mut request: Request<pb::StartTerminalRequest>) -> Result<pb::Terminal> {
        let asked = request.get_mut();
        let launch = self.launches.get(&asked.kind).cloned();
        let launch =
            launch.ok_or_else(|| Code::NotFound.because("that program was not on the PATH of `hccctl web`"))?;
        let cwd =
            self.api.identify(Request::new(pb::IdentifyRequest { call: asked.call.clone() })).await?.into_inner().root;
        asked.launch = Some(pb::Launch { cwd, ..launch });
        Ok(self.api.start_terminal(request).await?.into_inner())
    }
}

fn parsed<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|error| Code::BadArgs.because(error.to_string()))
}

fn request<R: DeserializeOwned>(body: Value, pass: Credential) -> Result<Request<R>> {
    let mut request = Request::new(parsed(body)?);
    request.extensions_mut().insert(pass);
    Ok(request)
}

fn json(reply: impl Serialize) -> Result<Value> {
    serde_json::to_value(reply).map_err(|error| Code::Internal.because(error.to_string()))
}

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

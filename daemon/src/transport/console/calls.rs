//! Lets the page call gRPC methods in JSON. The methods' own checks still apply.

use std::{borrow::Cow, sync::Arc};

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use futures_util::TryStreamExt;
use hcc_proto::{Code, Result, Rpc, pb, text};
use http::uri::PathAndQuery;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use tonic::{Request, Streaming, client::Grpc};
use tonic_prost::ProstCodec;

use crate::{
    domain::tokens::Scope,
    transport::{
        console::{Console, Refusal, commit, gate::Session},
        middleware::{auth::Credential, scopes},
    },
};

/// The size to which a brief list cuts its rows' bodies.
const BRIEF_BYTES: usize = 1000;
const MOST_PATCH_MIB: usize = 16;
/// The one action that is no gRPC method. Like every unknown path, it needs the admin scope.
const COMMIT: &str = "/hcc.v1.Console/Commit";
/// The actions whose replies the engine does not store, since their work is done outside its queue.
const UNSTORED: [&str; 5] = [
    COMMIT,
    pb::CollectGarbageRequest::PATH,
    pb::RestoreChangeRequest::PATH,
    pb::StopTerminalRequest::PATH,
    pb::UndoChangesRequest::PATH,
];

#[derive(Deserialize)]
pub struct Options {
    /// Whether to cut the bodies in a list, and mark those rows with `is_cut`.
    #[serde(default)]
    brief: bool,
}

pub async fn call(
    State(console): State<Arc<Console>>,
    Extension(session): Extension<Session>,
    Path((service, method)): Path<(String, String)>,
    Query(options): Query<Options>,
    Json(body): Json<Map<String, Value>>,
) -> Result<Json<Value>, Refusal> {
    let (path, mut pass) = (format!("/hcc.v1.{service}/{method}"), session.pass);
    pass.scope.check(scopes::needed(&path), "that")?;
    let call = body.get("call").map_or(Ok(None), |call| parsed::<Option<pb::Call>>(call.clone()))?.unwrap_or_default();
    // These calls count as local ones, in which naming a directory can register it. So that needs the admin scope.
    if (pb::Call { project: None, peer: None, request_id: String::new(), ..call.clone() }) != pb::Call::default() {
        pass.scope.check(Scope::Admin, "naming more than a project and a peer")?;
    }
    // An inbox is read with the read scope, so that looking at it does not register a peer.
    if path == pb::InboxRequest::PATH {
        pass.scope = Scope::Read;
    }
    let running = dispatch(console.clone(), path.clone(), body.into(), pass);
    let mut reply = if UNSTORED.contains(&path.as_str()) && !call.request_id.is_empty() {
        console.replies.once((path, call.request_id), running).await?
    } else {
        running.await?
    };
    if options.brief {
        reply.get_mut("rows").and_then(Value::as_array_mut).into_iter().flatten().for_each(shorten);
    }
    Ok(Json(reply))
}

async fn dispatch(console: Arc<Console>, path: String, body: Value, pass: Credential) -> Result<Value> {
    let api = Api { console: &console, pass };
    macro_rules! methods {
        ($($request:ident),* $(,)?) => {
            match path.as_str() {
                $(pb::$request::PATH => return to_json(api.last(parsed::<pb::$request>(body)?).await?),)*
                _ => {}
            }
        };
    }
    methods! {
        ListProjectsRequest,
        GetStatusRequest,
        ListEventsRequest,
        SearchRequest,
        GetNoteRequest,
        GetPeerRequest,
        ListPeersRequest,
        ListLocksRequest,
        ReleaseRequest,
        TakeOverLockRequest,
        ListTasksRequest,
        GetTaskRequest,
        GetPlanRequest,
        CreateTaskRequest,
        DispatchTaskRequest,
        EditTaskRequest,
        UpdateTaskRequest,
        ApproveTaskRequest,
        RejectTaskRequest,
        ReopenTaskRequest,
        InboxRequest,
        ListMessagesRequest,
        GetMessageRequest,
        SendRequest,
        AckRequest,
        ListHandoffsRequest,
        ListChangesRequest,
        UndoChangesRequest,
        RestoreChangeRequest,
        GetTerminalRequest,
        ListTerminalsRequest,
        TailTerminalRequest,
        StopTerminalRequest,
        GetSyncStatusRequest,
        ListConflictsRequest,
        GetClusterStatusRequest,
        CollectGarbageRequest,
    }
    match path.as_str() {
        pb::RegisterProjectRequest::PATH => to_json(api.register(parsed(body)?).await?),
        pb::StartTerminalRequest::PATH => to_json(api.start(parsed(body)?).await?),
        pb::ListMergeConflictsRequest::PATH => to_json(api.all(parsed::<pb::ListMergeConflictsRequest>(body)?).await?),
        // JSON has no bytes, so these two are sent as text.
        pb::ShowChangeRequest::PATH => {
            let shown = api.last(parsed::<pb::ShowChangeRequest>(body)?).await?;
            Ok(json!({"patch": String::from_utf8_lossy(&shown.content), "too_large": []}))
        }
        pb::DiffWorkRequest::PATH => api.diff(parsed(body)?).await,
        COMMIT => commit::run(&console.backend.daemon, console.hccctl.as_ref(), parsed(body)?).await,
        _ => Err(Code::NotFound.because("the console does not offer that method")),
    }
}

/// Calls gRPC methods within this process, with one session's credential.
struct Api<'a> {
    console: &'a Console,
    pass: Credential,
}

impl Api<'_> {
    async fn stream<R: Rpc>(&self, message: R) -> Result<Streaming<R::Reply>> {
        let mut request = Request::new(message);
        request.extensions_mut().insert(self.pass);
        let mut grpc = Grpc::new(self.console.backend.api.clone()).max_decoding_message_size(usize::MAX);
        let replies = grpc.server_streaming(request, PathAndQuery::from_static(R::PATH), ProstCodec::default()).await?;
        Ok(replies.into_inner())
    }

    /// Returns the only reply, or the last of a stream of progress reports.
    async fn last<R: Rpc>(&self, message: R) -> Result<R::Reply> {
        let last = self.stream(message).await?.try_fold(None, async |_, later| Ok(Some(later))).await?;
        last.ok_or_else(|| Code::Internal.because("the call ended with no reply"))
    }

    /// Returns every part of a reply.
    async fn all<R: Rpc>(&self, message: R) -> Result<Vec<R::Reply>> {
        Ok(self.stream(message).await?.try_collect().await?)
    }

    /// Joins the parts of a patch, and refuses one that is too large for a page.
    async fn diff(&self, request: pb::DiffWorkRequest) -> Result<Value> {
        let (mut parts, mut patch, mut too_large) = (self.stream(request).await?, String::new(), Vec::new());
        while let Some(part) = parts.message().await? {
            patch += &String::from_utf8_lossy(&part.patch);
            too_large.extend(part.too_large);
            if patch.len() > MOST_PATCH_MIB << 20 {
                let why = format!("this diff is over {MOST_PATCH_MIB} MiB; `hccctl change diff` prints it");
                return Err(Code::TooLarge.because(why));
            }
        }
        Ok(json!({"patch": patch, "too_large": too_large}))
    }

    /// Registers a directory. No shell has seen its path, so `~` is expanded here.
    async fn register(&self, mut request: pb::RegisterProjectRequest) -> Result<pb::Project> {
        if let Some(root) = request.call.as_mut().and_then(|call| call.root.as_mut())
            && let Ok(below) = std::path::Path::new(root).strip_prefix("~")
            && let Some(home) = std::env::home_dir()
        {
            *root = home.join(below).display().to_string();
        }
        self.last(request).await
    }

    /// Starts a terminal with the command and the environment that `hccctl web` found.
    async fn start(&self, mut request: pb::StartTerminalRequest) -> Result<pb::Terminal> {
        let launch = self.console.launches.get(&request.kind).cloned();
        let launch =
            launch.ok_or_else(|| Code::NotFound.because("that program was not on the PATH of `hccctl web`"))?;
        let cwd = self.last(pb::IdentifyRequest { call: request.call.clone() }).await?.root;
        request.launch = Some(pb::Launch { cwd, ..launch });
        self.last(request).await
    }
}

fn parsed<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|error| Code::BadArgs.because(error.to_string()))
}

fn to_json(reply: impl Serialize) -> Result<Value> {
    serde_json::to_value(reply).map_err(|error| Code::Internal.because(error.to_string()))
}

fn shorten(row: &mut Value) {
    for field in ["body", "summary"] {
        if let Some(Cow::Owned(start)) = row[field].as_str().map(|whole| text::clip(whole, BRIEF_BYTES)) {
            row[field] = start.into();
            row["is_cut"] = true.into();
        }
    }
}

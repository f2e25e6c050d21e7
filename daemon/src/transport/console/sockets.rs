//! The page's WebSockets: one says that something has changed, and one shows a terminal.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{
        Query, State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    response::Response,
};
use futures_util::{SinkExt, StreamExt};
use hcc_proto::{Code, Result, limits};
use pty_process::{Pty, Size};
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    domain::{ids::ProjectId, tokens::Scope},
    engine::{commands, state::signals::Topic},
    host::tmux,
    transport::console::{Console, Refusal, gate::Session},
};

const BETWEEN_CHANGES: Duration = Duration::from_millis(250);
/// The longest time between change notices, since edit claims and waiters change without a commit. Sending one also
/// detects a browser that has vanished.
const AT_LEAST_EVERY: Duration = Duration::from_secs(3);
/// The pause between chunks of output, which leaves time for calls while a terminal floods. tmux then redraws less
/// often.
const BETWEEN_OUTPUTS: Duration = Duration::from_millis(4);

impl Console {
    /// Accepts a WebSocket, which lasts no longer than its session or that session's token.
    fn upgrade<F>(
        &self,
        session: Session,
        upgrade: WebSocketUpgrade,
        serve: impl FnOnce(WebSocket) -> F + Send + 'static,
    ) -> Result<Response>
    where
        F: Future<Output = Option<()>> + Send,
    {
        let place =
            self.sockets.clone().try_acquire_owned().map_err(|_| Code::Busy.because("too many pages are open"))?;
        let void = self.backend.authenticator.clone().until_invalid(session.pass);
        Ok(upgrade.protocols(["hcc"]).max_message_size(limits::BODY.bytes).on_upgrade(async move |socket| {
            let _place = place;
            tokio::select! {
                _ = serve(socket) => {}
                () = void => {}
                () = session.ended.cancelled() => {}
            }
        }))
    }
}

/// Opens a WebSocket that gets an empty message whenever the page should refresh.
pub async fn changes(
    State(console): State<Arc<Console>>,
    Extension(session): Extension<Session>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    let mut commits = console.backend.daemon.engine.listen(Topic::Committed);
    Ok(console.upgrade(session, upgrade, async move |mut socket| {
        loop {
            socket.send(Message::text("")).await.ok()?;
            tokio::time::sleep(BETWEEN_CHANGES).await;
            tokio::select! {
                _ = tokio::time::timeout(AT_LEAST_EVERY, commits.changed()) => {}
                _closing = socket.recv() => return None,
            }
        }
    })?)
}

#[derive(Deserialize)]
pub struct TerminalQuery {
    project: ProjectId,
    terminal: String,
    columns: u16,
    rows: u16,
}

/// Opens a WebSocket that is attached to a terminal. It needs the admin scope.
pub async fn terminal(
    State(console): State<Arc<Console>>,
    Extension(session): Extension<Session>,
    Query(wanted): Query<TerminalQuery>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    session.pass.scope.check(Scope::Admin, "a terminal")?;
    let terminal = console
        .backend
        .daemon
        .engine
        .view(wanted.project, move |view| commands::terminals::find(view.project, &wanted.terminal))
        .await??;
    let (pty, client) = tmux::attach(&terminal.pane, size(wanted.columns, wanted.rows))?;
    Ok(console.upgrade(session, upgrade, async move |socket| {
        let _client = client;
        relay(socket, pty).await
    })?)
}

fn size(columns: u16, rows: u16) -> Size {
    Size::new(rows.clamp(2, 500), columns.clamp(10, 1000))
}

/// Relays between the page and a terminal. Binary messages are keys and output, and a text message is a new size,
/// `[columns, rows]`.
async fn relay(socket: WebSocket, mut pty: Pty) -> Option<()> {
    let ((mut to_page, mut from_page), (mut output, mut input)) = (socket.split(), pty.split());
    let showing = async {
        let mut chunk = vec![0; 16 << 10];
        loop {
            let Ok(read) = tokio::time::timeout(10 * AT_LEAST_EVERY, output.read(&mut chunk)).await else {
                to_page.send(Message::Ping(Default::default())).await.ok()?;
                continue;
            };
            to_page.send(Message::binary(chunk[..read.ok().filter(|count| *count > 0)?].to_vec())).await.ok()?;
            tokio::time::sleep(BETWEEN_OUTPUTS).await;
        }
    };
    let typing = async {
        loop {
            match from_page.next().await?.ok()? {
                Message::Binary(keys) => input.write_all(&keys).await.ok()?,
                Message::Text(text) => serde_json::from_str(&text)
                    .ok()
                    .and_then(|[columns, rows]: [u16; 2]| input.resize(size(columns, rows)).ok())?,
                _ => {}
            }
        }
    };
    tokio::select! {
        ended = showing => ended,
        ended = typing => ended,
    }
}

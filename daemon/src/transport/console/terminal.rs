//! Relays between a WebSocket of the page and a tmux client that shows one terminal.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Extension,
    extract::{
        Query, State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    response::Response,
};
use futures_util::{SinkExt, StreamExt};
use pty_process::{Pty, Size};
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    domain::{ids::ProjectId, terminals::Terminal, tokens::Scope},
    engine::commands,
    host::tmux,
    transport::console::{Console, Refusal, gate::Session},
};

/// The pause between chunks of output, which leaves time for calls while a terminal floods. tmux then redraws less
/// often.
const BETWEEN_OUTPUTS: Duration = Duration::from_millis(4);
/// A silent terminal's page is pinged this often, to notice one that has vanished.
const PING_EVERY: Duration = Duration::from_secs(30);
/// After a pause in typing that is this long, another window may have scrolled the pane back.
const TYPING_PAUSE: Duration = Duration::from_millis(500);
/// `Ctrl-Z` and `Ctrl-\`. In a managed terminal they only detach the client, which would lose the keys after them.
const DETACH_KEYS: [u8; 2] = [0x1a, 0x1c];

#[derive(Deserialize)]
pub struct TerminalQuery {
    project: ProjectId,
    terminal: String,
    columns: u16,
    rows: u16,
}

/// Opens a WebSocket that is attached to a terminal. It needs the admin scope.
pub async fn attach(
    State(console): State<Arc<Console>>,
    Extension(session): Extension<Session>,
    Query(wanted): Query<TerminalQuery>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    session.pass.scope.check(Scope::Admin, "a terminal")?;
    let engine = &console.backend.daemon.engine;
    let terminal =
        engine.view(wanted.project, move |view| commands::terminals::find(view.project, &wanted.terminal)).await??;
    let (pty, client) = tmux::attach(&terminal.pane, size(wanted.columns, wanted.rows))?;
    Ok(console.upgrade(session, upgrade, async move |socket| {
        let _client = client;
        relay(socket, pty, &terminal).await
    })?)
}

fn size(columns: u16, rows: u16) -> Size {
    Size::new(rows.clamp(2, 500), columns.clamp(10, 1000))
}

/// What the page's terminal has sent.
#[derive(Debug, PartialEq)]
enum Input {
    Keys,
    Mouse,
    /// A change of focus, or the answer to one of tmux's queries.
    Report,
}

impl Input {
    fn of(bytes: &[u8]) -> Self {
        match bytes {
            [0x1b, b'[', b'<', ..] => Self::Mouse,
            [0x1b, b'[', b'I' | b'O' | b'?' | b'>', ..] | [0x1b, b']' | b'P', _, ..] => Self::Report,
            _ => Self::Keys,
        }
    }
}

/// Binary messages are keys and output, and a text message is a new size, `[columns, rows]`.
async fn relay(socket: WebSocket, mut pty: Pty, terminal: &Terminal) -> Option<()> {
    let ((mut to_page, mut from_page), (mut output, mut input)) = (socket.split(), pty.split());
    let showing = async {
        let mut chunk = vec![0; 16 << 10];
        loop {
            let Ok(read) = tokio::time::timeout(PING_EVERY, output.read(&mut chunk)).await else {
                to_page.send(Message::Ping(Default::default())).await.ok()?;
                continue;
            };
            to_page.send(Message::binary(chunk[..read.ok().filter(|count| *count > 0)?].to_vec())).await.ok()?;
            tokio::time::sleep(BETWEEN_OUTPUTS).await;
        }
    };
    let typing = async {
        let is_managed = terminal.managed.is_some();
        // The time of the last key, unless the mouse has been used since.
        let mut typed_at: Option<Instant> = None;
        loop {
            match from_page.next().await?.ok()? {
                Message::Binary(bytes) => {
                    match Input::of(&bytes) {
                        Input::Report => {}
                        Input::Mouse => typed_at = None,
                        Input::Keys => {
                            // In the user's own tmux, keys may be meant for a copy mode that a key has entered.
                            if typed_at.is_none_or(|time| is_managed && time.elapsed() > TYPING_PAUSE) {
                                // If this fails the pane is gone, and the client's exit ends the relay.
                                let _ = tmux::scroll_to_end(&terminal.pane).await;
                            }
                            typed_at = Some(Instant::now());
                        }
                    }
                    let mut bytes = bytes.to_vec();
                    bytes.retain(|byte| !(is_managed && DETACH_KEYS.contains(byte)));
                    input.write_all(&bytes).await.ok()?;
                }
                Message::Text(text) => {
                    let [columns, rows]: [u16; 2] = serde_json::from_str(&text).ok()?;
                    input.resize(size(columns, rows)).ok()?;
                }
                _ => {}
            }
        }
    };
    tokio::select! {
        ended = showing => ended,
        ended = typing => ended,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_person_types_counts_as_keys() {
        for keys in ["a", "\r", "\x1b", "\x1b[A", "\x1bOP", "\x1bP", "\x1b[200~pasted\x1b[201~"] {
            assert_eq!(Input::of(keys.as_bytes()), Input::Keys, "{keys:?}");
        }
        for report in ["\x1b[I", "\x1b[O", "\x1b[?1;2c", "\x1b[>0;276;0c", "\x1b]11;rgb:0/0/0\x1b\\"] {
            assert_eq!(Input::of(report.as_bytes()), Input::Report, "{report:?}");
        }
        assert_eq!(Input::of(b"\x1b[<64;1;1M"), Input::Mouse);
    }
}

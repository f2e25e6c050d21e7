//! Carries out what the keys of `top` ask for, in the project of the selected row.

use std::path::Path;

use hcc_platform::data_dir;
use hcc_proto::{Code, Failure, Result, pb, text::printable};

use super::screen::{Request, Subject};
use crate::{
    environment::variable,
    ops::{changes, client::Client, mail, tasks},
    text,
};

/// Runs `work` with the client's calls going to the subject's project.
async fn in_project<T>(
    client: &mut Client,
    subject: &Subject,
    work: impl AsyncFnOnce(&mut Client) -> Result<T>,
) -> Result<T> {
    let chosen = client.connection.target.project.replace(subject.project_id.clone());
    let outcome = work(client).await;
    client.connection.target.project = chosen;
    outcome
}

/// Makes a request, and returns a line on its outcome.
pub async fn send(client: &mut Client, subject: &Subject, request: Request) -> Result<String> {
    let Subject { peer, task_id, message_id, .. } = subject.clone();
    let sending = async |client: &mut Client| match request {
        Request::Reply(body) => {
            let request = pb::SendRequest { to: peer, body, task_id, reply_to: message_id, ..Default::default() };
            Ok(mail::send(client, request).await?.1)
        }
        Request::Reject(reason) => {
            Ok(tasks::review(client, task_id.unwrap_or_default(), Some(reason)).await?.into_text())
        }
        Request::Approve => Ok(tasks::review(client, task_id.unwrap_or_default(), None).await?.into_text()),
        Request::Dismiss => {
            let acked = client.call(pb::AckRequest { call: None, id: message_id.unwrap_or_default() }).await?;
            Ok(format!("message #{} is marked read", acked.id))
        }
    };
    in_project(client, subject, sending).await
}

/// Returns the lines of the uncommitted work of the subject's peer, in `tree` or else in the project's main one.
pub async fn diff(client: &mut Client, subject: &Subject, tree: Option<String>) -> Result<Vec<String>> {
    let fetching = async |client: &mut Client| {
        let mut request = client.addressed(pb::DiffWorkRequest { by: subject.peer.clone(), ..Default::default() })?;
        if let Some((call, tree)) = request.call.as_mut().zip(tree).filter(|_| !client.is_remote()) {
            call.cwd = tree;
        }
        changes::diff(client, request).await
    };
    let (patch, too_large) = in_project(client, subject, fetching).await?;
    let text = printable(&String::from_utf8_lossy(&patch)).replace('\t', "    ");
    let left_out = too_large.iter().map(|path| printable(&format!("{path} is too large to be shown")));
    let lines: Vec<_> = left_out.chain(text.lines().map(String::from)).collect();
    if lines.is_empty() {
        return Err(Code::NotFound
            .because(format!("{} has no uncommitted work on this host", subject.peer.as_deref().unwrap_or_default())));
    }
    Ok(lines)
}

/// Returns the subject's message or task in full, or else its `detail`, in lines of at most `width`.
pub async fn whole_text(client: &mut Client, subject: &Subject, detail: String, width: usize) -> Result<Vec<String>> {
    let fetching = async |client: &mut Client| match (subject.message_id, subject.task_id) {
        (Some(id), _) => Ok(text::mail::in_full(&client.call(pb::GetMessageRequest { call: None, id }).await?)),
        (None, Some(id)) => Ok(format!("{detail}\n\n{}", tasks::show(client, id).await?.into_text())),
        (None, None) => Ok(detail.clone()),
    };
    let text = printable(&in_project(client, subject, fetching).await?).replace('\t', "    ");
    Ok(textwrap::wrap(&text, width).into_iter().map(String::from).collect())
}

pub async fn find_terminal(client: &mut Client, subject: &Subject) -> Result<pb::Terminal> {
    let peer = subject.peer.clone().unwrap_or_default();
    if client.is_remote() || peer.contains('@') {
        return Err(Code::BadState.because(format!("{peer} runs on another host; open its terminal there")));
    }
    let request = pb::GetTerminalRequest { call: None, terminal: peer.clone() };
    in_project(client, subject, async |client| client.call(request).await).await.map_err(|failure| match failure.code {
        Code::NotFound => failure.code.because(format!("hcc knows no terminal of {peer}; see `hccctl shim install`")),
        _ => failure,
    })
}

/// Shows an agent's terminal until the user detaches. In the tmux server that `top` runs in, it only switches to it.
pub async fn open_terminal(terminal: &pb::Terminal) -> Result<()> {
    let own_server = variable("TMUX").filter(|tmux| tmux.rsplitn(3, ',').last() == Some(&terminal.socket));
    let mut tmux = tokio::process::Command::from(data_dir::tmux(Path::new(&terminal.socket)));
    tmux.args([if own_server.is_some() { "switch-client" } else { "attach-session" }, "-t", &terminal.pane]);
    if terminal.tmux_session.is_some() {
        tmux.args([";", "display-message", "-d", "4000", "Ctrl-\\ goes back to hccctl top"]);
    }
    let started = tmux.envs(own_server.map(|server| ("TMUX", server))).stderr(std::process::Stdio::piped()).spawn();
    let ended = async { started?.wait_with_output().await }.await.map_err(|error| Failure::io("tmux", error))?;
    if ended.status.success() { Ok(()) } else { Err(Failure::io("tmux", String::from_utf8_lossy(&ended.stderr))) }
}

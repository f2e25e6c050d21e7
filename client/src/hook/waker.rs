//! The waker, `hook --wake`: waits until the daemon says that its idle session has mail, and then wakes the agent.

use std::{
    process::{ExitCode, Stdio},
    time::Duration,
};

use hcc_proto::{Code, Result, pb};
use tokio::io::AsyncWriteExt;

use super::Choice;
use crate::{
    ancestors::Running,
    connection,
    connection::{Autostart, Connection, DEADLINE},
    providers::{Hooked, Host, WAKE_TEXT, Waking},
    runtime,
};

/// How long to wait before waking by exit. Mail often comes in bursts, and one turn should get a whole burst.
const GATHER: Duration = Duration::from_millis(500);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(100);
/// How many times to retry an unknown session. The ordinary hook that runs beside the waker may not have opened it yet.
const RETRIES_UNTIL_OPEN: u32 = 30;
const RETRY_WITHOUT_DAEMON: Duration = Duration::from_secs(2);

/// Runs a waker. It exits 0 in silence, even after a failure, unless it wakes the agent with the provider's exit code.
pub(super) fn run(provider: &dyn Hooked, host_pid: Option<u32>, choice: &Choice) -> ExitCode {
    std::panic::set_hook(Box::new(|_| std::process::exit(0)));
    let host = host_pid.map_or_else(|| provider.host(), |pid| provider.recognize(&Running::find(pid)?));
    host.and_then(|host| runtime::block_on(wait(provider, host, choice)).ok()).unwrap_or(ExitCode::SUCCESS)
}

async fn wait(provider: &dyn Hooked, host: Host, choice: &Choice) -> Result<ExitCode> {
    let (event, target) = (super::parse(provider, &super::read_input()?)?, choice.target()?);
    let Some(event) = event.filter(|event| !matches!(provider.waking(host, &event.session_id), Waking::Never)) else {
        return Ok(ExitCode::SUCCESS);
    };
    let session = Some(provider.session(&event.session_id));
    let mut retries = 0;
    loop {
        let call = Some(super::call(provider, &event, Some(host), &target.roots())?)
            .filter(|call| call.root.is_some())
            .map(|call| target.complete(call));
        if call.is_none() || Running::find(host.pid).is_none() {
            return Ok(ExitCode::SUCCESS);
        }
        // A waker never starts the daemon, because whoever sends mail does.
        let mut connection = Connection::new(target.clone(), Autostart::Never);
        let request = pb::AwaitWakeRequest { call: call.clone(), session: session.clone() };
        let called = async { connection::next(&mut connection.stream(request).await?).await }.await;
        let report = |woken| pb::ReportWakeRequest { call, session: session.clone(), woken };
        match (called, provider.waking(host, &event.session_id)) {
            (Ok(pb::WakeCall { wake: false }), _) => return Ok(ExitCode::SUCCESS),
            (Ok(_), Waking::ByExit(code)) => {
                let _ = connection.call(report(true), DEADLINE).await;
                tokio::time::sleep(GATHER).await;
                eprintln!("{WAKE_TEXT}");
                return Ok(code.into());
            }
            (Ok(_), waking) => {
                retries = 0;
                let woken =
                    tokio::time::timeout(COMMAND_TIMEOUT, wake(waking)).await.is_ok_and(|done| done.unwrap_or(false));
                let _ = connection.call(report(woken), DEADLINE).await;
            }
            (Err(failure), _) if failure.code == Code::NotFound && retries < RETRIES_UNTIL_OPEN => {
                retries += 1;
                tokio::time::sleep(RETRY).await;
            }
            (Err(failure), _) if failure.code == Code::NotFound => return Err(failure),
            (Err(_), _) => tokio::time::sleep(RETRY_WITHOUT_DAEMON).await,
        }
    }
}

/// Wakes a session from outside. Returns whether that worked.
async fn wake(waking: Waking) -> std::io::Result<bool> {
    match waking {
        Waking::ByCommand(argv) => {
            let mut command = tokio::process::Command::new(&argv[0]);
            Ok(command.args(&argv[1..]).stdin(Stdio::null()).kill_on_drop(true).status().await?.success())
        }
        Waking::BySocket(path, text) => {
            tokio::net::UnixStream::connect(path).await?.write_all(text.as_bytes()).await.map(|()| true)
        }
        Waking::Never | Waking::ByExit(_) => Ok(false),
    }
}

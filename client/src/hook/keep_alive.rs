//! `hook --keep-alive`: shows a remote daemon that a session's process runs, and tells it when that has exited.

use std::{process::ExitCode, time::Duration};

use hcc_proto::{Code, Failure, Result, pb};

use super::Choice;
use crate::{
    ancestors, connection,
    connection::{Autostart, Connection, DEADLINE},
    providers::{Hooked, Host},
    runtime,
};

const RETRY: Duration = Duration::from_secs(1);
/// How often an exit is reported before the session's locks are left to their leases.
const EXIT_REPORTS: u32 = 600;

/// Runs until the session has ended. It always exits 0 in silence.
pub(super) fn run(provider: &dyn Hooked, pid: u32, name: &str, choice: &Choice) -> ExitCode {
    let _ = runtime::block_on(keep(provider, pid, name, choice));
    ExitCode::SUCCESS
}

async fn keep(provider: &dyn Hooked, pid: u32, name: &str, choice: &Choice) -> Result<()> {
    let (Some(event), target) = (super::parse(provider, &super::read_input()?)?, choice.target()?) else {
        return Ok(());
    };
    let call = target.complete(super::call(provider, &event, Some(Host { pid, shared: false }), &target.roots())?);
    let call = Some(pb::Call { agent_process: Some(name.into()), ..call });
    let session = Some(provider.session(&event.session_id));
    let connect = || Connection::new(target.clone(), Autostart::Never);
    let streaming = async {
        loop {
            let (mut connection, request) =
                (connect(), pb::KeepAliveRequest { call: call.clone(), session: session.clone() });
            // A busy daemon still answers hooks, and the next one starts another helper.
            match async { connection::next(&mut connection.stream(request).await?).await }.await {
                Err(failure) if !is_final(&failure) && failure.code != Code::Busy => tokio::time::sleep(RETRY).await,
                _ => break,
            }
        }
    };
    tokio::select! {
        () = streaming => return Ok(()),
        () = ancestors::wait_for_exit(pid) => {}
    }
    let exit = pb::ReportExitRequest { session, agent_process: name.into() };
    for _ in 0..EXIT_REPORTS {
        if connect().call(exit.clone(), DEADLINE).await.err().is_none_or(|failure| is_final(&failure)) {
            break;
        }
        tokio::time::sleep(RETRY).await;
    }
    Ok(())
}

/// Whether trying again cannot help.
fn is_final(failure: &Failure) -> bool {
    [Code::NotFound, Code::BadArgs, Code::Unauthenticated, Code::Forbidden].contains(&failure.code)
}

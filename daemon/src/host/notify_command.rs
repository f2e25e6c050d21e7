//! Runs the user's notify command.

use std::{io, process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{io::AsyncWriteExt, process::Command};

/// After this long the command is killed, with whatever it has started.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Runs `argv`, which must not be empty, with `input` on its stdin and no shell.
pub async fn run(argv: &[String], input: &[u8]) -> io::Result<()> {
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let mut child = command.spawn()?;
    let (group, stdin) = (child.id().and_then(|pid| Pid::from_raw(pid as i32)), child.stdin.take());
    let finishing = async {
        if let Some(mut stdin) = stdin {
            // The command need not read its input.
            let _ = stdin.write_all(input).await;
        }
        child.wait().await
    };
    let Ok(status) = tokio::time::timeout(TIMEOUT, finishing).await else {
        group.map(|group| kill_process_group(group, Signal::KILL)).transpose()?;
        child.wait().await?;
        return Err(io::Error::other(format!("it was killed after {} s", TIMEOUT.as_secs())));
    };
    let status = status?;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}

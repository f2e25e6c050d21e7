//! Taking and releasing locks.

use std::time::Duration;

use hcc_platform::locate::Ancestry;
use hcc_proto::{Code, Failure, Result, pb};
use serde_json::json;

use crate::{
    ops::client::Client,
    output::Output,
    progress::show_progress,
    text::locks::{held, scoped},
};

/// Asks for locks, and queues for up to `wait` if they are held.
pub async fn grant(client: &mut Client, want: pb::Want, wait: Option<Duration>) -> Result<pb::Grant> {
    let want = Some(want);
    let Some(timeout) = wait.filter(|timeout| !timeout.is_zero()) else {
        return client.call(pb::AcquireRequest { call: None, want }).await;
    };
    let granted = |grant: pb::Grant| {
        grant.waiting_for.iter().for_each(|holder| show_progress(&format!("waiting for {holder}")));
        grant.waiting_for.is_none().then_some(grant)
    };
    client.wait(timeout, |timeout_ms| pb::WaitRequest { call: None, want: want.clone(), timeout_ms }, granted).await
}

/// Takes locks as [`grant`] does, and describes them with any warnings.
pub async fn acquire(client: &mut Client, want: pb::Want, wait: Option<Duration>) -> Result<Output> {
    let several = want.resources.len() > 1;
    let doubts: Vec<_> = want.resources.iter().filter_map(|spelled| doubt(spelled)).collect();
    let pb::Grant { locks, warnings, .. } = grant(client, want, wait).await?;
    let warnings = warnings.iter().chain(&doubts).map(|warning| format!("warning: {warning}"));
    let text = locks.iter().map(held).chain(warnings).collect::<Vec<_>>().join("\n");
    Ok(if several { Output::new(locks, text) } else { Output::new(locks.first(), text) })
}

/// Releases each of `resources` as `request` says. One that fails does not keep the others from being released.
pub async fn release(client: &mut Client, resources: Vec<String>, request: pb::ReleaseRequest) -> Result<Output> {
    let (several, mut released, mut failure) = (resources.len() > 1, Vec::new(), None);
    for resource in resources {
        match client.call(pb::ReleaseRequest { resource, ..request.clone() }).await {
            Ok(one) => released.push(one),
            Err(other) if other.code == Code::RuntimeUnreachable => {
                failure = Some(other);
                break;
            }
            Err(other) => failure = failure.or(Some(other)),
        }
    }
    let text = released.iter().map(describe).collect::<Vec<_>>().join("\n");
    match failure {
        Some(failure) if released.is_empty() => Err(failure),
        Some(failure) => {
            Err(Failure { message: format!("{failure}\n{text}"), ..failure }.with("others", json!(released)))
        }
        None if several => Ok(Output::new(released, text)),
        None => Ok(Output::new(released.first(), text)),
    }
}

pub async fn release_all(client: &mut Client) -> Result<Output> {
    let released = client.call(pb::ReleaseAllRequest::default()).await?.locks;
    let text = released.iter().map(describe).collect::<Vec<_>>().join("\n");
    Ok(Output::new(&released, if released.is_empty() { "you hold no lock" } else { &text }))
}

fn describe(released: &pb::Released) -> String {
    let outcome = if released.released { "released" } else { "there was no lock on" };
    let kept =
        released.still_held.iter().map(|lock| format!("\nyou still hold {}", scoped(&lock.resource, &lock.scope)));
    format!("{outcome} {}{}", scoped(&released.resource, &released.scope), kept.collect::<String>())
}

/// Returns a warning if the path does not exist here but does from the top of the working tree. Lists show paths from
/// the project's root, so one that is copied from a list names the wrong file in a subdirectory.
fn doubt(spelled: &str) -> Option<String> {
    let here = std::env::current_dir().ok().filter(|here| spelled.contains('/') && !here.join(spelled).exists())?;
    let meant = Ancestry::of(&here).default_root().tree.join(spelled);
    meant.exists().then(|| format!("there is no {spelled} in this directory; did you mean {}?", meant.display()))
}

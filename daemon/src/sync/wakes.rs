//! Finds out whether mail has woken a peer, on this node or on the partner.

use std::time::Duration;

use hcc_proto::{Result, pb};

use crate::{
    domain::{
        agents::wake::WakeOutcome,
        ids::{PeerId, ProjectId},
    },
    engine::{commands::wakes, handle::EngineHandle, state::signals::Topic},
    sync::Pair,
};

pub const OUTCOME_WITHIN: Duration = Duration::from_secs(6);

/// Waits for the outcome of waking a peer of this node.
pub async fn outcome_here(engine: &EngineHandle, project: ProjectId, peer: PeerId) -> WakeOutcome {
    let mut changes = engine.listen(Topic::WakeOutcome(project, peer.clone()));
    let decided = async {
        loop {
            let peer = peer.clone();
            match engine.view(project, move |view| wakes::outcome(view, &peer)).await.ok()? {
                WakeOutcome::Waking => changes.changed().await.ok()?,
                outcome => return Some(outcome),
            }
        }
    };
    tokio::time::timeout(OUTCOME_WITHIN, decided).await.ok().flatten().unwrap_or(WakeOutcome::Failed)
}

/// Asks the partner for the outcome of waking one of its peers. It returns `None` unless the partner has the mail.
pub async fn outcome_there(pair: &Pair, project: ProjectId, peer: &PeerId) -> Option<String> {
    let question = pb::WakeQuestion { project: project.to_string(), peer: peer.name().into() };
    let mut answers = pair.ask_if_responsive(pb::question::About::Wake(question))?;
    answers.next_soon::<pb::WakeOutcome>().await?.ok()?;
    let decided = tokio::time::timeout(OUTCOME_WITHIN, answers.next::<pb::WakeOutcome>()).await;
    Some(decided.ok().flatten().and_then(Result::ok).map_or(WakeOutcome::Failed.to_string(), |decided| decided.outcome))
}

//! Notes from an agent's hooks whether it waits for a person.

use hcc_proto::{Result, pb::Moment};
use serde_json::json;

use crate::{
    domain::{ids::PeerId, peers::attention::Sign},
    engine::{
        commands::{hooks::HookReport, offers},
        state::signals::Topic,
        transaction::{Transaction, project::ProjectTx},
    },
};

/// Starts or ends the wait of a hook's agent. A wait is shown in the session's own project, and ends in every project,
/// since the agent may have moved to another.
pub fn note_hook(tx: &mut Transaction, report: &HookReport) -> Result<()> {
    let sign = match (report.moment, report.detail.as_deref()) {
        (Moment::Permission, Some(prompt)) => Sign::Asks(prompt),
        (Moment::Permission, None) => Sign::StillAsks,
        (Moment::Failed, error) => Sign::Fails(error.unwrap_or_default()),
        (Moment::Idle, _) => Sign::Idles,
        (Moment::Start | Moment::Cleared | Moment::Prompt | Moment::Interrupted, _) => Sign::UserActs,
        _ => Sign::Acts,
    };
    let starts_a_wait = matches!(report.moment, Moment::Permission | Moment::Failed);
    let concerned = tx.state().real_projects().filter_map(|project| {
        let peer = project.roster.of_session(&report.session).filter(|peer| peer.ended.is_none())?;
        let is_own = report.place.as_ref().is_some_and(|place| place.project == project.id);
        let is_concerned = if starts_a_wait { is_own } else { peer.attention.is_some() };
        is_concerned.then(|| (project.id, peer.id.clone()))
    });
    for (project, peer) in Vec::from_iter(concerned) {
        apply(&mut tx.project(project)?, &peer, &report.subagent, sign);
    }
    Ok(())
}

fn apply(tx: &mut ProjectTx, id: &PeerId, subagent: &Option<String>, sign: Sign) {
    let (Some(mut peer), now) = (tx.project().roster.get(id).cloned(), tx.now()) else { return };
    let attention =
        tx.transient().attention_details.entry(id.clone()).or_default().apply(peer.attention, subagent, sign, now);
    if attention == peer.attention {
        return;
    }
    peer.attention = attention;
    tx.put_peer(peer);
    match attention {
        Some(attention) => {
            tx.record_for(Some(id), "peer.waiting", None, json!({"reason": <&str>::from(attention.reason)}))
        }
        None => tx.record_for(Some(id), "peer.resumed", None, json!({})),
    }
    offers::withdraw(tx, id);
    tx.raise(Topic::Wake, id);
    tx.raise(Topic::WakeOutcome, id);
}

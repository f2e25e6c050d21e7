//! Keeps the subagents and teammates of one session apart when they take locks.
//!
//! They all act as one peer, so the engine cannot tell their locks apart. Their commands do not say who runs them
//! either, so each is matched to an open tool call.

use std::sync::Arc;

use hcc_proto::{Code, Result};

use crate::{
    domain::{
        edits::{AgentId, calls::ToolCall},
        ids::PeerId,
        locks::{GrantKey, resource::Resource},
        peers::{identity, roster::Roster},
        time::WallTime,
    },
    engine::commands::Caller,
    record::Activity,
    services::Daemon,
};

/// Returns the locks of the other running subagents of `agent`'s peer. There are none for a main agent.
pub fn siblings_locks(
    activity: &Activity,
    roster: &Roster,
    agent: &AgentId,
    peer: &PeerId,
    now: WallTime,
) -> Vec<GrantKey> {
    let Some(own) = agent.subagent.as_deref() else { return Vec::new() };
    let siblings =
        activity.agents.working(roster, peer, now).filter(|(subagent, _)| subagent.is_some_and(|other| other != own));
    siblings.flat_map(|(_, sibling)| sibling.locks.iter().copied()).collect()
}

/// Returns the agents of `peer` that may be running a command now, with the likeliest last. An agent's open call must
/// have the first of `words` in its shell line or its tool's name, and the more of the others the better.
pub fn callers(activity: &Activity, roster: &Roster, peer: &PeerId, words: &[&str]) -> Vec<AgentId> {
    let scored = activity
        .calls
        .still_open()
        .filter(|call| call.agent.as_ref().is_some_and(|agent| agent.acts_as(roster, peer)))
        .filter_map(|call| {
            let text = call.command.as_ref().unwrap_or(&call.tool);
            let score = words.iter().filter(|word| text.contains(**word)).count();
            text.contains(words[0]).then_some((score, call.agent.clone()?))
        });
    let mut scored: Vec<_> = scored.collect();
    let best = scored.iter().map(|(score, _)| *score).max();
    scored.retain(|(score, _)| Some(*score) == best);
    scored.into_iter().map(|(_, agent)| agent).collect()
}

/// Runs `grant`, which asks the engine for `resources`. It fails first if the caller is a subagent and one of its
/// siblings holds one of them.
pub async fn acquire<T>(
    daemon: &Daemon,
    caller: &Caller,
    resources: &[Resource],
    grant: impl Future<Output = Result<T>>,
) -> Result<T> {
    if !any_is_calling(daemon) {
        return grant.await;
    }
    let _one_at_a_time = daemon.subagent_requests.lock().await;
    let request = SubagentRequest::check(daemon, caller, resources, Code::LockHeld)?;
    let granted = grant.await?;
    request.into_iter().for_each(SubagentRequest::note_grant);
    Ok(granted)
}

/// Returns the locks that the caller of a `lock release --all` took itself, if it is a subagent.
pub fn locks_of_calling_subagent(daemon: &Daemon, caller: &Caller) -> Option<Vec<GrantKey>> {
    let (peer, state) = (own_locks(daemon, caller, &[]).0, daemon.engine.snapshot());
    let activity = daemon.record.activity();
    let agent =
        callers(&activity, &state.project(caller.place.project).ok()?.roster, &peer, &["lock", "release"]).pop()?;
    agent.subagent.as_ref()?;
    Some(activity.agents.get(&agent)?.locks.clone())
}

fn any_is_calling(daemon: &Daemon) -> bool {
    let is_subagents = |call: &Arc<ToolCall>| call.agent.as_ref().is_some_and(|agent| agent.subagent.is_some());
    daemon.record.activity().calls.still_open().any(is_subagents)
}

/// A subagent that asks for locks, or gives one back.
pub struct SubagentRequest {
    daemon: Daemon,
    agent: AgentId,
    caller: Caller,
    resources: Vec<Resource>,
    held_before: Vec<GrantKey>,
}

impl SubagentRequest {
    /// Returns `None` unless a subagent is calling. Fails with `refusal` if one of its siblings holds a resource.
    pub fn check(daemon: &Daemon, caller: &Caller, resources: &[Resource], refusal: Code) -> Result<Option<Self>> {
        if !any_is_calling(daemon) {
            return Ok(None);
        }
        let (peer, held_before) = own_locks(daemon, caller, resources);
        let state = daemon.engine.snapshot();
        let roster = &state.project(caller.place.project)?.roster;
        let (now, activity) = (daemon.engine.now().wall, daemon.record.activity());
        let words: Vec<_> =
            ["lock"].into_iter().chain(resources.iter().map(|resource| resource.text.as_str())).collect();
        // If two ask for the same at once, this request is from one that does not hold it yet.
        let has_it = |agent: &AgentId| {
            activity.agents.get(agent).is_some_and(|it| it.locks.iter().any(|lock| held_before.contains(lock)))
        };
        let wants_it = refusal == Code::LockHeld;
        let likeliest =
            callers(&activity, roster, &peer, &words).into_iter().max_by_key(|agent| has_it(agent) != wants_it);
        let Some(agent) = likeliest.filter(|agent| agent.subagent.is_some()) else { return Ok(None) };
        if siblings_locks(&activity, roster, &agent, &peer, now).iter().any(|lock| held_before.contains(lock)) {
            let resource = &resources[0].text;
            let why = format!("{resource} is locked by another subagent of {peer}; try again when it has finished");
            return Err(refusal.because(why).with("resource", resource.as_str()).with("owner", peer.address()));
        }
        Ok(Some(Self {
            daemon: daemon.clone(),
            agent,
            caller: caller.clone(),
            resources: resources.into(),
            held_before,
        }))
    }

    /// Notes that the locks which the request has added are this subagent's.
    pub fn note_grant(self) {
        let (_, held) = own_locks(&self.daemon, &self.caller, &self.resources);
        if let Some(agent) = self.daemon.record.activity().agents.get_mut(&self.agent) {
            agent.locks.extend(held.into_iter().filter(|lock| !self.held_before.contains(lock)));
        }
    }
}

/// Returns the calling peer, and its exclusive locks that overlap `resources`.
fn own_locks(daemon: &Daemon, caller: &Caller, resources: &[Resource]) -> (PeerId, Vec<GrantKey>) {
    let state = daemon.engine.snapshot();
    let Ok(project) = state.project(caller.place.project) else { return Default::default() };
    let actor = identity::identify(&project.roster, &caller.hints, daemon.engine.now().wall);
    let peer = actor.session_peer.unwrap_or(actor.id);
    let overlapping = resources.iter().flat_map(|resource| project.locks.overlapping(resource));
    let own =
        overlapping.filter(|lock| lock.terms.is_held_by(&peer) && !lock.terms.shared).map(|lock| lock.grant).collect();
    (peer, own)
}

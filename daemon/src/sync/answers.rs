//! Answers the requests, called questions, that the partner sends over the link.

use std::{future::ready, sync::Arc};

use futures_util::{FutureExt, StreamExt, stream, stream::BoxStream};
use hcc_proto::{
    Code, Result, Rpc, pb,
    pb::{decision, link_message::Kind, question::About},
};
use prost::Message;
use tokio::sync::mpsc;

use crate::{
    domain::{
        agents::wake::WakeOutcome,
        ids::PeerId,
        input,
        locks::resource::Resource,
        peers::identity::{Actor, IdentityHints},
    },
    engine::commands::{
        Caller, Command, DecisionMode,
        link::link_closed,
        locks::{Acquire, ResolvedLockSpec, TakeOver},
        needs,
        waiters::Wait,
    },
    host::tree::ProjectLocation,
    store::replication::reports,
    sync::{Pair, forwarding, link::Link, near_matches, wakes},
};

type Replies = BoxStream<'static, Result<Vec<u8>>>;

fn one<R: Message>(reply: impl Future<Output = Result<R>> + Send + 'static) -> Replies {
    reply.map(|reply| Ok(reply?.encode_to_vec())).into_stream().boxed()
}

/// Returns a future that posts the answers to `question`. A request for a decision is already in the engine's queue
/// when this returns, so it runs before whatever the link brings next.
pub fn answer(pair: &Pair, question: pb::Question, link: Arc<Link>) -> impl Future<Output = ()> + use<> {
    let readers = pair.readers.clone();
    let replies = match question.about {
        Some(About::Arrival(done)) => Ok(one(ready(Ok(done)))),
        Some(About::Digests(_)) => Ok(one(async move { reports::digests(&readers).await })),
        Some(About::Decision(decision)) => decide(pair, *decision),
        Some(About::Wake(wake)) => follow_wake(pair, wake),
        Some(About::Needs(_)) => Ok(own_needs(pair)),
        Some(About::Origins(asked)) => Ok(one(near_matches::in_common(pair.clone(), asked))),
        None => Err(unknown()),
    };
    replies.unwrap_or_else(|failure| stream::once(ready(Err(failure))).boxed()).for_each(move |reply| {
        let (reply, failure) = reply.map_or_else(|failure| (Vec::new(), Some(failure.into())), |reply| (reply, None));
        link.post(Kind::Answer(pb::Answer { id: question.id, reply, failure }));
        ready(())
    })
}

/// Submits a lock or task request that the joiner has forwarded to the home.
fn decide(pair: &Pair, decision: pb::Decision) -> Result<Replies> {
    let caller = caller_of(pair, &decision)?;
    Ok(match decision.command.ok_or_else(unknown)? {
        decision::Command::Acquire(want) => {
            run_as::<pb::AcquireRequest>(pair, caller, Acquire { wanted: wanted(want)?, has_waited: false })
        }
        decision::Command::TakeOverLock(want) => {
            let here = |peer: &String| PeerId::from_address(&forwarding::translate(pair, peer));
            let seen = want.seen.as_ref().map(|seen| seen.peers.iter().map(here).collect());
            run_as::<pb::TakeOverLockRequest>(pair, caller, TakeOver { force: want.force, seen, wanted: wanted(want)? })
        }
        decision::Command::Wait(want) => queue(pair, caller, wanted(want)?),
        decision::Command::ClaimTasks(claim) => run_as::<pb::ClaimTasksRequest>(pair, caller, claim),
        decision::Command::NextTasks(next) => run_as::<pb::NextTasksRequest>(pair, caller, next),
        decision::Command::TakeOverTask(takeover) => run_as::<pb::TakeOverTaskRequest>(pair, caller, takeover),
    })
}

fn run_as<R: Rpc>(pair: &Pair, caller: Caller, command: impl Command) -> Replies {
    one(pair.engine.command(Caller { repeatable_as: Some(R::PATH), ..caller }, command))
}

/// Queues the partner's wait for locks. The wait ends with the grant, with the link, or when the partner withdraws it.
fn queue(pair: &Pair, caller: Caller, wanted: ResolvedLockSpec) -> Replies {
    let (answerer, mut answers) = mpsc::channel(1);
    let first = run_as::<pb::WaitRequest>(pair, caller, Wait { wanted, answerer });
    let last = async move { answers.recv().await.map(|grant| Ok(grant?.encode_to_vec())) };
    first.chain(last.into_stream().filter_map(ready)).boxed()
}

fn caller_of(pair: &Pair, decision: &pb::Decision) -> Result<Caller> {
    let status = pair.engine.status();
    let partner = status.pairing.partner_node().ok_or_else(link_closed)?;
    let address = |name: &str| input::peer_name(name).map(|name| status.nodes.peer(name, partner));
    let session_peer = decision.session_peer.as_deref().map(address).transpose()?;
    let lineage = serde_json::from_str(&decision.lineage).map_err(|_| unknown())?;
    Ok(Caller {
        request: input::id("request id", &decision.request_id)?,
        repeatable_as: None,
        place: ProjectLocation {
            project: input::id("project id", &decision.project)?,
            root: "".into(),
            tree: "".into(),
        },
        hints: IdentityHints { lineage, ..IdentityHints::default() },
        decision: DecisionMode::ForPartner(Actor { id: address(&decision.peer)?, kind: String::new(), session_peer }),
    })
}

/// Reports the outcome of waking a local peer. A first answer is sent at once, so that the partner can tell a slow wake
/// from a slow link.
fn follow_wake(pair: &Pair, pb::WakeQuestion { project, peer }: pb::WakeQuestion) -> Result<Replies> {
    let (engine, project) = (pair.engine.clone(), input::id("project id", &project)?);
    let outcome = |outcome: WakeOutcome| Ok(pb::WakeOutcome { outcome: outcome.to_string(), up_to: 0 });
    if !engine.status().shared.contains_key(&project) {
        return Err(Code::NotFound.because("that project is not shared"));
    }
    let decided = one(async move { outcome(wakes::outcome_here(&engine, project, PeerId::local(&peer)).await) });
    Ok(one(ready(outcome(WakeOutcome::Waking))).chain(decided).boxed())
}

/// Reports the needs in shared projects that the partner cannot see in its own rows.
fn own_needs(pair: &Pair) -> Replies {
    let (engine, shared) = (pair.engine.clone(), pair.engine.snapshot().shared_projects());
    one(async move {
        let survey = engine.read(move |tx| needs::survey(tx, &shared)).await?;
        Ok(pb::PartnerNeeds { needs: survey.own, changes_in_ms: survey.changes_in_ms })
    })
}

fn unknown() -> hcc_proto::Failure {
    Code::SyncMismatch.because("the partner does not know that request; run the same version of hcc on both nodes")
}

/// Converts a lock request to the message that forwards it to the home.
pub fn resolved(wanted: &ResolvedLockSpec, force: bool) -> pb::ResolvedWant {
    let resource =
        |Resource { text, key, form }: Resource| pb::ResolvedResource { text, key, form: <&str>::from(form).into() };
    pb::ResolvedWant {
        want: Some(wanted.want.clone()),
        resources: wanted.resources.iter().cloned().map(resource).collect(),
        force,
        seen: None,
    }
}

fn wanted(pb::ResolvedWant { want, resources, .. }: pb::ResolvedWant) -> Result<ResolvedLockSpec> {
    let resource = |pb::ResolvedResource { text, key, form }| Some(Resource { text, key, form: form.parse().ok()? });
    let resources = resources.into_iter().map(resource).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty());
    Ok(ResolvedLockSpec { resources: resources.ok_or_else(unknown)?, want: want.unwrap_or_default() })
}

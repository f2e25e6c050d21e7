//! Requests that may grant a lock or a claim. A joiner passes them to the home, and decides provisionally only when
//! that is cut off.

use hcc_proto::{
    Code, Failure, Result, pb,
    pb::{decision, question::About},
};

use crate::{
    domain::ids::{PeerId, ProjectId},
    engine::commands::{
        Caller, Command,
        forwarding::{Introduce, Withdraw},
    },
    sync::{Pair, home_unreachable, link::Answers},
};

/// What came of passing a request to the home.
pub enum HomeDecision<R> {
    Granted(R),
    /// The grant has come, though the answer has not.
    Landed,
    Refused(Failure),
    CutOff,
}

/// Whether the request is the home's to decide.
pub async fn defers(pair: &Pair, caller: &Caller) -> Result<bool> {
    let request = caller.request;
    Ok(pair.asks_the_home(caller.place.project) && !pair.engine.read(move |tx| Ok(tx.replies.has(request))).await?)
}

/// `None` if it could not even be sent.
pub async fn pass_to_home(pair: &Pair, caller: &Caller, command: decision::Command) -> Result<Option<Answers>> {
    if !pair.state().borrow().is_prompt() {
        return Ok(None);
    }
    let decision = pair.engine.command(caller.aside(), Introduce).await?;
    Ok(pair.ask_if_prompt(About::Decision(pb::Decision { command: Some(command), ..decision }.into())))
}

/// Without an answer, the request is withdrawn.
pub async fn verdict<R>(
    pair: &Pair,
    caller: &Caller,
    answer: Option<Result<R>>,
    asked: Answers,
) -> Result<HomeDecision<R>> {
    // First, so that the question is not sent after its withdrawal.
    drop(asked);
    match answer {
        Some(Ok(reply)) => Ok(HomeDecision::Granted(reply)),
        // A home that cannot store a decision is as good as cut off.
        Some(Err(failure)) if !is_the_homes_trouble(&failure) => Ok(HomeDecision::Refused(in_own_words(pair, failure))),
        _ => {
            let has_landed = pair.engine.submit(Withdraw { project: caller.place.project, request: caller.request });
            Ok(if has_landed.await? { HomeDecision::Landed } else { HomeDecision::CutOff })
        }
    }
}

async fn ask_home<R: prost::Message + Default + 'static>(
    pair: &Pair,
    caller: &Caller,
    command: decision::Command,
) -> Result<HomeDecision<R>> {
    let (pair, caller) = (pair.clone(), caller.clone());
    // A task of its own, so that a caller that goes leaves no request that is neither answered nor withdrawn.
    let asking = tokio::spawn(async move {
        let Some(mut answers) = pass_to_home(&pair, &caller, command).await? else { return Ok(HomeDecision::CutOff) };
        verdict(&pair, &caller, answers.next_soon().await, answers).await
    });
    asking.await.map_err(|error| Code::Internal.because(error.to_string()))?
}

/// For a request for locks, which the same command then words from this node's own rows.
pub async fn decide_locks<C: Command>(
    pair: &Pair,
    caller: Caller,
    command: C,
    strict: bool,
    for_home: impl FnOnce(&C) -> decision::Command,
) -> Result<C::Reply> {
    if !defers(pair, &caller).await? {
        return pair.engine.command(caller, command).await;
    }
    match ask_home::<pb::Done>(pair, &caller, for_home(&command)).await? {
        HomeDecision::Granted(_) | HomeDecision::Landed => {
            pair.engine.command(caller.decided(lost_at_once()), command).await
        }
        HomeDecision::Refused(failure) => refuse(pair, &caller, command, failure).await,
        HomeDecision::CutOff if strict => Err(home_unreachable()),
        HomeDecision::CutOff => pair.engine.command(caller, command).await,
    }
}

/// For a request for tasks. `tasks` finds them in the home's reply.
pub async fn decide_claims<C: Command + Clone>(
    pair: &Pair,
    caller: Caller,
    command: C,
    for_home: fn(C) -> decision::Command,
    tasks: fn(&mut C::Reply) -> Vec<&mut pb::Task>,
) -> Result<C::Reply> {
    if !defers(pair, &caller).await? {
        return pair.engine.command(caller, command).await;
    }
    match ask_home(pair, &caller, for_home(command.clone())).await? {
        HomeDecision::Granted(mut reply) => {
            for task in tasks(&mut reply) {
                let addresses = task.owner.iter_mut().chain(&mut task.assignee).chain([&mut task.created_by]);
                addresses.for_each(|address| *address = translate(pair, address));
            }
            Ok(reply)
        }
        HomeDecision::Refused(failure) => refuse(pair, &caller, command, failure).await,
        HomeDecision::Landed | HomeDecision::CutOff => pair.engine.command(caller, command).await,
    }
}

/// Starting a task that has no owner claims it. That much is the home's to decide.
pub async fn decide_update(pair: &Pair, caller: Caller, update: pb::UpdateTaskRequest) -> Result<pb::Task> {
    if !defers(pair, &caller).await? {
        return pair.engine.command(caller, update).await;
    }
    let outcome = match pair.engine.command(caller.decided(home_unreachable()), update.clone()).await {
        Err(failure) if failure.code == Code::HomeUnreachable => {
            let claim = pb::ClaimTasksRequest { call: None, ids: vec![update.id], force: false };
            match ask_home::<pb::Done>(pair, &caller, decision::Command::ClaimTasks(claim)).await? {
                HomeDecision::Refused(failure) => refuse(pair, &caller, update, failure).await,
                _ => pair.engine.command(caller.clone(), update).await,
            }
        }
        outcome => outcome,
    };
    let_the_home_see(pair, caller.place.project, outcome).await
}

/// What a joiner has given up should be free at the home when its caller hears so.
pub async fn let_the_home_see<R>(pair: &Pair, project: ProjectId, outcome: Result<R>) -> Result<R> {
    if outcome.is_ok() && pair.asks_the_home(project) {
        // Else it gets there when the link is back.
        let _ = pair.catch_up_with_home().await;
    }
    outcome
}

/// This node has the rows behind the home's refusal by now, and names the holder as its own callers know it.
async fn refuse<C: Command>(pair: &Pair, caller: &Caller, command: C, failure: Failure) -> Result<C::Reply> {
    if failure.code.means_held() { pair.engine.command(caller.decided(failure), command).await } else { Err(failure) }
}

fn in_own_words(pair: &Pair, mut failure: Failure) -> Failure {
    for (_, value) in
        failure.extras.iter_mut().filter(|(field, _)| hcc_proto::address::IN_FAILURES.contains(&field.as_str()))
    {
        *value = value.as_str().map(|address| translate(pair, address)).into();
    }
    failure
}

pub fn translate(pair: &Pair, address: &str) -> String {
    let status = pair.engine.status();
    status.nodes.translate(&PeerId::from_address(address), status.pairing.partner_node().unwrap_or_default()).into()
}

fn is_the_homes_trouble(failure: &Failure) -> bool {
    use Code::*;
    matches!(failure.code, HomeUnreachable | StorageFailed | ClockSafetyUnavailable | Busy | RuntimeNotRunning)
}

pub fn lost_at_once() -> Failure {
    Code::LockHeld.because("the home granted it, but it has ended since; see `hccctl event tail`")
}

//! Routes the requests that may grant a lock or a claim. A joiner forwards them to the home, and decides provisionally
//! only when the home is unreachable.

use hcc_proto::{
    Code, Failure, Result, pb,
    pb::{decision, question::About},
};

use crate::{
    domain::ids::{PeerId, ProjectId},
    engine::commands::{
        Caller, Command,
        forwarding::{Introduce, Withdraw},
        offers::AskForWork,
        task_updates::UpdateTask,
    },
    sync::{Pair, home_unreachable, link::Answers},
};

/// The outcome of forwarding a request to the home.
pub enum HomeDecision<R> {
    Granted(R),
    /// The grant's rows have arrived, though the answer has not.
    GrantArrived,
    Refused(Failure),
    /// The home did not answer in time, or could not decide.
    CutOff,
}

/// Whether the request must go to the home: the home decides for its project, and no reply to it is stored here.
pub async fn must_forward(pair: &Pair, caller: &Caller) -> Result<bool> {
    let request = caller.request;
    Ok(pair.asks_the_home(caller.place.project) && !pair.engine.read(move |tx| Ok(tx.replies.has(request))).await?)
}

/// Sends a request to the home, and returns a receiver for its answers. Returns `None` if the link is down or slow.
pub async fn pass_to_home(pair: &Pair, caller: &Caller, command: decision::Command) -> Result<Option<Answers>> {
    if !pair.state().borrow().is_responsive() {
        return Ok(None);
    }
    let decision = pair.engine.command(caller.without_kept_reply(), Introduce).await?;
    Ok(pair.ask_if_responsive(About::Decision(pb::Decision { command: Some(command), ..decision }.into())))
}

/// Interprets the home's answer. Without a usable one, the request is withdrawn unless its grant has arrived.
pub async fn verdict<R>(
    pair: &Pair,
    caller: &Caller,
    answer: Option<Result<R>>,
    asked: Answers,
) -> Result<HomeDecision<R>> {
    // This is dropped first, so that the question cannot be sent after its withdrawal.
    drop(asked);
    match answer {
        Some(Ok(reply)) => Ok(HomeDecision::Granted(reply)),
        // A home that cannot store a decision is treated as unreachable.
        Some(Err(failure)) if !means_home_cannot_decide(&failure) => {
            Ok(HomeDecision::Refused(translate_failure(pair, failure)))
        }
        _ => {
            let has_landed = pair.engine.submit(Withdraw { project: caller.place.project, request: caller.request });
            Ok(if has_landed.await? { HomeDecision::GrantArrived } else { HomeDecision::CutOff })
        }
    }
}

async fn ask_home<R: prost::Message + Default + 'static>(
    pair: &Pair,
    caller: &Caller,
    command: decision::Command,
) -> Result<HomeDecision<R>> {
    let (pair, caller) = (pair.clone(), caller.clone());
    // This runs as its own task, so that the request is answered or withdrawn even if the caller disconnects.
    let asking = tokio::spawn(async move {
        let Some(mut answers) = pass_to_home(&pair, &caller, command).await? else { return Ok(HomeDecision::CutOff) };
        verdict(&pair, &caller, answers.next_soon().await, answers).await
    });
    asking.await.map_err(|error| Code::Internal.because(error.to_string()))?
}

/// Runs a request for locks, at the home if that decides. After the home's decision, `command` runs here to build the
/// reply from this node's own rows.
pub async fn decide_locks<C: Command>(
    pair: &Pair,
    caller: Caller,
    command: C,
    strict: bool,
    for_home: impl FnOnce(&C) -> decision::Command,
) -> Result<C::Reply> {
    if !must_forward(pair, &caller).await? {
        return pair.engine.command(caller, command).await;
    }
    match ask_home::<pb::Done>(pair, &caller, for_home(&command)).await? {
        HomeDecision::Granted(_) | HomeDecision::GrantArrived => {
            pair.engine.command(caller.decided(grant_already_ended()), command).await
        }
        HomeDecision::Refused(failure) => refuse(pair, &caller, command, failure).await,
        HomeDecision::CutOff if strict => Err(home_unreachable()),
        HomeDecision::CutOff => pair.engine.command(caller, command).await,
    }
}

/// Runs a request for tasks, at the home if that decides.
pub async fn decide_claims<C: Command + Clone>(
    pair: &Pair,
    caller: Caller,
    command: C,
    for_home: fn(C) -> decision::Command,
) -> Result<C::Reply> {
    if !must_forward(pair, &caller).await? {
        return pair.engine.command(caller, command).await;
    }
    let forwarded = for_home(command.clone());
    let takes_any = matches!(forwarded, decision::Command::NextTasks(_));
    pair.engine.command(caller.without_kept_reply(), AskForWork { takes_any }).await?;
    match ask_home(pair, &caller, forwarded).await? {
        HomeDecision::Granted(mut reply) => {
            for task in C::tasks_in(&mut reply) {
                let addresses = task.owner.iter_mut().chain(&mut task.assignee).chain([&mut task.created_by]);
                addresses.for_each(|address| *address = translate(pair, address));
            }
            Ok(reply)
        }
        HomeDecision::Refused(failure) => refuse(pair, &caller, command, failure).await,
        HomeDecision::GrantArrived | HomeDecision::CutOff => pair.engine.command(caller, command).await,
    }
}

/// Runs a task update. Starting a task that has no owner claims it, and only that claim goes to the home.
pub async fn decide_update(pair: &Pair, caller: Caller, update: UpdateTask) -> Result<pb::Task> {
    if !must_forward(pair, &caller).await? {
        return pair.engine.command(caller, update).await;
    }
    let outcome = match pair.engine.command(caller.decided(home_unreachable()), update.clone()).await {
        Err(failure) if failure.code == Code::HomeUnreachable => {
            let claim = pb::ClaimTasksRequest { call: None, ids: vec![update.request.id], force: false };
            match ask_home::<pb::Done>(pair, &caller, decision::Command::ClaimTasks(claim)).await? {
                HomeDecision::Refused(failure) => refuse(pair, &caller, update, failure).await,
                _ => pair.engine.command(caller.clone(), update).await,
            }
        }
        outcome => outcome,
    };
    flush_to_home(pair, caller.place.project, outcome).await
}

/// Runs a change of a task that grants nothing. A joiner catches up with the home before it and after it.
pub async fn in_step_with_home<C: Command>(pair: &Pair, caller: Caller, command: C) -> Result<C::Reply> {
    if must_forward(pair, &caller).await? {
        // If this fails, the change is judged by what this node knows.
        let _ = pair.catch_up_with_home().await;
    }
    flush_to_home(pair, caller.place.project, pair.engine.command(caller, command).await).await
}

/// Waits briefly for a joiner's change to reach the home, so that what it released is free there when the caller gets
/// the reply.
pub async fn flush_to_home<R>(pair: &Pair, project: ProjectId, outcome: Result<R>) -> Result<R> {
    if outcome.is_ok() && pair.asks_the_home(project) {
        // If this fails, the change reaches the home when the link is back.
        let _ = pair.catch_up_with_home().await;
    }
    outcome
}

/// Reports the home's refusal. If another peer holds what was asked for, this node has those rows by now, so the
/// command runs here to name the holder as local callers know it.
async fn refuse<C: Command>(pair: &Pair, caller: &Caller, command: C, failure: Failure) -> Result<C::Reply> {
    if failure.code.means_held() { pair.engine.command(caller.decided(failure), command).await } else { Err(failure) }
}

/// Translates the peers' addresses in a failure from the home.
fn translate_failure(pair: &Pair, mut failure: Failure) -> Failure {
    for (_, value) in
        failure.extras.iter_mut().filter(|(field, _)| hcc_proto::address::IN_FAILURES.contains(&field.as_str()))
    {
        *value = value.as_str().map(|address| translate(pair, address)).into();
    }
    for holder in failure.extras.get_mut("holders").and_then(|list| list.as_array_mut()).into_iter().flatten() {
        *holder = holder.as_str().map(|address| translate(pair, address)).into();
    }
    failure
}

/// Converts a peer's address as the partner writes it to the address that this node uses.
pub fn translate(pair: &Pair, address: &str) -> String {
    let status = pair.engine.status();
    status.nodes.translate(&PeerId::from_address(address), status.pairing.partner_node().unwrap_or_default()).into()
}

fn means_home_cannot_decide(failure: &Failure) -> bool {
    use Code::*;
    matches!(failure.code, HomeUnreachable | StorageFailed | ClockSafetyUnavailable | Busy | RuntimeNotRunning)
}

/// Returns the failure for a lock that the home granted but that ended before the reply was built.
pub fn grant_already_ended() -> Failure {
    Code::LockHeld.because("the home granted it, but it has ended since; see `hccctl event tail`")
}

//! Follows each agent and subagent from hook to hook, and hands it the guard's and the record's news.

use std::{path::PathBuf, sync::Arc};

use hcc_proto::{Result, pb, pb::Moment};

use crate::{
    domain::{edits::calls::ToolCall, peers::Evidence},
    engine::commands::hooks::HookReport,
    record::tree::Location,
    render::{context::AgentContext, route::Route},
    services::{Daemon, changes::looks},
    store::changes::pruning::WORK_PRUNED,
};

/// Notes where a hook's agent is and whether it is in a turn. Returns the calls that this shows to be over: the agent's
/// own at a prompt or a stop, and those of any agent that has exited.
pub fn note_hook(daemon: &Daemon, report: &HookReport) -> Vec<Arc<ToolCall>> {
    let (state, now, id) = (daemon.engine.snapshot(), daemon.engine.now().wall, report.agent());
    let is_tool = matches!(report.moment, Moment::BeforeTool | Moment::AfterTool);
    let ends_session = matches!(report.moment, Moment::End | Moment::Clearing);
    // A command may go on after an interrupt.
    let ends_calls = !is_tool && !matches!(report.moment, Moment::Compacted | Moment::Permission | Moment::Interrupted);
    if ends_calls {
        daemon.engine.shared().published().claims.values_mut().for_each(|claims| claims.close_all(&id));
    }
    let mut activity = daemon.record.activity();
    let place = report.place.iter().chain(&report.other_places).next();
    if let Some(place) = place {
        let agent = activity.agents.enter(&id, now);
        let was_in_turn = agent.is_in_turn;
        agent.tree.clone_from(&place.tree);
        agent.last_hook = now;
        agent.program = if let Route::Shell(program) = &report.route { Some(program.clone()) } else { None };
        agent.is_in_turn = match report.moment {
            Moment::Prompt | Moment::Woken | Moment::Typed | Moment::BeforeTool | Moment::AfterTool => true,
            Moment::Compacted | Moment::Permission => was_in_turn,
            _ => false,
        };
        if is_tool {
            agent.lacks_mail_at_tools = !report.reaches_model;
        } else if report.moment != Moment::Permission {
            agent.note_new_turn();
        }
        if was_in_turn != agent.is_in_turn && report.moment != Moment::BeforeTool {
            looks::save_activity(daemon);
        }
    }
    if report.moment == Moment::BeforeTool {
        return Vec::new();
    }
    activity.calls.end(false, |call| {
        let Some(agent) = &call.agent else { return false };
        let has_exited = || {
            let mut peers =
                state.real_projects().filter_map(|project| project.roster.of_session(&agent.session)).peekable();
            peers.peek().is_some() && peers.all(|peer| peer.evidence() == Evidence::Dead)
        };
        if agent.session == id.session { ends_session || (ends_calls && *agent == id) } else { has_exited() }
    })
}

/// Adds the agent's notices and any warning for its user to the engine's verdict, and notes the files that it `read`.
pub fn add_news(
    daemon: &Daemon,
    report: &HookReport,
    trees: &[Location],
    read: &[PathBuf],
    verdict: Result<pb::Verdict>,
) -> Result<pb::Verdict> {
    let views: Vec<_> =
        looks::trees_at(daemon, trees).iter().map(|tree| (tree.location.dir.clone(), tree.view().clone())).collect();
    let (id, mut activity) = (report.agent(), daemon.record.activity());
    if matches!(report.moment, Moment::End | Moment::Clearing | Moment::SubagentStop) {
        activity.agents.remove(|other| other.session == id.session && (id.subagent.is_none() || *other == id));
        drop(activity);
        looks::save_activity(daemon);
        if report.moment == Moment::End {
            looks::close_unused_trees(daemon);
        }
        return verdict;
    }
    // Neither the model nor the user sees what these hooks print.
    if matches!(report.moment, Moment::Permission | Moment::Failed | Moment::Interrupted) {
        return verdict;
    }
    let Some(agent) = activity.agents.get_mut(&id) else { return verdict };
    for path in read {
        let state = views.iter().rev().find_map(|(dir, view)| view.files.get(path.strip_prefix(dir).ok()?));
        agent.seen.extend(state.and_then(|state| Some((path.clone(), state.current?))));
    }
    let not_kept = views
        .iter()
        .find_map(|(_, view)| view.warning.as_ref())
        .map(|why| format!("changes are not being kept: {why}"));
    let warning = not_kept.or(views.iter().any(|(_, view)| view.has_pruned_work).then(|| WORK_PRUNED.into()));
    let mut verdict = match (verdict, &warning) {
        (Err(failure), Some(warning)) => return Err(failure.code.because(format!("{warning}; {failure}"))),
        (verdict, _) => verdict?,
    };
    // The user sees each warning once in a session.
    if std::mem::replace(&mut agent.warning_shown, warning.clone()) != warning {
        verdict.warning = warning;
    }
    match report.moment {
        // New mail keeps the agent in its turn.
        Moment::Stop => agent.is_in_turn = verdict.context.is_some(),
        Moment::Idle => {}
        _ => {
            let mut news = AgentContext::default();
            agent.notices.extend(agent.branch_notice.take());
            agent.notices.retain(|notice| !news.add(notice));
            verdict.context = news.text().into_iter().chain(verdict.context).reduce(|news, rest| news + "\n" + &rest);
        }
    }
    Ok(verdict)
}

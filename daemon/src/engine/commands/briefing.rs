//! Gathers what an agent has not been told yet: its mail, its task and the locks.

use std::sync::Arc;

use hcc_proto::Result;

use crate::{
    domain::{
        agents::briefing::{Briefing, Held, Sections},
        locks::Lock,
        mail::ReadMark,
    },
    engine::{
        commands::{advice, mail, offers},
        state::describe,
        transaction::project::ProjectTx,
    },
    render::{
        context,
        context::{AgentContext, Board, LISTED},
        route::Route,
    },
    store::read,
};

const MESSAGES_AT_ONCE: usize = 32;

/// Returns the acting agent's briefing, and creates it if there is none.
pub fn of_caller<'t>(tx: &'t mut ProjectTx) -> &'t mut Briefing {
    let me = tx.me();
    Arc::make_mut(tx.transient().briefings.entry(me).or_default())
}

/// Returns what the acting agent has not been told yet. If there is nothing new, it does not touch the disk.
pub fn brief(tx: &mut ProjectTx, route: &Route, is_after_a_tool: bool) -> Result<AgentContext> {
    let (me, version) = (tx.me(), tx.view().context_version());
    let known = tx.project().transient.briefings.get(&me);
    let is_introduced = known.is_some_and(|briefing| briefing.is_introduced());
    let is_current = known.is_some_and(|briefing| briefing.is_current(version));

    let mut context = AgentContext::default();
    if is_introduced {
        // Mail goes before the changed sections, which might otherwise always crowd out a long message.
        offer_mail(tx, &mut context, route, is_after_a_tool)?;
    } else {
        let others = tx.project().roster.local().filter(|peer| peer.id != me && peer.is_active(tx.now()));
        let others: Vec<_> = others.map(|peer| peer.id.address()).collect();
        context.add(&context::introduction(me.address(), &others, route));
    }
    if !is_current {
        let sections = current_sections(tx, route)?;
        of_caller(tx).update(version, sections, |section| context.add(section));
    }
    if !is_introduced {
        offer_mail(tx, &mut context, route, is_after_a_tool)?;
    }
    Ok(context)
}

/// Returns what keeps the acting agent from stopping: new mail, a task that is ready for it, or a reminder.
pub fn before_stopping(tx: &mut ProjectTx, route: &Route) -> Result<AgentContext> {
    let mut context = AgentContext::default();
    // The model has answered, so it has seen all that was printed in this turn.
    of_caller(tx).take_unproven();
    if of_caller(tx).may_block_stop() {
        offers::offer_at_stop(tx)?;
        offer_mail(tx, &mut context, route, false)?;
        if context.text().is_none() {
            remind(tx, &mut context, route)?;
        }
    }
    of_caller(tx).count_stop(context.text().is_some());
    Ok(context)
}

/// Reminds the acting agent of the tasks and locks that it holds, unless it has been reminded of them all.
fn remind(tx: &mut ProjectTx, context: &mut AgentContext, route: &Route) -> Result<()> {
    let (project, me) = (tx.id(), tx.me());
    let tasks = tx.store().all(read::tasks::under_way(project, &me))?;
    let tasks = Vec::from_iter(tasks.into_iter().map(|task| (task.number, task.title)));
    // The locks of a task in review, or of a blocked one, are meant to stay.
    let is_due = |lock: &&Lock| lock.terms.task.is_none_or(|task| tasks.iter().any(|(id, _)| *id == task.number));
    let locks = Vec::from_iter(tx.view().releasable_locks(&me).filter(is_due).cloned());
    let held = tasks.iter().map(|(id, _)| Held::Task(*id)).chain(locks.iter().map(|lock| Held::Lock(lock.grant)));
    if of_caller(tx).remind_of(held.collect()) {
        context.add(&context::reminder(&tasks, &locks, route));
    }
    Ok(())
}

/// Makes the mail that a failed turn may never have shown to the model unread again, and starts the briefing over.
pub fn take_back_unproven(tx: &mut ProjectTx) -> Result<()> {
    let (me, numbers) = (tx.me(), of_caller(tx).take_unproven());
    of_caller(tx).withdraw_offers(&numbers);
    of_caller(tx).start_over();
    numbers.into_iter().try_for_each(|number| mail::mark(tx, &me, number, ReadMark::Unread).map(drop))
}

/// Adds the new mail that no other hook is printing to `context`, and reserves it for this hook.
fn offer_mail(tx: &mut ProjectTx, context: &mut AgentContext, route: &Route, is_after_a_tool: bool) -> Result<()> {
    let (project, me, now) = (tx.id(), tx.me(), tx.uptime());
    if tx.project().unread_of(&me).new == 0 {
        return Ok(());
    }
    let mut offered = of_caller(tx).offered(now);
    offered.iter_mut().for_each(|number| *number = tx.project().transient.link.numberings.current(*number));
    let mut messages =
        tx.store().all(read::mail::oldest_unread(project, &me, false, MESSAGES_AT_ONCE + offered.len()))?;
    messages.retain(|unread| !offered.contains(&unread.message.id));
    context.add_mail(&messages, route);
    let printed = || context.shown.iter().chain(&context.previewed).copied();
    of_caller(tx).offer(printed(), now);
    of_caller(tx).note_sent(printed(), is_after_a_tool);
    Ok(())
}

fn current_sections(tx: &mut ProjectTx, route: &Route) -> Result<Sections> {
    let me = tx.me();
    let (view, store) = tx.view_and_store();
    let options = advice::task_options(&view, store, &me)?;
    let locks = &view.project.locks;
    let others = locks.all().rev().filter(|lock| !lock.terms.is_held_by(&me));
    let under_other_names = locks.all().filter(|lock| lock.terms.owner != me && lock.terms.is_held_by(&me));
    let own: Vec<_> = locks.of_owner(&me).rev().chain(under_other_names).collect();
    let remote = || {
        view.project
            .roster
            .all()
            .filter(|peer| !peer.id.is_local() && peer.is_active(view.now.wall))
            .map(|peer| peer.id.address())
            .collect()
    };
    let board = Board {
        task: options.held.as_ref(),
        other_locks: (others.take(LISTED).collect(), locks.count() - own.len()),
        own_locks: (own.iter().take(LISTED).copied().collect(), own.len()),
        partner: describe::partner_link(&view).map(|link| (link, remote())),
        cluster: view.reaches_cluster().map(|is_connected| (is_connected, remote())),
        next: &options.situation(route.program()).next().1,
    };
    Ok(context::sections(&board, route))
}

//! Several hosts that work together through a real PostgreSQL.

use std::collections::BTreeSet;

use hcc_tests::{Outcome, Process, World, cluster::Cluster, eventually};

use crate::{
    NOTHING, assert_has,
    races::{one_wins_and_the_rest_learn_who, race_across},
};

#[test]
fn racers_on_five_hosts_have_one_winner_for_a_lock_a_task_and_each_next_task() {
    let cluster = Cluster::<5>::fresh();
    let worlds = cluster.hosts.each_ref().map(|host| &host.world);
    let holder = one_wins_and_the_rest_learn_who(race_across(&worlds, "--json lock acquire src/a.rs"), "LOCK_HELD");
    worlds[3].ok("task create first");
    let owner = one_wins_and_the_rest_learn_who(race_across(&worlds, "--json task claim 1"), "TASK_OWNED");
    worlds[4].ok("task done 1 --force");

    race_across(&worlds, "task create another").into_iter().for_each(|racer| drop(racer.text()));
    (12..=33).for_each(|number| drop(worlds[number % 5].ok(&format!("task abandoned {number} --force"))));
    let said = Vec::from_iter(race_across(&worlds, "task next").into_iter().map(Outcome::text));
    assert_eq!(said.iter().filter(|said| said.contains("(claimed, owned by p")).count(), 10, "{said:?}");

    cluster.agree();
    assert_eq!(cluster.column("lock list", "owner"), [holder]);
    assert_eq!(worlds[0].ok("task show 1")["owner"], owner);
    assert_eq!(BTreeSet::from_iter(cluster.column("task list", "owner")).len(), 10);
    assert_eq!(BTreeSet::from_iter(cluster.column("task list --all", "id")).len(), 33);
}

/// Starts a wait for `x`, and returns once `seen_from` has it in its queue.
fn queue_up(world: &World, peer: &str, seen_from: &World) -> Process {
    let waiter = world.start(&format!("lock acquire x --peer {peer} --wait 5m"));
    eventually("it waits", || seen_from.ok("lock list")[0]["waiters"].to_string().contains(peer));
    waiter
}

#[test]
fn waiters_are_served_in_order_across_five_hosts_and_a_killed_holders_lock_passes_on_at_once() {
    let cluster = Cluster::<5>::fresh();
    let hosts = &cluster.hosts;
    let mut holder = hosts[0].live_peer("holder");
    let mut fence = hosts[0].ok("lock acquire x --peer holder --ttl 1h")["fence"].as_i64().unwrap();
    let order = [3, 1, 4, 1, 0, 2].into_iter().enumerate().map(|(turn, host)| (format!("w{turn}"), &hosts[host]));
    let waiters =
        Vec::from_iter(order.map(|(peer, host)| (host.live_peer(&peer), queue_up(host, &peer, &hosts[2]), peer)));
    assert_eq!(hosts[4].run("lock acquire x --peer late").error(3, "LOCK_HELD")["owner"], "holder");

    for (process, waiter, peer) in waiters {
        drop(std::mem::replace(&mut holder, process));
        let lock = waiter.finish().data();
        assert_eq!((&lock["owner"], &lock["provisional"]), (&peer.into(), &false.into()));
        assert!(lock["fence"].as_i64().unwrap() > std::mem::replace(&mut fence, lock["fence"].as_i64().unwrap()));
    }
    cluster.agree();
    assert_eq!(hosts[0].count("lock_waiters"), 0);
}

#[test]
fn a_deadlock_is_found_across_hosts_and_a_wait_ends_with_its_caller_or_its_daemon() {
    let mut cluster = Cluster::<3>::fresh();
    let [a, b, c] = &mut cluster.hosts;
    a.ok("lock acquire x --peer a");
    b.ok("lock acquire y --peer b");
    let waiter = queue_up(b, "b", a);
    assert_has(&a.run("lock acquire y --peer a --wait 1m").error(3, "DEADLOCK")["message"], &format!("b@{}", b.name));
    drop(waiter);
    eventually("the wait has gone", || a.count("lock_waiters") == 0);
    c.run("lock acquire x --peer c --wait 200ms").error(3, "LOCK_HELD");

    let frozen = queue_up(c, "cc", a);
    frozen.signal(rustix::process::Signal::STOP);
    c.node.restart();
    eventually("the restarted host has deleted its waiter", || a.count("lock_waiters") == 0);
    a.ok("lock release x --peer a");
    assert_eq!(b.ok("lock acquire x --peer b")["provisional"], false);
}

#[test]
fn mail_wakes_an_agent_on_another_host_and_the_sender_learns_of_it() {
    let cluster = Cluster::<5>::fresh();
    let [a, b, c, ..] = &cluster.hosts;
    let agent = b.attended_agent("worker");
    agent.context("UserPromptSubmit");
    cluster.settle();
    assert_eq!(a.ok("msg send --from lead --to worker first")["wake"], "working");
    assert_has(agent.context("Stop").unwrap(), &format!("from lead@{}", a.name));
    agent.stop();

    let waker = agent.waker();
    eventually("its waker is there", || a.ok("msg send --from lead --to worker 'port the lexer'")["wake"] == "woken");
    assert_has(agent.woken_by(waker), "port the lexer");
    agent.ok("msg reply 2 'on it'");
    assert_eq!(a.column("msg inbox --peer lead --wait 1m", "body"), ["on it"]);

    // A name that two other hosts have needs its host.
    c.ok("join --peer worker");
    cluster.settle();
    assert_has(&a.run("msg send --to worker hello").error(2, "BAD_ARGS")["message"], &format!("worker@{}", c.name));
    a.ok(&format!("msg send --to worker@{} hello", c.name));
}

#[test]
fn the_guard_and_the_notices_of_hooks_work_across_hosts_and_no_number_is_given_twice() {
    let cluster = Cluster::<2>::fresh();
    let [a, b] = &cluster.hosts;
    let (holder, editor) = (a.working_agent("holder", "."), b.working_agent("editor", "."));
    holder.ok("lock acquire src");
    cluster.settle();

    // The denial's notice is written while its host is cut off, and another host takes the next number meanwhile.
    b.cut();
    assert_has(editor.denial("src/a.rs").unwrap(), &format!("holder@{}", a.name));
    eventually("the notice is written", || b.count("messages WHERE number < 0") == 1);
    assert_eq!(a.ok("msg send --from person --to holder hello")["id"], 1);
    b.relay.mend();
    cluster.agree();
    assert_eq!(BTreeSet::from_iter(a.column("msg inbox --peer holder", "id")), ["1".into(), "2".into()].into());
    assert_eq!(a.events("message.sent").iter().filter(|event| event["message_id"] == 2).count(), 1);

    holder.ok("lock release src");
    eventually("the editor hears of it", || {
        editor.context("PostToolUse").is_some_and(|told| told.contains("src/a.rs is free now"))
    });
    cluster.agree();
    assert_eq!(b.column("msg inbox --peer editor", "id"), NOTHING);
    assert_eq!(editor.denial("src/a.rs"), None);
}

#[test]
fn a_plan_and_its_needs_span_the_hosts() {
    let cluster = Cluster::<3>::fresh();
    let [a, b, c] = &cluster.hosts;
    let worker = b.attended_agent("worker");
    worker.context("UserPromptSubmit");
    a.ok("task create first --peer lead");
    a.ok("task create second --after 1 --peer lead");
    c.ok("task claim 1 --peer other");
    worker.ok("task next");
    worker.stop();
    let waker = worker.waker();
    c.ok("task done 1 --peer other");
    assert_has(worker.woken_by(waker), "Task #2 is ready");

    worker.ask_permission("deploy --token hunter2");
    c.ok("ask human 'Which port?' --from other");
    cluster.agree();
    assert_eq!(a.needs(), ["permission worker -", "question other Which port?"]);
    assert!(!cluster.postgres.dump().contains("hunter2"));
    assert_eq!(a.count("messages WHERE kind = 'task.ready'"), 1);
}

#[test]
fn a_need_that_only_one_hosts_memory_knows_is_listed_on_the_others() {
    let mut cluster = Cluster::<2>::fresh();
    let [a, b] = &mut cluster.hosts;
    b.set_clock("+0");
    b.node.restart();
    a.ok("lock acquire x --peer a");
    let waiter = queue_up(b, "patient", a);
    b.set_clock("+70");
    eventually("the long wait is a need", || a.needs().iter().any(|need| need.starts_with("lock_wait patient")));
    assert_eq!(a.needs().len(), 1);
    a.ok("lock release x --peer a");
    waiter.finish().data();
    eventually("the need has gone", || a.needs().is_empty());
}

#[test]
fn gc_on_one_host_deletes_history_on_all() {
    let cluster = Cluster::<2>::fresh();
    let [a, b] = &cluster.hosts;
    a.ok("task create old");
    b.ok("task done 1 --force");
    b.ok("task create open");
    cluster.settle();
    a.ok("gc --history --older-than 0s --yes");
    cluster.agree();
    assert_eq!(cluster.column("task list --all", "title"), ["open"]);
    assert_eq!(b.ok("task create new")["id"], 3);
    assert!(b.count("event_feed") <= b.count("events") + 1);
}

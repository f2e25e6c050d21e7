//! Locks, claims, peers and mail across a pair.

use hcc_tests::{Node, Pair, Process, eventually};
use rustix::process::Signal;
use serde_json::Value;

use crate::{NOTHING, assert_has};

fn mail(node: &Node, peer: &str) -> Vec<String> {
    node.column(&format!("msg inbox --peer {peer}"), "kind")
}

fn with_tasks(count: usize) -> Pair {
    let pair = Pair::fresh();
    (0..count).for_each(|_| drop(pair.home.ok("task create --peer boss --title work")));
    pair.settle();
    pair
}

/// What the racers that succeeded got. The same names race on both nodes.
fn race(pair: &Pair, line: &str) -> Vec<Value> {
    let racers = (0..4).flat_map(|racer| pair.both().map(|node| node.start(&format!("{line} --peer racer-{racer}"))));
    let outcomes: Vec<_> = racers.collect::<Vec<_>>().into_iter().map(Process::finish).collect();
    assert!(outcomes.iter().all(|outcome| matches!(outcome.code, Some(0 | 3))), "{outcomes:?}");
    outcomes.into_iter().filter(|outcome| outcome.code == Some(0)).map(|outcome| outcome.data()).collect()
}

#[test]
fn connected_racers_on_both_nodes_have_one_winner() {
    let pair = with_tasks(10);
    let mut fences = Vec::new();
    for round in 0..5 {
        let [lock] = &race(&pair, &format!("lock acquire --resource file-{round}"))[..] else {
            panic!("round {round}")
        };
        fences.push(lock["fence"].as_i64().unwrap());
        let verb = ["claim", "running"][round % 2];
        assert_eq!(race(&pair, &format!("task {verb} {}", 2 * round + 1)).len(), 1);
    }
    assert_eq!(fences, [1, 2, 3, 4, 5]);
    let next = race(&pair, "task next --force");
    assert_eq!(next.iter().filter(|task| task["id"].is_i64()).count(), 5, "{next:?}");
    pair.mend();
    assert_eq!(pair.column("task list", "provisional"), ["false"; 10]);
    assert!(!pair.column("task list", "owner").contains(&"null".into()));
    assert_eq!(pair.home.count("task_claims"), 10);
}

#[test]
fn each_node_sees_the_others_peers_and_locks_under_their_address() {
    let pair = with_tasks(1);
    let (home, joiner) = (pair.home.sync("node"), pair.joiner.sync("node"));
    let (holder, agent) = (pair.joiner.live_peer("dev"), pair.home.started_agent("dev"));
    let lock = pair.joiner.ok("lock acquire --peer dev --resource src --reason moving");
    assert_eq!([&lock["owner"], &lock["node"], &lock["provisional"]], [&"dev".into(), &joiner, &false.into()]);
    let task = pair.joiner.ok("task claim 1 --peer dev");
    assert_eq!([&task["owner"], &task["owner_node"], &task["created_by_node"]], [&"dev".into(), &Value::Null, &home]);

    let address = format!("dev@{}", joiner.as_str().unwrap());
    assert_has(agent.denial("src/a.rs").unwrap(), &format!("{address} holds a lock"));
    assert_has(agent.context("SessionStart").unwrap(), &format!("is connected. Active peers there: {address}"));
    assert_eq!(pair.home.run("lock acquire --peer dev --resource src").error(3, "LOCK_HELD")["owner_node"], joiner);
    assert_has(pair.home.text("peers"), &address);
    assert_has(pair.home.text("status"), "The link is up");

    pair.cut();
    assert_has(agent.context("UserPromptSubmit").unwrap(), "is cut off");
    assert_eq!(pair.home.column("lock list", "evidence_state"), ["unknown"]);
    pair.mend();
    assert_eq!(pair.column("lock list", "evidence_state"), ["live"]);
    drop(holder);
    eventually("its death frees the lock on the home", || pair.home.column("lock list", "kind") == NOTHING);
    assert_eq!(pair.home.ok("task takeover 1 --peer dev --reason gone")["owner_node"], Value::Null);
}

#[test]
fn cut_off_both_keep_working_and_afterwards_there_is_one_holder_and_the_loser_is_told() {
    let pair = with_tasks(3);
    pair.home.ok("lock acquire --peer h --resource known");
    pair.home.ok("task done 5 --peer h");
    pair.settle();
    pair.cut();
    pair.joiner.run("lock acquire --peer j --resource known").error(3, "LOCK_HELD");
    pair.joiner.run("lock acquire --peer j --resource x --strict").error(1, "HOME_UNREACHABLE");
    pair.joiner.run("task reopen 5").error(1, "HOME_UNREACHABLE");
    let locks = pair.joiner.ok("lock acquire --peer j --resource contested alone");
    assert_eq!([&locks[0]["provisional"], &locks[0]["fence"]], [&true.into(), &Value::Null]);
    for line in ["task claim 1 3", "lock acquire --resource for-task --task 1", "task review 1"] {
        pair.joiner.ok(&format!("{line} --peer j"));
    }
    assert_eq!(pair.joiner.column("task list", "provisional"), ["true"; 2]);
    pair.home.ok("lock acquire --peer h --resource contested");
    pair.home.ok("task claim 1 --peer h");

    pair.mend();
    assert_eq!(pair.column("lock list", "resource"), ["alone", "contested", "known"]);
    assert_eq!(
        [pair.column("lock list", "owner"), pair.column("lock list", "fence")],
        [["h", "h", "j"], ["1", "2", "3"]]
    );
    assert_eq!([pair.column("task list", "owner"), pair.column("task list", "status")], [["h", "j"], ["claimed"; 2]]);
    assert_eq!(pair.column("task list", "provisional"), ["false"; 2]);
    assert_eq!(
        (mail(&pair.joiner, "j"), mail(&pair.home, "h")),
        (vec!["task.lost".into(), "lock.lost".into()], vec![])
    );
    assert_eq!(pair.joiner.ok("task reopen 5")["status"], "pending");
}

#[test]
fn a_task_finished_during_a_cut_beats_a_later_claim_at_the_home() {
    let pair = with_tasks(1);
    pair.cut();
    pair.joiner.ok("task claim 1 --peer j");
    pair.joiner.ok("task done 1 --peer j");
    pair.home.ok("task running 1 --peer h");
    pair.home.ok("lock acquire --peer h --resource x --task 1");
    pair.mend();
    assert_eq!([pair.column("task list --all", "status"), pair.column("task list --all", "owner")], [["done"], ["j"]]);
    assert_eq!((pair.column("lock list", "owner"), mail(&pair.home, "h")), (vec![], vec!["task.lost".into()]));
}

#[test]
fn a_request_that_a_slow_home_answers_late_ends_as_one_grant_or_none() {
    let pair = with_tasks(2);
    // The first line of each is passed on and times out. The home wakes to it and to all that followed.
    let while_the_home_is_stopped = |lines: &[&str]| {
        pair.home.process().signal(Signal::STOP);
        let outcomes: Vec<_> = lines.iter().map(|line| pair.joiner.run(&format!("{line} --peer j"))).collect();
        pair.home.process().signal(Signal::CONT);
        pair.mend();
        outcomes.into_iter().next().unwrap()
    };
    assert_eq!(while_the_home_is_stopped(&["lock acquire --resource kept"]).data()["provisional"], true);
    while_the_home_is_stopped(&["lock acquire --resource released", "lock release --resource released"]).data();
    while_the_home_is_stopped(&["lock acquire --resource refused --strict"]).error(1, "HOME_UNREACHABLE");
    assert_eq!([pair.column("lock list", "resource"), pair.column("lock list", "provisional")], [["kept"], ["false"]]);

    while_the_home_is_stopped(&["task next", "task review 1"]).data();
    while_the_home_is_stopped(&["task claim 3", "task update 3 --status pending"]).data();
    assert_eq!(
        [pair.column("task list", "status"), pair.column("task list", "owner")],
        [["pending", "review"], ["j", "null"]]
    );
    assert_eq!(
        (mail(&pair.joiner, "j"), pair.home.count("withdrawals"), pair.home.sync("conflicts")),
        (vec![], 0, 0.into())
    );
}

#[test]
fn a_slow_home_that_had_given_the_lock_away_tells_the_loser() {
    let pair = Pair::fresh();
    pair.relay.fall_silent();
    pair.home.ok("lock acquire --peer h --resource x");
    assert_eq!(pair.joiner.ok("lock acquire --peer j --resource x")["provisional"], true);
    pair.cut();
    pair.mend();
    assert_eq!(
        (pair.column("lock list", "owner"), mail(&pair.joiner, "j")),
        (vec!["h".into()], vec!["lock.lost".into()])
    );
}

#[test]
fn a_joiners_wait_stands_in_the_homes_queue_also_after_a_cut() {
    let pair = Pair::fresh();
    let waiters = || pair.home.column("lock list", "waiters").concat();
    pair.home.ok("lock acquire --peer h --resource x");
    assert_has(
        pair.joiner.run("lock acquire --peer late --resource x --wait 100ms").error(3, "LOCK_HELD"),
        "timed out",
    );
    let first = pair.joiner.start("lock acquire --peer j --resource x --wait 60");
    eventually("it alone waits", || waiters().contains("j@") && !waiters().contains("late"));
    pair.cut();
    eventually("it waits on its own node", || pair.joiner.column("lock list", "waiters") == [r#"["j"]"#]);
    pair.mend();
    eventually("it waits at the home again", || waiters().contains("j@"));
    let second = pair.home.start("lock acquire --peer h2 --resource x --wait 60");
    eventually("both wait", || waiters().contains("h2"));

    pair.home.ok("lock release --peer h --resource x");
    assert_eq!(first.finish().data()["fence"], 2);
    pair.joiner.ok("lock release --peer j --resource x");
    assert_eq!(second.finish().data()["fence"], 3);
}

#[test]
fn a_joiners_lock_run_ends_with_its_command_and_its_refresh_keeps_the_fence() {
    let pair = Pair::fresh();
    let running = Process::start(&mut pair.joiner.hccctl("lock run --peer j --resource port:1 -- sleep 600"));
    eventually("it holds the lock", || pair.home.column("lock list", "evidence_state") == ["live"]);
    pair.joiner.run("lock run --peer j --resource port:1 -- true").error(3, "LOCK_HELD");
    drop(running);
    eventually("its exit frees it", || pair.home.column("lock list", "owner") == NOTHING);

    let fence = pair.joiner.ok("lock acquire --peer j --resource x")["fence"].clone();
    assert_eq!(pair.joiner.ok("lock acquire --peer j --resource x --ttl 1h")["fence"], fence);
    pair.settle();
    assert_eq!(pair.column("lock list", "ttl_sec"), ["3600"]);
    pair.home.ok("lock takeover --peer h --resource x --reason urgent --force");
    assert_eq!(pair.joiner.ok("lock takeover --peer j --resource x --reason mine --force")["provisional"], false);
    assert_eq!([mail(&pair.home, "h"), mail(&pair.joiner, "j")], [["lock.takeover"]; 2]);
}

#[test]
fn across_a_cut_a_lock_holds_for_its_lease_and_two_minutes_and_the_homes_later_decision_stands() {
    let mut pair = Pair::fresh();
    let _holder = pair.joiner.live_peer("j");
    pair.joiner.ok("lock acquire --peer j --resource wanted unwanted --ttl 10m");
    pair.cut();
    pair.home.let_pass(400);
    pair.home.run("lock acquire --peer h --resource wanted").error(3, "LOCK_HELD");
    assert_eq!(pair.joiner.column("lock list", "provisional"), ["false"; 2]);
    pair.home.let_pass(330);
    assert_eq!(pair.home.ok("lock acquire --peer h --resource wanted")["fence"], 3);
    pair.home.ok("lock release --peer h --resource wanted");
    let ahead = pair.home.ok("status")["now"].as_i64().unwrap() - pair.joiner.ok("status")["now"].as_i64().unwrap();
    pair.joiner.set_clock(&format!("{ahead:+}"));
    pair.joiner.restart();
    assert_eq!(pair.joiner.column("lock list", "provisional"), ["true"; 2]);

    pair.mend();
    assert_eq!(
        [pair.column("lock list", "resource"), pair.column("lock list", "provisional")],
        [["unwanted"], ["false"]]
    );
    assert_eq!(mail(&pair.joiner, "j"), ["lock.lost"]);
}

#[test]
fn mail_crosses_wakes_an_agent_there_and_waits_out_a_cut() {
    let pair = Pair::fresh();
    let agent = pair.joiner.attended_agent("j");
    let waker = agent.waker();
    pair.settle();
    eventually("it is woken", || pair.home.ok("msg send --peer h --to j --body hello")["wake"] == "woken");
    assert_eq!(waker.finish().code, Some(2));
    assert_has(agent.context("UserPromptSubmit").unwrap(), "from h@");

    let waiting = pair.home.start("msg inbox --peer h --wait 60");
    pair.cut();
    assert_eq!(pair.joiner.ok("msg reply 1 --peer j --body back")["wake"], "queued");
    pair.mend();
    assert_eq!(waiting.finish().data()[0]["body"], "back");
    assert_eq!(pair.home.ok("broadcast all --peer h")["recipients"], 1);
    pair.settle();
    assert_eq!(pair.both().map(|node| node.ok("status --peer j")["unread"].clone()), [0, 1]);
}

#[test]
fn a_request_stuck_behind_a_large_round_is_never_granted_after_its_withdrawal() {
    let pair = Pair::fresh();
    pair.joiner.ok("lock acquire --peer j --resource kept --shared");
    pair.home.process().signal(Signal::STOP);
    pair.joiner.run("lock acquire --peer j --resource kept --strict").error(1, "HOME_UNREACHABLE");
    pair.home.process().signal(Signal::CONT);
    pair.mend();

    pair.home.process().signal(Signal::STOP);
    for _ in 0..12 {
        pair.joiner.start("task create --title large --body -").feed(&[b'x'; 1 << 20]).finish().data();
    }
    pair.joiner.run("lock acquire --peer j --resource ghost --strict").error(1, "HOME_UNREACHABLE");
    pair.home.process().signal(Signal::CONT);
    pair.mend();
    assert_eq!([pair.column("lock list", "resource"), pair.column("lock list", "shared")], [["kept"], ["true"]]);
    assert_eq!(pair.joiner.ok("lock acquire --peer j --resource kept --strict")["shared"], false);
    pair.settle();
    assert_eq!(pair.column("lock list", "shared"), ["false"]);
}

#[test]
fn a_longer_ttl_that_the_home_has_not_heard_of_is_provisional() {
    let pair = Pair::fresh();
    pair.joiner.ok("lock acquire --peer j --resource unnoticed noticed untouched");
    pair.relay.fall_silent();
    pair.joiner.ok("lock renew --peer j --resource unnoticed --ttl 1h");
    pair.cut();
    pair.joiner.ok("lock renew --peer j --resource noticed --ttl 1h");
    assert_eq!(pair.joiner.column("lock list", "provisional"), ["false", "true", "true"]);
    pair.mend();
    assert_eq!(pair.column("lock list", "fence"), ["3", "4", "5"]);
}

#[test]
fn what_the_joiner_does_unaware_undoes_nothing_that_the_home_decided() {
    let pair = with_tasks(3);
    pair.joiner.ok("lock acquire --peer j --resource taken");
    pair.joiner.ok("task claim 3 --peer j");
    pair.home.ok("task claim 5 --peer h");
    pair.home.ok("task blocked 5 --peer h");
    pair.settle();
    pair.cut();
    for line in ["lock release --resource taken --force", "task review 1", "task claim 3 --force"] {
        pair.home.ok(&format!("{line} --peer h"));
    }
    for line in ["lock renew --resource taken", "task running 1", "lock acquire --resource tied --task 3"] {
        pair.joiner.ok(&format!("{line} --peer j"));
    }
    pair.joiner.run("task takeover 5 --peer j --reason blocked").error(1, "HOME_UNREACHABLE");
    pair.mend();
    assert_eq!(pair.column("lock list", "resource"), NOTHING);
    assert_eq!(
        [pair.column("task list", "owner"), pair.column("task list", "status")],
        [["h"; 3], ["blocked", "claimed", "review"]]
    );
    assert_eq!(mail(&pair.joiner, "j"), ["lock.takeover", "task.takeover", "task.lost", "lock.lost"]);
}

#[test]
fn a_removed_partners_locks_end_for_good_and_its_peers_need_their_address() {
    let mut pair = Pair::fresh();
    pair.joiner.ok("lock acquire --peer j --resource x --ttl 1m");
    pair.home.ok("pair remove");
    pair.home.run("msg send --to j --body hello").error(1, "NOT_FOUND");
    pair.home.let_pass(200);
    assert_eq!((pair.home.count("locks"), pair.home.column("project list", "shared")), (0, vec!["false".into()]));
}

/// The joiner raises a lock's TTL while the link is silent, and then loses the link through `fault`.
fn raise_a_ttl_unheard(fault: impl FnOnce(&mut Node)) {
    let mut pair = Pair::fresh();
    let _holder = pair.joiner.live_peer("holder");
    assert_eq!(pair.joiner.ok("lock acquire --peer holder --resource x --ttl 10")["provisional"], false);
    pair.relay.fall_silent();
    pair.relay.refuse_more();
    pair.joiner.ok("lock renew --peer holder --resource x --ttl 3600");
    fault(&mut pair.joiner);
    pair.cut();

    pair.home.let_pass(140);
    assert_eq!(pair.home.ok("lock acquire --peer rival --resource x --strict")["provisional"], false);
    assert_eq!(pair.joiner.column("lock list", "provisional"), ["true"]);
}

#[test]
fn a_ttl_that_the_home_never_heard_of_is_not_firm_after_a_failed_write() {
    raise_a_ttl_unheard(|joiner| {
        joiner.process().limit_files_to(Some(1));
        joiner.run("note set k v").error(1, "STORAGE_FAILED");
        joiner.process().limit_files_to(None);
    });
}

#[test]
fn a_ttl_that_the_home_never_heard_of_is_not_firm_after_a_crash() {
    raise_a_ttl_unheard(Node::restart);
}

#[test]
fn a_forced_next_that_the_home_has_granted_claims_nothing_more_when_it_runs_here() {
    let pair = with_tasks(2);
    let next = hcc_proto::pb::NextTasksRequest { call: pair.joiner.caller("worker"), count: 1, force: true };
    let granted = pair.joiner.call(next.clone()).unwrap().tasks;
    pair.cut();
    assert_eq!(pair.joiner.call(next).unwrap().tasks, granted);
    pair.mend();
    assert_eq!(pair.column("task list", "status"), ["claimed", "pending"]);
}

//! A cluster whose database or hosts fail. The first tests are the rows of the manual's table.

use std::fs;

use hcc_proto::{Code, pb};
use hcc_tests::{
    Node, World,
    cluster::{Cluster, Host},
    eventually,
    postgres::Postgres,
};
use hccctl::connection::DEADLINE;
use rustix::process::Signal;

use crate::{NOTHING, assert_has};

/// Restarts a host's daemon with its clocks and timers ten times as fast.
fn speed_up(host: &mut Host) {
    host.node.daemon = None;
    host.set_clock("+0 x10");
    host.node.daemon = Some(host.daemon_on_set_clock(true));
}

fn now(host: &Host) -> i64 {
    host.ok("status")["now"].as_i64().unwrap()
}

#[test]
fn while_postgresql_is_unreachable_reads_the_guard_and_the_record_go_on_and_writes_fail_at_once() {
    let mut cluster = Cluster::<2>::fresh();
    let [a, b] = &cluster.hosts;
    let dying = b.live_peer("dying");
    a.ok("lock acquire src --peer holder");
    b.ok("lock acquire docs --peer dying");
    let editor = b.working_agent("editor", ".");
    cluster.settle();
    cluster.postgres.crash();

    assert_has(&b.run("note set k v").error(1, "CLUSTER_UNREACHABLE")["message"], "cannot be reached");
    assert_eq!(b.column("lock list", "resource"), ["src", "docs"]);
    assert!(editor.denial("src/a.rs").is_some());
    editor.write("new.txt", "text").ran();
    assert_eq!(b.column("change list", "path"), ["new.txt"]);
    assert_has(b.text("status"), "takes no writes now");
    assert_has(b.run("doctor").stdout, "cannot be reached");
    drop(dying);
    eventually("the exit shows here", || !b.column("lock list", "resource").contains(&"docs".into()));

    cluster.hosts[1].node.restart();
    cluster.postgres.restart();
    cluster.agree();
    assert_eq!(cluster.column("lock list", "resource"), ["src"]);
    assert_eq!(cluster.column("note list", "key"), NOTHING);
}

#[test]
fn a_silent_hosts_peers_are_unknown_and_its_locks_end_and_do_not_return_with_it() {
    let mut cluster = Cluster::<2>::fresh();
    let [a, b] = &mut cluster.hosts;
    let (_holder, _waiter) = (b.live_peer("holder"), b.live_peer("waiter"));
    b.ok("lock acquire short --peer holder --ttl 5");
    b.ok("lock acquire long --peer holder --ttl 1h");
    a.ok("lock acquire queued --peer a --ttl 1h");
    let waiting = b.start("lock acquire queued --peer waiter --wait 10m");
    eventually("it waits", || a.count("lock_waiters") == 1);
    b.cut();
    speed_up(a);
    let cut_at = now(a);

    let evidence = || {
        a.ok("peers").as_array().unwrap().iter().find(|peer| peer["id"] == "holder").unwrap()["evidence_state"].clone()
    };
    eventually("its peer is unknown", || a.cluster("hosts")[0]["state"] == "silent" && evidence() == "unknown");
    eventually("its waiter is skipped", || {
        a.run("lock release queued --peer a").code == Some(0)
            && a.run("lock acquire queued --peer next --ttl 1h").code == Some(0)
    });
    eventually("its lock ends", || a.run("lock acquire short --peer next --ttl 1h").code == Some(0));
    assert!(now(a) - cut_at >= 120, "it ended after {} s", now(a) - cut_at);
    assert_eq!(b.column("lock list", "provisional")[..2], ["true", "false"]);

    a.ok("heartbeat --peer next");
    b.relay.mend();
    b.ok("cluster wait");
    assert_eq!(b.column("lock list", "owner"), ["holder", "next", "next"]);
    assert_eq!(b.column("msg inbox --peer holder", "kind"), ["lock.lost"]);
    eventually("the queued lock is released", || a.run("lock release queued --peer next").code == Some(0));
    assert_eq!(waiting.finish().data()["owner"], "waiter");
}

#[test]
fn an_outage_of_the_database_ends_nobodys_lock() {
    let mut cluster = Cluster::<2>::fresh();
    let _holder = cluster.hosts[1].live_peer("holder");
    cluster.hosts[1].ok("lock acquire x --peer holder --ttl 5");
    speed_up(&mut cluster.hosts[0]);
    let [a, b] = &cluster.hosts;
    a.ok("cluster wait --timeout 10m");
    cluster.postgres.crash();
    b.relay.cut();
    let crashed_at = now(a);
    eventually("the lock would have ended by now", || now(a) - crashed_at > 140);
    cluster.postgres.restart();
    eventually("it writes again", || a.run("note set k v").code == Some(0));
    a.ok("cluster wait --timeout 10m");
    assert_eq!(a.column("lock list", "owner"), ["holder"]);
}

/// Returns a cluster whose first host keeps delete marks for only a second.
fn with_short_retention() -> Cluster<2> {
    let mut nodes = [(); 2].map(|()| Node::with_clone());
    fs::write(&nodes[0].home.config, "[sync]\ntombstone_retention = '1s'\n").unwrap();
    nodes[0].restart();
    Cluster::of(nodes, Postgres::start())
}

#[track_caller]
fn wait_for_pruning(postgres: &Postgres) {
    eventually("the delete marks are gone", || {
        postgres.sql("SELECT count(*) FROM hcc.rows WHERE value IS NULL") == "0"
    });
}

#[test]
fn a_host_that_was_away_longer_than_deletes_are_kept_copies_again_and_nothing_deleted_returns() {
    let cluster = with_short_retention();
    let [a, b] = &cluster.hosts;
    let agent = b.working_agent("agent", ".");
    b.ok("note set old v");
    agent.ok("lock acquire taken kept");
    a.ok("msg send --to agent hello");
    cluster.settle();
    b.cut();
    // Its read mark is an intent on a row that will be gone.
    assert_has(agent.context("PostToolUse").unwrap(), "hello");
    a.ok("note rm old");
    a.ok("note set new v");
    a.ok("lock release taken --force");
    wait_for_pruning(&cluster.postgres);

    b.relay.mend();
    cluster.agree();
    assert_eq!(cluster.column("note list", "key"), ["new"]);
    assert_eq!(
        [cluster.column("lock list", "resource"), cluster.column("lock list", "provisional")],
        [["kept"], ["false"]]
    );
}

#[test]
fn a_host_that_was_restored_from_a_backup_copies_again_and_never_repeats_its_first_merge() {
    let nodes = [(); 2].map(|()| Node::with_clone());
    fs::write(&nodes[0].home.config, "[sync]\ntombstone_retention = '1s'\n").unwrap();
    nodes[1].ok("note set merged v");
    let before_joining = nodes[1].back_up();
    let mut cluster = Cluster::of(nodes, Postgres::start());
    cluster.hosts[0].node.restart();
    let [a, b] = &cluster.hosts;
    let _holder = b.live_peer("holder");
    b.ok("lock acquire released kept --peer holder");
    let as_a_member = b.back_up();
    b.ok("lock release released --peer holder");
    a.ok("note rm merged");
    b.ok("note set later v");
    wait_for_pruning(&cluster.postgres);

    for backup in [as_a_member, before_joining] {
        let b = &mut cluster.hosts[1];
        b.relay.cut();
        b.node.daemon = None;
        b.shell(&format!("hccd restore {}", backup.display())).text();
        b.node.restart();
        assert!(!b.column("lock list", "provisional").contains(&"false".into()));
        // The second backup is in no cluster, and so takes this. It cannot be told from a note that was deleted.
        let was_taken = b.run("note set alone v").code == Some(0);
        b.relay.mend();
        b.ok(&format!("cluster join {}", Postgres::url_at(b.relay.address)));
        assert_eq!(b.text("cluster resync").contains("key=\"alone\""), was_taken);
        cluster.agree();
        assert_eq!(cluster.column("note list", "key"), ["later"]);
        assert_eq!(
            [cluster.column("lock list", "resource"), cluster.column("lock list", "provisional")],
            [["kept"], ["false"]]
        );
    }
}

/// Ends the primary, promotes the standby, and points every host's relay at it.
fn fail_over<const N: usize>(cluster: &mut Cluster<N>, mut standby: Postgres) {
    cluster.postgres.crash();
    standby.restart();
    standby.promote();
    cluster.hosts.iter().for_each(|host| host.relay.redirect(standby.address));
    cluster.postgres = standby;
}

#[test]
fn a_failover_to_a_synchronous_standby_loses_nothing() {
    let mut cluster = Cluster::<2>::fresh();
    let standby = cluster.postgres.standby();
    // The role's own setting would let a commit return early. hcc overrides it.
    cluster.postgres.sql("ALTER ROLE hcc SET synchronous_commit = local");
    cluster.postgres.sql("ALTER SYSTEM SET synchronous_standby_names = 'standby'");
    cluster.postgres.sql("SELECT pg_reload_conf()");
    eventually("it is synchronous", || cluster.postgres.sql("SELECT sync_state FROM pg_stat_replication") == "sync");
    cluster.hosts.iter_mut().for_each(|host| host.node.restart());
    let fence = cluster.hosts[0].ok("lock acquire x --peer a")["fence"].as_i64();
    cluster.hosts[1].ok("task create kept");

    // A commit that the standby has not confirmed is never reported as done.
    standby.signal_all(Signal::STOP);
    let refusal = cluster.hosts[1].run("note set doubtful v").stderr;
    assert!(refusal.contains("OUTCOME_UNKNOWN") || refusal.contains("CLUSTER_UNREACHABLE"), "{refusal}");
    cluster.postgres.crash();
    standby.signal_all(Signal::CONT);
    fail_over(&mut cluster, standby);

    cluster.agree();
    assert_eq!(cluster.column("task list", "title"), ["kept"]);
    cluster.hosts[1].run("lock acquire x --peer b").error(3, "LOCK_HELD");
    assert!(cluster.hosts[1].ok("lock acquire y --peer b")["fence"].as_i64() > fence);
}

#[test]
fn a_failover_that_lost_commits_is_noticed_and_stops_all_writes_until_resync_lists_the_loss() {
    let mut cluster = Cluster::<3>::fresh();
    cluster.hosts[0].ok("task create kept");
    cluster.settle();
    cluster.hosts[2].cut();
    let mut standby = cluster.postgres.standby();
    standby.crash();
    let [a, b, _] = &cluster.hosts;
    a.ok("task create 'the lost task'");
    let fence = b.ok("lock acquire x --peer holder")["fence"].as_i64();
    a.ok("cluster wait");
    [a, b].iter().for_each(|host| host.cut());
    fail_over(&mut cluster, standby);

    // This host has none of the lost commits, and reuses their versions before anybody notices.
    let [a, b, c] = &cluster.hosts;
    c.relay.mend();
    c.ok("cluster wait");
    (0..6).for_each(|number| drop(c.ok(&format!("note set after{number} v"))));
    [a, b].iter().for_each(|host| host.relay.mend());
    for host in [a, b, c] {
        eventually("it stops", || host.cluster("projects")[0]["state"] == "went_back");
        host.run("note set refused v").error(1, "CLUSTER_WENT_BACK");
    }
    assert_eq!(b.column("lock list", "provisional"), ["true"]);
    assert_has(a.run("doctor").stdout, "hccctl cluster resync");

    let resynced = a.ok("cluster resync");
    assert_has(&resynced["lost"], "the lost task");
    assert!(fs::exists(resynced["backup"].as_str().unwrap()).unwrap());
    eventually("the others go on by themselves", || {
        [b, c].iter().all(|host| host.cluster("projects")[0]["state"] == "shared")
    });
    assert_has(b.run("doctor").stdout, "has lost 6 rows");
    assert_has(b.text("cluster resync"), "locks: resource=\"x\" owner=\"holder\"");
    for host in [a, b, c] {
        assert_eq!(host.ok("cluster resync")["lost"].to_string(), "[]");
    }
    assert_has(a.text("cluster resync --all"), "task #2, task_fields: field=\"title\" value=\"the lost task\"");
    cluster.agree();
    assert_eq!(cluster.column("task list", "title"), ["kept"]);
    assert_eq!(cluster.column("note list", "key").len(), 6);
    assert_eq!(b.column("msg inbox --peer holder", "kind"), ["lock.lost"]);
    assert!(c.ok("lock acquire x --peer rival")["fence"].as_i64() > fence);
}

#[test]
fn a_host_with_another_format_is_refused_by_name_and_nothing_is_changed() {
    let cluster = Cluster::<1>::fresh();
    let (member, newcomer) = (&cluster.hosts[0], Node::with_clone());
    let own = cluster.postgres.sql("SELECT format FROM hcc.cluster");
    cluster.postgres.sql("UPDATE hcc.cluster SET format = 99");
    let names_both = format!("has format 99, and this host has format {own}");
    assert_has(&member.run("cluster wait").error(1, "CLUSTER_REFUSED")["message"], &names_both);
    let before = cluster.postgres.sql("SELECT version, (SELECT count(*) FROM hcc.nodes) FROM hcc.heads");

    member.run("note set k v").error(1, "CLUSTER_REFUSED");
    let refusal = newcomer.run(&format!("cluster join {}", cluster.postgres.url())).error(1, "CLUSTER_REFUSED");
    assert_has(&refusal["message"], &names_both);
    assert_eq!(newcomer.ok("cluster status")["joined"], false);
    assert_eq!(cluster.postgres.sql("SELECT version, (SELECT count(*) FROM hcc.nodes) FROM hcc.heads"), before);
}

#[test]
fn while_postgresql_is_frozen_hooks_answer_and_deny_and_an_unshared_project_takes_writes() {
    let cluster = Cluster::<2>::fresh();
    let [a, b] = &cluster.hosts;
    let private = b.repository("private");
    b.run_in(&private, "init").data();
    a.ok("lock acquire src --peer holder");
    b.ok("join --peer editor");
    a.ok("msg send --to editor 'from before'");
    cluster.settle();
    cluster.postgres.signal_all(Signal::STOP);

    // All of this is done while a write waits for the database, and again once that has given up.
    let mut waiting = b.start("note set k v");
    let editor = b.agent("editor");
    assert_has(editor.context("SessionStart").unwrap(), "from before");
    for _ in 0..2 {
        assert_has(editor.denial("src/a.rs").unwrap(), "holder@");
        assert_eq!(editor.denial("README.md"), None);
        b.run_in(&private, "task create private").data();
        eventually("the write gives up", || waiting.has_exited());
    }
    waiting.finish().error(1, "CLUSTER_UNREACHABLE");

    cluster.postgres.signal_all(Signal::CONT);
    cluster.agree();
    assert_eq!(cluster.column("note list", "key"), NOTHING);
    assert_eq!(a.count("deliveries WHERE peer = 'editor' AND read_ms IS NOT NULL"), 1);
}

/// Makes every commit that writes a row with `text` in it take four seconds.
fn slow_commits_of(postgres: &Postgres, text: &str) {
    postgres.sql(&format!(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(4); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON hcc.rows INITIALLY DEFERRED FOR EACH ROW
         WHEN (new.tbl IN ('locks', 'messages') AND position('{text}'::bytea IN new.value) > 0) EXECUTE FUNCTION slow()"
    ));
}

fn wait_for_slow_commit(postgres: &Postgres) {
    let sql = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually("the commit is under way", || postgres.sql(sql) == "1");
}

#[test]
fn a_commit_whose_answer_is_lost_acts_once_and_a_grant_that_nobody_heard_of_is_undone() {
    let cluster = Cluster::<2>::fresh();
    let ([a, b], postgres) = (&cluster.hosts, &cluster.postgres);
    slow_commits_of(postgres, "doubtful");
    let send = pb::SendRequest { call: a.caller("a"), body: "doubtful".into(), ..Default::default() };
    std::thread::scope(|scope| {
        let sending = scope.spawn(|| a.call(send.clone()));
        wait_for_slow_commit(postgres);
        a.relay.cut();
        assert_eq!(sending.join().unwrap().unwrap_err().code, Code::OutcomeUnknown);
    });
    assert_eq!(a.call(send.clone()).unwrap_err().code, Code::OutcomeUnknown);
    eventually("it was committed", || b.count("messages") == 1);
    a.relay.mend();
    a.ok("cluster wait");
    assert_eq!(a.block_on(a.connect().call(send, DEADLINE)).unwrap().message.unwrap().id, 1);

    let locking = a.start("lock acquire doubtful --peer a");
    wait_for_slow_commit(postgres);
    a.relay.cut();
    locking.finish().error(1, "OUTCOME_UNKNOWN");
    eventually("it was granted", || b.count("locks") == 1);
    a.relay.mend();
    cluster.agree();
    assert_eq!([b.count("messages"), b.count("locks")], [1, 0]);
}

#[test]
fn a_frozen_daemon_loses_the_head() {
    let cluster = Cluster::<2>::fresh();
    let ([a, b], postgres) = (&cluster.hosts, &cluster.postgres);
    a.relay.delay_by(1000);
    let frozen_write = a.start("task create frozen");
    let sql = "SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction'";
    eventually("it holds the head", || postgres.sql(sql) == "1");
    a.process().signal(Signal::STOP);
    assert_eq!(b.ok("task create other")["id"], 1);

    a.relay.delay_by(0);
    a.process().signal(Signal::CONT);
    let has_succeeded = frozen_write.finish().code == Some(0);
    cluster.agree();
    assert_eq!(cluster.column("task list", "id"), ["1", "2"][..1 + usize::from(has_succeeded)]);
}

#[test]
fn hosts_get_the_head_in_the_order_in_which_they_asked() {
    let cluster = Cluster::<4>::fresh();
    let ([first, others @ ..], postgres) = (&cluster.hosts, &cluster.postgres);
    slow_commits_of(postgres, "slow");
    let slow = first.start("lock acquire slow");
    wait_for_slow_commit(postgres);
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    let creating = Vec::from_iter(others.iter().zip(1..).map(|(host, place)| {
        let creating = host.start("task create t");
        eventually("it is in the queue", || postgres.sql(waiting) == place.to_string());
        creating
    }));
    slow.finish().data();
    assert_eq!(Vec::from_iter(creating.into_iter().map(|it| it.finish().data()["id"].clone())), [1, 2, 3]);
}

#[test]
fn a_lease_does_not_run_out_while_its_renewal_is_being_committed() {
    let cluster = Cluster::<2>::fresh();
    let ([a, b], postgres) = (&cluster.hosts, &cluster.postgres);
    postgres.sql(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(4); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER slow AFTER UPDATE ON hcc.rows INITIALLY DEFERRED FOR EACH ROW
         WHEN (new.tbl = 'locks' AND new.value IS NOT NULL) EXECUTE FUNCTION slow()",
    );
    a.ok("lock acquire x --peer a --ttl 3");
    a.ok("lock renew x --peer a --ttl 900");
    a.ok("cluster wait");
    b.run("lock acquire x --peer b").error(3, "LOCK_HELD");
}

#[test]
fn a_host_whose_disk_is_full_falls_silent_and_its_waiter_blocks_nobody() {
    let cluster = Cluster::<2>::fresh();
    let [a, b] = &cluster.hosts;
    a.ok("lock acquire x --peer a --ttl 1h");
    let _waiter = b.start("lock acquire x --peer b --wait 10m");
    eventually("it waits", || a.count("lock_waiters") == 1);
    b.process().limit_files_to(Some(1));
    a.ok("lock release x --peer a");
    eventually("another peer gets the lock", || a.run("lock acquire x --peer next").code == Some(0));
}

#[test]
fn a_host_that_is_gone_can_be_forgotten_and_a_machine_that_takes_its_place_shuts_it_out() {
    let cluster = Cluster::<2>::fresh();
    let [a, b] = &cluster.hosts;
    b.ok("lock acquire x --peer b --ttl 1h");
    assert_has(&a.run(&format!("cluster forget {}", b.name)).error(1, "BAD_STATE")["message"], "is up");

    let twin = World::fresh();
    twin.shell(&format!("hccd restore {}", b.back_up().display())).text();
    assert_eq!(twin.ok(&format!("cluster join {}", cluster.postgres.url()))["node"], b.name);
    assert_has(
        &b.run("cluster wait").error(1, "CLUSTER_REFUSED")["message"],
        "another machine has joined as this host",
    );

    twin.ok("down");
    cluster.postgres.sql(&format!("UPDATE hcc.nodes SET beat_us = 1 WHERE name = '{}'", b.name));
    assert_eq!(a.ok(&format!("cluster forget {}", b.name))["hosts"][0]["state"], "left");
    assert_eq!(a.column("lock list", "resource"), NOTHING);
}

#[test]
fn a_project_that_a_restored_database_never_had_is_sent_again() {
    let cluster = Cluster::<2>::fresh();
    let [a, b] = &cluster.hosts;
    a.ok("task create kept");
    cluster.settle();
    cluster.postgres.sql("TRUNCATE hcc.heads, hcc.queues, hcc.commits, hcc.members, hcc.rows");
    assert_eq!(a.ok("cluster resync")["lost"].to_string(), "[]");
    assert_eq!(b.ok("cluster resync")["lost"].to_string(), "[]");
    cluster.agree();
    assert_eq!(cluster.column("task list", "title"), ["kept"]);
}

//! Two real daemons converge: after cuts, wipes, restores, crashes and wrong clocks.

use hcc_tests::{Node, Pair, Process, eventually};

use crate::{NOTHING, assert_has};

const DAY: i64 = 86_400;

fn notes(pair: &Pair) -> Vec<String> {
    pair.column("note list", "key")
}

fn with_a_note() -> Pair {
    let pair = Pair::fresh();
    pair.home.ok("note set x first");
    pair.settle();
    pair
}

#[test]
fn a_delete_outlasts_an_outage_of_eight_days_and_is_pruned_one_retention_after_delivery() {
    let mut pair = with_a_note();
    pair.cut();
    pair.joiner.ok("note set x edited-offline");
    pair.home.ok("note rm x");
    [&mut pair.home, &mut pair.joiner].into_iter().for_each(|node| node.let_pass(8 * DAY));
    assert_eq!(pair.home.sync("tombstones"), 1);
    pair.mend();
    assert_eq!(notes(&pair), NOTHING);

    pair.cut();
    pair.home.let_pass(6 * DAY);
    assert_eq!(pair.home.sync("tombstones"), 1);
    pair.home.let_pass(DAY + 60);
    eventually("the tombstone is pruned", || pair.home.sync("tombstones") == 0);
}

#[test]
fn the_hard_cap_bounds_an_undelivered_tombstone() {
    let mut pair = with_a_note();
    pair.home.write("../hcc/config.toml", "[sync]\ntombstone_hard_cap = \"30d\"\n");
    pair.cut();
    pair.home.ok("note rm x");
    pair.home.let_pass(29 * DAY);
    assert_eq!(pair.home.sync("tombstones"), 1);
    pair.home.let_pass(DAY + 60);
    eventually("the tombstone is pruned", || pair.home.sync("tombstones") == 0);

    pair.home.write("../hcc/config.toml", "[sync]\ntombstone_hard_cap = \"1d\"\n");
    pair.home.daemon = None;
    assert_has(pair.home.run("status").stderr, "tombstone_hard_cap is shorter");
}

#[test]
fn a_wiped_partner_is_filled_its_new_writes_arrive_and_the_next_link_sends_nothing() {
    let mut pair = with_a_note();
    let _old = pair.joiner.live_peer("old");
    pair.joiner.ok("lock acquire --peer old --resource src");
    pair.joiner.restore(None);
    pair.joiner.ok("note set y written-after-the-wipe");
    assert_has(pair.home.run("pair invite --listen 127.0.0.1:0").error(1, "BAD_STATE"), "--replace");
    assert_eq!(pair.home.ok("pair invite --listen 127.0.0.1:0 --replace")["inherits"][0], "repo");
    pair.relay = pair.home.adopt(&pair.joiner, "--replace");
    pair.mend();
    assert_eq!(notes(&pair), ["x", "y"]);
    for node in pair.both() {
        let peers = node.ok("peers");
        let old = peers.as_array().unwrap().iter().find(|peer| peer["id"] == "old").unwrap();
        assert_eq!((&old["evidence_state"], &old["evidence_reason"]), (&"dead".into(), &"node_replaced".into()));
    }
    assert_eq!(pair.column("lock list", "owner"), NOTHING);

    // A restart stores what was put off, so that no heartbeat is left to send.
    for node in [&mut pair.home, &mut pair.joiner] {
        node.ok("down");
        node.restart();
    }
    pair.settle();
    pair.cut();
    pair.relay.mend();
    let progress = pair.joiner.ok("sync wait");
    assert_eq!([&progress["sent"], &progress["received"], &pair.home.sync("backlog")], [0; 3]);
}

#[test]
fn a_restored_partner_gets_its_later_writes_back_and_drops_what_was_pruned() {
    let mut pair = with_a_note();
    pair.home.write("../hcc/config.toml", "[sync]\ntombstone_retention = \"0s\"\n");
    pair.home.restart();
    let backup = pair.joiner.back_up();
    let first = pair.joiner.ok("task create --title later")["id"].clone();
    pair.joiner.ok("note rm x");
    pair.settle();
    eventually("the home has pruned", || pair.home.sync("tombstones") == 0);

    pair.cut();
    pair.joiner.restore(Some(&backup));
    assert_eq!(pair.joiner.ok("note get x")["value"], "first");
    assert_eq!(pair.joiner.ok("task create --title new")["id"], first);
    pair.mend();
    assert_eq!(notes(&pair), NOTHING);
    assert_eq!(pair.column("task list", "title"), ["later", "new"]);
    assert_has(pair.joiner.ok("sync conflicts"), r#""reason":"dropped""#);
    pair.joiner.run(&format!("task show {first}")).error(1, "RENUMBERED");
}

#[test]
fn rows_from_before_sharing_converge_and_clashing_numbers_are_both_replaced() {
    let nodes = [Node::with_clone(), Node::with_clone()];
    for (node, name) in nodes.iter().zip(["h", "j"]) {
        node.ok(&format!("task create --peer {name} --title of-{name}"));
        node.ok(&format!("lock acquire --peer {name} --resource {name} both --task 1"));
        node.ok(&format!("msg send --peer {name} --to {name} --body to-{name}"));
        node.ok(&format!("handoff create --peer {name} --summary by-{name}"));
    }
    let [home, joiner] = nodes;
    let pair = Pair::of(home, joiner);
    pair.mend();
    assert_eq!(pair.column("task list", "id"), ["3", "5"]);
    assert_eq!(pair.column("handoff list", "id"), ["3", "5"]);
    assert_eq!(pair.column("lock list", "task_id"), ["3", "3", "5"]);
    for node in pair.both() {
        assert_has(&node.run("task done 1").error(1, "RENUMBERED")["message"], "now #3 and #5");
        assert_eq!(node.sync("conflicts"), 0);
    }
    assert_eq!(pair.joiner.column("msg inbox --peer j", "kind"), ["note", "lock.lost"]);
    pair.joiner.ok(&format!("msg ack --peer j {}", pair.joiner.column("msg inbox --peer j", "id")[0]));
    assert_eq!(pair.joiner.ok("status --peer j")["unread"], 1);
    assert_eq!(pair.both().map(|node| node.ok("task create --title next")["id"].as_i64().unwrap() % 2), [1, 0]);
}

#[test]
fn two_large_copies_cross_and_a_kill_in_the_middle_loses_nothing() {
    const EACH: i64 = 40_000;
    let mut nodes = [Node::with_clone(), Node::with_clone()];
    for (node, first) in nodes.iter_mut().zip([100, 100 + EACH]) {
        node.daemon = None;
        node.insert_messages(&node.database(), first..first + EACH);
        node.restart();
        let body = "\u{1}".repeat(1 << 20);
        Process::piped(&mut node.hccctl("task create --title large --body -")).feed(body.as_bytes()).finish().text();
    }
    let [home, joiner] = nodes;
    let (code, address) = home.invite("");
    let mut pair = Pair { relay: hcc_tests::Relay::to(address), home, joiner };
    let mut join = pair.joiner.hccctl(&format!("pair join {code} --address {}", pair.relay.address));
    let joining = Process::piped(join.env("HCC_NO_AUTOSTART", "1"));
    for node in [&mut pair.home, &mut pair.joiner] {
        eventually("the copy is under way", || node.count("messages") > EACH);
        node.daemon = None;
        assert!(node.count("messages") < 2 * EACH, "the copy was over before the kill");
        node.restart();
    }
    drop(joining);
    pair.mend();
    assert_eq!(pair.both().map(|node| node.count("messages")), [2 * EACH; 2]);
    assert_eq!(pair.column("task list", "body").iter().map(String::len).collect::<Vec<_>>(), [1 << 20; 2]);
}

#[test]
fn a_row_that_its_table_refuses_is_a_counted_dead_letter_until_a_retry_lands_it() {
    let pair = with_a_note();
    pair.joiner.database().execute_batch("CREATE UNIQUE INDEX one_of_each ON notes (value)").unwrap();
    pair.home.ok("note set y first");
    pair.settle();
    assert_eq!(
        (pair.joiner.sync("dead_letters"), pair.joiner.column("note list", "key")),
        (1.into(), vec!["x".into()])
    );
    assert_has(pair.joiner.text("sync dead-letters"), "UNIQUE constraint failed");
    let verdict = pair.home.run("sync verify");
    assert_eq!(verdict.code, Some(1));
    assert_has(verdict.stdout, r#""notes""#);

    pair.joiner.database().execute_batch("DROP INDEX one_of_each").unwrap();
    assert_eq!(pair.joiner.column("sync dead-letters --retry", "id"), NOTHING);
    assert_eq!(notes(&pair), ["x", "y"]);
}

#[test]
fn a_stamp_from_the_future_moves_no_clock_and_after_a_restamp_no_row_is_lost() {
    let mut pair = with_a_note();
    pair.joiner.set_clock("+1d");
    pair.joiner.restart();
    pair.joiner.ok("note set x future");
    for _ in 0..2 {
        eventually("both nodes name the offset", || {
            pair.both().iter().all(|node| node.sync("last_error").as_str().is_some_and(|why| why.contains("dated 86")))
        });
        assert_eq!(pair.home.count("replica_state WHERE clock >> 16 > (unixepoch() + 600) * 1000"), 0);
        assert!(pair.both().iter().all(|node| node.ok("status")["partner"]["connected"] == false));
        assert_eq!(pair.home.ok("note get x")["value"], "first");
        assert!(pair.home.sync("clock_offset_ms").as_i64().unwrap() > 86_000_000);
        pair.home.restart();
    }
    assert_has(pair.joiner.run("sync wait --timeout 1s").stderr, "PARTNER_UNREACHABLE");
    pair.home.ok("note set y meanwhile");

    pair.joiner.set_clock("+0");
    let listed = pair.joiner.ok("sync restamp");
    assert_has(&listed["future"], r#""table":"notes""#);
    assert!(pair.joiner.ok("sync restamp --yes")["count"].as_i64() >= listed["count"].as_i64());
    pair.mend();
    assert_eq!(pair.column("note list", "value"), ["future", "meanwhile"]);
    assert!(pair.both().iter().all(|node| node.sync("last_error").is_null()));
}

#[test]
fn a_task_finished_here_and_retitled_there_keeps_both_and_a_value_that_lost_is_listed() {
    let pair = with_a_note();
    pair.home.ok("task create --title old");
    pair.settle();
    pair.cut();
    pair.joiner.ok("task done 1 --peer j");
    pair.home.ok("task edit 1 --title new");
    pair.joiner.ok("note set x earlier");
    pair.home.ok("note set x later");
    pair.mend();
    assert_eq!(
        [pair.column("task list --all", "status"), pair.column("task list --all", "title")],
        [["done"], ["new"]]
    );
    assert_eq!(pair.column("note list", "value"), ["later"]);
    for node in pair.both() {
        let conflicts = node.ok("sync conflicts");
        assert_eq!((&conflicts[0]["lost"]["value"], node.sync("conflicts")), (&"earlier".into(), 1.into()));
        assert_has(node.text("sync conflicts"), "  > value: earlier");
    }
}

#[test]
fn a_tasks_title_body_and_priority_merge_one_by_one() {
    let pair = Pair::fresh();
    pair.home.ok("task create --title old");
    pair.settle();
    pair.cut();
    pair.joiner.ok("task edit 1 --title 007 --body earlier");
    pair.home.ok("task edit 1 --body later --priority 5");
    pair.mend();
    let fields = ["title", "body", "priority"].map(|field| pair.column("task list", field));
    assert_eq!(fields, [["007"], ["later"], ["5"]]);
    assert_has(pair.joiner.text("sync conflicts"), "repo, task #1: ");
    assert_eq!(pair.joiner.sync("conflicts"), 1);
}

#[test]
fn of_two_notes_from_before_pairing_the_later_wins() {
    let nodes = [Node::with_clone(), Node::with_clone()];
    for (value, order) in [("earlier", [0, 1]), ("later", [1, 0])] {
        for (key, node) in ["x", "y"].into_iter().zip(order) {
            nodes[node].ok(&format!("note set {key} {value}"));
        }
    }
    let [home, joiner] = nodes;
    assert_eq!(Pair::of(home, joiner).column("note list", "value"), ["later", "later"]);
}

#[test]
fn a_project_on_one_node_stays_there_until_the_other_registers_it_or_it_is_shared() {
    let nodes = [Node::with_clone(), Node::with_clone()];
    let add_clone = |node: &Node, name: &str| {
        node.git(&node.repository(name), &format!("remote add origin https://example.com/{name}"));
        node.run_in(format!("../{name}"), &format!("note set key {name}-secret")).data();
    };
    add_clone(&nodes[0], "at-home");
    add_clone(&nodes[1], "at-joiner");
    let [home, joiner] = nodes;
    let pair = Pair::of(home, joiner);
    let has_word = |node: &Node, word: &str| {
        std::fs::read(node.back_up()).unwrap().windows(word.len()).any(|window| window == word.as_bytes())
    };
    for (node, other, name) in [(&pair.home, &pair.joiner, "at-home"), (&pair.joiner, &pair.home, "at-joiner")] {
        node.run_in(format!("../{name}"), &format!("task create --title {name}-later")).data();
        pair.settle();
        assert!(has_word(node, name) && !has_word(other, name));
    }
    assert_eq!(pair.home.sync("shared"), serde_json::json!(["repo"]));

    add_clone(&pair.home, "at-joiner");
    pair.home.ok("project share at-home");
    pair.mend();
    assert_eq!(pair.home.run_in("../at-joiner", "task list").data()[0]["title"], "at-joiner-later");
    pair.joiner.run_in(pair.joiner.repository("other"), "project link at-home").data();
    assert_eq!(pair.joiner.run_in("../other", "note get key").data()["value"], "at-home-secret");
}

#[test]
fn a_removed_partner_can_return_and_another_node_starts_with_nothing() {
    let mut pair = with_a_note();
    pair.both().iter().for_each(|node| assert_eq!(node.ok("pair remove")["paired"], false));
    pair.home.ok("note rm x");
    assert_eq!(pair.joiner.ok("lock acquire --peer j --resource a")["provisional"], false);
    pair.relay = pair.home.adopt(&pair.joiner, "");
    pair.mend();
    assert_eq!(notes(&pair), NOTHING);

    pair.home.ok("pair remove");
    let stranger = hcc_tests::World::ready();
    let _relay = pair.home.adopt(&stranger, "");
    stranger.ok("sync wait");
    assert_eq!((stranger.count("events WHERE node <> (SELECT id FROM node)"), stranger.count("projects")), (0, 1));

    pair.both().iter().for_each(|node| drop(node.ok("pair remove")));
    let refusal = pair.joiner.run(&format!("pair join {}", pair.home.invite("").0));
    assert_has(refusal.error(1, "PAIRING_REFUSED"), "one has had another since");
}

#[test]
fn clones_whose_origins_are_spelled_differently_are_offered_the_link() {
    let pair = Pair::fresh();
    let [home, joiner] = pair.both();
    joiner.shell("git config --global url.https://example.com/team/.insteadOf work:").text();
    let urls = [
        ("case", "https://example.com/Team/Case.git"),
        ("alias", "git@work-host:team/alias"),
        ("short", "work:short"),
        ("other", "https://example.com/else/other"),
    ];
    for (name, theirs) in urls {
        for (node, url) in [(home, format!("https://example.com/team/{name}").as_str()), (joiner, theirs)] {
            node.git(&node.repository(name), &format!("remote add origin {url}"));
            node.run_in(format!("../{name}"), "init").data();
        }
    }
    let offered = |node: &Node| {
        let warnings: Vec<String> = serde_json::from_value(node.sync("warnings")).unwrap();
        std::collections::BTreeMap::from_iter(
            warnings.into_iter().map(|it| (it.split(' ').next().unwrap().to_owned(), it)),
        )
    };
    for node in [home, joiner] {
        assert_eq!(Vec::from_iter(offered(node).into_keys()), ["alias", "case", "short"]);
    }
    assert_has(joiner.run_in("../case", "up").data()["warnings"].take(), "case is not shared");
    assert_has(home.run("doctor").stdout, "case is not shared");

    let advice = offered(home).remove("case").unwrap();
    let commands = Vec::from_iter(advice.split('`').filter_map(|part| part.strip_prefix("hccctl ")));
    home.ok(commands[0]);
    pair.settle();
    joiner.run_in("../case", commands[1]).data();
    joiner.run_in("../case", "note set seen yes").data();
    pair.settle();
    assert_eq!(home.run_in("../case", "note get seen").data()["value"], "yes");
    assert_eq!(Vec::from_iter(offered(joiner).into_keys()), ["alias", "short"]);
}

//! The edit guard and edit claims.

use hcc_tests::{Process, World, eventually};
use serde_json::json;

use crate::{NOTHING, assert_has};

#[test]
fn a_denial_names_the_holder_the_reason_and_what_to_do() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource src --reason 'moving the parser'");
    let denial = world.agent("b").denial("src/new/file.rs").unwrap();
    ["a holds a lock on \"src\"", "moving the parser", "hccctl msg send --to a", "--wait"]
        .into_iter()
        .for_each(|part| assert_has(&denial, part));
    assert_eq!(world.events("guard.denied"), [json!({"resource": "src/new/file.rs", "holder": "a"})]);
    assert_eq!([world.agent("a").denial("src/a.rs"), world.agent("b").denial("src2/a.rs")], [None, None]);
}

#[test]
fn an_edit_claims_its_file_until_the_turn_ends() {
    let world = World::ready();
    let (a, b) = (world.agent("a"), world.agent("b"));
    assert_eq!([a.denial("src/a.rs"), a.denial("src/a.rs"), b.denial("src/b.rs")], [None, None, None]);
    assert_has(b.denial("src/a.rs").unwrap(), "a is editing it");
    assert_eq!(
        [world.column("lock list", "kind"), world.column("lock list", "owner")],
        [["claim", "claim"], ["a", "b"]]
    );

    a.hook("SubagentStop", json!({"agent_id": "helper"}));
    world.ok("msg send --to a --body 'one more thing'");
    assert!(a.context("Stop").is_some());
    assert!(b.denial("src/a.rs").is_some(), "neither of those ended the turn");
    assert_eq!(a.context("Stop"), None);
    assert_eq!(b.denial("src/a.rs"), None);
}

#[test]
fn releasing_a_lock_ends_the_holders_claims_under_it() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource src");
    assert_eq!(world.agent("a").denial("src/a.rs"), None);
    world.ok("lock release --peer a --resource src");
    assert_eq!(world.column("lock list", "kind"), NOTHING);
}

#[test]
fn a_claim_does_not_reach_another_worktree() {
    let world = World::ready();
    world.git(&world.repo, "worktree add -q ../tree");
    let b = world.agent("b");
    assert_eq!(world.agent("a").denial("src/a.rs"), None);
    assert!(b.hook("PreToolUse", b.edit_fields("../tree/src/a.rs"))["hookSpecificOutput"].is_null());
}

#[test]
fn holders_of_different_scopes_both_edit() {
    let world = World::ready();
    for peer in ["a", "b"] {
        world.ok(&format!("lock acquire --peer {peer} --resource src/a.rs --scope part-{peer}"));
    }
    assert_eq!(["a", "b", "c"].map(|peer| world.agent(peer).denial("src/a.rs").is_some()), [false, false, true]);
}

#[test]
fn a_subagent_is_guarded_as_its_parent() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource src");
    let denied = |name| {
        let agent = world.agent(name);
        let mut fields = agent.edit_fields("src/a.rs");
        fields["agent_id"] = "helper".into();
        !agent.hook("PreToolUse", fields).is_null()
    };
    assert_eq!([denied("a"), denied("b")], [false, true]);
}

#[test]
fn a_file_is_guarded_by_its_own_project_wherever_the_agent_works() {
    let world = World::ready();
    let other = world.repository("other");
    world.run_in(&other, "lock acquire --peer a --resource src").data();
    let agent = world.agent("b");
    assert!(agent.denial(other.join("src/a.rs")).is_some());
    let mut from_nowhere = agent.edit_fields(other.join("src/a.rs"));
    from_nowhere["cwd"] = json!(world.top);
    assert_eq!(agent.hook("PreToolUse", from_nowhere)["hookSpecificOutput"]["permissionDecision"], "deny");
}

#[test]
fn the_setting_narrows_the_guard() {
    for (mode, denials) in [("claims", [true, true]), ("locks", [true, false]), ("off", [false, false])] {
        let world = World::fresh();
        world.write(&world.home.config, format!("guard = \"{mode}\""));
        world.ok("lock acquire --peer a --resource locked.rs");
        assert_eq!(world.agent("a").denial("claimed.rs"), None);
        assert_eq!(["locked.rs", "claimed.rs"].map(|file| world.agent("b").denial(file).is_some()), denials, "{mode}");
    }
}

#[test]
fn locking_a_file_does_not_take_it_from_an_agent_that_is_editing_it() {
    let world = World::ready();
    let (a, b) = (world.started_agent("a"), world.started_agent("b"));
    assert_eq!(a.denial("src/a.rs"), None);
    assert_has(&world.ok("state --peer b --resource src")["automation"]["warnings"], "a is editing src/a.rs");
    assert_has(world.text("lock acquire --peer b --resource src"), "a is editing src/a.rs");
    assert!(b.denial("src/a.rs").is_some());
    a.context("Stop");
    assert_eq!(b.denial("src/a.rs"), None);
}

#[test]
fn a_namesake_in_another_project_is_somebody_else() {
    let world = World::ready();
    let other = world.repository("other");
    world.run_in(&other, "lock acquire --peer worker --resource src").data();
    assert!(world.agent("worker").denial(other.join("src/a.rs")).is_some());
}

#[test]
fn a_lost_list_of_roots_does_not_switch_the_guard_off_and_up_mends_it() {
    let world = World::ready();
    world.ok("lock acquire --peer a --resource src");
    std::fs::remove_file(world.home.roots()).unwrap();
    assert!(world.agent("b").denial("src/a.rs").is_some());
    world.ok("up");
    assert_eq!(world.home.read_roots().unwrap().len(), 1);
}

#[test]
fn a_waiter_is_not_warned_of_the_claim_that_ends_with_the_lock() {
    let world = World::ready();
    let editor = world.started_agent("editor");
    world.ok("lock acquire --peer editor --resource src");
    assert_eq!(editor.denial("src/a.rs"), None);
    let waiter = Process::piped(&mut world.hccctl("lock acquire --peer next --resource src --wait 1m"));
    eventually("it waits", || world.ok("lock list")[0]["waiters"][0] == "next");
    world.ok("lock release --peer editor --resource src");
    let granted = waiter.finish();
    assert!(granted.code == Some(0) && !granted.stdout.contains("is editing"), "{}", granted.stdout);
}

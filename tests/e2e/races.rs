//! 32 processes want the same thing at once.

use std::collections::BTreeSet;

use hcc_tests::{Outcome, Process, World};

use crate::assert_has;

const RACERS: usize = 32;

fn race(world: &World, line: &str) -> Vec<Outcome> {
    race_across(&[world], line)
}

/// The racers take turns at the worlds. Each waits at a closed stdin, so that all start together.
pub fn race_across(worlds: &[&World], line: &str) -> Vec<Outcome> {
    let at_the_gate = |racer: usize| {
        let script = format!("read -r _; exec hccctl {line} --peer p{racer}");
        Process::piped(worlds[racer % worlds.len()].command("sh").args(["-c", &script]))
    };
    let racers: Vec<_> = (0..RACERS).map(at_the_gate).collect();
    let running: Vec<_> = racers.into_iter().map(|racer| racer.feed(b"\n")).collect();
    running.into_iter().map(Process::finish).collect()
}

pub fn one_wins_and_the_rest_learn_who(outcomes: Vec<Outcome>, refusal: &str) -> String {
    let (mut winners, losers): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(|outcome| outcome.code == Some(0));
    assert_eq!((winners.len(), losers.len()), (1, RACERS - 1));
    let winner = winners.remove(0).data()["owner"].as_str().unwrap().to_owned();
    for error in losers.into_iter().map(|loser| loser.error(3, refusal)) {
        assert_eq!(error["owner"], winner);
        assert_has(&error["message"], &winner);
    }
    winner
}

#[test]
fn for_one_lock() {
    // With no daemon and no project, so they race for those too.
    let world = World::fresh();
    let winner = one_wins_and_the_rest_learn_who(race(&world, "--json lock acquire --resource src/a.rs"), "LOCK_HELD");
    assert_eq!(world.column("lock list", "owner"), [winner]);
    assert_eq!(world.column("project list", "name"), ["repo"]);
}

#[test]
fn for_one_task() {
    let world = World::ready();
    world.ok("task create --title one");
    let winner = one_wins_and_the_rest_learn_who(race(&world, "--json task claim 1"), "TASK_OWNED");
    assert_eq!(world.column("task list", "owner"), [winner]);
    assert_eq!(world.events("task.claimed").len(), 1);
}

#[test]
fn for_the_next_of_ten_tasks() {
    let world = World::ready();
    (1..=10).for_each(|number| drop(world.ok(&format!("task create --title t{number}"))));
    let said: Vec<_> = race(&world, "task next").into_iter().map(Outcome::text).collect();

    let owners = world.column("task list", "owner");
    assert_eq!(owners.iter().collect::<BTreeSet<_>>().len(), 10);
    for (racer, said) in said.iter().enumerate() {
        match owners.iter().position(|owner| *owner == format!("p{racer}")) {
            Some(task) => assert_has(said, &format!("task #{} (claimed, owned by p{racer})", task + 1)),
            None => {
                assert_has(said, "no task is ready");
                owners.iter().for_each(|owner| assert_has(said, &format!(" {owner} ")));
            }
        }
    }
}

#[test]
fn for_their_turn_at_a_counter() {
    let world = World::ready();
    world.write("count", "0");
    let increment = r#"sh -c 'n=$(cat count); echo $((n + 1)) >count' sh"#;
    // The trailing `--peer` goes to the command, so all act as the one peer.
    race(&world, &format!("lock run --peer same --resource count --wait 5m -- {increment}"))
        .into_iter()
        .for_each(|racer| drop(racer.text()));
    assert_eq!(std::fs::read_to_string(world.repo.join("count")).unwrap(), format!("{RACERS}\n"));
}

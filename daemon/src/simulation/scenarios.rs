//! Single faults, played step by step.

use std::time::Duration;

use hcc_proto::Code;
use tokio::time::sleep;

use crate::simulation::{
    agent::Agent,
    network::Conditions,
    simulate,
    world::{HOME, JOINER, World},
};

/// Takes `x` strictly on the home, and checks that the joiner does not show its own lock on it as firm too.
async fn assert_the_home_alone_holds_x(world: &World) {
    let (home, joiner) = (world.machines[HOME].node().await, world.machines[JOINER].node().await);
    assert!(!home.acquire(world.caller("rival"), "x", 10, true).await.unwrap().provisional);
    let on_joiner = joiner.locks(world.caller("holder")).await.unwrap();
    assert!(matches!(&on_joiner[..], [lock] if lock.provisional), "{on_joiner:?}");
    world.network.change(|now| *now = Conditions::default());
}

#[test]
fn a_lock_whose_ttl_was_raised_unheard_is_provisional_after_a_failed_write() {
    simulate(0, async |world| {
        let mut holder = Agent::join(world, JOINER, "holder").await;
        holder.call(async |node, caller| node.acquire(caller, "x", 10, true).await).await.unwrap();
        world.network.change(|now| now.is_silent = [true, true]);
        holder.call(async |node, caller| node.renew(caller, "x", 3600).await).await.unwrap();
        world.machines[JOINER].disk.fail_next_commits(1);
        holder.create_task("a write that fails once".into()).await;
        sleep(Duration::from_secs(140)).await;
        assert_the_home_alone_holds_x(world).await;
    });
}

#[test]
fn a_confirmation_does_not_cover_a_ttl_that_was_raised_while_it_was_on_its_way() {
    simulate(0, async |world| {
        let mut holder = Agent::join(world, JOINER, "holder").await;
        // The home's messages are held up, so the joiner grants provisionally, and the home's confirmation waits.
        world.network.change(|now| now.is_silent[HOME] = true);
        let granted = holder.call(async |node, caller| node.acquire(caller, "x", 10, false).await).await.unwrap();
        assert!(granted.provisional);
        sleep(Duration::from_secs(1)).await;
        world.network.change(|now| now.is_silent = [true, true]);
        holder.call(async |node, caller| node.renew(caller, "x", 3600).await).await.unwrap();
        world.network.change(|now| now.is_silent[HOME] = false);
        sleep(Duration::from_secs(140)).await;
        assert_the_home_alone_holds_x(world).await;
    });
}

#[test]
fn a_clock_that_goes_back_during_a_cut_does_not_keep_a_lock_firm_for_longer() {
    simulate(0, async |world| {
        let mut holder = Agent::join(world, JOINER, "holder").await;
        holder.call(async |node, caller| node.acquire(caller, "x", 900, true).await).await.unwrap();
        world.network.change(|now| now.is_silent = [true, true]);
        sleep(Duration::from_secs(800)).await;
        world.machines[JOINER].set_clock_error(-250_000);
        holder.create_task("a write, so that the jump is noticed".into()).await;
        world.machines[JOINER].crash();
        world.machines[JOINER].restart();
        sleep(Duration::from_secs(230)).await;
        assert_the_home_alone_holds_x(world).await;
    });
}

#[test]
fn a_jump_forward_of_the_homes_clock_does_not_end_a_lock_that_the_joiner_shows_as_firm() {
    for cut_noticed_after_sec in [0, 30] {
        simulate(0, async |world| {
            let mut holder = Agent::join(world, JOINER, "holder").await;
            holder.call(async |node, caller| node.acquire(caller, "x", 200, true).await).await.unwrap();
            world.network.change(|now| now.is_silent = [true, true]);
            sleep(Duration::from_secs(cut_noticed_after_sec)).await;
            world.machines[HOME].set_clock_error(280_000);
            Agent::join(world, HOME, "rival").await;
            sleep(Duration::from_secs(160)).await;
            let home = world.machines[HOME].node().await;
            assert_eq!(home.acquire(world.caller("rival"), "x", 10, true).await.unwrap_err().code, Code::LockHeld);
            sleep(Duration::from_secs(170)).await;
            assert_the_home_alone_holds_x(world).await;
        });
    }
}

#[test]
fn a_peer_that_keeps_calling_keeps_its_lock_while_a_paired_nodes_disk_is_full() {
    simulate(0, async |world| {
        let home = world.machines[HOME].node().await;
        home.acquire(world.caller("script"), "x", 30, true).await.unwrap();
        world.machines[HOME].disk.fail_next_commits(u32::MAX);
        for _ in 0..10 {
            let refused = home.renew(world.caller("script"), "x", 30).await.unwrap_err();
            assert_eq!(refused.code, Code::StorageFailed);
            sleep(Duration::from_secs(10)).await;
        }
        world.machines[HOME].disk.fail_next_commits(0);
        assert_eq!(home.acquire(world.caller("rival"), "x", 30, true).await.unwrap_err().code, Code::LockHeld);
    });
}

#[test]
fn a_write_that_hangs_for_minutes_costs_nobody_a_lock() {
    simulate(0, async |world| {
        let home = world.machines[HOME].node().await;
        home.acquire(world.caller("script"), "x", 60, true).await.unwrap();
        world.machines[HOME].stall(200_000).await;
        assert_eq!(home.acquire(world.caller("rival"), "x", 60, true).await.unwrap_err().code, Code::LockHeld);
        // Its owner does not use the grace to call again.
        sleep(Duration::from_secs(125)).await;
        home.acquire(world.caller("rival"), "x", 60, true).await.unwrap();
    });
}

#[test]
fn a_forced_next_task_claims_one_task_when_the_grant_comes_before_the_answer() {
    simulate(0, async |world| {
        let mut agent = Agent::join(world, JOINER, "worker").await;
        agent.create_task("first".into()).await;
        agent.create_task("second".into()).await;
        world.sync().await;
        world.network.change(|now| now.loses_answers = true);
        let next = agent.call(async |node, caller| node.next_task(caller, true).await).await.unwrap();
        assert!(matches!(&next.tasks[..], [task] if task.title == "first" && !task.provisional), "{next:?}");

        world.network.change(|now| *now = Conditions { resets: 1, ..Conditions::default() });
        let mut other = Agent::join(world, HOME, "other").await;
        world.sync().await;
        let left = other.call(async |node, caller| node.next_task(caller, false).await).await.unwrap();
        assert!(matches!(&left.tasks[..], [task] if task.title == "second"), "{left:?}");
    });
}

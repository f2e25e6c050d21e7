//! Chooses and causes the faults of a pair's history. They come in bursts, because the hard cases need several at once.

use std::time::Duration;

use hcc_checker::{Entry, NodeIndex};
use tokio::time::sleep;

use crate::{
    domain::silence::CUT_ALLOWANCE_MS,
    simulation::{
        agent::SHORT_TTL_SEC,
        network::Conditions,
        world::{HOME, JOINER, World},
    },
};

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// For each node, whether what it sends is held up.
    LinkSilent([bool; 2]),
    LinkDelayed {
        ms: u64,
    },
    LinkReset,
    AnswersLost,
    CommitsFail {
        node: NodeIndex,
        count: u32,
    },
    Crash(NodeIndex),
    ClockJump {
        node: NodeIndex,
        seconds: i64,
    },
}

impl Fault {
    /// Returns the faults of one burst, in the order in which they begin.
    fn burst(random: &mut fastrand::Rng) -> Vec<Self> {
        let node = random.usize(HOME..=JOINER);
        let commits_fail = |node, random: &mut fastrand::Rng| {
            let count = if random.u8(..4) == 0 { random.u32(2..30) } else { 1 };
            Self::CommitsFail { node, count }
        };
        // Each fault comes with its chance, in percent.
        let chances = [
            (50, Self::LinkSilent([true, true])),
            (15, Self::LinkSilent([node == HOME, node == JOINER])),
            (20, Self::LinkDelayed { ms: random.u64(20..1500) }),
            (15, Self::LinkReset),
            (15, Self::AnswersLost),
            (30, commits_fail(HOME, random)),
            (40, commits_fail(JOINER, random)),
            (15, Self::Crash(HOME)),
            (15, Self::Crash(JOINER)),
            (15, Self::ClockJump { node: random.usize(HOME..=JOINER), seconds: random.i64(-600..=600) }),
        ];
        let mut faults = Vec::from_iter(chances.into_iter().filter(|(chance, _)| random.u8(..100) < *chance));
        random.shuffle(&mut faults);
        faults.into_iter().map(|(_, fault)| fault).collect()
    }

    fn begin(self, world: &World) {
        match self {
            Self::LinkSilent(is_silent) => world.network.change(|now| now.is_silent = is_silent),
            Self::LinkDelayed { ms } => world.network.change(|now| now.delay = Duration::from_millis(ms)),
            Self::LinkReset => world.network.change(|now| now.resets += 1),
            Self::AnswersLost => world.network.change(|now| now.loses_answers = true),
            Self::CommitsFail { node, count } => world.machines[node].disk.fail_next_commits(count),
            Self::Crash(node) => world.machines[node].crash(),
            Self::ClockJump { node, seconds } => world.machines[node].set_clock_error(seconds * 1000),
        }
    }
}

/// Causes the history's faults, mends them, and then tells the agents to finish.
pub async fn cause(world: &World) {
    let mut random = world.random();
    for _ in 0..random.u8(1..=2) {
        sleep(Duration::from_millis(random.u64(5_000..20_000))).await;
        for fault in Fault::burst(&mut random) {
            world.recorder.add(Entry::Fault(format!("{fault:?}")));
            fault.begin(world);
            sleep(Duration::from_millis(random.u64(..5_000))).await;
        }
        sleep(long_or_short(&mut random)).await;
        mend(world);
    }
    world.is_ending.set(true);
}

/// Returns how long a burst lasts. A long one outlasts a short lease, with the allowance that it gets across a cut.
pub fn long_or_short(random: &mut fastrand::Rng) -> Duration {
    let outlasts_sec = SHORT_TTL_SEC as u64 + CUT_ALLOWANCE_MS as u64 / 1000;
    Duration::from_secs(if random.bool() { random.u64(outlasts_sec..outlasts_sec + 60) } else { random.u64(..15) })
}

fn mend(world: &World) {
    world.recorder.add(Entry::Fault("mended".into()));
    world.network.change(|now| {
        // A real link never loses an answer and goes on, so this one must not go on either.
        *now = Conditions { resets: now.resets + u32::from(now.loses_answers), ..Conditions::default() }
    });
    world.machines.iter().for_each(|machine| machine.mend());
}

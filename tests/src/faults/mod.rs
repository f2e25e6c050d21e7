//! Two real daemons and simulated agents, under faults that a seed chooses. The timing is the machine's own, so a
//! seed repeats the faults and not the exact history.

mod agent;
mod nemesis;

use std::{collections::BTreeSet, sync::atomic::Ordering::SeqCst, thread, time::Duration};

use hcc_checker::{Entry, History, Recorder};

use self::{
    agent::{Agent, Orders},
    nemesis::Nemesis,
};
use crate::{Pair, Process, World};

const AGENTS: usize = 6;

/// Ends the agents, also when the run fails.
struct Ending<'a>(&'a Orders);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.ends.store(true, SeqCst);
    }
}

pub fn run(seed: u64, faults: usize) -> History {
    let Pair { mut home, mut joiner, relay } = Pair::fresh();
    let daemons = [&mut home, &mut joiner].map(|node| {
        node.set_clock("+0");
        node.restart();
        node.daemon.take()
    });
    let (worlds, recorder, orders) = ([&home.world, &joiner.world], &Recorder::default(), &Orders::default());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut nemesis = Nemesis { worlds, daemons, relay: &relay, recorder, orders, random: random.fork() };
    thread::scope(|scope| {
        for number in 0..AGENTS {
            let (node, mut random) = (number % 2, random.fork());
            scope.spawn(move || {
                for life in (0..).take_while(|_| !orders.ends.load(SeqCst)) {
                    let (world, name, random) = (worlds[node], format!("a{number}-{life}"), &mut random);
                    let (connection, process) = (world.connect(), Process::start(world.command("sleep").arg("1d")));
                    world.block_on(Agent { world, node, name, random, recorder, orders, connection, process }.live());
                }
            });
        }
        scope.spawn(|| note_syncs(worlds[1], recorder, orders));
        let _ending = Ending(orders);
        nemesis.cause(faults);
    });
    // The second round carries what the first caused, such as the freeing of the dead agents' locks.
    (0..2).for_each(|_| nemesis.sync());
    let verdict = joiner.ok("sync verify");
    let digests = ["partner_digest", "digest"].map(|field| verdict[field].to_string());
    History { entries: recorder.take(), rows: worlds.map(rows), digests }
}

/// So that the checker knows of little that a restore may have discarded.
fn note_syncs(joiner: &World, recorder: &Recorder, orders: &Orders) {
    while !orders.ends.load(SeqCst) {
        let asked = recorder.now();
        if Process::piped(joiner.hccctl("sync wait --timeout 1").env("HCC_NO_AUTOSTART", "1")).finish().code == Some(0)
        {
            recorder.add(Entry::Synced { asked });
        }
        thread::sleep(Duration::from_millis(30));
    }
}

fn rows(world: &World) -> BTreeSet<String> {
    let db = world.database();
    let sql = "SELECT key FROM notes UNION SELECT body FROM messages WHERE kind = 'note'
         UNION SELECT value FROM task_fields WHERE field = 'title'";
    db.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

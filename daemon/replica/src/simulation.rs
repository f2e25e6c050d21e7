//! Plays seeded histories on two real databases, heals the link, and checks what is left.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
};

use fastrand::Rng;
use rusqlite::Connection;

use crate::{
    Error, Replica, Retention, Rule, Settings,
    ledger::{Entry, Owner, select_entries},
    prune,
    stamp::Stamp,
    table::Tables,
    tests::{Link, Node},
    tick,
};

thread_local! {
    /// The rule that this thread's simulation runs without.
    pub static SWITCHED_OFF: Cell<Option<Rule>> = const { Cell::new(None) };
}

const SCHEMA: &str = "
    CREATE TABLE plain (k INTEGER PRIMARY KEY, v);
    CREATE TABLE child (k INTEGER PRIMARY KEY, v, parent REFERENCES plain, tag UNIQUE);
    CREATE TABLE late (k INTEGER PRIMARY KEY, v);";
const MAX_DRIFT_MS: i64 = 100;
const FAR_AHEAD_MS: i64 = 1000;
const HEALED_AT_MS: i64 = 10_000;

type Key = (String, String);

struct Write {
    key: Key,
    /// `None` is a delete.
    row: Option<Vec<u8>>,
    /// The versions that this one must keep from coming back.
    replaced: BTreeSet<Stamp>,
}

/// One seeded run: two nodes, their link and backups, and a record of every write.
struct History {
    random: Rng,
    settings: Settings,
    nodes: [Node; 2],
    backups: [Vec<Connection>; 2],
    skews_ms: [i64; 2],
    link: Option<Link>,
    /// Every write so far. Rows of one registration may share a stamp, so the row's key is part of the map's key.
    writes: BTreeMap<(Stamp, Key), Write>,
    /// Whether a wipe, a restore or a restamp happened, any of which may lose writes.
    lost_state: bool,
}

fn fresh_node(random: &mut Rng) -> Node {
    Node::new(SCHEMA, &["plain", "child"], random.u64(..))
}

fn copy(db: &Connection) -> Connection {
    let mut copy = Connection::open_in_memory().unwrap();
    rusqlite::backup::Backup::new(db, &mut copy).unwrap().step(-1).unwrap();
    copy
}

fn entries(node: &Node) -> BTreeMap<Key, Entry> {
    let names = ["", "plain", "child", "late"];
    let all = Entry::all(&node.db, select_entries!(""), []).unwrap();
    all.into_iter().map(|entry| ((names[entry.table as usize].into(), entry.key.clone()), entry)).collect()
}

fn live_rows(node: &Node) -> BTreeMap<Key, Stamp> {
    entries(node).into_iter().filter(|(_, entry)| !entry.deleted).map(|(key, entry)| (key, entry.stamp)).collect()
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        Self {
            // A limit of one byte puts each entry in its own batch, so that rounds can be cut anywhere.
            settings: Settings { batch_bytes: random.choice([1, 1, 80, 10_000]).unwrap(), max_drift_ms: MAX_DRIFT_MS },
            nodes: [fresh_node(&mut random), fresh_node(&mut random)],
            backups: Default::default(),
            skews_ms: [0, random.choice([0, 0, 5, 40]).unwrap()],
            link: None,
            writes: BTreeMap::new(),
            lost_state: false,
            random,
        }
    }

    /// Runs `act` and records the entries that it made.
    fn record(&mut self, side: usize, act: impl FnOnce(&mut Node)) {
        let node = &mut self.nodes[side];
        let (before, seen) = (entries(node), Owner::Seen.load(&node.db).unwrap());
        act(node);
        let mut tables = None;
        for (key, entry) in
            entries(node).into_iter().filter(|(key, entry)| before.get(key).is_none_or(|old| old.stamp != entry.stamp))
        {
            // A row from a round that never finished is outside the promise: see "Limits" in the README.
            let old = before.get(&key).map(|old| old.stamp).filter(|old| seen.covers(*old) && *old < entry.stamp);
            let earlier = old
                .iter()
                .filter_map(|old| self.writes.get(&(*old, key.clone())))
                .flat_map(|write| write.replaced.clone());
            let replaced = earlier.chain(old).collect();
            let tables = tables.get_or_insert_with(|| Tables::load(&node.db).unwrap());
            let row = entry.row(&node.db, tables.by_id(entry.table).unwrap().1).unwrap();
            self.writes.insert((entry.stamp, key.clone()), Write { key, row, replaced });
        }
    }

    /// Writes or deletes a random row. A write that a constraint refuses is skipped.
    fn write(&mut self, side: usize, now_ms: i64, deletes: bool) {
        let table = self.random.choice(["plain", "plain", "plain", "child", "late"]).unwrap();
        let (key, value) = (self.random.i64(0..3), self.random.i64(..));
        let (parent, tag) = (self.random.i64(0..3), self.random.i64(0..4));
        self.record(side, |node| {
            tick(&node.db, now_ms).unwrap();
            let run = |sql: &str, values: &[i64]| {
                node.db.prepare_cached(sql).unwrap().execute(rusqlite::params_from_iter(values))
            };
            let _ = match table {
                _ if deletes => run(&format!("DELETE FROM {table} WHERE k = ?"), &[key]),
                "child" => run(
                    "INSERT INTO child VALUES (?1, ?2, ?3, ?4)
                     ON CONFLICT (k) DO UPDATE SET v = ?2, parent = ?3, tag = ?4",
                    &[key, value, parent, tag],
                ),
                _ => {
                    run(&format!("INSERT INTO {table} VALUES (?1, ?2) ON CONFLICT DO UPDATE SET v = ?2"), &[key, value])
                }
            };
        });
    }

    /// Registers the third table on one side. Each side does so at its own time.
    fn register_late_table(&mut self, side: usize) {
        if Tables::load(&self.nodes[side].db).unwrap().all.len() < 3 {
            self.link = None;
            self.record(side, |node| node.replica.register_dated(&node.db, "late", None, "v % 1000").unwrap());
        }
    }

    fn restart(&mut self, side: usize) {
        self.link = None;
        let (fate, backups) = (self.random.f64(), &self.backups[side]);
        if fate < 0.15 {
            (self.nodes[side], self.lost_state) = (fresh_node(&mut self.random), true);
        } else if fate < 0.75 && !backups.is_empty() {
            (self.nodes[side].db, self.lost_state) = (copy(&backups[self.random.usize(..backups.len())]), true);
        }
        self.nodes[side].replica = Replica::start(&self.nodes[side].db, self.random.u64(..)).unwrap();
    }

    fn connect(&mut self, side: usize) {
        match Link::connect(&self.nodes, self.settings) {
            Ok(link) => self.link = Some(link),
            Err(Error::Mismatch(_)) => self.register_late_table(side),
            Err(error) => panic!("{error}"),
        }
    }

    fn step(&mut self, time_ms: i64) {
        let (side, roll) = (self.random.usize(..2), self.random.f64());
        let now_ms = time_ms + self.skews_ms[side];
        match roll {
            ..0.12 => self.write(side, now_ms, false),
            ..0.21 => self.write(side, now_ms, true),
            ..0.29 => drop(
                prune(
                    &self.nodes[side].db,
                    Retention { after_delivery_ms: 0, hard_cap_ms: None },
                    now_ms,
                    crate::Part::ALL,
                )
                .unwrap(),
            ),
            ..0.32 => self.backups[side].push(copy(&self.nodes[side].db)),
            ..0.35 => self.link = None,
            ..0.375 => self.restart(side),
            ..0.379 => self.register_late_table(side),
            ..0.381 if side == 1 => self.skews_ms[1] = FAR_AHEAD_MS,
            ..0.4 if self.skews_ms[side] == FAR_AHEAD_MS => {
                (self.skews_ms[side], self.link) = (0, None);
                self.record(side, |node| drop(node.replica.restamp(&node.db, time_ms, MAX_DRIFT_MS, true).unwrap()));
                self.lost_state = true;
            }
            ..0.5 if self.link.is_none() => self.connect(side),
            _ => {
                let Some(link) = &mut self.link else { return };
                for _ in 0..self.random.usize(1..6) {
                    match self.random.usize(..20) {
                        0 => link.retry_if_refusing(&self.nodes, side),
                        1..8 => drop(link.send(&self.nodes, side).unwrap()),
                        _ => drop(link.deliver(&self.nodes, side, now_ms).unwrap()),
                    }
                }
            }
        }
    }

    fn play(mut self) -> Result<Reached, &'static str> {
        // The nodes start as a pair, because one that never had a partner, such as a wiped one, prunes by age alone.
        Link::connect(&self.nodes, self.settings).unwrap();
        for time_ms in 1..self.random.choice([60, 200, 400]).unwrap() {
            self.step(time_ms);
        }
        (0..2).for_each(|side| {
            if self.link.is_none() {
                self.register_late_table(side)
            }
        });

        let seen = self.nodes.each_ref().map(|node| Owner::Seen.load(&node.db).unwrap());
        let in_ledgers: BTreeSet<_> =
            self.nodes.iter().flat_map(entries).map(|(key, entry)| (entry.stamp, key)).collect();
        let survives = |name: &&(Stamp, Key)| in_ledgers.contains(*name) || seen.iter().any(|seen| seen.covers(name.0));
        let survivors: Vec<_> = self.writes.keys().filter(survives).collect();
        let held: BTreeSet<_> = self.nodes.iter().flat_map(live_rows).collect();

        let mut link = self.link.take().unwrap_or_else(|| Link::connect(&self.nodes, self.settings).unwrap());
        for _ in 0..2 {
            link.settle(&self.nodes, HEALED_AT_MS).unwrap();
            (0..2).for_each(|side| link.retry_if_refusing(&self.nodes, side));
        }
        let rows = live_rows(&self.nodes[0]);
        if rows != live_rows(&self.nodes[1]) {
            return Err("diverged");
        }
        self.nodes.iter().try_for_each(|node| self.check_tables(node))?;
        let mut newest = BTreeMap::new();
        for name in survivors {
            let write = &self.writes[name];
            if rows.get(&write.key).is_some_and(|stamp| write.replaced.contains(stamp)) {
                return Err("resurrected");
            }
            newest.insert(&write.key, (name.0, write.row.is_none()));
        }
        for (key, (stamp, deleted)) in newest {
            if held.contains(&(key.clone(), stamp)) && rows.get(key) != Some(&stamp) {
                return Err("lost");
            }
            if !self.lost_state && deleted && rows.contains_key(key) {
                return Err("resurrected");
            }
        }
        let count = |rows: &str| self.nodes[0].one::<i64>(&format!("SELECT count(*) > 0 FROM {rows}")) as u32;
        Ok([
            count("replica_ledger WHERE refusal IS NOT NULL"),
            count("replica_conflicts WHERE dropped"),
            count("replica_conflicts WHERE NOT dropped"),
        ])
    }

    /// Checks that each entry's row is what was written under its stamp, and that every row has an entry.
    fn check_tables(&self, node: &Node) -> Result<(), &'static str> {
        let (tables, entries) = (Tables::load(&node.db).unwrap(), entries(node));
        for (key, entry) in entries.iter().filter(|(_, entry)| !entry.deleted) {
            let written = self.writes.get(&(entry.stamp, key.clone())).map(|write| &write.row);
            if entry.row(&node.db, tables.by_id(entry.table).unwrap().1).ok().as_ref() != written {
                return Err("corrupted");
            }
        }
        for table in &tables.all {
            let mut query = node.db.prepare(&format!("SELECT {} FROM {} r", table.key_sql("r"), table.name)).unwrap();
            let mut keys = query.query_map([], |row| row.get::<_, String>(0)).unwrap().flatten();
            let is_known = |key: String| {
                entries.get(&(table.name.clone(), key)).is_some_and(|entry| !entry.deleted || entry.refusal.is_some())
            };
            if !keys.all(is_known) {
                return Err("left behind");
            }
        }
        Ok(())
    }
}

/// Whether a history ended with a dead letter, a row dropped by a repair, and a lost concurrent write.
type Reached = [u32; 3];

#[test]
fn histories_converge_lose_nothing_and_bring_nothing_back() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |number: String| number.parse().unwrap());
    let (first, count, mut reached) = (setting("FIRST_SEED", 0), setting("HISTORIES", 400), Reached::default());
    for seed in first..first + count {
        let marks = History::new(seed).play().unwrap_or_else(|fault| panic!("{fault} with FIRST_SEED={seed}"));
        reached = std::array::from_fn(|mark| reached[mark] + marks[mark]);
    }
    println!("{count} histories; with dead letters, repair drops, conflicts: {reached:?}");
    assert!(count < 400 || reached.iter().all(|histories| *histories > 0), "{reached:?}");
}

#[test]
fn histories_in_which_a_row_comes_back_between_two_restores_converge() {
    for seed in [9822, 27869, 35188] {
        assert_eq!(History::new(seed).play().err(), None, "seed {seed}");
    }
}

#[test]
fn each_rule_is_needed() {
    for rule in [Rule::FreshWriter, Rule::LateVector, Rule::HoldTombstones, Rule::RepairRound, Rule::InheritPruned] {
        SWITCHED_OFF.set(Some(rule));
        let fault = (0..20_000).find_map(|seed| Some((seed, History::new(seed).play().err()?)));
        println!("without {rule:?}: {fault:?}");
        let (seed, _) = fault.unwrap_or_else(|| panic!("nothing depends on {rule:?}"));
        SWITCHED_OFF.set(None);
        assert!(History::new(seed).play().is_ok(), "seed {seed} fails with {rule:?} too");
    }
}

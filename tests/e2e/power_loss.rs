//! The power goes, and takes with it whatever was not synced. `POWER_CUTS` makes the first test longer.

use std::{
    collections::BTreeSet,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use hcc_tests::{Process, World, eventually, power_cut::Disk};

use crate::{NOTHING, assert_has};

/// What the daemon has acknowledged, by the list that must show it.
#[derive(Default)]
struct Acknowledged {
    rows: [BTreeSet<String>; 4],
    removed_notes: BTreeSet<String>,
}

const LISTS: [(&str, &str); 4] = [
    ("msg inbox --peer reader --limit 1000000", "body"),
    ("task list --limit 1000000", "title"),
    ("lock list", "resource"),
    ("note list --limit 1000000", "key"),
];

/// Writes until the daemon is gone.
fn write(world: &World, name: &str, acknowledged: &Mutex<Acknowledged>) {
    let succeeds = |line: String| {
        let outcome = Process::piped(world.hccctl(&line).env("HCC_NO_AUTOSTART", "1")).finish();
        assert!(matches!(outcome.code, Some(0 | 4)), "{outcome:?}");
        outcome.code == Some(0)
    };
    for serial in 0.. {
        let (row, list) = (format!("{name}-{serial}"), serial % LISTS.len());
        let is_done = succeeds(match list {
            0 => format!("msg send --from {name} --to reader --body {row}"),
            1 => format!("task create --title {row} --body {}", "several-pages".repeat(1000)),
            2 => format!("lock acquire --peer {name} --ttl 86400 {row}"),
            _ => format!("note set {row} value"),
        });
        let is_removed = serial % (2 * LISTS.len()) == 3;
        if !is_done || (is_removed && !succeeds(format!("note rm {row}"))) {
            return;
        }
        let acknowledged = &mut *acknowledged.lock().unwrap();
        if is_removed { &mut acknowledged.removed_notes } else { &mut acknowledged.rows[list] }.insert(row);
    }
}

#[test]
fn every_acknowledged_write_is_there_afterwards_and_the_record_of_changes_opens() {
    let cuts = hcc_tests::setting("POWER_CUTS", 6);
    let (world, acknowledged) = (&World::fresh(), &Mutex::<Acknowledged>::default());
    let (disk, mut random) = (Disk::under(world), fastrand::Rng::with_seed(1));
    let mut daemon = Some(world.daemon(&disk.variables()));
    world.ok("join --peer reader");
    let count = || acknowledged.lock().unwrap().rows.iter().map(BTreeSet::len).sum::<usize>();

    for cut in 0..cuts {
        let (mut editor, has_power) = (world.working_agent("editor", "."), &AtomicBool::new(true));
        editor.variables.push(("HCC_NO_AUTOSTART", "1".into()));
        editor.write(&format!("src/cut{cut}.rs"), &format!("before cut {cut}\n")).ran();
        let newest = &world.column("change list --limit 1", "id")[0];
        assert_has(world.text(&format!("change show {newest}")), &format!("+before cut {cut}"));
        let enough = count() + random.usize(10..60);
        thread::scope(|scope| {
            // The daemon dies also if the wait fails, so that the other threads end.
            let daemon = daemon.take();
            (0..3)
                .for_each(|writer| drop(scope.spawn(move || write(world, &format!("w{writer}c{cut}"), acknowledged))));
            scope.spawn(move || {
                for serial in (0..10_000).take_while(|_| has_power.load(SeqCst)) {
                    let noise = String::from_iter((0..20_000).map(|_| fastrand::alphanumeric()));
                    editor.write(&format!("src/f{}.txt", serial % 5), &noise);
                }
            });
            eventually("writes are acknowledged", || count() >= enough);
            drop(daemon);
            has_power.store(false, SeqCst);
        });
        disk.cut_power((cut % 2 == 1).then_some(&mut random));

        world.shell("hccd check").text();
        // Closing the record itself would write to it behind the disk's back.
        world.shell("rm -rf ../copy; cp -r $HCC_HOME/changes ../copy").text();
        let record = rusqlite::Connection::open(world.top.join("copy/changes.db")).unwrap();
        assert_eq!(record.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok(String::from("ok")));
        drop(record);
        daemon = Some(world.daemon(&disk.variables()));
        let Acknowledged { rows, removed_notes } = &*acknowledged.lock().unwrap();
        let found = LISTS.map(|(line, field)| BTreeSet::from_iter(world.column(line, field)));
        for (rows, found) in rows.iter().zip(&found) {
            assert_eq!(Vec::from_iter(rows.difference(found)), NOTHING, "lost in cut {cut}");
        }
        assert_eq!(Vec::from_iter(removed_notes.intersection(&found[3])), NOTHING, "back after cut {cut}");
    }
}

#[test]
fn the_files_beside_the_database_are_there_too() {
    let world = World::fresh();
    let disk = Disk::under(&world);
    let mut daemon = Some(world.daemon(&disk.variables()));
    let mut cut = || {
        daemon = None;
        disk.cut_power(None);
        let roots = world.home.read_roots().unwrap();
        daemon = Some(world.daemon(&disk.variables()));
        roots
    };
    let token = world.read(world.home.token());
    cut();
    assert_eq!(world.read(world.home.token()), token);

    // A hook in a folder that is not in this list neither asks the daemon nor starts it.
    world.ok("init");
    assert_eq!(cut(), [world.repo.clone()].into());

    let backup = world.ok("backup")["path"].as_str().unwrap().to_owned();
    cut();
    world.shell(&format!("hccd check {backup}")).text();
}

#[test]
fn what_an_undo_has_overwritten_can_be_restored_even_if_the_undo_never_returned() {
    let world = World::fresh();
    let (disk, folder) = (Disk::under(&world), world.repo.join("src"));
    let daemon = world.daemon(&[&disk.variables()[..], &[("DIE_AT_SYNC_OF", folder.as_os_str())]].concat());
    world.ok("init");
    world.working_agent("a", ".").write("src/a.rs", "the only copy\n").ran();
    let undo = Process::piped(world.hccctl("change undo 1").env("HCC_NO_AUTOSTART", "1")).finish();
    assert_eq!((undo.code, world.read("src/a.rs").as_str()), (Some(4), "original\n"));

    drop(daemon);
    disk.cut_power(None);
    world.ok("change restore 1");
    assert_eq!(world.read("src/a.rs"), "the only copy\n");
}

#[test]
fn what_was_forgotten_stays_forgotten() {
    let world = World::fresh();
    let disk = Disk::under(&world);
    let daemon = world.daemon(&disk.variables());
    world.ok("init");
    let agent = world.working_agent("a", ".");
    agent.write("secret.txt", "password\n").ran();
    // The undo syncs the record, with the secret in it.
    world.ok("change undo 1");
    world.ok("change forget secret.txt");

    drop(daemon);
    disk.cut_power(None);
    assert_eq!(world.column("change list", "path"), NOTHING);
}

#[test]
fn a_restore_is_there_afterwards_with_the_database_that_it_replaced() {
    let world = World::fresh();
    let disk = Disk::under(&world);
    let daemon = world.daemon(&disk.variables());
    world.ok("note set early x");
    world.ok("backup ../backup.db");
    world.ok("note set late x");
    drop(daemon);
    Process::piped(world.command("hccd").args(["restore", "../backup.db"]).envs(disk.variables())).finish().text();

    disk.cut_power(None);
    assert_eq!(world.column("note list", "key"), ["early"]);
    world.shell("hccctl down; hccd restore $HCC_HOME/backups/replaced-*.db").text();
    assert_eq!(world.column("note list", "key"), ["early", "late"]);
}

#[test]
fn the_imitation_drops_what_was_not_synced() {
    let world = World::fresh();
    let disk = Disk::under(&world);
    let script = "mkdir $HCC_HOME; cd $HCC_HOME; echo old >kept; echo lost >empty; sync .. . kept
                  echo new >>kept; echo lost >unlisted; sync unlisted";
    Process::piped(world.command("sh").args(["-ec", script]).envs(disk.variables())).finish().text();
    disk.cut_power(None);
    assert_eq!(world.shell("cd $HCC_HOME; ls; cat *").text(), "empty\nkept\nold\n");
}

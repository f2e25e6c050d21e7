//! Tests of the cases that the README promises.

use rusqlite::{Connection, backup::Backup, types::Value};

use super::{Link, Node};
use crate::*;

const DAY: i64 = 86_400_000;
const WEEK: Retention = Retention { after_delivery_ms: 7 * DAY, hard_cap_ms: None };
const SMALL_BATCHES: Settings = Settings { batch_bytes: 100, max_drift_ms: 300_000 };
const NOTES: &str = "CREATE TABLE notes (k TEXT PRIMARY KEY, v)";

fn pair(schema: &str, tables: &[&str]) -> [Node; 2] {
    [1, 2].map(|seed| Node::new(schema, tables, seed))
}

fn sync(nodes: &[Node; 2], now_ms: i64) -> Link {
    let mut link = Link::connect(nodes, SMALL_BATCHES).unwrap();
    link.settle(nodes, now_ms).unwrap();
    link
}

impl Node {
    fn run(&self, now_ms: i64, sql: &str) {
        tick(&self.db, now_ms).unwrap();
        self.db.execute_batch(sql).unwrap();
    }

    fn notes(&self) -> String {
        self.one("SELECT coalesce(group_concat(k || '=' || v, ' ' ORDER BY k), '') FROM notes")
    }

    fn prune(&self, retention: Retention, now_ms: i64) -> u64 {
        prune(&self.db, retention, now_ms, Part::ALL).unwrap().due
    }

    /// Makes a backup and starts it as a node.
    fn copy(&self, seed: u64) -> Self {
        let mut db = Connection::open_in_memory().unwrap();
        Backup::new(&self.db, &mut db).unwrap().step(-1).unwrap();
        Self { replica: Replica::start(&db, seed).unwrap(), db }
    }
}

#[track_caller]
fn assert_both(nodes: &[Node; 2], notes: &str) {
    assert_eq!(nodes.each_ref().map(Node::notes), [notes; 2]);
    assert_eq!(digests(&nodes[0].db).unwrap(), digests(&nodes[1].db).unwrap());
}

fn with_one_note() -> [Node; 2] {
    let nodes = pair(NOTES, &["notes"]);
    nodes[0].run(1, "INSERT INTO notes VALUES ('x', 1)");
    sync(&nodes, 1);
    nodes
}

#[test]
fn a_delete_outlasts_an_outage_longer_than_the_retention() {
    let nodes = with_one_note();
    nodes[1].run(2, "UPDATE notes SET v = 2");
    nodes[0].run(3, "DELETE FROM notes");
    assert_eq!([nodes[0].prune(WEEK, 4), nodes[0].prune(WEEK, 8 * DAY)], [0, 0]);
    assert_eq!(status(&nodes[0].db).unwrap().backlog, 1);
    sync(&nodes, 8 * DAY);
    assert_both(&nodes, "");
    assert_eq!(conflicts(&nodes[0].db, 0, 9).unwrap()[0].lost.as_ref().unwrap()["v"], Value::Integer(2));
    assert_eq!([15 * DAY - 1, 15 * DAY].map(|now_ms| nodes[0].prune(WEEK, now_ms)), [0, 1]);
}

#[test]
fn the_hard_cap_bounds_an_undelivered_tombstone_and_a_lone_node_prunes_by_age() {
    let (nodes, lone) = (with_one_note(), Node::new(NOTES, &["notes"], 3));
    let capped = Retention { hard_cap_ms: Some(30 * DAY), ..WEEK };
    nodes[0].run(DAY, "DELETE FROM notes");
    assert_eq!([30 * DAY, 31 * DAY].map(|now_ms| nodes[0].prune(capped, now_ms)), [0, 1]);
    sync(&nodes, 31 * DAY);
    assert_both(&nodes, "");

    lone.run(DAY, "INSERT INTO notes VALUES ('x', 1); DELETE FROM notes");
    assert_eq!([7 * DAY, 8 * DAY].map(|now_ms| lone.prune(WEEK, now_ms)), [0, 1]);
    assert!(matches!(
        prune(&lone.db, Retention { hard_cap_ms: Some(DAY), ..WEEK }, 0, Part::ALL),
        Err(Error::HardCapTooShort)
    ));
}

#[test]
fn a_tombstone_that_the_hard_cap_takes_in_the_middle_of_a_round_is_not_missed() {
    let nodes = with_one_note();
    nodes[0].run(
        2,
        "INSERT INTO notes SELECT value, printf('%100s', '') FROM json_each('[1, 2, 3]');
         DELETE FROM notes WHERE k = 'x'",
    );
    let mut link = Link::connect(&nodes, SMALL_BATCHES).unwrap();
    link.send(&nodes, 0).unwrap();
    assert_eq!(nodes[0].prune(Retention { after_delivery_ms: 0, hard_cap_ms: Some(0) }, 3), 1);
    link.settle(&nodes, 3).unwrap();
    assert_both(&nodes, &nodes[0].notes());
}

#[test]
fn a_wiped_partner_is_filled_and_the_next_connection_sends_nothing() {
    let mut nodes = with_one_note();
    nodes[1] = Node::new(NOTES, &["notes"], 3);
    nodes[1].run(2, "INSERT INTO notes VALUES ('y', 2)");
    assert_eq!(sync(&nodes, 2).rows_sent.len(), 2);
    assert_both(&nodes, "x=1 y=2");
    assert_eq!((sync(&nodes, 3).entries_sent, status(&nodes[1].db).unwrap().backlog), (0, 0));
}

#[test]
fn a_restored_partner_gets_its_later_writes_back_and_drops_what_was_pruned() {
    let mut nodes = with_one_note();
    let backup = nodes[1].copy(3);
    nodes[1].run(2, "INSERT INTO notes VALUES ('later', 2); DELETE FROM notes WHERE k = 'x'");
    sync(&nodes, 2);
    assert_eq!([2, 8 * DAY].map(|now_ms| nodes[0].prune(WEEK, now_ms)), [0, 1]);
    nodes[1] = backup;
    nodes[1].run(2, "INSERT INTO notes VALUES ('new', 3)");
    sync(&nodes, 8 * DAY);
    assert_both(&nodes, "later=2 new=3");
    let [dropped] = &conflicts(&nodes[1].db, 0, 9).unwrap()[..] else { panic!() };
    assert_eq!((dropped.dropped, &dropped.row.key[..]), (true, &[Value::Text("x".into())][..]));
}

#[test]
fn a_version_that_lost_and_came_back_from_a_backup_goes_on_both_nodes() {
    let mut nodes = pair(NOTES, &["notes"]);
    sync(&nodes, 0);
    let empty = nodes[1].copy(3);
    nodes[1].run(1, "INSERT INTO notes VALUES ('x', 'loses')");
    let with_the_loser = nodes[1].copy(4);
    nodes[0].run(2, "INSERT INTO notes VALUES ('x', 'wins')");
    let mut one_way = Link::connect(&nodes, SMALL_BATCHES).unwrap();
    assert!(one_way.send(&nodes, 0).unwrap() && one_way.deliver(&nodes, 1, 2).unwrap());
    let with_the_winner = nodes[1].copy(5);

    nodes[1] = empty;
    nodes[0].run(3, "DELETE FROM notes");
    sync(&nodes, 3);
    assert_eq!(nodes[0].prune(WEEK, 8 * DAY), 1);
    for backup in [with_the_loser, with_the_winner] {
        nodes[1] = backup;
        sync(&nodes, 8 * DAY);
    }
    assert_both(&nodes, "");
}

#[test]
fn after_a_reset_another_partner_gets_only_what_is_registered_anew() {
    let mut nodes = with_one_note();
    nodes[0].run(2, "INSERT INTO notes VALUES ('y', 2)");
    nodes[1] = Node::new(NOTES, &["notes"], 3);
    let node = &mut nodes[0];
    node.replica.reset(&node.db).unwrap();
    node.replica.register(&node.db, "notes", Some("k = 'y'")).unwrap();
    sync(&nodes, 2);
    assert_eq!(nodes.each_ref().map(Node::notes), ["x=1 y=2", "y=2"]);
}

#[test]
fn a_row_that_a_repair_could_not_drop_does_not_stay_alive_on_a_restored_partner() {
    let mut nodes = pair(&format!("{NOTES}; CREATE TABLE pins (note REFERENCES notes)"), &["notes"]);
    nodes[0].run(1, "INSERT INTO notes VALUES ('x', 1)");
    sync(&nodes, 1);
    let backups = [nodes[0].copy(3), nodes[1].copy(4)];
    nodes[0].run(2, "DELETE FROM notes");
    sync(&nodes, 2);
    assert_eq!([2, 8 * DAY].map(|now_ms| nodes[0].prune(WEEK, now_ms)), [0, 1]);
    backups[1].run(2, "INSERT INTO pins VALUES ('x')");
    for (side, backup) in backups.into_iter().enumerate().rev() {
        nodes[side] = backup;
        sync(&nodes, 8 * DAY);
    }
    nodes[1].run(8 * DAY, "DELETE FROM pins");
    assert_eq!(crate::retry_dead_letters(&nodes[1].db).unwrap().len(), 1);
    assert_eq!(nodes.each_ref().map(|node| node.one::<i64>("SELECT count(*) FROM notes")), [0, 0]);
}

#[test]
fn rows_from_before_registration_converge_and_a_new_table_is_copied_alone() {
    let mut nodes =
        pair(&format!("{NOTES}; CREATE TABLE first (k PRIMARY KEY); INSERT INTO first VALUES (random())"), &["first"]);
    sync(&nodes, 1);
    nodes[0].run(1, "INSERT INTO notes VALUES ('a', 1), ('both', 0)");
    nodes[1].run(1, "INSERT INTO notes VALUES ('b', 2), ('both', 0)");
    nodes[0].register("notes");
    let mismatch = Link::connect(&nodes, SMALL_BATCHES).err().unwrap().to_string();
    assert!(mismatch.contains("notes is not registered here"), "{mismatch}");
    nodes[1].register("notes");
    assert!(sync(&nodes, 2).rows_sent.iter().all(|table| *table == 1));
    assert_both(&nodes, "a=1 b=2 both=0");
    assert_eq!((nodes[0].one::<i64>("SELECT count(*) FROM first"), status(&nodes[0].db).unwrap().conflicts), (2, 0));
}

#[test]
fn a_table_is_replicated_part_by_part_and_a_row_is_known_to_be_delivered() {
    let mut nodes = pair(&format!("{NOTES}; CREATE TABLE parts (part PRIMARY KEY)"), &[]);
    nodes[0].run(1, "INSERT INTO notes VALUES ('a', 1), ('b', 2)");
    for node in &mut nodes {
        node.replica.register_empty(&node.db, "notes", "k IN (SELECT part FROM parts)").unwrap();
    }
    sync(&nodes, 1);
    assert_eq!(nodes[1].one::<i64>("SELECT count(*) FROM notes"), 0);

    for node in &mut nodes {
        node.run(2, "INSERT INTO parts VALUES ('a')");
        node.replica.capture(&node.db, "notes", "r.k = 'a'", "0").unwrap();
    }
    let delivered = || ["a", "b"].map(|key| crate::is_delivered(&nodes[0].db, "notes", &[&key]).unwrap());
    assert_eq!(delivered(), [false, false]);
    sync(&nodes, 2);
    assert_eq!(delivered(), [true, false]);
    assert_eq!(nodes[1].one::<String>("SELECT group_concat(k) FROM notes"), "a");
}

#[test]
fn what_changed_while_a_table_was_deregistered_arrives_also_across_a_crash() {
    let mut nodes = with_one_note();
    nodes[0].run(2, "INSERT INTO notes VALUES ('gone', 0)");
    let mut link = sync(&nodes, 2);
    nodes[0].replica.deregister(&nodes[0].db, "notes").unwrap();
    assert!(matches!(link.send(&nodes, 0), Err(Error::TablesChanged)));
    nodes[0].run(3, "UPDATE notes SET v = 5; DELETE FROM notes WHERE k = 'gone'");
    nodes[0] = nodes[0].copy(3);
    nodes[0].register("notes");
    sync(&nodes, 4);
    assert_both(&nodes, "x=5");
}

#[test]
fn a_filter_keeps_rows_at_home_and_can_only_be_widened() {
    let mut nodes = pair(&format!("{NOTES}; CREATE TABLE shared (value); INSERT INTO shared VALUES (1)"), &[]);
    let register = |node: &mut Node, filter| node.replica.register(&node.db, "notes", Some(filter));
    nodes.iter_mut().for_each(|node| register(node, "v IN shared").unwrap());
    nodes[1].run(1, "INSERT INTO notes VALUES ('same', 9)");
    nodes[0].run(
        1,
        "INSERT INTO notes VALUES ('a', 1), ('private', 2), ('leaves', 1), ('same', 1);
         DELETE FROM notes WHERE k = 'same'",
    );
    let mut link = sync(&nodes, 1);
    assert_eq!(nodes[1].notes(), "a=1 leaves=1 same=9");

    nodes[0].run(2, "UPDATE notes SET v = 3 WHERE k = 'leaves'; INSERT INTO shared VALUES (2)");
    register(&mut nodes[0], "v IN shared").unwrap();
    link.settle(&nodes, 2).unwrap();
    assert_eq!(nodes[1].notes(), "a=1 private=2 same=9");
    assert!(register(&mut nodes[0], "v = 1").unwrap_err().to_string().contains("deregister"));
}

#[test]
fn every_way_of_changing_a_row_is_captured() {
    let nodes = pair("CREATE TABLE notes (k TEXT PRIMARY KEY, v UNIQUE)", &["notes"]);
    for (sql, expected) in [
        ("INSERT OR IGNORE INTO notes VALUES ('a', 1), ('b', 2), ('c', 3)", "a=1 b=2 c=3"),
        ("UPDATE OR IGNORE notes SET v = 4 WHERE k = 'a'", "a=4 b=2 c=3"),
        ("UPDATE notes SET k = 'd' WHERE k = 'b'", "a=4 c=3 d=2"),
        ("REPLACE INTO notes VALUES ('e', 3)", "a=4 d=2 e=3"),
        ("BEGIN; DELETE FROM notes; ROLLBACK", "a=4 d=2 e=3"),
        ("DELETE FROM notes", ""),
    ] {
        nodes[0].run(1, sql);
        sync(&nodes, 1);
        assert_both(&nodes, expected);
    }
    assert!(
        nodes[0].db.execute("INSERT INTO notes VALUES (NULL, 1)", []).unwrap_err().to_string().contains("NULL key")
    );
}

#[test]
fn odd_names_composite_keys_and_all_values_survive_and_so_does_a_row_over_the_budget() {
    let nodes = pair(
        r#"CREATE TABLE "a ""b""" ("it's", "x,y", "select" REAL, doubled AS ("select" * 2),
           PRIMARY KEY ("x,y", "it's"))"#,
        &["a \"b\""],
    );
    let keys = "(9223372036854775807), (-9223372036854775808), (0.1), (1e300), ('1'), ('a,''b'), (''), (x''), \
        (x'00ff'), ('指' || char(0) || '南'), (CAST(x'ff' AS TEXT))";
    let contents = |node: &Node| {
        node.one::<String>(
            r#"SELECT group_concat(typeof("it's") || hex("it's") || hex("x,y") || length("select"), ' ' ORDER BY 1)
               FROM (SELECT * FROM "a ""b""" ORDER BY 1, 2)"#,
        )
    };
    nodes[0].run(
        1,
        &format!(
            r#"WITH k (v) AS (VALUES {keys}) INSERT INTO "a ""b""" SELECT a.v, b.v, randomblob(300) FROM k a, k b"#
        ),
    );
    assert_eq!(sync(&nodes, 1).rows_sent.len(), 121);
    assert_eq!(contents(&nodes[0]), contents(&nodes[1]));
    nodes[1].run(2, r#"DELETE FROM "a ""b""""#);
    sync(&nodes, 2);
    assert_eq!(nodes[0].one::<i64>(r#"SELECT count(*) FROM "a ""b""""#), 0);
}

#[test]
fn a_child_waits_for_its_parent_and_what_cannot_land_is_a_dead_letter_that_deletes_nothing() {
    let nodes = pair("CREATE TABLE notes (k TEXT PRIMARY KEY, v UNIQUE, parent REFERENCES notes)", &["notes"]);
    // The update moves the parent behind its child in the ledger.
    nodes[0].run(
        1,
        "INSERT INTO notes VALUES ('p', 0, NULL), ('c', 1, 'p'), ('q', 2, NULL); UPDATE notes SET v = 9 WHERE k = 'p'",
    );
    sync(&nodes, 1);
    assert_both(&nodes, "c=1 p=9 q=2");

    nodes[0].run(2, "DELETE FROM notes WHERE k = 'q'; INSERT INTO notes VALUES ('left', 5, NULL)");
    nodes[1].run(2, "INSERT INTO notes VALUES ('orphan', 3, 'q'), ('right', 5, NULL)");
    sync(&nodes, 2);
    assert_eq!(nodes.each_ref().map(Node::notes), ["c=1 left=5 p=9", "c=1 orphan=3 p=9 q=2 right=5"]);
    let refusals = |node: &Node| {
        dead_letters(&node.db, 0, 9).unwrap().into_iter().map(|letter| letter.refusal).collect::<Vec<_>>()
    };
    assert_eq!(
        nodes.each_ref().map(refusals),
        [["FOREIGN KEY constraint failed", "UNIQUE constraint failed: notes.v"]; 2]
    );
    assert_eq!([2, 99 * DAY].map(|now_ms| nodes[1].prune(WEEK, now_ms)), [0, 0]);

    nodes[1].run(3, "DELETE FROM notes WHERE k IN ('orphan', 'right')");
    assert_eq!(retry_dead_letters(&nodes[1].db).unwrap().len(), 2);
    sync(&nodes, 3);
    assert_both(&nodes, "c=1 left=5 p=9");
    assert_eq!(nodes.each_ref().map(|node| status(&node.db).unwrap().dead_letters), [0, 0]);
}

#[test]
fn unfit_tables_are_refused_by_name_and_leave_nothing_behind() {
    for (schema, named) in [
        ("CREATE TABLE other (k PRIMARY KEY)", "no such table"),
        ("CREATE TABLE t (k)", "no primary key"),
        ("CREATE TABLE t (serial INTEGER PRIMARY KEY autoincrement)", "serial is AUTOINCREMENT"),
        ("CREATE TABLE t (name TEXT COLLATE NOCASE PRIMARY KEY)", "name has a collation"),
        ("CREATE TABLE t (k PRIMARY KEY, v UNIQUE ON CONFLICT REPLACE)", "ON CONFLICT"),
        ("CREATE TABLE t (k PRIMARY KEY); CREATE TABLE c (up REFERENCES T ON DELETE CASCADE)", "c.up cascades"),
        ("CREATE TABLE t (k PRIMARY KEY, up REFERENCES t ON UPDATE SET NULL)", "t.up cascades or nulls"),
        ("CREATE TABLE t (k PRIMARY KEY, up REFERENCES t DEFERRABLE INITIALLY DEFERRED)", "t.up may be deferred"),
        ("CREATE TABLE t (k PRIMARY KEY); INSERT INTO t VALUES (NULL)", "NULL key"),
    ] {
        let mut node = Node::new(schema, &[], 1);
        let error = node.replica.register(&node.db, "t", None).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
        assert_eq!(node.one::<i64>("SELECT count(*) FROM replica_tables"), 0);
    }
}

#[test]
fn a_stamp_from_the_future_moves_no_clock_and_loses_no_row() {
    for (in_mid_round, restamps) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut nodes = with_one_note();
        nodes[0].run(2, "INSERT INTO notes SELECT value, printf('%100s', '') FROM json_each('[1, 2, 3]')");
        let mut link = Link::connect(&nodes, SMALL_BATCHES).unwrap();
        if in_mid_round {
            link.send(&nodes, 0).unwrap();
        }
        nodes[0].run(DAY, "UPDATE notes SET v = 'future'");
        nodes[1].run(2, "INSERT INTO notes VALUES ('y', 2)");
        link.settle(&nodes, 2).unwrap();
        assert_eq!([link.outbound[0].refused_ahead_ms(), link.inbound[1].refusing_ahead_ms()], [Some(DAY - 2); 2]);
        assert!(nodes[0].notes().ends_with("y=2"), "the other direction goes on");

        nodes[1] = nodes[1].copy(3);
        sync(&nodes, 3);
        assert!(
            nodes[1].one::<i64>("SELECT clock >> 16 FROM replica_state") < 10 && !nodes[1].notes().contains("future")
        );
        let node = &mut nodes[0];
        assert_eq!(node.replica.restamp(&node.db, 3, 300_000, restamps).unwrap().len(), 4);
        sync(&nodes, if restamps { 3 } else { DAY });
        assert_both(&nodes, "1=future 2=future 3=future x=future y=2");
    }
}

#[test]
fn a_live_write_is_one_frame_that_names_its_rows_and_rolls_back_with_the_caller() {
    let nodes = with_one_note();
    let mut link = sync(&nodes, 1);
    nodes[0].run(2, "INSERT INTO notes VALUES ('y', 2), ('z', 3)");
    let frame = link.outbound[0].next_frame(&nodes[0].db).unwrap().unwrap();
    assert_eq!(
        (frame.batch.as_ref().unwrap().seen.len(), link.outbound[0].next_frame(&nodes[0].db).unwrap()),
        (1, None)
    );

    nodes[1].run(2, "BEGIN");
    let changed = link.inbound[1].apply(&nodes[1].db, &frame, 2).unwrap().changed;
    assert_eq!(
        changed,
        ["y", "z"].map(|key| Changed {
            table: "notes".into(),
            key: vec![Value::Text(key.into())],
            before: Before::Nothing
        })
    );
    nodes[1].run(2, "ROLLBACK");
    assert_eq!(nodes[1].notes(), "x=1");
    sync(&nodes, 2);
    assert_both(&nodes, "x=1 y=2 z=3");
}

#[test]
fn a_refusal_that_crosses_a_newer_hello_stops_nothing() {
    let nodes = with_one_note();
    nodes[0].run(DAY, "UPDATE notes SET v = 2");
    let mut link = sync(&nodes, 1);
    link.retry_if_refusing(&nodes, 1);
    link.deliver(&nodes, 0, 1).unwrap();
    link.send(&nodes, 0).unwrap();
    link.retry_if_refusing(&nodes, 1);
    link.deliver(&nodes, 1, 1).unwrap();
    link.deliver(&nodes, 0, 1).unwrap();
    nodes[0].run(DAY, "INSERT INTO notes VALUES ('y', 3)");
    link.send(&nodes, 0).unwrap();
    link.settle(&nodes, DAY).unwrap();
    nodes[0].run(DAY, "INSERT INTO notes VALUES ('z', 4)");
    link.settle(&nodes, DAY).unwrap();
    assert_both(&nodes, "x=2 y=3 z=4");
}

#[test]
fn of_two_rows_from_before_registration_the_later_wins_and_loses_to_any_write_since() {
    let mut nodes = pair(NOTES, &[]);
    nodes[0].run(DAY, "INSERT INTO notes VALUES ('a', 1), ('b', 9), ('c', 1e30), ('d', NULL)");
    nodes[1].run(DAY, "INSERT INTO notes VALUES ('a', 9), ('b', 1), ('c', 1), ('d', 2)");
    nodes.iter_mut().for_each(|node| node.replica.register_dated(&node.db, "notes", None, "v").unwrap());
    nodes[1].run(365 * DAY, "UPDATE notes SET v = 0 WHERE k = 'c'");
    sync(&nodes, 365 * DAY);
    assert_both(&nodes, "a=9 b=9 c=0 d=2");
    assert_eq!(sync(&nodes, 365 * DAY).entries_sent, 0);
}

#[test]
fn a_delete_from_before_registration_can_be_noted() {
    let mut nodes = pair(NOTES, &[]);
    nodes[0].run(1, "INSERT INTO notes VALUES ('kept', 1)");
    nodes[1].run(1, "INSERT INTO notes VALUES ('kept', 1), ('gone', 1), ('theirs', 1)");
    let keys = "SELECT column1 AS k FROM (VALUES ('kept'), ('gone'), ('gone'), ('never'))";
    assert!(matches!(nodes[0].replica.note_deleted(&nodes[0].db, "notes", keys), Err(Error::Unfit { .. })));
    nodes.iter_mut().for_each(|node| node.register("notes"));
    nodes[0].replica.note_deleted(&nodes[0].db, "notes", keys).unwrap();
    sync(&nodes, 1);
    assert_both(&nodes, "kept=1 theirs=1");
    assert_eq!(sync(&nodes, 1).entries_sent, 0);
}

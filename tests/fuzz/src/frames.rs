//! Damaged frames, applied to a real database.

use std::sync::LazyLock;

use hcc_replica::{Frame, Inbound, Outbound, Replica, Settings, tick};
use prost::Message;
use rusqlite::Connection;

const NOW_MS: i64 = 1_800_000_000_000;

fn node(seed: u64) -> Connection {
    let db = Connection::open_in_memory().unwrap();
    db.execute_batch("CREATE TABLE t (a TEXT, b INTEGER, c BLOB UNIQUE, PRIMARY KEY (a, b))").unwrap();
    Replica::start(&db, seed).unwrap().register(&db, "t", None).unwrap();
    tick(&db, NOW_MS).unwrap();
    db.execute_batch(&format!(
        "INSERT INTO t VALUES ('x', 1, {seed}), ('y', {seed}, NULL), ('z', 3, x'00'); DELETE FROM t WHERE a = 'z'"
    ))
    .unwrap();
    db
}

thread_local!(static OWN: Connection = node(1));

/// A partner's hello and first batch.
static SOUND: LazyLock<(Frame, Vec<u8>)> = LazyLock::new(|| {
    let (partner, settings) = (node(2), Settings::default());
    let hello = |db: &Connection| Inbound::new(db, settings).unwrap().hello(db).unwrap();
    let mut outbound = Outbound::new(&partner, settings).unwrap();
    outbound.observe(&hello(&node(1))).unwrap();
    (hello(&partner), outbound.next_frame(&partner).unwrap().unwrap().encode_to_vec())
});

/// The bytes as a frame, and as places and values that are written over the sound batch.
pub fn apply(bytes: &[u8]) {
    let mut damaged = SOUND.1.clone();
    for [place, value] in bytes.as_chunks().0 {
        damaged.get_mut(usize::from(*place)).into_iter().for_each(|byte| *byte = *value);
    }
    for frame in [bytes, &damaged].into_iter().flat_map(Frame::decode) {
        OWN.with(|db| land(db, &frame));
    }
}

fn land(db: &Connection, frame: &Frame) {
    let (_undone, settings) = (db.unchecked_transaction().unwrap(), Settings::default());
    let (mut inbound, mut outbound) = (Inbound::new(db, settings).unwrap(), Outbound::new(db, settings).unwrap());
    inbound.apply(db, &SOUND.0, NOW_MS).and(outbound.observe(&SOUND.0)).unwrap();
    let rows = || {
        db.query_row("SELECT group_concat(hex(a) || hex(b) || hex(c)) FROM t", [], |row| {
            row.get::<_, Option<String>>(0)
        })
    };
    let before = rows();
    if outbound.observe(frame).and_then(|()| inbound.apply(db, frame, NOW_MS)).is_err() {
        assert_eq!(rows(), before);
    }
    // Whatever came, the node can go on writing, and can fill a partner that has lost everything.
    db.execute("REPLACE INTO t VALUES ('later', 1, NULL)", []).unwrap();
    outbound.observe(&SOUND.0).unwrap();
    outbound.next_frame(db).unwrap().unwrap();
}

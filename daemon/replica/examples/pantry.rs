//! A kitchen and a cellar keep one list of preserves. Both change it while they are apart, and then they meet over
//! a socket.

use std::{
    error::Error,
    io::{Read, Write},
    os::unix::net::UnixStream,
    thread,
    time::{SystemTime, UNIX_EPOCH},
};

use hcc_replica::{Frame, Inbound, Outbound, Replica, Settings, conflicts, tick};
use prost::Message;
use rusqlite::Connection;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

fn open(changes: &str, at_ms: i64) -> Result<Connection> {
    let db = Connection::open_in_memory()?;
    db.execute_batch("CREATE TABLE pantry (item TEXT PRIMARY KEY, jars INTEGER NOT NULL)")?;
    Replica::start(&db, fastrand::u64(..))?.register(&db, "pantry", None)?;
    tick(&db, at_ms)?;
    db.execute_batch(changes)?;
    Ok(db)
}

/// Sends a frame, or an empty one for "nothing new", and returns the partner's.
///
/// Taking turns keeps this short. With large batches, write from a thread of its own, or both sides block writing.
fn trade(socket: &mut UnixStream, frame: &Frame) -> Result<Frame> {
    socket.write_all(&[&(frame.encoded_len() as u32).to_be_bytes()[..], &frame.encode_to_vec()].concat())?;
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut bytes)?;
    Ok(Frame::decode(&*bytes)?)
}

/// Returns the list once neither side has anything to send.
fn meet(name: &str, db: Connection, mut socket: UnixStream) -> Result<String> {
    let (mut outbound, mut inbound) =
        (Outbound::new(&db, Settings::default())?, Inbound::new(&db, Settings::default())?);
    let mut own = Some(inbound.hello(&db)?);
    loop {
        let theirs = trade(&mut socket, &own.clone().unwrap_or_default())?;
        if own.is_none() && theirs == Frame::default() {
            break;
        }
        outbound.observe(&theirs)?;
        let applied = inbound.apply(&db, &theirs, now_ms())?;
        applied.changed.iter().for_each(|row| println!("{name} got {:?}", row.key));
        own = if applied.reply.is_some() { applied.reply } else { outbound.next_frame(&db)? };
    }
    conflicts(&db, 0, 10)?.iter().for_each(|conflict| println!("{name} noted that this lost: {:?}", conflict.lost));
    Ok(db.query_row("SELECT group_concat(jars || ' ' || item, ', ' ORDER BY item) FROM pantry", [], |row| row.get(0))?)
}

fn main() -> Result<()> {
    let kitchen = open("INSERT INTO pantry VALUES ('plums', 3), ('honey', 1)", now_ms() - 1000)?;
    let cellar = open("INSERT INTO pantry VALUES ('plums', 5), ('beets', 8)", now_ms())?;
    let (upstairs, downstairs) = UnixStream::pair()?;
    let cellar = thread::spawn(move || meet("the cellar", cellar, downstairs));
    let list = meet("the kitchen", kitchen, upstairs)?;

    assert_eq!(list, cellar.join().expect("the cellar does not panic")?);
    assert_eq!(list, "8 beets, 1 honey, 5 plums");
    println!("both have {list}");
    Ok(())
}

#[test]
fn the_example_runs() -> Result<()> {
    main()
}

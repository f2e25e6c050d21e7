//! Test helpers: two nodes in memory and a link between them.

mod cases;

use std::collections::VecDeque;

use prost::Message;
use rusqlite::{Connection, types::FromSql};

use crate::{Frame, Inbound, Outbound, Replica, Result, Settings};

pub struct Node {
    pub db: Connection,
    pub replica: Replica,
}

impl Node {
    pub fn new(schema: &str, tables: &[&str], seed: u64) -> Self {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(schema).unwrap();
        let mut node = Self { replica: Replica::start(&db, seed).unwrap(), db };
        tables.iter().for_each(|table| node.register(table));
        node
    }

    pub fn register(&mut self, table: &str) {
        self.replica.register(&self.db, table, None).unwrap();
    }

    pub fn one<T: FromSql>(&self, sql: &str) -> T {
        self.db.query_row(sql, [], |row| row.get(0)).unwrap()
    }
}

/// Each side's two halves, and the encoded frames on their way to it.
pub struct Link {
    pub outbound: [Outbound; 2],
    pub inbound: [Inbound; 2],
    arriving: [VecDeque<Vec<u8>>; 2],
    /// The table of each entry that was sent with its row.
    pub rows_sent: Vec<u32>,
    pub entries_sent: usize,
}

impl Link {
    /// Opens a link and exchanges the hellos.
    pub fn connect(nodes: &[Node; 2], settings: Settings) -> Result<Self> {
        let mut link = Self {
            outbound: nodes.each_ref().map(|node| Outbound::new(&node.db, settings).unwrap()),
            inbound: nodes.each_ref().map(|node| Inbound::new(&node.db, settings).unwrap()),
            arriving: Default::default(),
            rows_sent: Vec::new(),
            entries_sent: 0,
        };
        for side in 0..2 {
            link.post(side, link.inbound[side].hello(&nodes[side].db)?);
            link.deliver(nodes, 1 - side, 0)?;
        }
        Ok(link)
    }

    fn post(&mut self, from: usize, frame: Frame) {
        for entry in frame.batch.iter().flat_map(|batch| &batch.entries) {
            self.entries_sent += 1;
            self.rows_sent.extend(entry.row.as_ref().map(|_| entry.table));
        }
        self.arriving[1 - from].push_back(frame.encode_to_vec());
    }

    /// Sends one side's next frame, and returns whether there was one.
    pub fn send(&mut self, nodes: &[Node; 2], from: usize) -> Result<bool> {
        Ok(self.outbound[from].next_frame(&nodes[from].db)?.map(|frame| self.post(from, frame)).is_some())
    }

    /// Applies the next frame that is on its way to one side, and returns whether there was one.
    pub fn deliver(&mut self, nodes: &[Node; 2], to: usize, now_ms: i64) -> Result<bool> {
        let Some(bytes) = self.arriving[to].pop_front() else { return Ok(false) };
        let frame = Frame::decode(&*bytes).unwrap();
        self.outbound[to].observe(&frame)?;
        if let Some(reply) = self.inbound[to].apply(&nodes[to].db, &frame, now_ms)?.reply {
            self.post(to, reply);
        }
        Ok(true)
    }

    pub fn retry_if_refusing(&mut self, nodes: &[Node; 2], side: usize) {
        if self.inbound[side].refusing_ahead_ms().is_some() {
            self.post(side, self.inbound[side].hello(&nodes[side].db).unwrap());
        }
    }

    /// Sends and delivers frames until neither side has any left.
    pub fn settle(&mut self, nodes: &[Node; 2], now_ms: i64) -> Result<()> {
        for _ in 0..100_000 {
            let moved = [
                self.send(nodes, 0)?,
                self.send(nodes, 1)?,
                self.deliver(nodes, 0, now_ms)?,
                self.deliver(nodes, 1, now_ms)?,
            ];
            if moved == [false; 4] {
                return Ok(());
            }
        }
        panic!("the link never falls quiet");
    }
}

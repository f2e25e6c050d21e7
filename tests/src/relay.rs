//! A TCP relay on loopback, which can fail as a network does.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

/// Forwards TCP connections from `address` to one target.
pub struct Relay {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// It replaces the first target.
    redirected: Mutex<Option<SocketAddr>>,
    is_cut: AtomicBool,
    has_ended: AtomicBool,
    dialled: AtomicUsize,
    delay_ms: Arc<AtomicU64>,
    open: Mutex<Vec<Arc<Connection>>>,
}

struct Connection {
    /// The dialler's socket, then the socket to the target.
    sockets: [TcpStream; 2],
    /// While this is set, data is read and thrown away.
    swallows: AtomicBool,
    delay_ms: Arc<AtomicU64>,
}

impl Relay {
    pub fn to(target: SocketAddr) -> Self {
        let (listener, shared) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Shared>::default());
        let relay = Self { address: listener.local_addr().unwrap(), shared: shared.clone() };
        thread::spawn(move || {
            for dialler in listener.incoming().flatten().take_while(|_| !shared.has_ended.load(SeqCst)) {
                shared.dialled.fetch_add(1, SeqCst);
                let target = shared.redirected.lock().unwrap().unwrap_or(target);
                let mut open = shared.open.lock().unwrap();
                let Some(Ok(target)) = (!shared.is_cut.load(SeqCst)).then(|| TcpStream::connect(target)) else {
                    continue;
                };
                let connection = Arc::new(Connection {
                    sockets: [dialler, target],
                    swallows: false.into(),
                    delay_ms: shared.delay_ms.clone(),
                });
                open.push(connection.clone());
                for (from, connection) in [(0, connection.clone()), (1, connection)] {
                    thread::spawn(move || connection.carry(from));
                }
            }
        });
        relay
    }

    /// Returns how many connections have been attempted, including refused ones.
    pub fn dialled(&self) -> usize {
        self.shared.dialled.load(SeqCst)
    }

    /// Closes the open connections, and refuses new ones until [`Self::mend`] is called.
    pub fn cut(&self) {
        self.refuse_more();
        self.shared.open.lock().unwrap().drain(..).for_each(|connection| connection.close(&[0, 1]));
    }

    /// Refuses new connections until [`Self::mend`] is called.
    pub fn refuse_more(&self) {
        self.shared.is_cut.store(true, SeqCst);
    }

    /// Forwards new connections to another target, as a failover does.
    pub fn redirect(&self, target: SocketAddr) {
        *self.shared.redirected.lock().unwrap() = Some(target);
    }

    /// Accepts new connections again.
    pub fn mend(&self) {
        self.shared.is_cut.store(false, SeqCst);
    }

    /// Delays each chunk of data that the relay forwards from here on.
    pub fn delay_by(&self, milliseconds: u64) {
        self.shared.delay_ms.store(milliseconds, SeqCst);
    }

    /// Keeps the open connections open, but drops all of their data.
    pub fn fall_silent(&self) {
        self.shared.open.lock().unwrap().iter().for_each(|connection| connection.swallows.store(true, SeqCst));
    }

    /// Closes the open connections on the dialler's side only, so the target does not learn that they are gone.
    pub fn leave_half_open(&self) {
        self.fall_silent();
        self.shared.open.lock().unwrap().iter().for_each(|connection| connection.close(&[0]));
    }
}

impl Connection {
    fn carry(&self, from: usize) {
        let (mut source, mut sink, mut buffer) = (&self.sockets[from], &self.sockets[1 - from], vec![0; 1 << 16]);
        let _ = sink.set_nodelay(true);
        while let Ok(count @ 1..) = source.read(&mut buffer) {
            thread::sleep(std::time::Duration::from_millis(self.delay_ms.load(SeqCst)));
            if !self.swallows.load(SeqCst) && sink.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        if !self.swallows.load(SeqCst) {
            self.close(&[0, 1]);
        }
    }

    fn close(&self, sides: &[usize]) {
        sides.iter().for_each(|side| drop(self.sockets[*side].shutdown(Shutdown::Both)));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.has_ended.store(true, SeqCst);
        self.cut();
        let _ = TcpStream::connect(self.address);
    }
}

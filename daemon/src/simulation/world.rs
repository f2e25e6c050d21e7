//! Everything in one simulation: the machines that share a project, their link or database, and the record of what
//! happens.

use futures_util::future::join_all;
use std::{
    cell::{Cell, RefCell},
    net::Ipv4Addr,
    sync::{Arc, Mutex},
    time::Duration,
};

use hcc_checker::{NodeIndex, Recorder};
use hcc_proto::pb;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::{
    domain::{
        ids::PeerId,
        pairing::{Dial, PairListener},
        peers::{Process, identity::IdentityHints},
        secret::Digest,
        time::WallTime,
    },
    engine::commands::{
        Caller, DecisionMode,
        pairing::{Invite, Joined, Redeem},
        projects::Register,
    },
    host::tree::ProjectLocation,
    simulation::{
        cluster,
        database::{Contents, Model},
        disk::Disk,
        machine::Machine,
        network::Network,
    },
};

pub const HOME: NodeIndex = 0;
pub const JOINER: NodeIndex = 1;
pub const PROJECT: Uuid = Uuid::from_u128(7);
const ROOT: &str = "/project";
pub const SYNCS_WITHIN: Duration = Duration::from_secs(600);

pub struct World {
    pub machines: Vec<Machine>,
    /// A pair's link.
    pub network: Network,
    /// A cluster's database. A pair has none.
    pub database: Option<Arc<Mutex<Model>>>,
    pub recorder: Recorder,
    /// The faults are over, so the agents finish what they are doing.
    pub is_ending: Cell<bool>,
    random: RefCell<fastrand::Rng>,
}

impl World {
    pub fn new(seed: u64, disks: Vec<Disk>, now: WallTime, cluster: Option<Contents>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            machines: disks.into_iter().map(|disk| Machine::new(disk, now, random.fork())).collect(),
            database: cluster.map(|contents| Model::new(contents, now.millis() * 1000, random.fork())),
            network: Network::default(),
            recorder: Recorder::default(),
            is_ending: Cell::new(false),
            random: RefCell::new(random),
        }
    }

    /// Returns a generator of its own for one part of the simulation.
    pub fn random(&self) -> fastrand::Rng {
        self.random.borrow_mut().fork()
    }

    /// Returns a process that no other has been.
    pub fn new_process(&self) -> Process {
        Process { boot: Uuid::nil(), pid: 1, start: self.random().u64(..) }
    }

    /// Returns the caller of a new request by `peer`.
    pub fn caller(&self, peer: &str) -> Caller {
        Caller {
            request: Uuid::from_u128(self.random().u128(..)).into(),
            repeatable_as: Some("simulated"),
            place: ProjectLocation { project: PROJECT.into(), root: ROOT.into(), tree: ROOT.into() },
            hints: IdentityHints { named: Some(PeerId::local(peer)), ..IdentityHints::default() },
            decision: DecisionMode::Own,
        }
    }

    /// Whether a node's own locks outlast any fault of its daemon, as those of a pair's home do.
    pub fn decides_for_itself(&self, node: NodeIndex) -> bool {
        self.database.is_none() && node == HOME
    }

    pub async fn register_the_project(&self) {
        for machine in &self.machines {
            let register =
                Register { root: ROOT.into(), id_by_origin: Some(PROJECT.into()), missing_roots: Vec::new() };
            machine.node().await.engine.submit(register).await.unwrap();
        }
    }

    /// Registers the project on both nodes, and pairs them.
    pub async fn pair_the_nodes(&self) {
        self.register_the_project().await;
        let (home, joiner) = (self.machines[HOME].node().await, self.machines[JOINER].node().await);
        let (secret, token) = (b"secret".to_vec(), "token".to_owned());
        let listener = PairListener { listen: (Ipv4Addr::LOCALHOST, 1).into(), certificate: vec![], key: vec![] };
        home.engine.submit(Invite { listener, secret: Digest::of(&secret), replaces: false }).await.unwrap();
        let name = pb::NodeName { id: joiner.engine.status().nodes.id.to_string(), name: "joiner".into() };
        let request = pb::RedeemRequest { secret, joiner: Some(name), ..Default::default() };
        let redeemed = home.engine.submit(Redeem { request, token: token.clone() }).await.unwrap();
        let dial = Dial { address: "home".into(), certificate: Digest::of(&[]), token };
        joiner.engine.submit(Joined { dial, redeemed }).await.unwrap();
    }

    /// Waits until each node has all that the other had.
    pub async fn sync(&self) {
        if self.database.is_some() {
            return cluster::sync(self).await;
        }
        let syncing = async {
            while self.machines[JOINER].node().await.pair.catch_up_with_home().await.is_err() {
                sleep(Duration::from_secs(1)).await;
            }
        };
        timeout(SYNCS_WITHIN, syncing).await.expect("the nodes sync once the faults are over");
    }

    /// Runs the daemons and the network during `scenario`. Then it lets the nodes come to rest, and stops them.
    pub async fn play(&self, scenario: impl AsyncFnOnce(&Self)) {
        let playing = async {
            scenario(self).await;
            // The first sync can cause writes, and the times of the last calls are stored some seconds later.
            self.sync().await;
            sleep(Duration::from_secs(6)).await;
            self.sync().await;
            self.machines.iter().for_each(Machine::crash);
            // The daemons end when they are next polled.
            tokio::task::yield_now().await;
        };
        let daemons = join_all(self.machines.iter().map(|machine| machine.keep_running(self.database.clone())));
        tokio::select! {
            biased;
            () = playing => {}
            never = daemons => match never[0] {},
            never = self.network.keep_linking(&self.machines), if self.database.is_none() => match never {},
        }
    }
}

//! Remembers what the guard needs to know of each agent between its hooks. A subagent counts as an agent of its own.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::domain::{
    changes::Version,
    edits::{
        AgentId,
        calls::{CALL_MS, Tick},
    },
    gc::DAY_MS,
    ids::{PeerId, ProjectId},
    locks::GrantKey,
    peers::roster::Roster,
    secret::Digest,
    tasks::TaskKey,
    time::WallTime,
};

/// The most notices that wait for one agent, and the most denied calls that are remembered for it.
const KEPT: usize = 16;

/// What is known of one agent. The fields that are stored outlast a restart of the daemon.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Agent {
    /// The working tree of its latest hook.
    pub tree: PathBuf,
    pub last_hook: WallTime,
    pub is_in_turn: bool,
    /// The locks that it took, if it is a subagent.
    pub locks: Vec<GrantKey>,
    /// Whether its tool hooks deliver no mail.
    pub lacks_mail_at_tools: bool,
    /// The command by which its shell runs hccctl, or `None` if a sandbox keeps it from that.
    pub program: Option<String>,
    /// The text for its next hook.
    #[serde(skip)]
    pub notices: Vec<String>,
    /// The notices of this turn that are given only once.
    #[serde(skip)]
    told: HashSet<String>,
    /// The notice that its tree is on another branch, until it has been delivered.
    #[serde(skip)]
    pub branch_notice: Option<String>,
    /// The last warning about the record that its user was shown.
    #[serde(skip)]
    pub warning_shown: Option<String>,
    /// Its current task, with the project and the revision of its tasks at which that was looked up.
    #[serde(skip)]
    pub task: Option<((ProjectId, u64), Option<TaskKey>)>,
    /// The version in which it last read or wrote each uncommitted file.
    #[serde(skip)]
    pub seen: HashMap<PathBuf, Version>,
    /// The call that was told to try again because the record was behind, and when it first was.
    #[serde(skip)]
    pub first_attempt: Option<(Digest, Tick)>,
    #[serde(skip)]
    denials: Vec<RememberedDenial>,
}

/// A denial after which the same call may pass.
#[derive(Clone, Debug)]
struct RememberedDenial {
    key: Digest,
    /// Identifies what the call would have destroyed.
    stakes: Digest,
    /// Whether the agent has run nothing else since, and is in the same turn.
    is_latest: bool,
    /// The id of the repeated call that passed.
    passed_as: Option<String>,
}

impl Agent {
    /// Whether it is in a turn. No hook reports an interrupt, so a turn that has long been silent counts as over.
    pub fn is_working(&self, now: WallTime) -> bool {
        self.is_in_turn && now - self.last_hook <= CALL_MS
    }

    /// Returns a copy with only the fields that are stored.
    pub fn stored(&self) -> Self {
        Self {
            tree: self.tree.clone(),
            last_hook: self.last_hook,
            is_in_turn: self.is_in_turn,
            locks: self.locks.clone(),
            lacks_mail_at_tools: self.lacks_mail_at_tools,
            program: self.program.clone(),
            ..Self::default()
        }
    }

    pub fn tell(&mut self, notice: String) {
        if self.notices.len() < KEPT && !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    pub fn tell_once(&mut self, notice: String) {
        if self.told.insert(notice.clone()) {
            self.tell(notice);
        }
    }

    /// Whether a call is the repeat of one that was denied once. A repeat at once always counts. A later one counts
    /// only if the same is at stake, since the agent was not told of anything else.
    pub fn is_repeat(&self, key: Digest, stakes: Digest) -> bool {
        self.denials.iter().any(|denial| denial.key == key && (denial.is_latest || denial.stakes == stakes))
    }

    pub fn remember_denial(&mut self, key: Digest, stakes: Digest) {
        self.denials.retain(|denial| denial.key != key);
        self.denials.drain(..self.denials.len().saturating_sub(KEPT));
        self.denials.push(RememberedDenial { key, stakes, is_latest: true, passed_as: None });
    }

    /// Notes that the call with this key and id has passed the guard.
    pub fn note_pass(&mut self, key: Digest, call_id: &str) {
        self.first_attempt = None;
        for denial in &mut self.denials {
            if denial.key == key {
                denial.passed_as = Some(call_id.into());
            } else {
                denial.is_latest = false;
            }
        }
    }

    /// Notes that a turn has begun or ended.
    pub fn note_new_turn(&mut self) {
        self.told.clear();
        self.first_attempt = None;
        self.denials.iter_mut().for_each(|denial| denial.is_latest = false);
    }

    /// Forgets the denial that this call repeated. It has now run, so the same call would be about other work.
    pub fn note_end_of(&mut self, call_id: &str) {
        self.denials.retain(|denial| denial.passed_as.as_deref() != Some(call_id));
    }
}

/// The agents that have sent a hook lately.
#[derive(Debug, Default)]
pub struct Agents(BTreeMap<AgentId, Agent>);

impl Agents {
    pub fn get(&self, id: &AgentId) -> Option<&Agent> {
        self.0.get(id)
    }

    pub fn get_mut(&mut self, id: &AgentId) -> Option<&mut Agent> {
        self.0.get_mut(id)
    }

    /// Returns an agent, and adds it if it is new. Those that have been silent for a day are then dropped.
    pub fn enter(&mut self, id: &AgentId, now: WallTime) -> &mut Agent {
        if !self.0.contains_key(id) {
            self.0.retain(|_, agent| now - agent.last_hook < DAY_MS);
        }
        self.0.entry(id.clone()).or_default()
    }

    pub fn remove(&mut self, selects: impl Fn(&AgentId) -> bool) {
        self.0.retain(|id, _| !selects(id));
    }

    pub fn all(&self) -> impl Iterator<Item = (&AgentId, &Agent)> {
        self.0.iter()
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = (&AgentId, &mut Agent)> {
        self.0.iter_mut()
    }

    pub fn in_tree<'a>(&'a mut self, tree: &'a Path) -> impl Iterator<Item = (&'a AgentId, &'a mut Agent)> {
        self.all_mut().filter(move |(_, agent)| agent.tree == tree)
    }

    /// Returns the agents of a project's `peer` that are in a turn, each with its id if it is a subagent.
    pub fn working<'a>(
        &'a self,
        roster: &'a Roster,
        peer: &'a PeerId,
        now: WallTime,
    ) -> impl Iterator<Item = (Option<&'a str>, &'a Agent)> {
        let working = self.all().filter(move |(id, agent)| agent.is_working(now) && id.acts_as(roster, peer));
        working.map(|(id, agent)| (id.subagent.as_deref(), agent))
    }
}

//! Reads a history, and knows nothing else.

use std::collections::{BTreeMap, BTreeSet};

use super::history::{Entry, History, Moment, NodeIndex};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Breach {
    TwoHolders,
    FenceFell,
    Dispossessed,
    WriteLost,
    DeleteUndone,
    Diverged,
}

/// Each with what shows it.
pub fn check(history: &History) -> Vec<(Breach, String)> {
    let mut breaches = [grants(history), rows(history)].concat();
    if history.rows[0] != history.rows[1] || history.digests[0] != history.digests[1] {
        let differing = Vec::from_iter(history.rows[0].symmetric_difference(&history.rows[1]));
        breaches.push((Breach::Diverged, format!("{differing:?}")));
    }
    breaches
}

impl History {
    /// The restore, if any, that may have discarded what `node` had done by `done`: it went back to an earlier
    /// backup, and no sync came in between.
    fn discarded_at(&self, node: NodeIndex, done: Moment) -> Option<Moment> {
        let mut later = self.entries.iter().enumerate().skip(done);
        let deciding = later.find(|(_, entry)| match entry {
            Entry::Synced { asked } => *asked > done,
            Entry::Restored { node: restored, backup } => *restored == node && *backup <= done,
            _ => false,
        });
        deciding.filter(|(_, entry)| matches!(entry, Entry::Restored { .. })).map(|(moment, _)| moment)
    }

    /// From a restore to the next sync, a node shows its backup.
    fn is_catching_up(&self, node: NodeIndex, from: Moment, to: Moment) -> bool {
        let mut synced = 0;
        self.entries[..to].iter().enumerate().rev().any(|(moment, entry)| match entry {
            Entry::Synced { asked } if moment < from => {
                synced = synced.max(*asked);
                false
            }
            Entry::Restored { node: restored, .. } => *restored == node && moment >= synced,
            _ => false,
        })
    }
}

fn grants(history: &History) -> Vec<(Breach, String)> {
    let mut breaches = Vec::new();
    let mut held: BTreeMap<&str, (&str, Moment)> = BTreeMap::new();
    let mut last_grants: BTreeMap<&str, (NodeIndex, Moment)> = BTreeMap::new();
    let mut fences: Vec<(Moment, i64, &str, &str)> = Vec::new();
    // A grant is a write, on the home and on its holder's node. It is gone once restores have discarded it on both.
    let stands = |(node, granted): (NodeIndex, Moment), now| {
        [0, node].iter().any(|node| history.discarded_at(*node, granted).is_none_or(|restore| restore > now))
    };
    for (now, entry) in history.entries.iter().enumerate() {
        match entry {
            Entry::Granted { node, agent, subject, fence, asked } => {
                if let Some((rival, since)) = held.insert(subject, (agent, now))
                    && stands(last_grants[rival], now)
                {
                    breaches.push((Breach::TwoHolders, format!("{subject}: {rival} at {since}, {agent} at {now}")));
                }
                last_grants.insert(agent, (*node, now));
                if let Some(fence) = fence {
                    // A holder that asks again keeps its fence.
                    let earlier = fences.iter().find(|(answered, other, holder, of)| {
                        let is_reused = other == fence && (holder, of) != (&agent.as_str(), &subject.as_str());
                        let has_fallen = of == subject && answered < asked && other > fence;
                        is_reused || has_fallen
                    });
                    breaches.extend(
                        earlier.map(|earlier| (Breach::FenceFell, format!("{earlier:?}, then {fence} at {now}"))),
                    );
                    fences.push((now, *fence, agent, subject));
                }
            }
            Entry::LetsGo { agent } => held.retain(|_, (holder, _)| holder != agent),
            Entry::Dispossessed { agent } if stands(last_grants[agent.as_str()], now) => {
                breaches.push((Breach::Dispossessed, format!("{agent} at {now}")));
            }
            _ => {}
        }
    }
    breaches
}

fn rows(history: &History) -> Vec<(Breach, String)> {
    let (mut breaches, mut written, mut deleted) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
    for (now, entry) in history.entries.iter().enumerate() {
        match entry {
            Entry::Written { node, row } if history.discarded_at(*node, now).is_none() => drop(written.insert(row)),
            Entry::DeleteAsked { row } => drop(written.remove(row)),
            Entry::Deleted { node, row } if history.discarded_at(*node, now).is_none() => {
                deleted.insert(row, (*node, now));
            }
            Entry::Seen { node, row, asked } => {
                let is_gone = deleted.get(row).is_some_and(|(deleter, gone)| deleter == node && gone < asked);
                if is_gone && !history.is_catching_up(*node, *asked, now) {
                    breaches.push((Breach::DeleteUndone, format!("{row} at {now}")));
                }
            }
            _ => {}
        }
    }
    let nodes_with = |row: &String| history.rows.iter().filter(|rows| rows.contains(row)).count();
    breaches.extend(written.into_iter().filter(|row| nodes_with(row) < 2).map(|row| (Breach::WriteLost, row.clone())));
    breaches
        .extend(deleted.into_keys().filter(|row| nodes_with(row) > 0).map(|row| (Breach::DeleteUndone, row.clone())));
    breaches
}

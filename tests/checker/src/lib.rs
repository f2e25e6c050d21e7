//! Checks a history against hcc's guarantees. It reads only the history, and shares no code with the daemon.

pub mod changes;
mod history;

use std::collections::{BTreeMap, BTreeSet};

pub use history::{Entry, History, Moment, NodeIndex, Recorder};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Breach {
    TwoHolders,
    FenceFell,
    Dispossessed,
    WriteLost,
    WriteDoubled,
    DeleteUndone,
    Diverged,
}

/// Returns each broken guarantee, with the entries that show it.
pub fn check(history: &History) -> Vec<(Breach, String)> {
    let copies = Copies::of(history);
    let kept = Vec::from_iter(history.rows.iter().map(BTreeSet::from_iter));
    let mut breaches = [grants(history, &copies), rows(history, &kept, &copies)].concat();
    for rows in &history.rows {
        let mut seen = BTreeSet::new();
        breaches.extend(rows.iter().filter(|row| !seen.insert(*row)).map(|row| (Breach::WriteDoubled, row.clone())));
    }
    if kept.iter().any(|rows| *rows != kept[0]) || history.digests.iter().any(|digest| *digest != history.digests[0]) {
        let differing = Vec::from_iter(kept.iter().flat_map(|rows| rows.symmetric_difference(&kept[0])));
        breaches.push((Breach::Diverged, format!("{differing:?} {:?}", history.digests)));
    }
    breaches
}

/// The restores and syncs of a history.
struct Copies {
    /// The moment of each restore, its node, and the moment of its backup.
    restores: Vec<(Moment, NodeIndex, Moment)>,
    /// When each was asked for, and when it was over.
    syncs: Vec<(Moment, Moment)>,
}

impl Copies {
    fn of(history: &History) -> Self {
        let (mut restores, mut syncs) = (Vec::new(), Vec::new());
        for (moment, entry) in history.entries.iter().enumerate() {
            match entry {
                Entry::Restored { node, backup } => restores.push((moment, *node, *backup)),
                Entry::Synced { asked } => syncs.push((*asked, moment)),
                _ => {}
            }
        }
        syncs.sort();
        Self { restores, syncs }
    }

    /// The end of the first sync that was asked for after `moment`.
    fn synced_after(&self, moment: Moment) -> Option<Moment> {
        self.syncs.get(self.syncs.partition_point(|(asked, _)| *asked <= moment)).map(|(_, over)| *over)
    }

    /// The restore, if any, that may have discarded the last copy of what `nodes` had at `done`.
    fn discarded_at(&self, nodes: &[NodeIndex], done: Moment) -> Option<Moment> {
        if self.restores.is_empty() {
            return None;
        }
        let mut has_since = [0, 1].map(|node| nodes.contains(&node).then_some(done));
        let (mut had, mut last_change) = ([Vec::new(), Vec::new()], done);
        for &(moment, node, backup) in self.restores.iter().filter(|(moment, ..)| *moment > done) {
            if let Some(synced) = self.synced_after(last_change).filter(|synced| *synced < moment) {
                has_since = has_since.map(|since| since.or(Some(synced)));
            }
            had[node].extend(has_since[node].map(|since| since + 1..=moment));
            has_since[node] = had[node].iter().any(|span| span.contains(&backup)).then_some(moment);
            if has_since == [None; 2] {
                return Some(moment);
            }
            last_change = moment;
        }
        None
    }

    /// From a restore to the next sync, a node shows its backup.
    fn is_catching_up(&self, node: NodeIndex, from: Moment, to: Moment) -> bool {
        let mut own = self.restores.iter().filter(|(moment, restored, _)| *restored == node && *moment < to);
        own.any(|(moment, ..)| self.synced_after(*moment).is_none_or(|synced| synced >= from))
    }
}

fn grants(history: &History, copies: &Copies) -> Vec<(Breach, String)> {
    let mut breaches = Vec::new();
    let mut held: BTreeMap<&str, (&str, Moment)> = BTreeMap::new();
    let mut last_grants: BTreeMap<&str, (NodeIndex, Moment)> = BTreeMap::new();
    let mut fences: Vec<(Moment, i64, &str, &str)> = Vec::new();
    // A grant is a write, on the home and on its holder's node.
    let stands = |(node, granted): (NodeIndex, Moment), now| {
        copies.discarded_at(&[0, node], granted).is_none_or(|restore| restore > now)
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

fn rows(history: &History, kept: &[BTreeSet<&String>], copies: &Copies) -> Vec<(Breach, String)> {
    let (mut breaches, mut written, mut deleted) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
    for (now, entry) in history.entries.iter().enumerate() {
        match entry {
            Entry::Written { node, row } if copies.discarded_at(&[*node], now).is_none() => drop(written.insert(row)),
            Entry::DeleteAsked { row } => drop(written.remove(row)),
            Entry::Deleted { node, row } if copies.discarded_at(&[*node], now).is_none() => {
                deleted.insert(row, (*node, now));
            }
            Entry::Seen { node, row, asked } => {
                let is_gone = deleted.get(row).is_some_and(|(deleter, gone)| deleter == node && gone < asked);
                if is_gone && !copies.is_catching_up(*node, *asked, now) {
                    breaches.push((Breach::DeleteUndone, format!("{row} at {now}")));
                }
            }
            _ => {}
        }
    }
    let nodes_with = |row: &String| kept.iter().filter(|rows| rows.contains(row)).count();
    breaches.extend(
        written.into_iter().filter(|row| nodes_with(row) < kept.len()).map(|row| (Breach::WriteLost, row.clone())),
    );
    breaches
        .extend(deleted.into_keys().filter(|row| nodes_with(row) > 0).map(|row| (Breach::DeleteUndone, row.clone())));
    breaches
}

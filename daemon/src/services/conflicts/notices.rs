//! Tells each agent once of each conflict that concerns it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use hcc_proto::Result;

use crate::{
    domain::{ids::ProjectId, merges::audience::Notice},
    engine::commands::conflicts::ReportConflicts,
    record::wait_for,
    render,
    services::{Daemon, conflicts::report::Report},
    store::changes::{read, write},
};

/// Mails the conflicts that are news. It blocks.
///
/// `told` has the notices given so far, or `None` if they have not been loaded. A conflict that has gone is forgotten,
/// so that it is news if it returns. But nothing is forgotten of two sides for which `is_unknown` holds.
pub fn announce(
    daemon: &Daemon,
    project: ProjectId,
    report: &Report,
    told: &mut Option<BTreeSet<Notice>>,
    is_unknown: impl Fn(&[String; 2]) -> bool,
) -> Result<()> {
    let (store, memo) = (&daemon.record.store, format!("conflicts told in {project}"));
    let told = match told {
        Some(told) => told,
        None => told.insert(store.with(|db| read::memo(db, &memo))?.unwrap_or_default()),
    };
    let standing: HashSet<_> = report.conflicts.iter().map(|it| (&it.row.trees[..], &it.row.path)).collect();
    let may_stand =
        |notice: &&Notice| is_unknown(&notice.sides) || standing.contains(&(&notice.sides[..], &notice.path));
    let (mut known, mut news) =
        (BTreeSet::from_iter(told.iter().filter(may_stand).cloned()), BTreeMap::<_, Vec<_>>::new());
    for listed in report.conflicts.iter().filter(|listed| !listed.is_inherited) {
        let sides = [0, 1].map(|side| listed.row.trees[side].clone());
        for (side, peer) in [0, 1].into_iter().flat_map(|side| listed.peers[side].iter().map(move |peer| (side, peer)))
        {
            if known.insert(Notice { sides: sides.clone(), path: listed.row.path.clone(), peer: peer.clone() }) {
                let others = Vec::from_iter(listed.peers[1 - side].iter().filter(|other| *other != peer));
                news.entry((peer, &listed.row.trees, side, others)).or_default().push(&listed.row);
            }
        }
    }
    let mails = news.into_iter().map(|((to, _, side, others), conflicts)| {
        (others.first().copied().cloned(), to.clone(), render::conflicts::notice(&conflicts, side, &others))
    });
    let mails = Vec::from_iter(mails);
    if !mails.is_empty() {
        wait_for(daemon.engine.submit_when_room(ReportConflicts { project, mails }))?;
    }
    if known != *told {
        *told = known;
        store.with(|db| write::put_memo(db, &memo, told))?;
    }
    Ok(())
}

//! Tells each agent once of each conflict that concerns it.

use std::collections::{BTreeMap, HashSet};

use hcc_proto::Result;

use crate::{
    domain::{
        ids::ProjectId,
        merges::audience::{Notice, Told},
    },
    engine::commands::conflicts::ReportConflicts,
    record::wait_for,
    render,
    render::conflicts::Group,
    services::{
        Daemon,
        conflicts::report::{Listed, Report},
    },
    store::changes::{read, write},
};

/// Mails the conflicts that are news, in one mail for each peer. It blocks.
///
/// `told` is `None` until it has been loaded. The conflicts of two sides for which `is_unknown` holds may still stand.
pub fn announce(
    daemon: &Daemon,
    project: ProjectId,
    report: &Report,
    told: &mut Option<Told>,
    is_unknown: impl Fn(&[String; 2]) -> bool,
) -> Result<()> {
    let (store, memo) = (&daemon.record.store, format!("conflicts told in {project}"));
    let told = match told {
        Some(told) => told,
        None => told.insert(Told(store.with(|db| read::memo::<Vec<_>>(db, &memo))?.into_iter().flatten().collect())),
    };
    let standing: HashSet<_> = report.conflicts.iter().map(|it| (lasting_names(&it.row.trees), &it.row.path)).collect();
    let (mut known, mut news) = (told.clone(), BTreeMap::<_, BTreeMap<_, Vec<_>>>::new());
    let may_stand = |it: &Notice| is_unknown(&it.sides) || standing.contains(&(it.sides.clone(), &it.path));
    known.update(may_stand, daemon.engine.now().wall);
    for Listed { row, peers, .. } in report.conflicts.iter().filter(|listed| !listed.is_inherited) {
        for (side, peer) in [0, 1].into_iter().flat_map(|side| peers[side].iter().map(move |peer| (side, peer))) {
            if known.add(Notice { sides: lasting_names(&row.trees), path: row.path.clone(), peer: peer.clone() }) {
                let others = Vec::from_iter(peers[1 - side].iter().filter(|other| *other != peer));
                news.entry(peer)
                    .or_default()
                    .entry((others.is_empty(), &row.trees, side, others))
                    .or_default()
                    .push(row);
            }
        }
    }
    let mails = Vec::from_iter(news.into_iter().map(|(to, groups)| {
        let groups =
            Vec::from_iter(groups.into_iter().map(|((.., side, others), conflicts)| Group { conflicts, side, others }));
        (groups[0].others.first().copied().cloned(), to.clone(), render::conflicts::notice(&groups))
    }));
    if !mails.is_empty() {
        wait_for(daemon.engine.submit_when_room(ReportConflicts { project, mails }))?;
    }
    if known != *told {
        *told = known;
        store.with(|db| write::put_memo(db, &memo, &Vec::from_iter(&told.0)))?;
    }
    Ok(())
}

/// Returns the names of two sides, with one name for the default branch here and at the origin.
pub fn lasting_names(names: &[String]) -> [String; 2] {
    [0, 1].map(|side| if names[side].starts_with("refs/") { "refs/".into() } else { names[side].clone() })
}

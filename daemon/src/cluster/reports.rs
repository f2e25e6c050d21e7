//! Tells the other hosts what only this one's memory knows, and reads what they tell: needs, and how a wake went.
//!
//! Hosts never call each other, so a report is a row like any other.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use futures_util::future::OptionFuture;
use hcc_proto::{Result, pb};
use prost::Message;
use tokio::time::{sleep, timeout};

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        needs::Reason,
        peers::Contact,
    },
    engine::{
        commands::{
            cluster::reports::{PutReport, TakeRung},
            needs,
        },
        handle::EngineHandle,
        state::{State, signals::Topic},
    },
    store::{cluster::reports, readers::Readers},
    sync::wakes::{OUTCOME_WITHIN, outcome_here},
};

const NEEDS: &str = "needs";
/// The least time between two surveys of the needs, so that a busy daemon spends little on them.
const PACE: Duration = Duration::from_millis(500);
/// How long a sender waits for the other host's report, on top of the time that a wake may take.
const REPORTED_WITHIN: Duration = Duration::from_secs(1);

fn wake_subject(peer: &PeerId) -> String {
    format!("wake {}", peer.name())
}

pub async fn keep_reporting(engine: &EngineHandle) -> Infallible {
    tokio::join!(report_needs(engine), report_wakes(engine)).0
}

async fn report_needs(engine: &EngineHandle) -> Infallible {
    let (mut published, mut reported) = (engine.listen(Topic::Published), BTreeMap::new());
    loop {
        // After a failure, the next transaction brings another try.
        let changes_in_ms = report_needs_once(engine, &mut reported).await.ok().flatten();
        let due = OptionFuture::from(changes_in_ms.map(|ms| sleep(Duration::from_millis(ms.max(0) as u64))));
        sleep(PACE).await;
        tokio::select! {
            _ = published.changed() => {}
            Some(()) = due => {}
        }
    }
}

/// Reports the needs of each project whose needs have changed. Returns how long until time alone may change them.
async fn report_needs_once(engine: &EngineHandle, reported: &mut BTreeMap<ProjectId, Vec<u8>>) -> Result<Option<i64>> {
    let projects = Vec::from_iter(engine.status().clustered.iter().copied());
    let surveyed = projects.clone();
    let mut survey = engine.read(move |tx| needs::survey(tx, &surveyed)).await?;
    for need in survey.own.iter_mut().filter(|need| need.reason.parse().ok().is_none_or(Reason::has_secret_detail)) {
        need.detail = None;
    }
    for project in projects {
        let needs = survey.own.iter().filter(|need| need.project_id == project.to_string()).cloned().collect();
        let report = pb::PartnerNeeds { needs, changes_in_ms: None }.encode_to_vec();
        if reported.get(&project) != Some(&report) {
            engine.submit_when_room(PutReport { project, subject: NEEDS.into(), report: report.clone() }).await?;
            reported.insert(project, report);
        }
    }
    Ok(survey.changes_in_ms)
}

/// Returns the needs that the other hosts have reported in a project. Those of a silent host are left out, unless it
/// is this host that is cut off.
pub async fn needs_elsewhere(state: &State, readers: &Readers, project: ProjectId) -> Result<Vec<pb::Need>> {
    let (mut found, name) = (Vec::new(), &state.project(project)?.name);
    for (node, report) in readers.all(reports::of_others::<pb::PartnerNeeds>(project, NEEDS)).await? {
        if state.hosts.failure.is_some() || state.authority(project).contact_with(node) == Contact::Up {
            let here = |peer: &String| state.status.nodes.translate(&PeerId::from_address(peer), node).into();
            found.extend(report.needs.into_iter().map(|need| pb::Need {
                project: name.clone(),
                peer: need.peer.as_ref().map(here),
                ..need
            }));
        }
    }
    Ok(found)
}

async fn report_wakes(engine: &EngineHandle) -> Infallible {
    let mut rung = engine.listen(Topic::Rung);
    loop {
        // This cannot fail, since the engine keeps the sender while anybody listens.
        let _ = rung.changed().await;
        for (project, peer, up_to) in engine.submit_when_room(TakeRung).await.unwrap_or_default() {
            let engine = engine.clone();
            tokio::spawn(async move {
                let outcome = outcome_here(&engine, project, peer.clone()).await.to_string();
                let report = pb::WakeOutcome { outcome, up_to }.encode_to_vec();
                engine.submit_when_room(PutReport { project, subject: wake_subject(&peer), report }).await
            });
        }
    }
}

/// Waits for another host to report how it woke `peer` for mail with a number above `before`. Returns `None` if that
/// host is silent, or does not report in time.
pub async fn wake_outcome(engine: &EngineHandle, project: ProjectId, peer: &PeerId, before: i64) -> Option<String> {
    let (mut commits, state) = (engine.listen(Topic::Committed), engine.snapshot());
    let node = state.status.nodes.node_of(peer);
    // Only a host that has peers in the project has it.
    let has_project = state.project(project).ok()?.roster.all().any(|other| other.id.node_name() == peer.node_name());
    if state.authority(project).contact(peer) != Contact::Up || !has_project {
        return None;
    }
    let reported = async {
        loop {
            let query = reports::of_others::<pb::WakeOutcome>(project, &wake_subject(peer));
            let found = engine.read(|tx| tx.store.all(query)).await.ok()?;
            if let Some((_, report)) = found.into_iter().find(|(from, report)| *from == node && report.up_to > before) {
                return Some(report.outcome);
            }
            commits.changed().await.ok()?;
        }
    };
    timeout(OUTCOME_WITHIN + REPORTED_WITHIN, reported).await.ok().flatten()
}

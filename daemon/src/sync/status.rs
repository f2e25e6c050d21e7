//! Reports how far the nodes are in sync, and waits for them to catch up.

use std::sync::atomic::Ordering;

use hcc_proto::{Code, Failure, Result, pb, pb::question::About};

use crate::{
    domain::{pairing::Role, secret::Digest},
    store::replication::reports,
    sync::Pair,
};

/// Whether this node has or had a partner, and so has replication records.
pub fn has_ledger(pair: &Pair) -> bool {
    pair.engine.status().pairing.has_ledger()
}

pub async fn describe(pair: &Pair) -> Result<pb::SyncStatus> {
    let counts = if has_ledger(pair) { reports::sync_status(&pair.readers).await? } else { pb::SyncStatus::default() };
    let (status, link) = (pair.engine.status(), pair.state().borrow().clone());
    let (pairing, is_meant_to_be_up) = (&status.pairing, status.pairing.active_role().is_some());
    Ok(pb::SyncStatus {
        paired: pairing.role().is_some(),
        connected: is_meant_to_be_up && link.link.is_some(),
        clock_offset_ms: link.clock_offset_ms,
        last_error: link.trouble().filter(|_| is_meant_to_be_up),
        node: status.nodes.name.clone(),
        partner: status.partner_name().cloned(),
        home: pairing.is_home(),
        paused: pairing.is_paused(),
        address: pairing.role().and_then(|role| match role {
            Role::Home { .. } => pairing.listener.as_ref().map(|own| own.listen.to_string()),
            Role::Joiner(dial) => Some(dial.address.clone()),
        }),
        shared: status.shared.values().filter(|_| pairing.role().is_some()).cloned().collect(),
        ..counts
    })
}

/// Waits until each node has the other's rows. Returns `None` if the link is down or goes down.
pub async fn exchange_rounds(pair: &Pair) -> Option<Result<()>> {
    // The first exchange may share a project or bring grants to settle. The second carries the rows that result.
    for _ in 0..2 {
        if let Err(failure) = pair.ask(About::Arrival(pb::Done {}))?.next::<pb::Done>().await? {
            return Some(Err(failure));
        }
    }
    Some(Ok(()))
}

/// Waits until each node has the other's rows, through any number of reconnections.
pub async fn catch_up(pair: &Pair) -> Result<()> {
    pair.dial_now();
    let mut link = pair.state();
    loop {
        if let Some(outcome) = exchange_rounds(pair).await {
            return outcome;
        }
        // This cannot fail, since the sender lives as long as `pair`.
        let _ = link.wait_for(|link| link.usable_link().is_some()).await;
    }
}

pub fn progress(pair: &Pair, done: bool) -> pb::SyncProgress {
    let line = pair.state().borrow().link.clone();
    let counts =
        line.as_ref().map(|line| [&line.rows_sent, &line.rows_received].map(|rows| rows.load(Ordering::Relaxed)));
    let [sent, received] = counts.unwrap_or_default();
    pb::SyncProgress { done, connected: line.is_some(), sent, received }
}

/// Returns a failure that starts with `what` and explains why the nodes are not in sync.
pub fn behind(pair: &Pair, what: &str) -> Failure {
    let link = pair.state().borrow().clone();
    let why = match link.trouble() {
        _ if pair.engine.status().pairing.is_paused() => "the sync is paused; run `hccctl sync resume`".into(),
        Some(trouble) => trouble,
        None if link.link.is_some() => "the partner has not caught up yet".into(),
        None => "the partner is not connected".into(),
    };
    Code::PartnerUnreachable.because(format!("{what}: {why}"))
}

/// Catches up, and then compares the digests of both nodes' tables.
pub async fn compare(pair: &Pair) -> Result<pb::SyncVerdict> {
    let cut_off = || behind(pair, "the nodes cannot be compared");
    exchange_rounds(pair).await.ok_or_else(cut_off)??;
    let mut answers = pair.ask(About::Digests(pb::Done {})).ok_or_else(cut_off)?;
    let (own, theirs) = tokio::join!(reports::digests(&pair.readers), answers.next::<pb::Digests>());
    let (own, theirs) = (own?.by_table, theirs.ok_or_else(cut_off)??.by_table);
    let [digest, partner_digest] =
        [&own, &theirs].map(|tables| hex::encode(Digest::of(String::from_iter(tables.values().cloned()).as_bytes()).0));
    let differing = own.keys().filter(|table| own.get(*table) != theirs.get(*table)).cloned().collect();
    Ok(pb::SyncVerdict { equal: own == theirs, digest, partner_digest, differing })
}

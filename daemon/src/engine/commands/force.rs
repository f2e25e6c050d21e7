//! Takes locks and edit claims from other peers by force. Each loss is recorded, and its holder is told.

use std::collections::{BTreeMap, BTreeSet};

use hcc_proto::{limits, text};
use serde_json::json;

use crate::{
    domain::{
        edits::claims::{ClaimFilter, EditClaim},
        ids::PeerId,
        locks::{Lock, lifetime::EndReason},
        peers::Peer,
    },
    engine::{commands::mail, transaction::project::ProjectTx},
};

/// Returns the unexpired edit claims that `filter` selects, without the acting peer's.
pub fn others_claims(tx: &ProjectTx, filter: &ClaimFilter) -> Vec<EditClaim> {
    let (view, me) = (tx.view(), tx.me());
    let counts = |claim: &&EditClaim| claim.editor.peer != me && claim.left_ms(view.now) > 0 && !tx.ends_claim(claim);
    view.shared.with_claims(tx.id(), |claims| claims.selected(filter).filter(counts).cloned().collect())
}

/// Ends `locks` and `claims`.
pub fn take(tx: &mut ProjectTx, locks: &[Lock], claims: &[EditClaim], is_takeover: bool, reason: Option<&str>) {
    let forced = |tx: &ProjectTx, owner: &PeerId, evidence: String| {
        let details = json!({
            "force": true,
            "reason": reason,
            "previous_owner": owner,
            "owner_evidence_state": evidence,
            "owner_evidence_reason": tx.project().roster.get(owner).map(Peer::evidence_reason),
        });
        EndReason::Forced { is_takeover, details }
    };
    let mut lost_by_owner: BTreeMap<(&PeerId, &str), BTreeSet<&str>> = BTreeMap::new();
    for lock in locks {
        let owner = &lock.terms.owner;
        tx.end_lock(lock, &forced(tx, owner, tx.view().leases().evidence(lock).to_string()));
        lost_by_owner.entry((owner, "lock")).or_default().insert(&lock.resource.text);
    }
    for claim in claims {
        // A claim under one of those locks has ended with it.
        if tx.ends_claim(claim) {
            continue;
        }
        let (owner, file) = (&claim.editor.peer, &claim.edit.file);
        let (kind, mut payload) = forced(tx, owner, tx.project().roster.evidence(owner).to_string()).event();
        payload["resource"] = file.text.as_str().into();
        payload["owner"] = json!(owner);
        payload["kind"] = "claim".into();
        tx.record(kind, None, payload);
        tx.end_claims(ClaimFilter { within: Some(file.clone()), ..ClaimFilter::of_peer(owner) });
        lost_by_owner.entry((owner, "edit claim")).or_default().insert(&file.text);
    }
    let why = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    for ((owner, what), lost) in lost_by_owner {
        let lost = text::clip(&Vec::from_iter(lost).join(", "), limits::PATH.bytes).into_owned();
        let body = format!("{} took your {what} on {lost} by force{why}", tx.me().name());
        mail::notify(tx, owner, "lock.takeover", &body, None);
    }
}

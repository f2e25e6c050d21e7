//! Converts the engine's in-memory state to the API's messages.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use hcc_proto::{HasRows, Result, pb};

use crate::{
    domain::{
        edits::claims::{CLAIM_MS, EditClaim},
        ids::PeerId,
        locks::{GrantKey, Lock, WHOLE, resource::Resource},
        peers::{ACTIVE_SEC, Peer, attention::Attention, identity::IdentityHints},
        tasks::DEFAULT_STALE_AFTER_SEC,
        terminals::{Terminal, tmux_session},
        time::WallTime,
        tokens::Token,
    },
    engine::state::{State, project::Project, view::View},
};

/// The most warnings about edit claims in one reply.
const WARNINGS: usize = 8;

/// Returns the first page of `rows`, each of which comes with its cursor.
pub fn paged<L: HasRows>(mut rows: impl Iterator<Item = (L::Row, String)>, page: &pb::Page) -> L {
    let (taken, mut cursors): (Vec<_>, Vec<_>) = rows.by_ref().take(page.rows()).unzip();
    let next = if rows.next().is_some() { cursors.pop() } else { None };
    L::from_rows(taken, next.unwrap_or_default())
}

fn node_name(view: &View, peer: &PeerId) -> String {
    peer.node_name().unwrap_or(&view.state.status.nodes.name).into()
}

/// Describes a project. `asked_root` is the root that the caller named, if any.
pub fn project(state: &State, project: &Project, asked_root: Option<&Path>) -> pb::Project {
    let roots: Vec<_> = state.roots_of(project.id).map(PathBuf::as_path).collect();
    pb::Project {
        id: project.id.to_string(),
        name: project.name.clone(),
        shared: state.authority(project.id).sharing_partner().is_some() || project.cluster.is_some(),
        root: asked_root.or(roots.first().copied()).map(|path| path.display().to_string()),
        roots: roots.iter().map(|path| path.display().to_string()).collect(),
        last_seen_at: roots.iter().filter_map(|path| state.roots_seen_at.get(*path)).max().map(|time| time.seconds()),
        ..pb::Project::default()
    }
}

/// Describes the project that has this id or name.
pub fn named_project(state: &State, wanted: &str) -> Result<pb::Project> {
    Ok(project(state, state.project(state.project_named(wanted)?)?, None))
}

/// Lists the projects by name.
pub fn projects(state: &State, page: &pb::Page) -> pb::ProjectList {
    let by_cursor: BTreeMap<_, _> = state.real_projects().map(|it| (format!("{}\t{}", it.name, it.id), it)).collect();
    let later = by_cursor.into_iter().filter(|(cursor, _)| *cursor > page.after);
    paged(later.map(|(cursor, listed)| (project(state, listed, None), cursor)), page)
}

/// Describes a project's status, with only the fields that need no database query.
pub fn status(view: &View, hints: &IdentityHints) -> pb::ProjectStatus {
    let (peer, roster, now) = (view.who(hints), &view.project.roster, view.now);
    let count_peers = |active| roster.all().filter(|peer| peer.is_active(now.wall) == active).count() as u32;
    let grace_left_ms = view.state.clock.grace_left_ms(now);
    pb::ProjectStatus {
        node: node_name(view, &peer),
        partner: partner_link(view),
        cluster: view.reaches_cluster().map(|connected| pb::ClusterLink {
            connected,
            copying: view.project.cluster.is_some_and(|it| it.copying.is_some()),
        }),
        now: now.wall.seconds(),
        active_peer_ttl: ACTIVE_SEC,
        active_peers: count_peers(true),
        stale_peers: count_peers(false),
        clock_grace_active: grace_left_ms > 0,
        clock_grace_until: (grace_left_ms > 0).then(|| (now.wall + grace_left_ms).seconds()),
        active_locks: view.project.locks.count() as u32,
        unread: view.project.unread_of(&peer).all,
        peer: peer.into(),
        ..pb::ProjectStatus::default()
    }
}

/// Describes the link to the partner, or returns `None` if the project is not shared.
pub fn partner_link(view: &View) -> Option<pb::PartnerLink> {
    let node = view.state.status.nodes.others.get(&view.authority().sharing_partner()?)?;
    Some(pb::PartnerLink { node: node.clone(), connected: view.state.link.is_synced() })
}

/// Returns a test of whether a text contains `part` in any case. Every text passes if there is none.
fn containing(part: Option<&str>) -> impl Fn(&str) -> bool + use<> {
    let part = part.map(str::to_lowercase);
    move |text| part.as_ref().is_none_or(|part| text.to_lowercase().contains(part))
}

pub fn peers(view: &View, request: &pb::ListPeersRequest, page: &pb::Page) -> pb::PeerList {
    let matches = containing(request.containing.as_deref());
    let later = view.project.roster.after(Some(PeerId::from_address(&page.after)));
    let wanted = later.filter(|listed| !request.only_active || listed.is_active(view.now.wall));
    let wanted = wanted.filter(|listed| matches(listed.id.address()) || matches(&listed.kind));
    paged(wanted.map(|listed| (peer(view, listed), listed.id.to_string())), page)
}

pub fn peer(view: &View, peer: &Peer) -> pb::Peer {
    let (process, active) = (peer.processes().last(), peer.is_active(view.now.wall));
    pb::Peer {
        id: peer.id.to_string(),
        node: node_name(view, &peer.id),
        kind: peer.kind.clone(),
        role: peer.role.clone(),
        worktree: peer.worktree.clone(),
        branch: peer.branch.clone(),
        pid: process.map(|process| process.pid),
        pid_start_token: process.map(|process| format!("{}:{}", process.boot, process.start)),
        status: peer.shown_status().into(),
        capabilities: peer.capabilities.clone(),
        created_at: peer.created_at.seconds(),
        last_seen_at: peer.last_seen_at.seconds(),
        age_sec: peer.age_sec(view.now.wall),
        evidence_state: peer.evidence().to_string(),
        evidence_reason: peer.evidence_reason().into(),
        active,
        stale: !active,
        task: None,
        session_id: peer.session().map(|session| session.id.clone()),
        attention: peer.attention.map(|Attention { reason, since }| pb::Attention {
            reason: <&str>::from(reason).into(),
            since: since.seconds(),
        }),
    }
}

/// Lists the locks and then the edit claims. A lock's cursor is its position in the table. A claim's is `c` and its
/// position among the claims.
pub fn locks(view: &View, request: &pb::ListLocksRequest, page: &pb::Page) -> pb::LockList {
    let matches = containing(request.containing.as_deref());
    let is_wanted = |resource: &Resource, owner: &PeerId, task: Option<i64>, waiters: &[String]| {
        request.involving.as_ref().is_none_or(|peer| peer == owner.address() || waiters.contains(peer))
            && request.task_id.is_none_or(|wanted| task == Some(wanted))
            && (matches(&resource.text) || matches(owner.address()))
    };
    let (after, claims_seen) = match page.after.strip_prefix('c') {
        Some(seen) => (i64::MAX, seen.parse().unwrap_or(0)),
        None => (page.after.parse().unwrap_or(0), 0),
    };
    let mut waiters: HashMap<GrantKey, Vec<String>> = HashMap::new();
    for request in view.project.queue() {
        for (_, blocker) in view.project.locks.blockers(request) {
            waiters.entry(blocker.grant).or_default().push(request.terms.owner.to_string());
        }
    }
    let locks = view.project.locks.after(after).filter_map(|(position, listed)| {
        let mut waiters = waiters.remove(&listed.grant).unwrap_or_default();
        waiters.dedup();
        is_wanted(&listed.resource, &listed.terms.owner, listed.terms.task.map(|task| task.number), &waiters)
            .then(|| (pb::Lock { waiters, ..lock(view, listed) }, position.to_string()))
    });
    let claims: Vec<_> = view.shared.with_claims(view.project.id, |claims| {
        let wanted = claims.current(view.now).filter(|it| is_wanted(&it.edit.file, &it.editor.peer, None, &[]));
        wanted.skip(claims_seen).take(page.rows() + 1).cloned().collect()
    });
    let claims =
        claims.iter().zip(claims_seen + 1..).map(|(listed, position)| (claim(view, listed), format!("c{position}")));
    paged(locks.chain(claims), page)
}

pub fn lock(view: &View, lock: &Lock) -> pb::Lock {
    let leases = view.leases();
    pb::Lock {
        resource: lock.resource.text.clone(),
        base_resource: lock.resource.text.clone(),
        scope: lock.terms.scope.clone(),
        owner: lock.terms.owner.to_string(),
        node: node_name(view, &lock.terms.owner),
        task_id: lock.terms.task.map(|task| task.number),
        reason: lock.terms.reason.clone(),
        expires_at: leases.expires_at(lock).seconds(),
        created_at: lock.created_at.seconds(),
        ttl_sec: lock.terms.ttl_sec,
        fence: lock.fence(),
        shared: lock.terms.shared,
        provisional: view.is_provisional(lock),
        evidence_state: leases.evidence(lock).to_string(),
        kind: "lock".into(),
        waiters: Vec::new(),
        form: <&str>::from(lock.resource.form).into(),
    }
}

fn claim(view: &View, claim: &EditClaim) -> pb::Lock {
    pb::Lock {
        resource: claim.edit.file.text.clone(),
        base_resource: claim.edit.file.text.clone(),
        scope: WHOLE.into(),
        owner: claim.editor.peer.to_string(),
        node: node_name(view, &claim.editor.peer),
        reason: Some(format!("editing in {}", claim.edit.tree.display())),
        expires_at: (view.now.wall + claim.left_ms(view.now)).seconds(),
        created_at: claim.last_edit.wall.seconds(),
        ttl_sec: CLAIM_MS / 1000,
        evidence_state: view.project.roster.evidence(&claim.editor.peer).to_string(),
        kind: "claim".into(),
        form: <&str>::from(claim.edit.file.form).into(),
        ..pb::Lock::default()
    }
}

/// Warns `peer` of the files among `resources` that others are editing, unless that claim `is_ending`.
pub fn claim_warnings(
    view: &View,
    peer: &PeerId,
    resources: &[Resource],
    is_ending: impl Fn(&EditClaim) -> bool,
) -> Vec<String> {
    let warning = |claim: &EditClaim| {
        format!("{} is editing {}, and keeps it until their turn ends", claim.editor.peer, claim.edit.file.text)
    };
    view.shared.with_claims(view.project.id, |claims| {
        let rivals = resources.iter().flat_map(|resource| claims.against(peer, resource, view.now));
        rivals.filter(|claim| !is_ending(claim)).take(WARNINGS).map(warning).collect()
    })
}

/// Adds to each task whether its owner is still there, and whether it can be taken over.
pub fn add_owner_standing(view: &View, tasks: &mut [pb::Task]) {
    let locks = &view.project.locks;
    let mut holders_by_task: HashMap<i64, Vec<&PeerId>> = HashMap::new();
    for lock in locks.all() {
        if let Some(task) = lock.terms.task {
            holders_by_task.entry(task.number).or_default().push(&lock.terms.owner);
        }
    }
    for task in tasks {
        let owner = task.owner.as_deref().map(PeerId::from_address);
        let holders = holders_by_task.get(&task.id).into_iter().flatten();
        let held_by_others = holders.filter(|holder| Some(**holder) != owner.as_ref()).count();
        let related_lock_count = (held_by_others + owner.as_ref().map_or(0, |owner| locks.count_of(owner))) as u32;
        let peer = owner.as_ref().and_then(|owner| view.project.roster.get(owner));
        let owner_stale = owner.as_ref().is_some_and(|owner| view.is_stale(owner, DEFAULT_STALE_AFTER_SEC));
        task.standing = Some(pb::OwnerStanding {
            owner_known: peer.is_some(),
            owner_active: peer.is_some_and(|peer| peer.is_active(view.now.wall)),
            owner_stale,
            owner_age_sec: peer.map(|peer| peer.age_sec(view.now.wall)),
            owner_evidence_state: peer.map(|peer| peer.evidence().to_string()),
            owner_evidence_reason: peer.map(|peer| peer.evidence_reason().into()),
            related_lock_count,
            takeover_ready: task.completed_at.is_none() && owner_stale && related_lock_count == 0,
        });
    }
}

/// Lists the terminals by id. `root` is the project's root as the caller sees it.
pub fn terminals(view: &View, root: &Path, page: &pb::Page) -> pb::TerminalList {
    let with_cursors = view.project.terminals.values().map(|listed| (listed, listed.id.to_string()));
    let later = with_cursors.filter(|(_, cursor)| *cursor > page.after);
    paged(later.map(|(listed, cursor)| (terminal(view, listed, root), cursor)), page)
}

pub fn terminal(view: &View, terminal: &Terminal, root: &Path) -> pb::Terminal {
    let session = view.project.roster.get(&terminal.peer).and_then(Peer::session);
    pb::Terminal {
        id: terminal.id.to_string(),
        peer_id: terminal.peer.to_string(),
        kind: terminal.kind.clone(),
        role: terminal.role.clone(),
        command: terminal.command.clone(),
        cwd: terminal.cwd.clone(),
        pid: terminal.pane.process.pid,
        pane: terminal.pane.id.clone(),
        root: root.display().to_string(),
        status: terminal.status().into(),
        r#type: if terminal.managed.is_some() { "managed" } else { "attached" }.into(),
        created_at: terminal.created_at.seconds(),
        exited_at: terminal.exited_at.map(WallTime::seconds),
        provider_session_known: session.is_some(),
        provider_session_label: session.map(|session| session.id.clone()),
        warning: None,
        socket: terminal.pane.socket.display().to_string(),
        tmux_session: terminal.managed.as_ref().map(|_| tmux_session(terminal.id)),
    }
}

pub fn token(token: &Token) -> pb::Token {
    pb::Token {
        id: token.id.to_string(),
        name: token.name.clone(),
        scope: token.scope.to_string(),
        created_at: Some(token.created_at.seconds()),
        expires_at: token.expires_at.map(WallTime::seconds),
    }
}

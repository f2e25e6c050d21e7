//! Finds the projects that both nodes have, but under different ids, because their origins are spelled differently.

use std::collections::HashSet;

use hcc_platform::locate::Ancestry;
use hcc_proto::{Result, pb, pb::question::About};

use crate::{
    domain::{ids::ProjectId, origin},
    host::git,
    sync::{Pair, status},
};

/// Returns the loose digests of the origins of this node's projects that are not shared.
async fn own_origins(pair: &Pair) -> Vec<(ProjectId, Vec<u8>)> {
    let (state, mut found) = (pair.engine.snapshot(), Vec::new());
    for (root, project) in state.roots.iter().filter(|(_, project)| !state.is_shared(**project)) {
        let top = Ancestry::of(root).default_root().tree.clone();
        let below = root.strip_prefix(&top).unwrap_or(root).to_string_lossy();
        let (written, expanded) = tokio::join!(git::origin_url(&top), git::expanded_origin_url(&top));
        // A project whose id is not its origin's was kept apart on purpose.
        if written.as_ref().and_then(|url| origin::project_id(url, &below)) == Some(*project) {
            let digests = [written, expanded].into_iter().filter_map(|url| origin::loose_digest(&url?, &below));
            found.extend(digests.map(|digest| (*project, digest.0.into())));
        }
    }
    found
}

/// Answers the partner with those of its digests that this node has too.
pub async fn in_common(pair: Pair, mut asked: pb::LooseOrigins) -> Result<pb::LooseOrigins> {
    let own: HashSet<_> = own_origins(&pair).await.into_iter().map(|(_, digest)| digest).collect();
    asked.digests.retain(|digest| own.contains(digest));
    Ok(asked)
}

pub async fn list(pair: &Pair) -> Result<pb::NearMatches> {
    let (own, cut_off) = (own_origins(pair).await, || status::behind(pair, "the projects cannot be compared"));
    let question = About::Origins(pb::LooseOrigins { digests: own.iter().map(|(_, digest)| digest.clone()).collect() });
    let mut answers = pair.ask_if_responsive(question).ok_or_else(cut_off)?;
    let common = answers.next::<pb::LooseOrigins>().await.ok_or_else(cut_off)??.digests;
    let state = pair.engine.snapshot();
    let is_near = |id: ProjectId| {
        !state.is_shared(id) && own.iter().any(|(project, digest)| *project == id && common.contains(digest))
    };
    let near = state.real_projects().filter(|project| is_near(project.id));
    Ok(pb::NearMatches {
        projects: near.map(|it| pb::NearMatch { id: it.id.to_string(), name: it.name.clone() }).collect(),
    })
}

//! `init` and `project`: register, list, link, merge, share and forget projects.

use hcc_proto::{Code, Result, pb};
use serde_json::json;

use super::import::changes;
use crate::{
    ops::client::{ALL, Client},
    output::{Output, with},
    text::table::{blocks, table},
};

// These flags of hello-cc's are accepted and ignored. They turn off things that hcc never does.
#[derive(clap::Args)]
pub struct NeverDone {
    #[arg(long, hide = true)]
    no_guidance: bool,
    #[arg(long, hide = true)]
    no_discover: bool,
}

#[derive(clap::Args)]
pub struct Init {
    /// Give it a random id instead of the one from its origin URL. In a linked worktree, split that off
    #[arg(long)]
    separate: bool,
    #[command(flatten)]
    _never_done: NeverDone,
}

impl Init {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let project =
            client.here().call(pb::RegisterProjectRequest { call: None, exact: true, separate: self.separate }).await?;
        let text = format!("{} is the project {} ({})", project.root(), project.name, project.id);
        Ok(Output::new(
            with(project, json!({"db": client.home().database().to_string_lossy(), "guidance": null})),
            text,
        ))
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the projects and their roots
    List,
    /// Attach this repository to an existing project, for example after moving it
    Link {
        /// The project's id or name
        project: String,
    },
    /// Move all of one project into another, roots too. It is a dry run without --yes
    Merge {
        /// The id or name of the project that ends
        from: String,
        /// The id or name of the one that remains [default: this one]
        into: Option<String>,
        /// Only show what would happen, which is the default
        #[arg(long, conflicts_with = "yes")]
        dry_run: bool,
        /// Merge them
        #[arg(long)]
        yes: bool,
    },
    /// Drop this root, or the one given with --root. The project's data stays
    Forget {
        /// With --purge: a project's id or name, as for one that has no root
        #[arg(requires = "purge")]
        project: Option<String>,
        /// Also delete its data, after a backup
        #[arg(long)]
        purge: bool,
        /// Confirm --purge
        #[arg(long)]
        yes: bool,
    },
    /// Share a project with the cluster, or with a partner that has not registered it. Only leaving ends that
    Share {
        /// The project's id or name [default: this one]
        project: Option<String>,
    },
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        match self {
            Self::List => {
                let projects = client.pages(pb::ListProjectsRequest::default(), ALL).await?.rows;
                let row = |project: &pb::Project| {
                    let shown = |root: &String| {
                        if project.missing_roots.contains(root) { format!("{root} (missing)") } else { root.clone() }
                    };
                    [
                        project.name.clone(),
                        project.id.clone(),
                        if project.shared { "yes" } else { "no" }.into(),
                        project.roots.iter().map(shown).collect::<Vec<_>>().join(", "),
                    ]
                };
                Ok(Output::new(&projects, table(["NAME", "ID", "SHARED", "ROOTS"], projects.iter().map(row))))
            }
            Self::Link { project } => {
                let before = client.pages(pb::ListProjectsRequest::default(), ALL).await?.rows;
                let project = client.here().call(pb::LinkProjectRequest { call: None, project }).await?;
                let left = before.iter().find(|other| other.id != project.id && other.roots == [project.root()]);
                let hint = left.map(|left| {
                    format!("\nIts earlier data stays in another project; `hccctl project merge {}` brings it", left.id)
                });
                let (root, name, id) = (project.root(), &project.name, &project.id);
                Ok(Output::new(&project, format!("{root} now belongs to {name} ({id}){}", hint.unwrap_or_default())))
            }
            Self::Share { project } => {
                let project = client.patiently().call(pb::ShareProjectRequest { call: None, project }).await?;
                let how = match client.call_node(pb::GetClusterStatusRequest {}).await?.joined {
                    true => "other hosts join it with `hccctl up` in a clone, or if that has another origin with",
                    false => "on the partner, run this in its clone",
                };
                let text = format!("{} is shared; {how}:\n  hccctl project link {}", project.name, project.id);
                Ok(Output::new(&project, text))
            }
            Self::Merge { from, into, yes, .. } => {
                let merged =
                    client.patiently().call(pb::MergeProjectsRequest { call: None, from, into, apply: yes }).await?;
                Ok(Output::new(&merged, merge_text(&merged)))
            }
            Self::Forget { purge: true, yes: false, .. } => Err(Code::ConfirmRequired
                .because("--purge deletes the project's tasks, mail and history; add --yes to do that")),
            Self::Forget { purge: true, project, .. } => {
                let purged = client.patiently().call(pb::PurgeProjectRequest { call: None, project }).await?;
                let name = purged.project.as_ref().map_or("", |project| &project.name);
                Ok(Output::new(&purged, format!("deleted {name}; it is still in the backup {}", purged.backup)))
            }
            Self::Forget { .. } => {
                let project = client.call(pb::ForgetRootRequest::default()).await?;
                Ok(Output::new(
                    &project,
                    format!("forgot {}; `hccctl project link {}` brings its data back", project.root(), project.id),
                ))
            }
        }
    }
}

fn merge_text(merged: &pb::Merged) -> String {
    let [from, into] = [&merged.from, &merged.into].map(|project| project.clone().unwrap_or_default());
    let moved: Vec<_> = merged.moved.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    let verb = if merged.dry_run { "would move" } else { "moved" };
    let mut lines =
        vec![format!("{verb} {} ({}) into {} ({}): {}", from.name, from.id, into.name, into.id, moved.join(", "))];
    lines.extend(changes(&merged.renumbered, &merged.lost_locks));
    lines.extend(merged.renamed_notes.iter().map(|(old, new)| format!("  its note {old} becomes {new}")));
    lines.extend(
        into.shared.then(|| format!("{} is shared, so all of this goes to the other machines too.", into.name)),
    );
    lines.extend(merged.dry_run.then(|| "Nothing was changed. Add --yes to do it; it cannot be undone.".into()));
    blocks(lines.into_iter())
}

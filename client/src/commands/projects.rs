//! `init` and `project`.

use hcc_proto::{Result, pb};
use serde_json::json;

use super::{ALL, Client};
use crate::{
    output::{Output, with},
    table::table,
};

// hello-cc's switches for things that hcc never does.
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
            with(project, json!({"db": client.connection.home.database().to_string_lossy(), "guidance": null})),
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
    /// Drop this root, or the one given with --root. The project's data stays
    Forget,
    /// Share a project with the partner although it is not registered there. Only `pair remove` ends that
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
                let project = client.here().call(pb::LinkProjectRequest { call: None, project }).await?;
                Ok(Output::new(
                    &project,
                    format!("{} now belongs to {} ({})", project.root(), project.name, project.id),
                ))
            }
            Self::Share { project } => {
                let project = client.patiently().call(pb::ShareProjectRequest { call: None, project }).await?;
                let text = format!(
                    "{} is shared; on the partner, run this in its clone:\n  hccctl project link {}",
                    project.name, project.id
                );
                Ok(Output::new(&project, text))
            }
            Self::Forget => {
                let project = client.call(pb::ForgetRootRequest::default()).await?;
                Ok(Output::new(
                    &project,
                    format!("forgot {}; `hccctl project link {}` brings its data back", project.root(), project.id),
                ))
            }
        }
    }
}

//! `conflicts`: lists the files that would conflict if the project's worktrees were merged.

use hcc_proto::{Result, pb};

use crate::{
    ops::client::Client,
    output::{self, Output},
    text::conflicts::{conflict_table, with_diffs},
};

#[derive(clap::Args)]
pub struct Conflicts {
    /// Show both sides' lines
    #[arg(long)]
    diff: bool,
}

impl Conflicts {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let mut conflicts = Vec::new();
        let take = |part: pb::MergeConflictsPart| {
            conflicts.extend(part.conflicts);
            Ok(part.is_last.then_some(part.warnings))
        };
        let request = client.addressed(pb::ListMergeConflictsRequest { call: None, diff: self.diff })?;
        for warning in client.follow(request, take).await? {
            output::remark(&warning);
        }
        let text = if self.diff { with_diffs(&conflicts) } else { conflict_table(&conflicts, usize::MAX) };
        Ok(Output::new(&conflicts, text))
    }
}

//! `import`: brings in the data of hello-cc, from one database or from all of its projects.

use std::{
    fs,
    path::{Path, PathBuf},
};

use hcc_proto::{Code, Failure, Result, pb};
use serde_json::json;

use crate::{
    ops::client::Client,
    output::{Output, with},
    progress::ProgressLine,
    text::table::blocks,
};

/// Where hello-cc keeps a project's database.
pub const OLD_DATABASE: &str = ".hello-cc/mesh.db";
const NUMBERS_SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Import {
    /// A mesh.db, which goes into this project, or a projects.json, each of whose projects goes into its own
    path: PathBuf,
    /// Only count what would be imported
    #[arg(long)]
    dry_run: bool,
}

/// The contents of hello-cc's `projects.json`.
#[derive(serde::Deserialize)]
struct Registry {
    projects: Vec<Entry>,
}

#[derive(serde::Deserialize)]
struct Entry {
    root: PathBuf,
    db: Option<PathBuf>,
}

impl Import {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        if self.path.extension().is_some_and(|extension| extension == "json") {
            return self.each_project(client).await;
        }
        let within = ["mesh.db", OLD_DATABASE].map(|name| self.path.join(name)).into_iter().find(|path| path.is_file());
        let report = self.one(client, within.as_ref().unwrap_or(&self.path)).await?;
        Ok(Output::new(&report, text(&report)))
    }

    /// Imports one database into the client's project.
    async fn one(&self, client: &mut Client, database: &Path) -> Result<pb::ImportReport> {
        let path = database.canonicalize().map_err(|error| Failure::io(database.display(), error))?;
        let request = pb::ImportRequest { call: None, path: path.display().to_string(), dry_run: self.dry_run };
        let mut line = ProgressLine::default();
        let last = |report: pb::ImportReport| {
            line.show(&format!("{} rows", report.tasks + report.messages + report.handoffs + report.events));
            Ok(report.done.then_some(report))
        };
        client.follow(client.addressed(request)?, last).await
    }

    /// Imports each project of a `projects.json`. One that fails does not stop the others.
    async fn each_project(&self, client: &mut Client) -> Result<Output> {
        let shown = self.path.display();
        let listing = fs::read_to_string(&self.path).map_err(|error| Failure::io(&shown, error))?;
        let registry: Registry = serde_json::from_str(listing.trim_start_matches('\u{feff}'))
            .map_err(|error| Code::BadArgs.because(format!("{shown} is not a projects.json of hello-cc: {error}")))?;
        let (mut imported, mut skipped, mut texts, mut has_failed) = (Vec::new(), Vec::new(), Vec::new(), false);
        for Entry { root, db } in registry.projects {
            let database = db.unwrap_or_else(|| root.join(OLD_DATABASE));
            client.root = Some(root.clone());
            let outcome = match [&root, &database].into_iter().find(|path| !path.exists()) {
                Some(missing) => Err(Code::NotFound.because(format!("{} is missing", missing.display()))),
                None => self.one(client, &database).await.inspect_err(|_| has_failed = true),
            };
            texts.push(outcome.as_ref().map_or_else(|failure| format!("{}: skipped; {failure}", root.display()), text));
            match outcome {
                Ok(report) => imported.push(with(report, json!({"db": database}))),
                Err(failure) => skipped.push(json!({"root": root, "db": database, "reason": failure.message})),
            }
        }
        let output = Output::new(
            json!({"dry_run": self.dry_run, "projects": imported, "skipped": skipped}),
            blocks(texts.into_iter()),
        );
        Ok(if has_failed { Output::Unhealthy(output.into()) } else { output })
    }
}

fn text(report: &pb::ImportReport) -> String {
    let pb::ImportReport {
        root, peers, tasks, messages, message_reads, handoffs, locks, expired_locks, events, ..
    } = report;
    let verb = if report.dry_run { "would import" } else { "imported" };
    let counts = format!(
        "{root}: {verb} {tasks} tasks, {messages} messages, {message_reads} read marks, {handoffs} handoffs, \
         {peers} peers, {events} events and {locks} locks, of which {expired_locks} had expired"
    );
    blocks([counts].into_iter().chain(changes(&report.renumbered, &report.overlapping_locks)))
}

/// Returns the lines that report renumbered rows and overlapping locks, for an import or a merge.
pub(super) fn changes(renumbered: &[pb::NewNumbers], overlaps: &[pb::Overlap]) -> Vec<String> {
    let number = |pb::NewNumbers { kind, old, new }: &_| {
        format!("  {kind} #{old} becomes {}", Vec::from_iter(new.iter().map(|new| format!("#{new}"))).join(" and "))
    };
    let overlap = |pb::Overlap { resource, owner, other_resource, other_owner, outcome }: &_| {
        format!("  the lock of {owner} on {resource} overlaps that of {other_owner} on {other_resource}: {outcome}")
    };
    let more =
        renumbered.len().checked_sub(NUMBERS_SHOWN + 1).map(|more| format!("  … and {} more; see --json", more + 1));
    renumbered.iter().take(NUMBERS_SHOWN).map(number).chain(more).chain(overlaps.iter().map(overlap)).collect()
}

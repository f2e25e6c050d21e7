//! Formats recorded changes as text.

use std::path::PathBuf;

use hcc_proto::{pb, text::one_line};

use crate::text::table::{ago, table};

const COMMAND_BYTES: usize = 50;

/// Says who made a change, and how sure that is.
fn author(change: &pb::Change) -> String {
    let name = change.author.clone().unwrap_or_default() + if change.subagent.is_some() { " (subagent)" } else { "" };
    match change.certainty.as_str() {
        "named" => name,
        "inferred" => format!("probably {name}"),
        "unsure" => change.candidates.join(" or "),
        _ => "no agent".into(),
    }
}

fn how(change: &pb::Change, bytes: usize) -> String {
    change.command.as_ref().or(change.tool.as_ref()).map(|text| one_line(text, bytes)).unwrap_or_default()
}

/// Names a file by its whole path, unless it is in the working tree that the caller stands in.
fn file_name(tree: &str, path: &str, here: &[PathBuf]) -> String {
    if here.contains(&tree.into()) { path.into() } else { format!("{tree}/{path}") }
}

pub fn change_table(changes: &[pb::Change], here: &[PathBuf]) -> String {
    let row = |change: &pb::Change| {
        let path = file_name(&change.tree, &change.path, here);
        let lines = format!("+{} -{}", change.added, change.removed);
        [
            format!("#{}", change.id),
            ago(change.created_at),
            author(change),
            change.kind.clone(),
            lines,
            path,
            how(change, COMMAND_BYTES),
        ]
    };
    table(["ID", "WHEN", "BY", "KIND", "LINES", "FILE", "HOW"], changes.iter().map(row))
}

pub fn headline(change: &pb::Change) -> String {
    let how = Some(how(change, 200)).filter(|how| !how.is_empty()).map(|how| format!(": {how}")).unwrap_or_default();
    let (path, when) = (one_line(&change.path, 200), ago(change.created_at));
    format!("#{} {} {path}, {when}, by {}{how}", change.id, change.kind, author(change))
}

/// Says what an undo or a restore wrote, or would write.
pub fn recovery(recovery: &pb::Recovery, here: &[PathBuf]) -> String {
    let line = |file: &pb::RecoveredFile| {
        let recorded = file.change_id.map(|id| format!(" (recorded as change #{id})")).unwrap_or_default();
        let staged = if file.is_still_staged {
            "; an earlier content is still staged, so check `git diff --cached`"
        } else {
            ""
        };
        format!(
            "{} {}{}{recorded}{staged}",
            one_line(&file_name(&file.tree, &file.path, here), 400),
            if recovery.dry_run { "would be " } else { "was " },
            file.kind
        )
    };
    let mut lines: Vec<_> = recovery.files.iter().map(line).collect();
    if lines.is_empty() {
        lines.push("nothing to write: no file has such a change now".into());
    }
    if !recovery.left_out.is_empty() {
        lines.push(format!(
            "Left as they are, since no tool named them; undo them by id:\n{}",
            change_table(&recovery.left_out, here)
        ));
    }
    lines.join("\n")
}

/// Returns the lines about the record that `status` shows, each after a newline.
pub fn record_lines(record: &pb::RecordStatus) -> String {
    let warnings = record.warnings.iter().map(|warning| format!("\nWarning: {warning}"));
    let loss = |change: &pb::Change| {
        let (path, by, when) = (one_line(&change.path, 200), author(change), ago(change.created_at));
        format!(
            "\nYour uncommitted lines in {path} were removed {when} by {by}; `hccctl change undo {}` brings them back.",
            change.id
        )
    };
    warnings.chain(record.losses.iter().map(loss)).collect()
}

//! Works out which files a shell line's writes and removals concern, so that the guard can judge them like edits.

use std::{fs, path::Path};

use hcc_platform::{locate, walk, walk::IgnoreRules};

use crate::{
    domain::{
        edits,
        edits::{Edit, Tool},
        locks::resource::{Resource, ResourceKind},
    },
    engine::{
        commands::hooks::{EditTarget, HookReport},
        handle::EngineHandle,
    },
    host::tree::Finder,
};

/// Returns the files to judge for a line that writes `written` and removes `removed`, which are absolute. It blocks.
///
/// For a directory those are only files that another peer holds, so its size costs nothing unless somebody holds
/// something in it. What is named inside an ignored folder, such as `target/x`, is nobody's work and is left out.
pub fn find(engine: &EngineHandle, report: &HookReport, written: &[String], removed: &[String]) -> Vec<EditTarget> {
    let (roots, mut finder, mut rules) = (engine.roots(), Finder::default(), IgnoreRules::default());
    let (mut files, mut targets) = (Vec::new(), Vec::new());
    for path in written {
        files.extend(finder.edit(&roots, Path::new("/"), path).map(|(place, edit)| (place, edit.file)));
    }
    for path in removed.iter().map(Path::new) {
        if !fs::symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
            files.extend(finder.entry(&roots, path, ResourceKind::File));
            continue;
        }
        let dir = locate::resolve(path);
        let projects_inside = roots.keys().filter(|root| root.starts_with(&dir) && **root != dir);
        for dir in projects_inside.chain([&dir]) {
            targets.extend(held_below(engine, report, &mut finder, &mut rules, dir));
        }
    }
    for (place, file) in files {
        let path = place.tree.join(&file.text);
        if !path.parent().is_some_and(|folder| rules.ignores(&place.tree, folder, true)) {
            let tool = if rules.ignores(&place.tree, &path, false) { Tool::ShellOnIgnored } else { Tool::Shell };
            targets.push(EditTarget { edit: Edit { file, tree: place.tree.clone(), tool }, place });
        }
    }
    targets
}

/// Returns the files below `dir` that other peers have claimed, and the first that one has locked.
fn held_below(
    engine: &EngineHandle,
    report: &HookReport,
    finder: &mut Finder,
    rules: &mut IgnoreRules,
    dir: &Path,
) -> Vec<EditTarget> {
    let (state, now) = (engine.snapshot(), engine.now());
    let Some((place, folder)) = finder.entry(&state.roots, dir, ResourceKind::Directory) else { return Vec::new() };
    let Some(project) = state.project_at(&place.root) else { return Vec::new() };
    let me = report.peer_in(&state, project, now.wall);
    let edit = |file: Resource| Edit { file, tree: place.tree.clone(), tool: Tool::Shell };

    let mut held: Vec<_> = engine.shared().with_claims(project.id, |claims| {
        let here = claims.against(&me, &folder, now).filter(|claim| claim.edit.tree == place.tree);
        here.map(|claim| edit(claim.edit.file.clone())).collect()
    });
    let holders = edits::Holders { locks: &project.locks, roster: &project.roster, root: &place.root };
    if holders.lock_against(&me, &edit(folder)).is_some() && !rules.ignores(&place.tree, dir, true) {
        let files = walk::unignored_files(dir).filter_map(|file| finder.entry(&state.roots, &file, ResourceKind::File));
        let mut own = files.filter(|(found, _)| found.project == project.id).map(|(_, file)| edit(file));
        held.extend(own.find(|edit| holders.lock_against(&me, edit).is_some()));
    }
    held.into_iter().map(|edit| EditTarget { place: place.clone(), edit }).collect()
}

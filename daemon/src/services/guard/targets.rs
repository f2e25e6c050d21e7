//! Works out which files a tool call concerns, so that the guard can judge each of them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use hcc_platform::{locate, walk, walk::IgnoreRules};
use hcc_proto::{Result, limits, pb};

use crate::{
    domain::{
        edits::{Edit, Effect, Holders, Tool},
        locks::resource::{Resource, ResourceKind},
        secret::Digest,
    },
    engine::commands::hooks::HookReport,
    host::tree::{Finder, ProjectLocation, Roots},
    record::{Record, tree::Location},
    services::{Daemon, subagents},
};

/// One file that a call would change, and how.
#[derive(Clone)]
pub struct Target {
    pub place: ProjectLocation,
    pub edit: Edit,
    /// The file's absolute path.
    pub path: PathBuf,
    pub effect: Effect,
    pub excerpt: Option<String>,
    /// Whether the call names this very file, and not a directory or a pattern.
    pub is_named: bool,
    pub is_overridden: bool,
    /// The git command that has this effect. Such a target is not claimed.
    pub git_command: Option<String>,
}

impl Target {
    /// Describes a file at `path` that a shell line reaches without naming it. It blocks.
    pub fn reached(finder: &mut Finder, place: &ProjectLocation, path: PathBuf, effect: Effect) -> Self {
        let file = finder.relative(place, &path, ResourceKind::File);
        Self {
            edit: Edit { file, tree: place.tree.clone(), tool: Tool::Shell },
            place: place.clone(),
            path,
            effect,
            excerpt: None,
            is_named: false,
            is_overridden: false,
            git_command: None,
        }
    }
}

/// A directory that a call removes or moves away.
#[derive(Clone)]
pub struct Folder {
    pub path: PathBuf,
    pub is_overridden: bool,
}

/// A git command, with the top of the working tree that it runs in.
#[derive(Clone)]
pub struct GitCommand {
    pub effect: pb::GitEffect,
    pub dir: PathBuf,
    pub top: PathBuf,
}

/// A tool call with its paths resolved. What lies outside every project is left out.
#[derive(Clone, Default)]
pub struct ResolvedCall {
    /// The call as it was reported, without its lists.
    pub reported: pb::ToolCall,
    pub files: Vec<Target>,
    pub folders: Vec<Folder>,
    pub git: Vec<GitCommand>,
    pub reads: Vec<PathBuf>,
    /// The working trees that it concerns, besides its session's.
    pub trees: Vec<Location>,
}

impl ResolvedCall {
    /// Resolves the paths of a call. Relative ones start at `cwd`. It blocks.
    pub fn new(record: &Record, roots: &Roots, cwd: &Path, mut call: pb::ToolCall) -> Result<Self> {
        let dirs = call.git.iter().map(|git| &git.dir).chain(&call.dirs);
        let mut paths = call.files.iter().map(|file| &file.path).chain(dirs).chain(&call.reads);
        paths.try_for_each(|path| limits::PATH.check("path", path.len()))?;
        limits::TITLE.check("tool's name", call.id.len().max(call.name.len()))?;
        limits::check_items("git commands", call.git.len())?;

        let (mut finder, mut rules, mut resolved) = (Finder::default(), IgnoreRules::default(), Self::default());
        for file in std::mem::take(&mut call.files) {
            resolved.add_file(record, roots, &mut finder, call.command.is_some().then_some(&mut rules), cwd, file);
        }
        for effect in std::mem::take(&mut call.git) {
            let dir = locate::resolve(&cwd.join(&effect.dir));
            let Some(top) = locate::git_top(&dir).map(Path::to_owned) else { continue };
            let inside = roots.keys().filter(|root| root.starts_with(&top) && locate::git_top(root) == Some(&top));
            for dir in inside.chain([&dir]) {
                resolved.add_tree_of(roots, &mut finder, dir);
            }
            resolved.git.push(GitCommand { effect, dir, top });
        }
        for dir in std::mem::take(&mut call.dirs) {
            resolved.add_tree_of(roots, &mut finder, &locate::resolve(&cwd.join(dir)));
        }
        resolved.reads = std::mem::take(&mut call.reads).iter().map(|path| locate::resolve(&cwd.join(path))).collect();
        Ok(Self { reported: call, ..resolved })
    }

    /// Adds a file or a directory. `rules` is given for a shell line, whose files in an ignored folder, such as
    /// `target/x`, are nobody's work and are left out.
    fn add_file(
        &mut self,
        record: &Record,
        roots: &Roots,
        finder: &mut Finder,
        rules: Option<&mut IgnoreRules>,
        cwd: &Path,
        file: pb::FileEffect,
    ) {
        let effect = match file.effect() {
            pb::Effect::Patch => Effect::Patch,
            pb::Effect::Replace | pb::Effect::Unspecified => Effect::Replace,
            pb::Effect::Discard => Effect::Discard,
        };
        let spelled = cwd.join(&file.path);
        let found = if effect != Effect::Discard {
            finder.edit(roots, cwd, &file.path).map(|(place, edit)| (place, edit.file))
        } else if fs::symlink_metadata(&spelled).is_ok_and(|found| found.is_dir()) {
            let path = locate::resolve(&spelled);
            for dir in roots.keys().filter(|root| root.starts_with(&path)).chain([&path]) {
                self.add_tree_of(roots, finder, dir);
            }
            return self.folders.push(Folder { path, is_overridden: file.is_overridden });
        } else {
            finder.entry(roots, &spelled, ResourceKind::File)
        };
        let Some((place, resource)) = found else { return };
        let (path, mut tool) = (place.tree.join(&resource.text), Tool::Editor);
        // Reading the rules would take a tenth of the hook's time, and the record usually has them.
        if rules.is_some() && record.watches(&place.tree, resource.text.as_ref()) {
            tool = Tool::Shell;
        } else if let Some(rules) = rules {
            if path.parent().is_some_and(|folder| rules.ignores(&place.tree, folder, true)) {
                return;
            }
            tool = if rules.ignores(&place.tree, &path, false) { Tool::ShellOnIgnored } else { Tool::Shell };
        }
        self.add_tree(Location::of(&place, &path));
        self.files.push(Target {
            edit: Edit { file: resource, tree: place.tree.clone(), tool },
            place,
            path,
            effect,
            excerpt: file.excerpt.filter(|excerpt| excerpt.len() <= limits::TITLE.bytes),
            is_named: !file.is_matched,
            is_overridden: file.is_overridden,
            git_command: None,
        });
    }

    pub fn add_tree_of(&mut self, roots: &Roots, finder: &mut Finder, dir: &Path) {
        if let Some(place) = finder.place(roots, dir) {
            self.add_tree(Location::of(&place, &dir.join("any")));
        }
    }

    fn add_tree(&mut self, tree: Location) {
        if self.trees.iter().all(|known| known.dir != tree.dir) {
            self.trees.push(tree);
        }
    }

    /// Identifies what the call would do, so that a repeat is recognized even with another text or commit message.
    pub fn key(&self) -> Digest {
        let files: Vec<_> = self.files.iter().map(|file| (&file.path, file.effect)).collect();
        let folders: Vec<_> = self.folders.iter().map(|folder| &folder.path).collect();
        let git: Vec<_> = self.git.iter().map(|git| &git.effect).collect();
        Digest::of(format!("{files:?}{folders:?}{git:?}").as_bytes())
    }
}

/// Returns the files in a folder that matter to the guard: the uncommitted ones, those that other agents have claimed,
/// and the first that another peer has locked. So a folder's size costs nothing unless it is locked. It blocks.
pub fn in_folder(daemon: &Daemon, report: &HookReport, folder: &Folder) -> Vec<Target> {
    let (state, now) = (daemon.engine.snapshot(), daemon.engine.now());
    let (mut finder, mut rules, mut found) = (Finder::default(), IgnoreRules::default(), Vec::new());
    for tree in
        daemon.record.open_trees(|tree| tree.dir.starts_with(&folder.path) || folder.path.starts_with(&tree.dir))
    {
        let files = tree.view().files.clone();
        let there = files.iter().filter(|(_, file)| file.is_uncommitted() && file.current.is_some());
        let inside =
            there.map(|(path, file)| (tree.location.dir.join(path), file)).filter(|it| it.0.starts_with(&folder.path));
        for (path, file) in inside {
            let mut target = Target::reached(&mut finder, &tree.location.place, path, Effect::Discard);
            target.edit.tool = if file.is_ignored { Tool::ShellOnIgnored } else { Tool::Shell };
            found.push(target);
        }
    }
    let projects_inside = state.roots.keys().filter(|root| root.starts_with(&folder.path) && **root != folder.path);
    for dir in projects_inside.chain([&folder.path]) {
        let Some((place, resource)) = finder.entry(&state.roots, dir, ResourceKind::Directory) else { continue };
        let Some(project) = state.project_at(&place.root) else { continue };
        let me = report.peer_in(&state, project, now.wall);
        let mut held: Vec<_> = daemon.engine.shared().with_claims(project.id, |claims| {
            let here = claims.within(&resource, now).filter(|claim| claim.edit.tree == place.tree);
            here.map(|claim| claim.edit.path()).collect()
        });
        let siblings_locks =
            subagents::siblings_locks(&daemon.record.activity(), &project.roster, &report.agent(), &me, now.wall);
        let holders = Holders {
            locks: &project.locks,
            roster: &project.roster,
            root: &place.root,
            siblings_locks: &siblings_locks,
        };
        let is_locked = |file: Resource| {
            holders.lock_against(&me, &Edit { file, tree: place.tree.clone(), tool: Tool::Shell }).is_some()
        };
        if is_locked(resource) && !rules.ignores(&place.tree, dir, true) {
            held.extend(walk::unignored_files(dir).find(|path| {
                let entry = finder.entry(&state.roots, path, ResourceKind::File);
                entry.is_some_and(|(found, file)| found.project == project.id && is_locked(file))
            }));
        }
        found.extend(held.into_iter().map(|path| Target::reached(&mut finder, &place, path, Effect::Discard)));
    }
    found.into_iter().map(|target| Target { is_overridden: folder.is_overridden, ..target }).collect()
}

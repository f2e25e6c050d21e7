//! Finds the files that a shell line writes or removes by name. What a script or a build does is not seen here.

use std::path::{Path, PathBuf};

use super::{
    arguments::{Arguments, Syntax, Word},
    git_commands,
    shell_line::{Call, Dir, ShellLine},
};

/// The programs that are understood. A line that names none of them and has no `>` needs no parsing.
pub const PROGRAMS: [&str; 14] =
    ["tee", "sed", "perl", "truncate", "dd", "cp", "install", "ln", "mv", "rm", "unlink", "shred", "find", "git"];

/// The absolute paths that a line changes.
pub struct Changes<'a> {
    pub written: Vec<PathBuf>,
    /// Each exists now, and may be a directory.
    pub removed: Vec<PathBuf>,
    /// Only such directories are searched, so a `find` over the whole disk costs nothing.
    is_in_project: &'a dyn Fn(&Path) -> bool,
}

/// Returns what `line` changes. It looks at the disk, to expand globs and to tell files from directories.
pub fn changes<'a>(line: &ShellLine, is_in_project: &'a dyn Fn(&Path) -> bool) -> Changes<'a> {
    let mut changes = Changes { written: Vec::new(), removed: Vec::new(), is_in_project };
    for redirect in &line.redirects {
        changes.write(paths(&redirect.dir, [&redirect.target]));
    }
    line.calls.iter().for_each(|call| changes.add(call));
    for paths in [&mut changes.written, &mut changes.removed] {
        paths.sort();
        paths.dedup();
    }
    changes
}

impl Changes<'_> {
    fn write(&mut self, files: Vec<PathBuf>) {
        self.written.extend(files.into_iter().filter(|file| !file.is_dir()));
    }

    /// Without `is_recursive`, a directory is left as it is.
    fn remove(&mut self, paths: Vec<PathBuf>, is_recursive: bool) {
        let goes = |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| is_recursive || !found.is_dir());
        self.removed.extend(paths.into_iter().filter(goes));
    }

    fn add(&mut self, call: &Call) {
        let given = Arguments::parse(syntax(&call.program), call.arguments.iter().cloned());
        let (dir, operands) = (&call.dir, given.all_operands());
        match call.program.as_str() {
            _ if given.has("help version") => {}
            "tee" | "truncate" | "shred" => self.write(paths(dir, &operands)),
            "sed" | "perl" if given.has("i in-place") => {
                // BSD's sed has an empty word after `-i`. Without an option that gives the script, it comes first.
                let words = operands.iter().filter(|word| word.as_deref() != Some(""));
                let script_options = if call.program == "sed" { "e f expression file" } else { "e E" };
                let mut files = paths(dir, words.skip(usize::from(!given.has(script_options))));
                files.retain(|file| file.exists());
                self.write(files);
            }
            "dd" => {
                let output = operands.iter().flatten().filter_map(|word| word.strip_prefix("of="));
                self.write(paths(dir, &Vec::from_iter(output.map(|file| Some(file.into())))));
            }
            "install" if given.has("d directory") => {}
            "cp" | "install" | "ln" | "mv" => self.copy_or_move(&call.program, dir, &given),
            "rm" | "unlink" => self.remove(paths(dir, &operands), given.has("r R recursive")),
            "find" => self.find(call),
            "git" => self.git(call),
            _ => {}
        }
    }

    fn copy_or_move(&mut self, program: &str, dir: &Dir, given: &Arguments) {
        let mut sources = given.all_operands();
        let Some(destination) = given.value("t target-directory").cloned().or_else(|| sources.pop()) else { return };
        let sources = paths(dir, &sources);
        if program == "mv" {
            self.remove(sources.clone(), true);
        }
        let Some(destination) = paths(dir, [&destination]).pop() else { return };
        let is_a_folder = destination.is_dir() || sources.len() > 1 || destination.to_string_lossy().ends_with('/');
        let goes_inside = is_a_folder && !given.has("T no-target-directory");
        let overwrites = if program == "ln" { given.has("f force") } else { !given.has("n no-clobber") };
        let mut targets = Vec::new();
        if !goes_inside {
            targets.push(destination.clone());
        }
        for source in &sources {
            // `cp -r a/. b` copies what is in `a`, and not `a` itself.
            let name = source.file_name().filter(|_| goes_inside && !source.to_string_lossy().ends_with("/."));
            let target = name.map_or(destination.clone(), |name| destination.join(name));
            if program == "cp" && source.is_dir() && target.is_dir() && (self.is_in_project)(&target) {
                targets.extend(files_below(source).map(|file| target.join(file)));
            }
            targets.push(target);
        }
        targets.retain(|target| overwrites || !target.exists());
        self.write(targets);
    }

    /// Understands a `find` that deletes by name or type. Any other test makes its files unknown.
    fn find(&mut self, call: &Call) {
        let is_start = |word: &&Word| word.as_ref().is_none_or(|word| !word.starts_with(['-', '(', '!']));
        let starts: Vec<_> = call.arguments.iter().take_while(is_start).cloned().collect();
        let mut words = call.arguments[starts.len()..].iter().map(Option::as_deref);
        let (mut name, mut only_files) = (None, false);
        let takes_folders = loop {
            match words.next().flatten() {
                Some("-type") if words.next() == Some(Some("f")) => only_files = true,
                Some("-name") if name.is_none() => match words.next().flatten().map(glob::Pattern::new) {
                    Some(Ok(pattern)) => name = Some(pattern),
                    _ => return,
                },
                Some("-print") => {}
                Some("-delete") => break false,
                Some("-exec") if words.next().flatten().is_some_and(|program| Path::new(program).ends_with("rm")) => {
                    break !only_files
                        && words.flatten().any(|word| word.starts_with('-') && word.contains(['r', 'R']));
                }
                _ => return,
            }
        };
        let starts = if starts.is_empty() { vec![Some(".".into())] } else { starts };
        for start in paths(&call.dir, &starts) {
            let Some(name) = &name else {
                self.remove(vec![start], true);
                continue;
            };
            if (self.is_in_project)(&start) {
                let parts_looked_at = if takes_folders { usize::MAX } else { 1 };
                let matches = |file: &PathBuf| {
                    file.iter().rev().take(parts_looked_at).any(|part| name.matches(&part.to_string_lossy()))
                };
                self.remove(files_below(&start).filter(matches).map(|file| start.join(file)).collect(), false);
            }
        }
    }

    fn git(&mut self, call: &Call) {
        let Some((dir, verb, words)) = git_commands::subcommand(call) else { return };
        let given = Arguments::parse(Syntax::default(), words);
        match verb.as_str() {
            _ if given.has("n dry-run cached h help") => {}
            "rm" => self.remove(paths(&dir, &given.all_operands()), given.has("r")),
            "mv" => self.copy_or_move("mv", &dir, &given),
            _ => {}
        }
    }
}

fn syntax(program: &str) -> Syntax {
    let (with_value, with_attached_value) = match program {
        "sed" => ("e f l expression file line-length", "i"),
        "perl" => ("e E", "i M m I F x C d D"),
        "truncate" => ("s r size reference", ""),
        "shred" => ("n s iterations size", ""),
        "cp" | "ln" | "mv" => ("t S target-directory suffix", ""),
        "install" => ("t S m o g target-directory suffix mode owner group", ""),
        _ => ("", ""),
    };
    Syntax { with_value, with_attached_value, ends_at_operand: program == "perl" }
}

/// Returns the absolute paths that `words` name, with globs expanded. A word that is not known names none.
fn paths<'a>(dir: &Dir, words: impl IntoIterator<Item = &'a Word>) -> Vec<PathBuf> {
    let is_known = |word: &&String| !word.is_empty() && (dir.is_certain || Path::new(word).is_absolute());
    let as_the_shell_does = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let mut paths = Vec::new();
    for word in words.into_iter().flatten().filter(is_known) {
        let literal = dir.path.join(word);
        // Quotes are gone by now, so a name such as `[id].tsx` is taken as it stands if that file exists.
        let mut matches = Vec::new();
        if word.contains(['*', '?', '[']) && !literal.exists() {
            let pattern = Path::new(&glob::Pattern::escape(&dir.path.to_string_lossy())).join(word.replace("**", "*"));
            matches
                .extend(glob::glob_with(&pattern.to_string_lossy(), as_the_shell_does).into_iter().flatten().flatten());
        }
        paths.extend(if matches.is_empty() { vec![literal] } else { matches });
    }
    paths
}

/// Returns the files below `dir` that git does not ignore, relative to `dir`.
fn files_below(dir: &Path) -> impl Iterator<Item = PathBuf> {
    hcc_platform::walk::unignored_files(dir).filter_map(move |file| Some(file.strip_prefix(dir).ok()?.into()))
}

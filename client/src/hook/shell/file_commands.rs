//! Finds the files that a shell line writes or removes by name. What a script or a build does is not seen here.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use hcc_proto::{pb, pb::Effect};

use super::{
    arguments::{Arguments, Syntax, Word},
    call::{Call, Input},
    git_commands,
    line::ShellLine,
    paths,
    paths::Dir,
};

/// Collects the effects of a line, by absolute path.
struct Effects<'a> {
    line: &'a ShellLine,
    /// The flags say whether a pattern matched the file, and whether the guard is overridden for it.
    found: BTreeMap<(PathBuf, Effect), (bool, bool)>,
    /// Only such directories are searched.
    is_in_project: &'a dyn Fn(&Path) -> bool,
}

/// Returns what `line` changes. It looks at the disk, to expand globs and to tell files from directories.
pub fn effects(line: &ShellLine, is_in_project: &dyn Fn(&Path) -> bool) -> Vec<pb::FileEffect> {
    let mut effects = Effects { line, found: BTreeMap::new(), is_in_project };
    for redirect in &line.redirects {
        effects.write(
            redirect.dir.paths([&redirect.target]),
            if redirect.appends { Effect::Patch } else { Effect::Replace },
        );
    }
    line.calls.iter().for_each(|call| effects.add(call));
    let effect = |((path, effect), (is_matched, is_overridden)): ((PathBuf, Effect), _)| pb::FileEffect {
        path: paths::text(&path),
        effect: effect.into(),
        excerpt: None,
        is_matched,
        is_overridden,
    };
    effects.found.into_iter().map(effect).collect()
}

impl Effects<'_> {
    fn write(&mut self, files: Vec<PathBuf>, effect: Effect) {
        self.found.extend(files.into_iter().filter(|file| !file.is_dir()).map(|file| ((file, effect), (false, false))));
    }

    fn patch_existing(&mut self, mut files: Vec<PathBuf>) {
        files.retain(|file| paths::exists(file));
        self.write(files, Effect::Patch);
    }

    /// Without `is_recursive`, a directory is left as it is.
    fn remove(&mut self, call: &Call, dir: &Dir, words: &[Word], is_recursive: bool) {
        let goes = |path: &PathBuf| paths::exists(path) && (is_recursive || path.is_symlink() || !path.is_dir());
        for word in words {
            let is_matched = call.is_fed
                || word.as_deref().is_some_and(|word| paths::is_glob(word) && !dir.path.join(word).exists());
            let removed = dir.paths([word]).into_iter().filter(goes);
            self.found.extend(removed.map(|path| ((path, Effect::Discard), (is_matched, call.is_overridden))));
        }
    }

    fn add(&mut self, call: &Call) {
        let given = Arguments::parse(syntax(&call.program), call.arguments.iter().cloned());
        let (dir, operands) = (&call.dir, given.all_operands());
        let replaces_unless = |appends| if appends { Effect::Patch } else { Effect::Replace };
        // Without an option that gives the script, it is the first operand. BSD's sed has an empty word after `-i`.
        let after_script = |options| {
            let words = operands.iter().filter(|word| word.as_deref() != Some(""));
            dir.paths(words.skip(usize::from(!given.has(options))))
        };
        match call.program.as_str() {
            _ if given.has("help version") => {}
            "tee" | "sponge" => self.write(dir.paths(&operands), replaces_unless(given.has("a append"))),
            "truncate" | "shred" => self.write(dir.paths(&operands), Effect::Replace),
            "sed" if given.has("i in-place") => self.patch_existing(after_script("e f expression file")),
            "sed" => {
                let script = given.value("e expression").or(operands.first()).cloned().flatten().unwrap_or_default();
                let written = script.strip_prefix("w ").or(script.rsplit_once("/w ").map(|(_, file)| file));
                self.write(dir.paths([&written.map(String::from)]), Effect::Replace);
            }
            "perl" | "ruby" if given.has("i") => self.patch_existing(after_script("e E")),
            "awk" | "gawk" if given.value("i include") == Some(&Some("inplace".into())) => {
                self.patch_existing(after_script("f"))
            }
            "ed" | "ex" | "dos2unix" | "unix2dos" => self.patch_existing(dir.paths(&operands)),
            "chmod" => self.patch_existing(dir.paths(&operands)),
            "touch" if !given.has("c no-create") => {
                self.write(dir.paths(&operands).into_iter().filter(|file| !file.exists()).collect(), Effect::Patch);
            }
            "sort" | "curl" => {
                self.write(dir.paths(given.value("o output").filter(|it| it.as_deref() != Some("-"))), Effect::Replace)
            }
            "wget" => self.write(
                dir.paths(given.value("O output-document").filter(|it| it.as_deref() != Some("-"))),
                Effect::Replace,
            ),
            "uniq" => self.write(dir.paths(operands.get(1)), Effect::Replace),
            "dd" => {
                let output = operands.iter().flatten().filter_map(|word| word.strip_prefix("of="));
                self.write(dir.paths(&Vec::from_iter(output.map(|file| Some(file.into())))), Effect::Replace);
            }
            "gzip" | "gunzip" | "bzip2" | "xz" if !given.has("c k l t stdout keep list test") => {
                self.remove(call, dir, &operands, given.has("r recursive"));
            }
            "tar" if given.has("remove-files") => self.remove(call, dir, &operands, true),
            "install" if given.has("d directory") => {}
            "rsync" if given.has("n dry-run") => {}
            "cp" | "install" | "ln" | "mv" | "rsync" => self.copy_or_move(call, &call.program, dir, &given),
            "rm" | "unlink" => self.remove(call, dir, &operands, given.has("r R recursive")),
            "patch" if !given.has("dry-run o output") => self.patch(call, &given),
            "git" => self.git(call),
            _ => {}
        }
    }

    fn copy_or_move(&mut self, call: &Call, program: &str, dir: &Dir, given: &Arguments) {
        let mut sources = given.all_operands();
        let folder = given.value("t target-directory").filter(|_| program != "rsync");
        let Some(destination) = folder.cloned().or_else(|| sources.pop()) else { return };
        let overwrites = match program {
            "ln" => given.has("f force"),
            _ => !given.has("n no-clobber ignore-existing"),
        };
        let Some(destination) = dir.paths([&destination]).pop() else {
            return self.remove(call, dir, if program == "mv" { &sources } else { &[] }, true);
        };
        if program == "mv" && (overwrites || !destination.is_file()) {
            self.remove(call, dir, &sources, true);
        }
        let sources = dir.paths(&sources);
        let is_a_folder = destination.is_dir() || sources.len() > 1 || paths::text(&destination).ends_with('/');
        let goes_inside = is_a_folder && !given.has("T no-target-directory");
        let mut targets = Vec::from_iter((!goes_inside).then(|| destination.clone()));
        for source in &sources {
            // `cp -r a/. b` and `rsync -r a/ b` copy what is in `a`, and not `a` itself.
            let copies_inside = paths::text(source).ends_with(if program == "rsync" { "/" } else { "/." });
            let name = source.file_name().filter(|_| goes_inside && !copies_inside);
            let target = name.map_or(destination.clone(), |name| destination.join(name));
            if matches!(program, "cp" | "rsync") && source.is_dir() && target.is_dir() && (self.is_in_project)(&target)
            {
                targets.extend(files_below(source).map(|file| target.join(file)));
                if given.has("delete") {
                    let surplus = files_below(&target).filter(|file| !source.join(file).exists());
                    self.found
                        .extend(surplus.map(|file| ((target.join(file), Effect::Discard), (true, call.is_overridden))));
                }
            }
            targets.push(target);
        }
        targets.retain(|target| overwrites || !target.exists());
        self.write(targets, Effect::Replace);
    }

    fn patch(&mut self, call: &Call, given: &Arguments) {
        let (mut dir, operands) = (call.dir.clone(), given.all_operands());
        given.value("d directory").into_iter().for_each(|folder| dir.enter(folder));
        if let Some(file) = operands.first() {
            return self.write(dir.paths([file]), Effect::Patch);
        }
        let input = given.value("i input").cloned().map_or(call.input.clone(), Input::File);
        self.apply(call, &dir, &input, given.value("p strip").and_then(|count| count.as_ref()?.parse().ok()), given);
    }

    /// Adds the files that a unified diff names. `stripped` folders are taken off each name, or else all of them. A
    /// patch that is applied in reverse discards changes.
    fn apply(&mut self, call: &Call, dir: &Dir, input: &Input, stripped: Option<usize>, given: &Arguments) {
        let text = self.line.text_of(input, &call.dir).unwrap_or_default();
        let lines: Vec<_> = text.lines().collect();
        for pair in lines.windows(2) {
            let (Some(old), Some(new)) = (pair[0].strip_prefix("--- "), pair[1].strip_prefix("+++ ")) else { continue };
            let name = if new.starts_with("/dev/null") { old } else { new }.split('\t').next().unwrap_or_default();
            let name = stripped.map_or(name.rsplit('/').next(), |count| name.splitn(count + 1, '/').last());
            let effect = if given.has("R reverse") { Effect::Discard } else { Effect::Patch };
            self.write(dir.paths([&name.map(String::from)]), effect);
        }
    }

    fn git(&mut self, call: &Call) {
        let Some((dir, verb, words)) = git_commands::subcommand(call) else { return };
        let given = Arguments::parse(Syntax { with_value: "p", ..Syntax::default() }, words);
        let operands = given.all_operands();
        match verb.as_str() {
            _ if given.has("n dry-run cached check stat numstat h help") => {}
            "rm" => self.remove(call, &dir, &operands, given.has("r")),
            "mv" => self.copy_or_move(call, "mv", &dir, &given),
            "apply" => {
                let file = operands.into_iter().find(|file| file.as_deref() != Some("-"));
                let stripped = given.value("p").and_then(|count| count.as_ref()?.parse().ok()).unwrap_or(1);
                self.apply(call, &dir, &file.map_or(call.input.clone(), Input::File), Some(stripped), &given);
            }
            _ => {}
        }
    }
}

fn syntax(program: &str) -> Syntax {
    let (with_value, with_attached_value) = match program {
        "sed" => ("e f l expression file line-length", "i"),
        "perl" | "ruby" => ("e E", "i M m I F x C d D"),
        "awk" | "gawk" => ("f F i v include", ""),
        "truncate" => ("s r size reference", ""),
        "touch" => ("d r t date reference", ""),
        "shred" => ("n s iterations size", ""),
        "sort" => ("o k t S T output", ""),
        "uniq" => ("f s w", ""),
        "curl" => ("o output", ""),
        "wget" => ("O output-document", ""),
        "tar" => ("f C file", ""),
        "ex" => ("c", ""),
        "patch" => ("i p d o r input strip directory output", ""),
        "rsync" => ("e exclude include filter", ""),
        "cp" | "ln" | "mv" => ("t S target-directory suffix", ""),
        "install" => ("t S m o g target-directory suffix mode owner group", ""),
        _ => ("", ""),
    };
    Syntax { with_value, with_attached_value, ends_at_operand: matches!(program, "perl" | "ruby") }
}

/// Returns the files below `dir` that git does not ignore, relative to `dir`.
fn files_below(dir: &Path) -> impl Iterator<Item = PathBuf> {
    hcc_platform::walk::unignored_files(dir).filter_map(move |file| Some(file.strip_prefix(dir).ok()?.into()))
}

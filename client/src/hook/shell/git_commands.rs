//! Finds the git commands in a shell line that discard or commit uncommitted work, or that drop shared history.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use hcc_proto::{pb, pb::GitAction};

use super::{
    arguments::{Arguments, Syntax, Word},
    call::Call,
    git_settings,
    line::ShellLine,
    paths,
    paths::Dir,
};

/// The daemon asks git about each effect, so more than this many are merged.
const MOST_EFFECTS: usize = 20;

/// What the git commands of a line do, as far as it has been read.
#[derive(Default)]
struct Effects {
    call: pb::ToolCall,
    /// What the line's `git add` commands would put in a commit.
    added: Vec<pb::GitEffect>,
    /// The pathspecs that exclude what the line has unstaged, or `None` once it has unstaged everything.
    unstaged: Option<Vec<String>>,
}

/// One git command.
struct Command<'a> {
    call: &'a Call,
    dir: Dir,
    verb: String,
    given: Arguments,
}

/// Returns a tool call with the git effects of `line`. `exists` says whether a directory is on disk.
pub fn effects(line: &ShellLine, cwd: &Path, exists: impl Fn(&Path) -> bool) -> pb::ToolCall {
    let (mut effects, mut has_made_a_tree) = (Effects { unstaged: Some(Vec::new()), ..Effects::default() }, false);
    for call in line.calls.iter().filter(|call| call.program == "git") {
        let Some((mut dir, verb, words)) = subcommand(call) else { continue };
        let is_there = dir.is_certain && exists(&dir.path);
        // A directory that is unknown or missing after a clone, an init or a worktree command is taken to be that new
        // tree, which holds nobody's work.
        if !is_there && has_made_a_tree {
            continue;
        }
        has_made_a_tree |= ["clone", "init", "worktree"].contains(&verb.as_str());
        if !is_there {
            // The directory is unknown or the line has yet to create it, so its nearest existing ancestor is used.
            dir.path = dir.path.ancestors().find(|dir| exists(dir)).unwrap_or(cwd).into();
            dir.is_certain = false;
        }
        let command = Command { call, dir, given: Arguments::parse(syntax(&verb), words), verb };
        if !command.given.has("h help") {
            effects.call.git.extend(command.discard());
            effects.add_history(&command);
            effects.add_commit(&command);
        }
    }
    effects.call.git.dedup();
    if effects.call.git.len() > MOST_EFFECTS {
        effects.call.git = merged(std::mem::take(&mut effects.call.git));
    }
    effects.call
}

/// Merges the effects that differ only in their paths. The result may cover more files, but never fewer.
fn merged(effects: Vec<pb::GitEffect>) -> Vec<pb::GitEffect> {
    let mut merged = BTreeMap::<String, pb::GitEffect>::new();
    for mut effect in effects {
        let mut paths = std::mem::take(&mut effect.pathspecs);
        if paths.iter().any(|path| path.starts_with(':')) || (effect.may_be_revision && !effect.may_be_switch) {
            paths.clear();
        }
        let kind = pb::GitEffect { may_be_revision: false, may_be_switch: false, ..effect };
        let all = merged.entry(format!("{kind:?}")).or_insert(pb::GitEffect { pathspecs: paths.clone(), ..kind });
        // An empty list stands for the whole tree.
        if paths.is_empty() || all.pathspecs.is_empty() {
            all.pathspecs.clear();
        } else {
            all.pathspecs.extend(paths);
        }
    }
    merged.into_values().collect()
}

/// Reads git's own options. Returns the directory that they lead to, the subcommand and its arguments.
pub fn subcommand(call: &Call) -> Option<(Dir, String, impl Iterator<Item = Word>)> {
    let (mut dir, mut words) = (call.dir.clone(), call.arguments.iter().cloned());
    let verb = loop {
        match words.next()?.as_deref() {
            Some("-C" | "--work-tree") => dir.enter(&words.next()?),
            Some("-c" | "--git-dir" | "--namespace") => drop(words.next()),
            Some(option) if option.starts_with("--work-tree=") => {
                dir.enter(&option.split_once('=').map(|(_, tree)| tree.into()))
            }
            Some(word) if !word.starts_with('-') => break word.to_owned(),
            _ => {}
        }
    };
    Some((dir, verb, words))
}

/// Returns the directory that a call works in, which for git its own options can change.
pub fn working_dir(call: &Call) -> PathBuf {
    let of_git = (call.program == "git").then(|| subcommand(call)).flatten();
    of_git.map_or(call.dir.path.clone(), |(dir, ..)| dir.path)
}

impl Command<'_> {
    /// Returns an effect on the tracked files among `paths`. If any path is unknown, it counts for the whole tree.
    fn effect(&self, action: GitAction, paths: &[Word]) -> pb::GitEffect {
        let mode = ["hard", "merge", "amend", "autostash", "abort"].into_iter().find(|mode| self.given.has(mode));
        let mode = mode.map(|mode| format!(" --{mode}"));
        let of_stash = self.operand(0).filter(|word| self.verb == "stash" && ["pop", "drop", "clear"].contains(word));
        let detail = mode.or(of_stash.map(|word| format!(" {word}"))).unwrap_or_default();
        let pathspecs: Option<Vec<_>> = paths.iter().cloned().collect();
        pb::GitEffect {
            command: format!("git {}{detail}", self.verb),
            dir: paths::text(&self.dir.path),
            action: action.into(),
            pathspecs: pathspecs.filter(|_| self.dir.is_certain).unwrap_or_default(),
            tracked: true,
            is_overridden: self.call.is_overridden,
            ..pb::GitEffect::default()
        }
    }

    fn operand(&self, index: usize) -> Option<&str> {
        self.given.operands.get(index)?.as_deref()
    }

    fn is_set(&self, setting: &str) -> bool {
        git_settings::setting(self.call, &self.dir, setting)
            .is_some_and(|value| ["true", "yes", "on", "1"].contains(&value.as_str()))
    }

    /// Returns what the command does to uncommitted changes, or `None` if it discards none.
    fn discard(&self) -> Option<pb::GitEffect> {
        let (given, operands) = (&self.given, self.given.all_operands());
        let of = |paths: &[Word]| self.effect(GitAction::Discard, paths);
        let (whole_tree, is_forced) = (of(&[]), given.has("f force discard-changes"));
        let from = |revision: Option<&str>, effect| pb::GitEffect { revision: revision.map(String::from), ..effect };
        Some(match self.verb.as_str() {
            "reset" if given.has("hard merge") => from(self.operand(0), whole_tree),
            "stash" if !given.has("S staged") => {
                let effect = match given.operands.first().map(Option::as_deref) {
                    None => of(&operands),
                    Some(Some("push")) => of(&operands[1..]),
                    Some(Some("save") | None) => whole_tree,
                    Some(_) => return None,
                };
                pb::GitEffect {
                    untracked: given.has("u a include-untracked all"),
                    ignored: given.has("a all"),
                    ..effect
                }
            }
            "clean" if !given.has("n dry-run") => {
                let mut paths = if operands.is_empty() { vec![Some(".".into())] } else { operands };
                let kept = given.values("e exclude").flatten().filter(|_| !given.has("X"));
                paths.extend(kept.map(|pattern| Some(format!(":(exclude,glob)**/{}", pattern.trim_matches('/')))));
                pb::GitEffect { tracked: false, untracked: !given.has("X"), ignored: given.has("x X"), ..of(&paths) }
            }
            "restore" if given.has("W worktree") || !given.has("S staged") => {
                from(given.value("s source").and_then(Option::as_deref), of(&operands))
            }
            "checkout" | "switch" if self.verb == "switch" || given.has("b B orphan detach") => {
                is_forced.then_some(whole_tree)?
            }
            "checkout" => match (&given.after_dashes, &given.operands[..]) {
                (Some(paths), _) if !paths.is_empty() => from(self.operand(0), of(paths)),
                (None, words @ [Some(_), ..]) => pb::GitEffect {
                    may_be_revision: true,
                    may_be_switch: !is_forced && !given.has("p patch"),
                    ..of(words)
                },
                (None, [None, ..]) => whole_tree,
                _ => (is_forced || given.has("p patch pathspec-from-file")).then_some(whole_tree)?,
            },
            "checkout-index" if is_forced && !given.has("prefix") => of(&operands),
            "read-tree" if given.has("u") && given.has("reset") => whole_tree,
            "rm" if is_forced && !given.has("n dry-run cached") => of(&operands),
            "rebase" | "am" if given.has("abort skip") => whole_tree,
            "pull" | "rebase" | "merge" if !given.has("no-autostash continue abort quit") => {
                let rebases = self.verb == "rebase"
                    || (self.verb == "pull" && (given.has("r rebase") || self.is_set("pull.rebase")));
                (given.has("autostash") || self.is_set(if rebases { "rebase.autostash" } else { "merge.autostash" }))
                    .then_some(whole_tree)?
            }
            "worktree" if self.operand(0) == Some("remove") => {
                let tree =
                    self.dir.paths(given.all_operands().get(1)).pop().filter(|tree| tree.join(".git").is_file())?;
                // Without force, git refuses unless the tree's only changes are in ignored files.
                let command = "git worktree remove".into();
                pb::GitEffect {
                    command,
                    dir: paths::text(&tree),
                    tracked: is_forced,
                    untracked: is_forced,
                    ignored: true,
                    ..whole_tree
                }
            }
            _ => return None,
        })
    }
}

impl Effects {
    /// Adds what a command does to commits and stash entries. Those that the line has just made are its own.
    fn add_history(&mut self, command: &Command) {
        let effect = |action, revision: Option<String>| pb::GitEffect { revision, ..command.effect(action, &[]) };
        let (given, first) = (&command.given, command.operand(0));
        let entry = || match command.operand(if first == Some("branch") { 2 } else { 1 }).unwrap_or("0") {
            number if number.parse::<u32>().is_ok() => format!("stash@{{{number}}}"),
            name => name.into(),
        };
        self.call.git.extend(match (command.verb.as_str(), first) {
            ("commit", _) if given.has("amend") && !self.call.makes_a_commit => Some(effect(GitAction::Amend, None)),
            ("reset", Some(revision))
                if given.all_operands().len() == 1 && revision != "HEAD" && !self.call.makes_a_commit =>
            {
                Some(effect(GitAction::DropCommits, Some(revision.into())))
            }
            ("stash", Some("clear")) => Some(effect(GitAction::DropStash, None)),
            ("stash", Some("pop" | "drop" | "branch")) if !self.call.makes_a_stash => {
                Some(effect(GitAction::DropStash, Some(entry())))
            }
            _ => None,
        });
        self.call.makes_a_stash |= command.verb == "stash" && matches!(first, None | Some("push" | "save" | "store"));
    }

    /// Follows what is staged, and adds what a commit would take.
    fn add_commit(&mut self, command: &Command) {
        let (given, operands) = (&command.given, command.given.all_operands());
        let taken = |paths: &[Word]| command.effect(GitAction::Commit, paths);
        match command.verb.as_str() {
            "add" | "stage" if !given.has("n dry-run p patch i interactive") => {
                let (untracked, ignored) = (!given.has("u update"), given.has("f force"));
                self.added.push(pb::GitEffect { untracked, ignored, ..taken(&operands) });
            }
            "reset" if !given.has("soft") => self.unstage(command, operands),
            "restore" if given.has("S staged") => self.unstage(command, operands),
            "commit" if !given.has("dry-run") => {
                self.call.makes_a_commit = true;
                let added = std::mem::take(&mut self.added);
                if !operands.is_empty() {
                    self.call.git.push(pb::GitEffect { untracked: !added.is_empty(), ..taken(&operands) });
                }
                if given.has("a all") {
                    self.call.git.push(taken(&[]));
                }
                if given.has("i include") || (operands.is_empty() && !given.has("o only")) {
                    let as_this = |effect| pb::GitEffect {
                        command: taken(&[]).command,
                        is_overridden: command.call.is_overridden,
                        ..effect
                    };
                    self.call.git.extend(added.into_iter().map(as_this));
                    let staged = command.effect(GitAction::CommitStaged, &[]);
                    self.call.git.extend(self.unstaged.take().map(|pathspecs| pb::GitEffect {
                        pathspecs,
                        tracked: false,
                        ..staged
                    }));
                }
            }
            _ => {}
        }
    }

    fn unstage(&mut self, command: &Command, mut paths: Vec<Word>) {
        paths.retain(|word| word.as_deref() != Some("HEAD"));
        if paths.is_empty() {
            self.added.clear();
            self.unstaged = None;
        }
        let excluded = command.dir.paths(&paths).into_iter().map(|path| format!(":(exclude){}", paths::text(&path)));
        let excluded: Vec<_> = excluded.collect();
        for pathspecs in self.added.iter_mut().map(|effect| &mut effect.pathspecs).chain(&mut self.unstaged) {
            pathspecs.extend(excluded.iter().cloned());
        }
    }
}

fn syntax(verb: &str) -> Syntax {
    let with_value = match verb {
        "stash" => "m message pathspec-from-file",
        "clean" => "e exclude",
        "restore" => "s source pathspec-from-file",
        "commit" => {
            "m F C c t message file author date fixup squash reuse-message reedit-message template trailer cleanup"
        }
        "checkout" | "switch" => "b B c C create force-create orphan pathspec-from-file",
        _ => "",
    };
    Syntax { with_value, with_attached_value: if verb == "commit" { "S u" } else { "" }, ..Syntax::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Describes each discard as its directory, then its paths or `all`, then `+` if it affects untracked files.
    fn reached(line: &str) -> String {
        described(line, |effect| effect.action() == GitAction::Discard && !effect.is_overridden)
    }

    fn described(line: &str, selects: impl Fn(&pb::GitEffect) -> bool) -> String {
        let describe = |effect: pb::GitEffect| {
            let paths = if effect.pathspecs.is_empty() { "all".into() } else { effect.pathspecs.join(",") };
            format!("{} {paths}{}", effect.dir, if effect.untracked { "+" } else { "" })
        };
        let line = ShellLine::parse(line, Path::new("/r"), true);
        let found = effects(&line, Path::new("/r"), |dir| !dir.ends_with("new")).git;
        Vec::from_iter(found.into_iter().filter(selects).map(describe)).join("; ")
    }

    #[test]
    fn a_commit_takes_what_the_line_has_added_and_not_what_it_has_unstaged() {
        for (line, expected) in [
            ("git add -A", ""),
            ("git add -A && git commit -m x", "/r all+; /r all"),
            ("git reset && git add a && git commit -m x", "/r a+"),
            ("git add . && git commit -m x -- a", "/r a+"),
            ("git add -u; git restore --staged a; git commit", "/r :(exclude)/r/a; /r :(exclude)/r/a"),
            ("git commit --dry-run -a", ""),
        ] {
            let is_commit =
                |effect: &pb::GitEffect| matches!(effect.action(), GitAction::Commit | GitAction::CommitStaged);
            assert_eq!(described(line, is_commit), expected, "{line}");
        }
    }

    #[test]
    fn what_each_command_reaches() {
        for (line, expected) in [
            ("git reset --hard HEAD~1", "/r all"),
            ("git stash", "/r all"),
            ("git stash -u -m 'list'", "/r all+"),
            ("git stash push -mnote -- a b", "/r a,b"),
            ("git stash save 'my work'", "/r all"),
            ("git clean -fd -e keep", "/r .,:(exclude,glob)**/keep+"),
            ("git restore --source HEAD~2 'a b' \"c\"", "/r a b,c"),
            ("git restore -SW .", "/r ."),
            ("git restore \"$FILE\"", "/r all"),
            ("git checkout main -- src", "/r src"),
            ("git checkout -f", "/r all"),
            ("git checkout HEAD@{1} a", "/r HEAD@{1},a"),
            ("git stash push --message=\"$M\" a", "/r a"),
            ("true && git restore a 2>/dev/null b", "/r a,b"),
            ("git checkout -fb topic", "/r all"),
            ("git switch -f main", "/r all"),
            ("git pull --rebase --autostash; git -c rebase.autoStash=true rebase x", "/r all; /r all"),
            ("git -c alias.undo='restore -W' undo a", "/r a"),
            ("F=a; for g in b {c,d}.rs; do git restore \"$F\" ${g%.rs}; done", "/r a,b; /r a,c; /r a,d"),
            ("undo() { git restore \"$@\"; }; undo a 'b c'", "/r a,b c"),
            ("git diff --name-only | xargs git checkout --", "/r all"),
        ] {
            assert_eq!(reached(line), expected, "{line}");
        }
    }

    #[test]
    fn harmless_lines_reach_nothing() {
        for line in [
            "git reset --soft HEAD~1; git reset a.rs; git status; git commit -m 'git reset --hard'",
            "git stash list && git stash show -p && git stash pop",
            "git clean -nd; git restore --staged .; git reset --help",
            "git checkout -b topic; git checkout -bfix main; git switch -c topic origin/main; git switch main",
            "echo git reset --hard # git stash",
            "export HCC_ALLOW_DISCARD=1; git reset --hard",
            "git clone url new && cd new && git checkout v1",
            "cat <<'EOF'\ngit reset --hard\nEOF",
            "HCC_ALLOW_DISCARD=1 git reset --hard; env HCC_ALLOW_DISCARD=1 sh -c 'git stash'",
        ] {
            assert_eq!(reached(line), "", "{line}");
        }
    }

    #[test]
    fn a_command_is_found_wherever_it_stands_with_its_directory() {
        for (line, expected) in [
            ("cd sub && git reset --hard", "/r/sub all"),
            ("(cd /other && make); git stash", "/r all"),
            ("git -c a=b -C ../x --no-pager -C y stash 2>/dev/null", "/r/../x/y all"),
            ("cd \"$(git rev-parse --show-toplevel)\" && git restore .", "/r all"),
            ("cd /other && make; cd - && git stash; pushd /x; popd; git restore a", "/r all; /r a"),
            ("mkdir new && cd new && git reset --hard", "/r all"),
            ("A=1 sudo -u me /usr/bin/git stash", "/r all"),
            ("sudo -s git stash; timeout -s 9 5 env -C sub git stash", "/r all; /r/sub all"),
            ("sh <<EOF\ngit stash\nEOF", "/r all"),
            ("bash -lc 'cd /x; git stash'; eval \"git restore a\"", "/x all; /r a"),
            ("if true; then echo \"$(git stash)\"; fi | tee log", "/r all"),
            ("for f in a; do git \\\n reset --hard; done", "/r all"),
            ("HCC_ALLOW_DISCARD=1 true; git stash", "/r all"),
            ("git log | grep x | head\ngit reset --hard 2>/dev/null", "/r all"),
            ("A=$B $SUDO git stash; ls | xargs -I{} git restore {}", "/r all; /r all"),
        ] {
            assert_eq!(reached(line), expected, "{line}");
        }
        let many = reached("for n in {1..900}; do git restore a$n; git restore b$n; done");
        assert!(!many.contains(';') && many.contains(",b900"));
        assert_eq!(reached(&format!("git stash{}", " && true".repeat(20_000))), "/r all");
    }
}

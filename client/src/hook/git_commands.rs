//! Finds the git commands in a shell line that discard or move uncommitted work, and the files that they affect.

use std::path::Path;

use hcc_proto::{DISCARD_OVERRIDE, pb};

use super::{
    arguments::{Arguments, Syntax, Word},
    shell_line::{Call, Dir, ShellLine},
};

/// Returns the git commands in `line` that would discard or move work. `exists` says whether a directory is on disk.
pub fn discards(line: &ShellLine, cwd: &Path, exists: impl Fn(&Path) -> bool) -> Vec<pb::Discard> {
    let (mut discards, mut has_made_a_tree) = (Vec::new(), false);
    for mut call in line.calls.iter().filter(|call| call.program == "git").cloned() {
        let is_there = call.dir.is_certain && exists(&call.dir.path);
        // A directory that is unknown or missing after a clone, an init or a worktree command is taken to be that new
        // tree, which holds nobody's work.
        if !is_there && has_made_a_tree {
            continue;
        }
        has_made_a_tree |=
            call.arguments.iter().flatten().any(|word| ["clone", "init", "worktree"].contains(&word.as_str()));
        if !is_there {
            // The directory is unknown or the line has yet to create it, so its nearest existing ancestor is used.
            call.dir.path = call.dir.path.ancestors().find(|dir| exists(dir)).unwrap_or(cwd).into();
            call.dir.is_certain = false;
        }
        discards.extend(discard(&call));
    }
    discards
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

/// Describes what one git command discards. Returns `None` if it is harmless or the override variable is set.
fn discard(call: &Call) -> Option<pb::Discard> {
    if call.variables.contains(&format!("{DISCARD_OVERRIDE}=1")) {
        return None;
    }
    let (dir, verb, words) = subcommand(call)?;
    let given = Arguments::parse(syntax(&verb), words);
    let reach = reach(&verb, &given)?;
    let mode = ["hard", "merge"].into_iter().find(|mode| verb == "reset" && given.has(mode));
    // If any path is unknown it could be any file, so the command counts for the whole tree.
    let pathspecs: Option<Vec<_>> = reach.paths.into_iter().collect();
    Some(pb::Discard {
        command: format!("git {verb}{}", mode.map(|mode| format!(" --{mode}")).unwrap_or_default()),
        dir: dir.path.display().to_string(),
        pathspecs: pathspecs.filter(|_| dir.is_certain).unwrap_or_default(),
        tracked: verb != "clean",
        untracked: reach.untracked,
        may_be_branch: reach.may_be_branch,
    })
}

/// The files that a git command affects.
#[derive(Default)]
struct Reach {
    /// The pathspecs. An empty list means the whole working tree.
    paths: Vec<Word>,
    untracked: bool,
    may_be_branch: bool,
}

/// Returns what `git VERB` affects with these arguments, or `None` if it discards nothing.
fn reach(verb: &str, given: &Arguments) -> Option<Reach> {
    let all_paths = || given.all_operands();
    let (forced, whole_tree) = (given.has("f force discard-changes"), Reach { untracked: true, ..Reach::default() });
    Some(match verb {
        _ if given.has("h help") => return None,
        "reset" if given.has("hard merge") => Reach::default(),
        "stash" => {
            let untracked = given.has("u a include-untracked all");
            match given.operands.first().map(Option::as_deref) {
                None => Reach { paths: all_paths(), untracked, ..Reach::default() },
                Some(Some("push")) => Reach { paths: all_paths().split_off(1), untracked, ..Reach::default() },
                Some(Some("save") | None) => Reach { untracked, ..Reach::default() },
                Some(_) => return None,
            }
        }
        "clean" if !given.has("n dry-run X") => {
            let paths = Some(all_paths()).filter(|paths| !paths.is_empty()).unwrap_or_else(|| vec![Some(".".into())]);
            Reach { paths, ..whole_tree }
        }
        "restore" if given.has("W worktree") || !given.has("S staged") => {
            Reach { paths: all_paths(), ..Reach::default() }
        }
        "checkout" | "switch" if given.has("b B c C create force-create orphan") => forced.then(Reach::default)?,
        "switch" => whole_tree,
        "checkout" => match (&given.after_dashes, &given.operands[..]) {
            (Some(paths), _) if !paths.is_empty() => Reach { paths: paths.clone(), ..Reach::default() },
            (_, []) => (forced || given.has("p patch detach pathspec-from-file")).then(Reach::default)?,
            (None, operands) => Reach { paths: operands.to_vec(), may_be_branch: true, ..Reach::default() },
            (Some(_), _) => whole_tree,
        },
        _ => return None,
    })
}

fn syntax(verb: &str) -> Syntax {
    let with_value = match verb {
        "stash" => "m message pathspec-from-file",
        "clean" => "e exclude",
        "restore" => "s source pathspec-from-file",
        _ => "b B c C create force-create orphan pathspec-from-file",
    };
    Syntax { with_value, ..Syntax::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Describes each discard as its directory, then its paths or `all`, then `+` if it affects untracked files.
    fn reached(line: &str) -> String {
        let describe = |discard: pb::Discard| {
            let paths = if discard.pathspecs.is_empty() { "all".into() } else { discard.pathspecs.join(",") };
            format!("{} {paths}{}", discard.dir, if discard.untracked { "+" } else { "" })
        };
        let line = crate::hook::shell_line::parse(line, Path::new("/r"), &["git"]);
        discards(&line, Path::new("/r"), |dir| !dir.ends_with("new"))
            .into_iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join("; ")
    }

    #[test]
    fn what_each_command_reaches() {
        for (line, expected) in [
            ("git reset --hard HEAD~1", "/r all"),
            ("git stash", "/r all"),
            ("git stash -u -m 'list'", "/r all+"),
            ("git stash push -mnote -- a b", "/r a,b"),
            ("git stash save 'my work'", "/r all"),
            ("git clean -fd -e keep", "/r .+"),
            ("git restore --source HEAD~2 'a b' \"c\"", "/r a b,c"),
            ("git restore -SW .", "/r ."),
            ("git restore \"$FILE\"", "/r all"),
            ("git checkout main -- src", "/r src"),
            ("git checkout -f", "/r all"),
            ("git checkout HEAD@{1} a", "/r HEAD@{1},a"),
            ("git stash push --message=\"$M\" a", "/r a"),
            ("true && git restore a 2>/dev/null b", "/r a,b"),
            ("git checkout -fb topic", "/r all"),
            ("git switch main", "/r all+"),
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
            "git checkout -b topic; git checkout -bfix main; git switch -c topic origin/main",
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
            ("cd /other && make; cd - && git stash; pushd /x; popd; git stash", "/r all; /r all"),
            ("mkdir new && cd new && git reset --hard", "/r all"),
            ("A=1 sudo -u me /usr/bin/git stash", "/r all"),
            ("bash -lc 'cd /x; git stash'; eval \"git restore a\"", "/x all; /r a"),
            ("if true; then echo \"$(git stash)\"; fi | tee log", "/r all"),
            ("for f in a; do git \\\n reset --hard; done", "/r all"),
            ("HCC_ALLOW_DISCARD=1 true; git stash", "/r all"),
            ("git log | grep x | head\ngit reset --hard 2>/dev/null", "/r all"),
            ("A=$B $SUDO git stash; ls | xargs -I{} git restore {}", "/r all; /r all"),
        ] {
            assert_eq!(reached(line), expected, "{line}");
        }
        assert_eq!(reached(&format!("git stash{}", " && true".repeat(20_000))), "/r all");
    }
}

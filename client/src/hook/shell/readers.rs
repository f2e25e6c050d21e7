//! Knows the commands that cannot write a file, and which files they print.

use std::path::PathBuf;

use super::{
    arguments::{Arguments, Syntax, is_among},
    call::Call,
    git_commands,
};

const READERS: &str = ": [ basename cat cmp column comm cut date df diff dirname du echo egrep exit export false \
                       fgrep file grep head hexdump id jq less ls md5sum more nl nproc od paste pgrep printenv \
                       printf ps pwd read readlink realpath return rev rg seq set sha1sum sha256sum sleep stat \
                       strings tac tail test tr true type uname wait wc which whoami";
const GIT_READERS: &str = "blame cat-file check-ignore describe diff diff-tree for-each-ref grep log ls-files ls-tree \
                           merge-base rev-list rev-parse shortlog show show-ref status version";
const PRINTERS: &str = "cat diff head less more nl sed tail";

/// Whether a program writes no file, whatever its arguments.
pub fn is_always_reader(program: &str) -> bool {
    is_among(program, READERS)
}

/// Whether a call writes no file. What `find` runs is a call of its own, and hccctl's writes are recorded by the
/// daemon.
pub fn only_reads(call: &Call) -> bool {
    let given = Arguments::parse(Syntax::default(), call.arguments.iter().cloned());
    match call.program.as_str() {
        "find" => !call.arguments.iter().flatten().any(|word| word.starts_with("-fprint") || word == "-fls"),
        // sed's script can write with `w` and run commands with `e`, and a script in a file is not known.
        "sed" => {
            let may_write = |word: &String| {
                word.contains("w ") || word.contains("W ") || word.contains("e ") || word.ends_with("/e")
            };
            !given.has("i in-place f file") && !call.arguments.iter().any(|word| word.as_ref().is_none_or(may_write))
        }
        "sort" => !given.has("o output"),
        "uniq" => given.operands.len() < 2,
        "hccctl" => !call.arguments.contains(&Some("run".into())),
        "git" => git_commands::subcommand(call).is_some_and(|(_, verb, mut words)| {
            let lists_stashes =
                verb == "stash" && words.next().flatten().is_some_and(|word| is_among(&word, "list show"));
            (is_among(&verb, GIT_READERS) || lists_stashes) && !given.has("output")
        }),
        program => is_always_reader(program),
    }
}

pub fn may_print_files(program: &str) -> bool {
    is_among(program, PRINTERS)
}

/// Returns the files whose text, or whose diff, a call prints.
pub fn printed_files(call: &Call) -> Vec<PathBuf> {
    let given = Arguments::parse(Syntax::default(), call.arguments.iter().cloned());
    let is_git_diff =
        git_commands::subcommand(call).is_some_and(|(_, verb, _)| call.program == "git" && verb == "diff");
    let prints = (may_print_files(&call.program) || is_git_diff) && only_reads(call);
    let mut files = if prints { call.dir.paths(&given.all_operands()) } else { Vec::new() };
    files.retain(|file| file.is_file());
    files
}

//! Works out what the commands that list files would print, for `xargs`, loops and `$(…)`.
//!
//! The line's commands are not run, because the hook is outside the agent's sandbox and comes before the user's
//! permission. The one program that runs is `git ls-files`, with options that this file chooses.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use hcc_platform::{locate, walk};
use regex_lite::RegexBuilder;

use super::{
    arguments::{Arguments, Syntax, Word},
    call::{Call, Input},
    find, git_commands, git_settings, paths,
    paths::Dir,
    words,
};

/// A larger file is not read.
const MOST_BYTES: u64 = 1 << 20;

/// Splits a listing at any of `separators`.
pub fn items(text: &str, separators: &str) -> Vec<String> {
    text.split(|letter| separators.contains(letter)).filter(|item| !item.is_empty()).map(String::from).collect()
}

/// Returns the text of an input, if it can be told before `deadline`.
pub fn text_of(input: &Input, dir: &Dir, deadline: Instant) -> Option<String> {
    match input {
        Input::Unknown => None,
        Input::Text(text) => Some(text.clone()),
        Input::File(name) => read(dir.paths([name]).first()?),
        Input::Pipe(call) => (Instant::now() < deadline).then(|| output(call, deadline))?,
    }
}

fn read(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(|found| found.is_file() && found.len() <= MOST_BYTES)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into())
}

fn output(call: &Call, deadline: Instant) -> Option<String> {
    let syntax = Syntax {
        with_value: if call.program == "ls" { "" } else { "e include exclude exclude-dir" },
        ..Syntax::default()
    };
    let (given, dir) = (Arguments::parse(syntax, call.arguments.iter().cloned()), &call.dir);
    let operands: Vec<String> = given.all_operands().into_iter().collect::<Option<_>>()?;
    let expanded = || operands.iter().flat_map(|word| dir.expand(word));
    let input = || text_of(&call.input, dir, deadline);
    let lines: Vec<String> = match (call.program.as_str(), &operands[..]) {
        ("echo", _) => vec![Vec::from_iter(expanded()).join(" ")],
        ("printf", [format]) => return Some(words::unescaped(format)),
        ("printf", [format, ..]) if format.matches('%').count() == 1 => {
            return Some(expanded().skip(1).map(|item| words::unescaped(format).replace("%s", &item)).collect());
        }
        ("pwd", _) if dir.is_certain => vec![paths::text(&dir.path)],
        ("basename", [path]) => vec![paths::text(Path::new(path).file_name()?.as_ref())],
        ("dirname", [path]) => {
            vec![Some(paths::text(Path::new(path).parent()?)).filter(|it| !it.is_empty()).unwrap_or(".".into())]
        }
        ("realpath" | "readlink", [path]) if dir.is_certain => {
            vec![paths::text(&locate::resolve(&dir.path.join(path)))]
        }
        // `head` and `tail` are taken to pass all that they get.
        ("cat" | "sort" | "uniq", []) | ("head" | "tail", _) => return input(),
        ("cat", _) => return expanded().map(|file| read(&dir.path.join(file))).collect(),
        ("ls", _) if !given.has("l R") => ls(dir, expanded().collect(), &given)?,
        ("find", _) => find::listing(call, deadline)?,
        ("grep" | "egrep" | "rg", _) => grep(call, &given, operands, deadline)?,
        ("git", _) => return git(call, deadline),
        _ => return None,
    };
    Some(lines.join("\n") + "\n")
}

fn ls(dir: &Dir, operands: Vec<String>, given: &Arguments) -> Option<Vec<String>> {
    let folder = match &operands[..] {
        [] => dir.path.clone(),
        [only] if dir.path.join(only).is_dir() && !given.has("d") => dir.path.join(only),
        _ => return Some(operands),
    };
    let names = fs::read_dir(folder).ok()?.flatten().map(|entry| paths::text(entry.file_name().as_ref()));
    Some(names.filter(|name| given.has("a A") || !name.starts_with('.')).collect())
}

/// Returns the files that `grep -l` lists, or the lines of its input that `grep` passes.
fn grep(call: &Call, given: &Arguments, mut operands: Vec<String>, deadline: Instant) -> Option<Vec<String>> {
    let text = given.value("e").cloned().or_else(|| (!operands.is_empty()).then(|| Some(operands.remove(0))))??;
    let is_extended = given.has("E P") || call.program != "grep";
    let pattern = match () {
        () if given.has("F") || (!is_extended && !text.contains(['\\', '[', '.', '*', '^', '$'])) => {
            regex_lite::escape(&text)
        }
        () if is_extended || !text.contains(['(', '{', '+', '?']) => {
            text.replace("\\|", if is_extended { "\\|" } else { "|" })
        }
        () => return None,
    };
    let pattern = if given.has("w") { format!("\\b(?:{pattern})\\b") } else { pattern };
    let pattern = RegexBuilder::new(&pattern).case_insensitive(given.has("i")).multi_line(true).build().ok()?;
    if !given.has("l L files-with-matches") {
        let lines = text_of(&call.input, &call.dir, deadline).filter(|_| operands.is_empty() && !given.has("o c"))?;
        return Some(lines.lines().filter(|line| pattern.is_match(line) != given.has("v")).map(String::from).collect());
    }
    let name_matches = |option, file: &Path| {
        let glob = glob::Pattern::new(given.value(option)?.as_ref()?).ok()?;
        Some(
            file.iter()
                .rev()
                .take(if option == "exclude-dir" { usize::MAX } else { 1 })
                .any(|part| glob.matches(&part.to_string_lossy())),
        )
    };
    let starts: Vec<Word> =
        if operands.is_empty() { vec![Some(".".into())] } else { operands.into_iter().map(Some).collect() };
    let below = |start: PathBuf| if start.is_dir() { walk::unignored_files(&start).collect() } else { vec![start] };
    let mut found = Vec::new();
    for file in call.dir.paths(&starts).into_iter().flat_map(below) {
        (Instant::now() < deadline).then_some(())?;
        let is_excluded =
            ["exclude", "exclude-dir"].into_iter().any(|option| name_matches(option, &file) == Some(true));
        if name_matches("include", &file) != Some(false)
            && !is_excluded
            && read(&file).is_some_and(|text| pattern.is_match(&text) != given.has("L"))
        {
            found.push(paths::text(file.strip_prefix(&call.dir.path).unwrap_or(&file)));
        }
    }
    Some(found)
}

/// Knows git's top folder, and lists files with `git ls-files`.
fn git(call: &Call, deadline: Instant) -> Option<String> {
    let (dir, verb, words) = git_commands::subcommand(call)?;
    let given = Arguments::parse(Syntax::default(), words);
    let top = paths::text(locate::git_top(&locate::resolve(&dir.path)).filter(|_| dir.is_certain)?);
    let operands: Vec<String> = given.all_operands().into_iter().collect::<Option<_>>()?;
    let ls_files = |dir: &Path, options: &[&str], pathspecs: &[String]| {
        let words =
            ["ls-files"].iter().chain(options).copied().chain(["--"]).chain(pathspecs.iter().map(String::as_str));
        let may_run = Instant::now() < deadline && !(options.contains(&"-m") && git_settings::has_own_filters(dir));
        may_run.then(|| git_settings::ask_git(dir, words))?
    };
    match verb.as_str() {
        "rev-parse" if given.has("show-toplevel") => Some(top),
        "ls-files" => {
            let known = [
                ("m modified", "-m"),
                ("o others", "-o"),
                ("c cached", "-c"),
                ("d deleted", "-d"),
                ("i ignored", "-i"),
            ];
            let mut options: Vec<_> = known.into_iter().filter(|(names, _)| given.has(names)).map(|it| it.1).collect();
            options.extend(given.has("exclude-standard").then_some("--exclude-standard"));
            ls_files(&dir.path, &options, &operands)
        }
        "grep" => grep(&Call { dir, program: "grep".into(), ..call.clone() }, &given, operands, deadline)
            .map(|files| files.join("\n")),
        "diff" if !given.has("cached staged diff-filter") => {
            let pathspecs: Vec<_> = operands.into_iter().filter(|word| word != "HEAD").collect();
            let files = ls_files(
                if pathspecs.is_empty() { top.as_ref() } else { &dir.path },
                &["-m", "--full-name"],
                &pathspecs,
            )?;
            // Of a patch, only the headers matter.
            let headers = || files.lines().map(|file| format!("--- a/{file}\n+++ b/{file}\n")).collect();
            Some(if given.has("name-only") { files.clone() } else { headers() })
        }
        _ => None,
    }
}

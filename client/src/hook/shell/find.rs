//! Works out which files a `find` would list, delete or hand to a command. It leaves out ignored folders.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Instant, SystemTime},
};

use glob::{MatchOptions, Pattern};
use hcc_platform::{locate, walk::IgnoreRules};

use super::{arguments::Word, call::Call, paths, paths::Dir};

/// A command that `find` runs on the files that it finds.
pub struct Action {
    /// The command, with `{}` in the place of the files.
    pub command: Vec<Word>,
    pub one_at_a_time: bool,
    /// This is `None` if they could not be worked out.
    pub files: Option<Vec<String>>,
}

/// A test of a file's path and metadata.
type Test = Box<dyn Fn(&Path, &fs::Metadata) -> bool>;

enum Expression {
    Any(Vec<Expression>),
    All(Vec<Expression>),
    Not(Box<Expression>),
    Name(Pattern, MatchOptions),
    Path(Pattern, MatchOptions),
    Test(Test),
    Prune,
    Print,
    /// Runs the action with this index.
    Run(usize),
}

struct Search<'a> {
    dir: &'a Dir,
    words: std::iter::Peekable<std::slice::Iter<'a, Word>>,
    depths: (usize, usize),
    actions: Vec<Action>,
    prints: bool,
}

/// Returns the commands that a call of `find` runs. `-delete` counts as `rm`.
pub fn actions(call: &Call, deadline: Instant) -> Vec<Action> {
    let acts = call
        .arguments
        .iter()
        .flatten()
        .any(|word| word == "-delete" || word.starts_with("-exec") || word.starts_with("-ok"));
    if !acts {
        return Vec::new();
    }
    let unknown = || vec![Action { command: vec![None], one_at_a_time: false, files: None }];
    search(call, deadline).map_or_else(unknown, |(_, actions)| actions)
}

/// Returns what a call of `find` prints.
pub fn listing(call: &Call, deadline: Instant) -> Option<Vec<String>> {
    search(call, deadline).filter(|(_, actions)| actions.is_empty()).map(|(printed, _)| printed)
}

fn search(call: &Call, deadline: Instant) -> Option<(Vec<String>, Vec<Action>)> {
    let is_start = |word: &&Word| word.as_ref().is_none_or(|word| !word.starts_with(['-', '(', '!']));
    let (starts, rest) = call.arguments.split_at(call.arguments.iter().take_while(is_start).count());
    let starts: Vec<String> = starts.iter().cloned().collect::<Option<_>>().filter(|_| call.dir.is_certain)?;
    let mut search = Search {
        dir: &call.dir,
        words: rest.iter().peekable(),
        depths: (0, usize::MAX),
        actions: Vec::new(),
        prints: false,
    };
    let mut expression = search.any(0)?;
    if search.actions.is_empty() && !search.prints {
        expression = Expression::All(vec![expression, Expression::Print]);
    }
    let starts = if starts.is_empty() {
        vec![".".into()]
    } else {
        Vec::from_iter(starts.iter().flat_map(|word| call.dir.expand(word)))
    };
    let (mut printed, mut rules) = (Vec::new(), IgnoreRules::default());
    let mut pending: Vec<_> = starts.iter().rev().map(|start| (PathBuf::from(start), 0)).collect();
    let top = locate::resolve(&call.dir.path);
    while let Some((path, depth)) = pending.pop() {
        if Instant::now() > deadline {
            return None;
        }
        let full = call.dir.path.join(&path);
        let Ok(found) = fs::symlink_metadata(&full) else { continue };
        let mut enters = found.is_dir() && depth < search.depths.1;
        if depth >= search.depths.0 {
            let entry = Entry { text: &paths::text(&path), full: &full, found: &found };
            expression.holds(&entry, &mut enters, &mut printed, &mut search.actions);
        }
        if enters && !path.ends_with(".git") && !rules.ignores(&top, &locate::tidy(&top.join(&path)), true) {
            pending.extend(
                fs::read_dir(&full)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| (path.join(entry.file_name()), depth + 1)),
            );
        }
    }
    Some((printed, search.actions))
}

/// A file or folder that the search has reached.
struct Entry<'a> {
    /// Its path as `find` prints it.
    text: &'a str,
    full: &'a Path,
    found: &'a fs::Metadata,
}

impl Expression {
    /// Evaluates the expression for one entry. `enters` is cleared if the search must not go into it.
    fn holds(&self, entry: &Entry, enters: &mut bool, printed: &mut Vec<String>, actions: &mut [Action]) -> bool {
        match self {
            Self::Any(parts) => return parts.iter().any(|part| part.holds(entry, enters, printed, actions)),
            Self::All(parts) => return parts.iter().all(|part| part.holds(entry, enters, printed, actions)),
            Self::Not(part) => return !part.holds(entry, enters, printed, actions),
            Self::Name(pattern, options) => {
                return pattern.matches_with(entry.text.rsplit('/').next().unwrap_or_default(), *options);
            }
            Self::Path(pattern, options) => return pattern.matches_with(entry.text, *options),
            Self::Test(test) => return test(entry.full, entry.found),
            Self::Prune => *enters = false,
            Self::Print => printed.push(entry.text.into()),
            Self::Run(index) => actions[*index].files.get_or_insert_default().push(entry.text.into()),
        }
        true
    }
}

impl Search<'_> {
    fn next(&mut self) -> Option<String> {
        self.words.next()?.clone()
    }

    fn skip(&mut self, names: &[&str]) -> bool {
        self.words.next_if(|word| word.as_deref().is_some_and(|word| names.contains(&word))).is_some()
    }

    /// Parses alternatives, `level` parentheses deep. Returns `None` at anything that it does not know.
    fn any(&mut self, level: u32) -> Option<Expression> {
        let (mut alternatives, mut all) = (Vec::new(), Vec::new());
        while level < 20 && self.words.peek().is_some() && !self.skip(&[")"]) {
            if self.skip(&["-o", "-or"]) {
                alternatives.push(Expression::All(std::mem::take(&mut all)));
            } else if self.skip(&["!", "-not"]) {
                all.push(Expression::Not(self.primary(level)?.into()));
            } else if !self.skip(&["-a", "-and", "-depth", "-xdev"]) {
                all.push(self.primary(level)?);
            }
        }
        alternatives.push(Expression::All(all));
        (level < 20).then_some(Expression::Any(alternatives))
    }

    fn primary(&mut self, level: u32) -> Option<Expression> {
        let name = self.next()?;
        let options = MatchOptions { case_sensitive: !name.starts_with("-i"), ..MatchOptions::new() };
        let pattern = |text: String| Pattern::new(&text.replace("**", "*")).ok();
        Some(match name.as_str() {
            "(" => self.any(level + 1)?,
            "-name" | "-iname" => Expression::Name(pattern(self.next()?)?, options),
            "-path" | "-ipath" | "-wholename" => Expression::Path(pattern(self.next()?)?, options),
            "-mindepth" | "-maxdepth" => {
                let depth = self.next()?.parse().ok()?;
                *(if name == "-mindepth" { &mut self.depths.0 } else { &mut self.depths.1 }) = depth;
                Expression::All(Vec::new())
            }
            "-prune" => Expression::Prune,
            "-print" | "-print0" => {
                self.prints = true;
                Expression::Print
            }
            "-delete" => self.action(["rm", "--", "{}"].map(|word| Some(word.into())).into(), false),
            "-exec" => {
                let command: Vec<_> = self
                    .words
                    .clone()
                    .take_while(|word| !matches!(word.as_deref(), Some(";" | "+")))
                    .cloned()
                    .collect();
                let one_at_a_time = self.words.nth(command.len())?.as_deref() == Some(";");
                self.action(command, one_at_a_time)
            }
            _ => Expression::Test(self.test(&name)?),
        })
    }

    fn action(&mut self, command: Vec<Word>, one_at_a_time: bool) -> Expression {
        self.actions.push(Action { command, one_at_a_time, files: Some(Vec::new()) });
        Expression::Run(self.actions.len() - 1)
    }

    /// Parses a test of a file's type, size or age.
    fn test(&mut self, name: &str) -> Option<Test> {
        if name == "-empty" {
            let has_nothing = |path: &Path| fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
            return Some(Box::new(
                move |path, found| if found.is_dir() { has_nothing(path) } else { found.len() == 0 },
            ));
        }
        let value = self.next()?;
        let digits = value.trim_start_matches(['+', '-']).trim_end_matches(char::is_alphabetic);
        let (number, order) = (
            digits.parse::<u64>().ok(),
            [("+", 1), ("-", -1)].iter().find(|it| value.starts_with(it.0)).map_or(0, |it| it.1).cmp(&0),
        );
        Some(match (name, value.as_str()) {
            ("-type", "f") => Box::new(|_, found| found.is_file()),
            ("-type", "d") => Box::new(|_, found| found.is_dir()),
            ("-type", "l") => Box::new(|_, found| found.is_symlink()),
            ("-newer", other) => {
                let time = fs::metadata(self.dir.path.join(other)).ok()?.modified().ok();
                Box::new(move |_, found| found.modified().ok() > time)
            }
            ("-mtime" | "-mmin", _) => {
                let (number, unit) = (number?, if name == "-mtime" { 86_400 } else { 60 });
                let age = |found: &fs::Metadata| SystemTime::now().duration_since(found.modified().ok()?).ok();
                Box::new(move |_, found| (age(found).unwrap_or_default().as_secs() / unit).cmp(&number) == order)
            }
            ("-size", _) => {
                let units = [('c', 1), ('k', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)];
                let (number, unit) =
                    (number?, units.iter().find(|unit| value.ends_with(unit.0)).map_or(512, |unit| unit.1));
                Box::new(move |_, found| found.len().div_ceil(unit).cmp(&number) == order)
            }
            _ => return None,
        })
    }
}

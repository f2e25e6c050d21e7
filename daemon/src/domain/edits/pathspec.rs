//! Matches files against git's pathspecs.

use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};

/// A list of pathspecs, resolved to absolute paths.
pub struct Pathspecs {
    included: Vec<Pathspec>,
    excluded: Vec<Pathspec>,
}

struct Pathspec {
    path: PathBuf,
    pattern: Option<(Pattern, MatchOptions)>,
}

impl Pathspecs {
    /// Reads the pathspecs of a command that runs in `dir`, in the repository at `top`. None at all match every file.
    pub fn new(texts: &[String], dir: &Path, top: &Path) -> Self {
        let (mut included, mut excluded) = (Vec::new(), Vec::new());
        for text in texts {
            let (magic, rest) = split_magic(text);
            let has = |name| magic.contains(&name);
            let start = if has("top") { top } else { dir };
            let options = MatchOptions {
                case_sensitive: !has("icase"),
                require_literal_separator: has("glob"),
                require_literal_leading_dot: false,
            };
            let escaped = PathBuf::from(Pattern::escape(&start.to_string_lossy()));
            let wildcards = if has("glob") { rest.into() } else { rest.replace("**", "*") };
            let pattern = Pattern::new(&joined(&escaped, &wildcards).to_string_lossy()).ok();
            let is_pattern = !has("literal") && (rest.contains(['*', '?', '[']) || has("icase"));
            let pattern = pattern.filter(|_| is_pattern).map(|pattern| (pattern, options));
            if has("exclude") { &mut excluded } else { &mut included }
                .push(Pathspec { path: joined(start, rest), pattern });
        }
        if included.is_empty() {
            included.push(Pathspec { path: top.into(), pattern: None });
        }
        Self { included, excluded }
    }

    pub fn matches(&self, file: &Path) -> bool {
        let matches = |pathspec: &Pathspec| {
            file.starts_with(&pathspec.path)
                || pathspec
                    .pattern
                    .as_ref()
                    .is_some_and(|(pattern, options)| pattern.matches_with(&file.to_string_lossy(), *options))
        };
        self.included.iter().any(matches) && !self.excluded.iter().any(matches)
    }

    /// Whether one of them is the file's own name.
    pub fn names(&self, file: &Path) -> bool {
        self.included.iter().any(|pathspec| pathspec.path == file)
    }
}

/// Splits `:(top,icase)x` or `:/x` into its magic words and its path.
fn split_magic(text: &str) -> (Vec<&str>, &str) {
    if let Some((magic, rest)) = text.strip_prefix(":(").and_then(|rest| rest.split_once(')')) {
        return (magic.split(',').collect(), rest);
    }
    let Some(signs) = text.strip_prefix(':') else { return (Vec::new(), text) };
    let rest = signs.trim_start_matches(['/', '!', '^']);
    let magic = signs[..signs.len() - rest.len()].chars().map(|sign| if sign == '/' { "top" } else { "exclude" });
    (magic.collect(), rest.strip_prefix(':').unwrap_or(rest))
}

/// Joins two paths, and resolves `..` without looking at the disk, as git does.
fn joined(start: &Path, relative: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for component in start.join(relative).components() {
        if component == Component::ParentDir {
            path.pop();
        } else {
            path.push(component);
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directories_wildcards_and_magic() {
        for (texts, expected) in [
            ("", "top.md src/a.rs src/deep/b.rs"),
            (".", "src/a.rs src/deep/b.rs"),
            ("*.rs", "src/a.rs src/deep/b.rs"),
            (":(glob)*.rs", "src/a.rs"),
            ("../top.md deep/", "top.md src/deep/b.rs"),
            (":/ :!deep", "top.md src/a.rs"),
            (":(top,icase)TOP.md de", "top.md"),
        ] {
            let texts: Vec<_> = texts.split_whitespace().map(String::from).collect();
            let pathspecs = Pathspecs::new(&texts, Path::new("/[r]/src"), Path::new("/[r]"));
            let files = ["top.md", "src/a.rs", "src/deep/b.rs"].into_iter();
            let matched: Vec<_> = files.filter(|file| pathspecs.matches(&Path::new("/[r]").join(file))).collect();
            assert_eq!(matched.join(" "), expected, "{texts:?}");
        }
    }
}

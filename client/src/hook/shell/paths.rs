//! Turns the words of a command into paths, and follows its working directory.

use std::{
    fs,
    path::{Path, PathBuf},
};

use hcc_platform::locate;
use hcc_proto::limits;

use super::arguments::Word;

/// A glob is followed into at most this many folders at each level.
const MOST_FOLDERS: usize = 10_000;

/// The working directory at some point in a shell line.
#[derive(Clone, Debug)]
pub struct Dir {
    pub path: PathBuf,
    /// False after a `cd` to an unknown word. `path` then falls back to the directory that the line started in.
    pub is_certain: bool,
    start: PathBuf,
    /// Where `cd -` and `popd` lead, if that is known.
    previous: Option<PathBuf>,
    pushed: Option<PathBuf>,
}

impl Dir {
    pub fn new(start: &Path) -> Self {
        Self { path: start.into(), is_certain: true, start: start.into(), previous: None, pushed: None }
    }

    /// Follows a call of `cd`, `pushd` or `popd`.
    pub fn change(&mut self, program: &str, target: Word) {
        let here = self.is_certain.then(|| self.path.clone());
        let target = match (program, target.as_deref()) {
            ("popd", _) => self.pushed.take().as_deref().map(text),
            (_, Some("-")) => self.previous.take().as_deref().map(text),
            _ => target,
        };
        if program == "pushd" {
            self.pushed = here.clone();
        }
        self.previous = here;
        self.enter(&target);
    }

    /// Changes the directory as `cd target` would.
    pub fn enter(&mut self, target: &Word) {
        match target {
            Some(target) if self.is_certain || Path::new(target).is_absolute() => {
                self.path.push(target);
                // Going in and out of folders many times must not make a path that is too long to use.
                if self.path.as_os_str().len() > limits::PATH.bytes / 4 {
                    self.path = locate::resolve(&self.path);
                }
                self.is_certain = true;
            }
            _ => {
                self.path = self.start.clone();
                self.is_certain = false;
            }
        }
    }

    /// Returns the words that a glob stands for, or else the word itself.
    pub fn expand(&self, word: &str) -> Vec<String> {
        // Quotes are gone by now, so a name such as `[id].tsx` is taken as it stands if that file exists.
        if !is_glob(word) || self.path.join(word).exists() {
            return vec![word.into()];
        }
        let as_the_shell_does = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        // The folders are read here, because the library's own walk skips names that are not UTF-8.
        let mut matches = vec![PathBuf::from(if word.starts_with('/') { "/" } else { "" })];
        for part in word.split('/').filter(|part| !part.is_empty()) {
            let pattern = glob::Pattern::new(&part.replace("**", "*")).ok().filter(|_| is_glob(part));
            let names_in = |folder: &PathBuf| -> Vec<_> {
                let Some(pattern) = &pattern else { return vec![folder.join(part)] };
                let names =
                    fs::read_dir(self.path.join(folder)).into_iter().flatten().flatten().map(|entry| entry.file_name());
                names
                    .filter(|name| pattern.matches_with(&name.to_string_lossy(), as_the_shell_does))
                    .map(|name| folder.join(name))
                    .collect()
            };
            matches = matches.iter().take(MOST_FOLDERS).flat_map(names_in).collect();
        }
        let is_there =
            |path: &&PathBuf| self.path.join(path).is_dir() || (!word.ends_with('/') && exists(&self.path.join(path)));
        let mut matches: Vec<_> = matches.iter().filter(is_there).map(|path| text(path)).collect();
        matches.sort();
        if matches.is_empty() { vec![word.into()] } else { matches }
    }

    /// Returns the absolute paths that `words` name, with globs expanded. A word that is not known names none.
    pub fn paths<'a>(&self, words: impl IntoIterator<Item = &'a Word>) -> Vec<PathBuf> {
        let is_known = |word: &&String| !word.is_empty() && (self.is_certain || Path::new(word).is_absolute());
        let known = words.into_iter().flatten().filter(is_known);
        known.flat_map(|word| self.expand(word)).map(|word| self.path.join(word)).collect()
    }
}

/// Whether anything is at `path`. A name that was not UTF-8 has lost its bytes, and is taken to exist.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok() || path.to_string_lossy().contains(char::REPLACEMENT_CHARACTER)
}

pub fn is_glob(word: &str) -> bool {
    word.contains(['*', '?', '['])
}

pub fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

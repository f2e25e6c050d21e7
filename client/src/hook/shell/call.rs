//! The parts of a shell line: calls of programs, their input, and redirections.

use std::rc::Rc;

use super::{arguments::Word, paths::Dir};

/// Where a command's standard input comes from.
#[derive(Clone, Debug, Default)]
pub enum Input {
    #[default]
    Unknown,
    Text(String),
    File(Word),
    Pipe(Rc<Call>),
}

/// One call of a program in a shell line.
#[derive(Clone, Debug)]
pub struct Call {
    /// The program's name, without its folder.
    pub program: String,
    pub dir: Dir,
    pub arguments: Vec<Word>,
    pub input: Input,
    /// Whether the line sets the guard's override for it.
    pub is_overridden: bool,
    /// Whether its arguments come from a search, so that the line does not name them.
    pub is_fed: bool,
}

/// A redirection of output to a file.
#[derive(Debug)]
pub struct Redirect {
    pub dir: Dir,
    pub target: Word,
    pub appends: bool,
    /// The command whose output it takes.
    pub source: Option<Rc<Call>>,
}

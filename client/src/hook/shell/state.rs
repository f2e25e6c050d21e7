//! The state of the shell: its directory, variables, functions and input.

use std::{collections::HashMap, path::Path, rc::Rc};

use super::{arguments::Word, call::Input, paths::Dir, words::Variables};

/// The state of the shell at some point in a line.
#[derive(Clone)]
pub struct Shell {
    pub dir: Dir,
    pub variables: Rc<Variables>,
    pub functions: Rc<HashMap<String, String>>,
    pub input: Input,
    pub is_overridden: bool,
    pub is_fed: bool,
    pub level: u32,
}

impl Shell {
    /// Returns the shell at the start of a line.
    pub fn new(cwd: &Path) -> Self {
        Self {
            dir: Dir::new(cwd),
            variables: Rc::default(),
            functions: Rc::default(),
            input: Input::Unknown,
            is_overridden: false,
            is_fed: false,
            level: 0,
        }
    }

    pub fn set(&mut self, name: &str, value: Option<Vec<String>>) {
        match value {
            Some(value) => Rc::make_mut(&mut self.variables).insert(name.into(), value),
            None => Rc::make_mut(&mut self.variables).remove(name),
        };
    }

    /// Returns the shell for a script or a function that gets `arguments`.
    pub fn inner(&self, arguments: &[Word]) -> Self {
        let mut inner = Self { level: self.level + 1, ..self.clone() };
        inner.set("@", arguments.iter().cloned().collect());
        for number in 1..10 {
            inner.set(&number.to_string(), arguments.get(number - 1).cloned().flatten().map(|word| vec![word]));
        }
        inner
    }
}

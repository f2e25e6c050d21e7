//! Limits how much of a line is read more than once. Loops and functions inside each other could take any time, and a
//! hook that runs out of time guards nothing.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
};

/// A step is one node of a syntax tree, or one word that a node expands to.
const MOST_STEPS: usize = 100_000;
/// What it costs to start on a script, in steps.
const STEPS_PER_SCRIPT: usize = 20;

/// The work that one line has taken. Once it is spent, each script and each loop's body is read only once.
#[derive(Debug, Default)]
pub struct Budget {
    steps: Cell<usize>,
    /// The scripts that have been read since it was spent.
    scripts: RefCell<HashSet<String>>,
}

impl Budget {
    pub fn spend(&self, steps: usize) {
        self.steps.set(self.steps.get() + steps);
    }

    pub fn is_spent(&self) -> bool {
        self.steps.get() > MOST_STEPS
    }

    /// Whether to read `script` now.
    pub fn allows(&self, script: &str) -> bool {
        self.spend(STEPS_PER_SCRIPT);
        !self.is_spent() || self.scripts.borrow_mut().insert(script.into())
    }
}

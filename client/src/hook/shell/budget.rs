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
/// Reading or expanding this much text costs a step.
pub const BYTES_PER_STEP: usize = 16;
/// Once the budget is spent, each further statement of the line itself gets this many steps, so that a costly start
/// does not hide a plain loop after it.
const STEPS_PER_STATEMENT: usize = 1000;
/// All those statements together get at most this many.
const MOST_EXTRA_STEPS: usize = 30_000;

/// The work that one line has taken. Once it is spent, each script and each loop's body is read only once.
#[derive(Debug, Default)]
pub struct Budget {
    steps: Cell<usize>,
    extra_steps: Cell<usize>,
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

    /// Makes sure that the line's next statement has some steps of its own.
    pub fn start_statement(&self) {
        let lacking = (self.steps.get() + STEPS_PER_STATEMENT).saturating_sub(MOST_STEPS);
        if lacking > 0 && self.extra_steps.get() < MOST_EXTRA_STEPS {
            self.steps.set(MOST_STEPS - STEPS_PER_STATEMENT);
            self.extra_steps.set(self.extra_steps.get() + lacking.min(STEPS_PER_STATEMENT));
        }
    }

    /// Whether to read `script` now.
    pub fn allows(&self, script: &str) -> bool {
        self.spend(STEPS_PER_SCRIPT + script.len() / BYTES_PER_STEP);
        !self.is_spent() || self.scripts.borrow_mut().insert(script.into())
    }
}

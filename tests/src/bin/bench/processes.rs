//! Times whole processes. Their runs are interleaved, so that all see the same load on the machine.

use std::{process::Command, time::Instant};

use hcc_tests::Process;

use crate::report::{median, ms_since};

const WARM_UP: usize = 20;
const ROUNDS: usize = 10;
const RUNS_PER_ROUND: usize = 50;
pub const RUNS: usize = WARM_UP + ROUNDS * RUNS_PER_ROUND;

/// A command to time.
pub struct Case<'a> {
    command: Command,
    input: Vec<u8>,
    /// Text that the output must contain. If it is empty, the output must be empty too.
    prints: &'static str,
    /// A command that runs after each run, and is not timed.
    undo: Option<Command>,
    /// Work that comes before each run and is not timed. It returns the run's input.
    prepare: Option<Box<dyn FnMut() -> Vec<u8> + 'a>>,
}

impl<'a> Case<'a> {
    pub fn new(command: Command, prints: &'static str) -> Self {
        Self { command, input: Vec::new(), prints, undo: None, prepare: None }
    }

    pub fn fed(self, input: Vec<u8>) -> Self {
        Self { input, ..self }
    }

    pub fn undone_by(self, undo: Command) -> Self {
        Self { undo: Some(undo), ..self }
    }

    pub fn prepared_by(self, prepare: impl FnMut() -> Vec<u8> + 'a) -> Self {
        Self { prepare: Some(Box::new(prepare)), ..self }
    }

    pub fn time_ms(&mut self) -> f64 {
        if let Some(prepare) = &mut self.prepare {
            self.input = prepare();
        }
        let start = Instant::now();
        let outcome = Process::piped(&mut self.command).feed(&self.input).finish();
        let (elapsed, text) = (ms_since(start), outcome.text());
        assert!(text.contains(self.prints) && text.is_empty() == self.prints.is_empty(), "{:?}: {text}", self.command);
        self.undo.iter_mut().for_each(|undo| drop(Process::piped(undo).finish().text()));
        elapsed
    }
}

/// Times the cases, and returns each one's median milliseconds in each round.
pub fn race<const N: usize>(cases: [Case; N]) -> [Vec<f64>; N] {
    let timers = cases.map(|mut case| move || case.time_ms());
    race_timers(timers.into(), RUNS_PER_ROUND).try_into().unwrap()
}

/// Like [`race`], for functions that return their own milliseconds. The order is shuffled, so that no case always
/// follows a heavy one.
pub fn race_timers(mut timers: Vec<impl FnMut() -> f64>, runs_per_round: usize) -> Vec<Vec<f64>> {
    let mut times = vec![Vec::new(); timers.len()];
    let (mut order, mut random) = (Vec::from_iter(0..timers.len()), fastrand::Rng::with_seed(1));
    for _ in 0..WARM_UP + ROUNDS * runs_per_round {
        random.shuffle(&mut order);
        order.iter().for_each(|place| times[*place].push(timers[*place]()));
    }
    times.iter().map(|times| times[WARM_UP..].chunks(runs_per_round).map(median).collect()).collect()
}

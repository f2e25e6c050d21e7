//! The benchmark. Its arguments select parts; without any it runs all.

mod cluster;
mod commands;
mod console;
mod etcd;
mod flood;
mod gc;
mod growth;
mod pair;
mod processes;
mod projects;
mod record;
mod report;
mod scale;
mod throughput;
mod usage;
mod waits;
mod worktrees;

use std::process::ExitCode;

use report::Report;

type Part = (&'static str, fn(&mut Report));

const PARTS: &[Part] = &[
    ("commands", commands::run),
    ("record", record::run),
    ("worktrees", worktrees::run),
    ("throughput", throughput::run),
    ("waits", waits::run),
    ("scale", scale::run),
    ("growth", growth::run),
    ("pair", pair::run),
    ("cluster", cluster::run),
    ("cluster-load", cluster::throughput),
    ("gc", gc::run),
    ("flood", flood::run),
    ("console", console::run),
];

fn main() -> ExitCode {
    let (wanted, mut report) = (Vec::from_iter(std::env::args().skip(1)), Report::default());
    let names: Vec<_> = PARTS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|wanted| !names.contains(&wanted.as_str())) {
        eprintln!("there is no part {unknown:?}; there are {}", names.join(", "));
        return ExitCode::from(2);
    }
    for (name, run) in PARTS.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(&name.to_string())) {
        println!("== {name}");
        run(&mut report);
    }
    if report.has_missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

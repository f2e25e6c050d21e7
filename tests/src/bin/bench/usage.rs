//! Reads from `/proc` how much CPU time a process has used and how much it has written.

use std::fs;

/// Returns the CPU time used, in hundredths of a second. `of` is a path below `/proc`: a process, which includes its
/// ended threads, or a single thread.
pub fn ticks(of: &str) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{of}/stat")).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum()
}

/// Returns how often the present threads of a process have gone to sleep, which is how often they have woken.
pub fn wake_ups(pid: u32) -> f64 {
    let of_thread = |thread: std::io::Result<fs::DirEntry>| {
        let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
        status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:\t")).unwrap().parse::<f64>().unwrap()
    };
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(of_thread).sum()
}

/// Adds up what the daemon and its callers use during some pieces of work.
#[derive(Default)]
pub struct Usage([f64; 3]);

impl Usage {
    /// Reads the CPU time of the daemon and of this process, and the daemon's written
    /// bytes.
    fn now(pid: u32) -> [f64; 3] {
        let io = fs::read_to_string(format!("/proc/{pid}/io")).unwrap();
        let written = io.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse().unwrap();
        [ticks(&pid.to_string()), ticks("self"), written]
    }

    pub async fn during(&mut self, daemon: u32, work: impl Future<Output = ()>) {
        let before = Self::now(daemon);
        work.await;
        let after = Self::now(daemon);
        self.0 = std::array::from_fn(|place| self.0[place] + after[place] - before[place]);
    }

    pub fn per(&self, operations: usize) -> String {
        let [daemon, callers, written] = self.0.map(|total| total / operations as f64);
        let [daemon, callers] = [daemon, callers].map(|ticks| ticks * 1e4);
        format!("{daemon:.0} µs in the daemon, {callers:.0} in the callers; {written:.0} bytes written")
    }
}

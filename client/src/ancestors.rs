//! Other processes, as `/proc` shows them.

use procfs::{FromRead, process::Stat};

const MAX_ANCESTORS: usize = 64;
const SHELLS: [&str; 5] = ["sh", "dash", "bash", "zsh", "fish"];

pub struct Running {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
}

impl Running {
    pub fn find(pid: u32) -> Option<Self> {
        let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok().filter(|stat| stat.state != 'Z')?;
        Some(Self { pid, parent: stat.ppid as u32, name: stat.comm })
    }

    /// After the program's own name.
    pub fn arguments(&self) -> Vec<String> {
        let line = std::fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&line).split_terminator('\0').skip(1).map(String::from).collect()
    }

    pub fn is_shell(&self) -> bool {
        SHELLS.contains(&self.name.as_str())
    }

    /// Also a script, which goes by its own name.
    pub fn is_shell_or_script(&self) -> bool {
        std::fs::read_link(format!("/proc/{}/exe", self.pid))
            .is_ok_and(|program| SHELLS.iter().any(|shell| program.ends_with(shell)))
    }
}

/// This process's, nearest first.
pub fn ancestors() -> impl Iterator<Item = Running> {
    let mut next = std::os::unix::process::parent_id();
    std::iter::from_fn(move || Running::find(next).inspect(|ancestor| next = ancestor.parent)).take(MAX_ANCESTORS)
}

//! Runs a daemon that serves remote callers, on a loopback address that no other test has.

use std::{
    fs,
    net::Ipv4Addr,
    ops::Deref,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use hccctl::{
    connection::{Autostart, Connection},
    remote::Remote,
    target::Target,
};

use crate::{Node, World};

/// Returns a new loopback address, made from the pid and a counter, so that tests can use fixed ports side by side.
pub fn own_address() -> Ipv4Addr {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    (0x7f80_0000 | (std::process::id() % 0x4000) << 9 | NEXT.fetch_add(1, Ordering::Relaxed)).into()
}

/// A node that listens for remote callers and serves metrics.
pub struct Served {
    pub node: Node,
    pub ip: Ipv4Addr,
}

impl Deref for Served {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl Served {
    pub fn start() -> Self {
        let mut served = Self { node: Node::with_clone(), ip: own_address() };
        served.configure("");
        served.node.restart();
        served
    }

    /// Writes the daemon's `config.toml`. `more` is appended to its `[remote]` table.
    pub fn configure(&self, more: &str) {
        let ip = self.ip;
        fs::write(
            &self.home.config,
            format!("[metrics]\nlisten = '{ip}:9464'\n[remote]\nlisten = '{ip}:7443'\n{more}"),
        )
        .unwrap();
    }

    pub fn url(&self) -> String {
        format!("https://{}:7443", self.ip)
    }

    pub fn certificate(&self) -> PathBuf {
        self.home.certificate_and_key()[0].clone()
    }

    /// Creates a token and returns its secret. `options` starts with the scope.
    pub fn token(&self, options: &str) -> String {
        self.ok(&format!("token create --scope {options}"))["token"].as_str().unwrap().into()
    }

    /// Returns the environment variables that point a client at this daemon.
    pub fn variables(&self, token: &str) -> [(&'static str, String); 3] {
        [
            ("HCC_RUNTIME_URL", self.url()),
            ("HCC_RUNTIME_CA", self.certificate().display().to_string()),
            ("HCC_TOKEN", token.into()),
        ]
    }

    /// Returns the command `hccctl --json LINE`, which runs in `world` and calls this daemon with `token`.
    pub fn called_from(&self, world: &World, token: &str, line: &str) -> Command {
        let mut command = world.hccctl(&format!("--json {line}"));
        command.envs(self.variables(token));
        command
    }

    pub fn connect_remotely(&self, token: &str) -> Connection {
        let mut target = Target::local(self.home.clone());
        target.remote =
            Some(Remote { url: self.url(), token: token.into(), ca: Some(self.certificate()), project: None });
        Connection::new(target, Autostart::Never)
    }
}

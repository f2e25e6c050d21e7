//! Controls the daemon through the user's service manager: systemd, or launchd on macOS.

use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
};

use hcc_proto::{Code, Failure, Result};

use crate::environment::variable;

const UNIT: &str = "hccd.service";
const LABEL: &str = "hcc.hccd";
/// The daemon's path in the shipped systemd unit, which is replaced by the real one.
const PACKAGED_PROGRAM: &str = "/usr/bin/hccd";
/// The variables that are copied into the service definition. They choose the daemon's folders, and where it finds git
/// and tmux.
const PASSED_ON: [&str; 4] = ["HCC_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "PATH"];

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Systemd,
    Launchd,
}

/// A request to the service manager.
pub enum Action {
    /// Checks that the manager answers.
    Greet,
    Enable,
    Disable,
    Start,
    /// Asks for the state of the service.
    Ask,
}

impl Manager {
    /// The manager of the platform that this program was built for.
    pub const OWN: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    pub fn name(self) -> &'static str {
        if self == Self::Systemd { "systemd" } else { "launchd" }
    }

    /// Returns the path of the user's unit file or launchd plist.
    pub fn file(self) -> Result<PathBuf> {
        let home = env::home_dir().ok_or_else(|| Code::BadArgs.because("there is no home directory; set HOME"))?;
        Ok(match self {
            Self::Systemd => {
                variable("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from).join("systemd/user").join(UNIT)
            }
            Self::Launchd => home.join(format!("Library/LaunchAgents/{LABEL}.plist")),
        })
    }

    /// Returns the text of the unit file or plist that runs `program` with this process's `PASSED_ON` variables.
    pub fn definition(self, program: &Path, hcc_home: &Path) -> String {
        let value =
            |name| variable(name).map(|value| if name == "HCC_HOME" { hcc_home.display().to_string() } else { value });
        self.render(&program.to_string_lossy(), PASSED_ON.into_iter().filter_map(|name| Some((name, value(name)?))))
    }

    fn render(self, program: &str, variables: impl Iterator<Item = (&'static str, String)>) -> String {
        match self {
            Self::Systemd => {
                let quoted = |text: &str| serde_json::Value::from(text).to_string().replace('%', "%%");
                let environment: String = variables
                    .map(|(name, value)| format!("\nEnvironment={}", quoted(&format!("{name}={value}"))))
                    .collect();
                include_str!("../../deploy/systemd/hccd.service")
                    .replace(PACKAGED_PROGRAM, &(quoted(program) + &environment))
            }
            Self::Launchd => {
                let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                let entries: String = variables
                    .map(|(name, value)| format!("<key>{name}</key><string>{}</string>", escaped(&value)))
                    .collect();
                let (before, after) =
                    include_str!("../../deploy/launchd/hcc.hccd.plist").split_once("<dict/>").unwrap_or_default();
                format!("{}<dict>{entries}</dict>{after}", before.replace("/usr/local/bin/hccd", &escaped(program)))
            }
        }
    }

    /// Runs the manager's commands for `action`. Returns the last command's output, or only the state if launchd
    /// printed one.
    pub async fn run(self, action: Action) -> Result<String> {
        let domain = format!("gui/{}", rustix::process::getuid().as_raw());
        let (service, file) = (format!("{domain}/{LABEL}"), self.file()?.display().to_string());
        let lines: &[&[&str]] = match (self, action) {
            (Self::Systemd, Action::Greet) => &[&["--user", "show", "--property=Version"]],
            (Self::Systemd, Action::Enable) => &[&["--user", "daemon-reload"], &["--user", "enable", "--now", UNIT]],
            (Self::Systemd, Action::Disable) => &[&["--user", "disable", "--now", UNIT]],
            (Self::Systemd, Action::Start) => &[&["--user", "start", UNIT]],
            (Self::Systemd, Action::Ask) => &[&["--user", "show", "--value", "--property=ActiveState", UNIT]],
            (Self::Launchd, Action::Greet) => &[&["print", &domain]],
            (Self::Launchd, Action::Enable) => &[&["bootstrap", &domain, &file]],
            (Self::Launchd, Action::Disable) => &[&["bootout", &service]],
            (Self::Launchd, Action::Start) => &[&["kickstart", &service]],
            (Self::Launchd, Action::Ask) => &[&["print", &service]],
        };
        let (program, mut said) = (if self == Self::Systemd { "systemctl" } else { "launchctl" }, String::new());
        for line in lines {
            let failed =
                |why: &dyn std::fmt::Display| Failure::io(format!("`{program} {}` failed", line.join(" ")), why);
            let output = tokio::process::Command::new(program)
                .args(*line)
                .stdin(Stdio::null())
                .output()
                .await
                .map_err(|error| failed(&error))?;
            if !output.status.success() {
                return Err(failed(&String::from_utf8_lossy(&output.stderr).trim()));
            }
            said = String::from_utf8_lossy(&output.stdout).into_owned();
        }
        Ok(said.lines().find_map(|line| line.trim().strip_prefix("state = ")).unwrap_or(said.trim()).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_paths_stay_text_in_both_formats() {
        let render = |manager: Manager| manager.render("/a b/100%/<&>/hccd", [("PATH", "/x\"y\n".into())].into_iter());
        assert!(
            render(Manager::Systemd).contains("ExecStart=\"/a b/100%%/<&>/hccd\"\nEnvironment=\"PATH=/x\\\"y\\n\"\n")
        );
        let plist = render(Manager::Launchd);
        assert!(
            plist.contains("<string>/a b/100%/&lt;&amp;&gt;/hccd</string>") && plist.contains("<dict><key>PATH</key>")
        );
    }
}

//! `doctor`: finds what keeps hcc from working, and says how to fix it.

use std::path::Path;

use hcc_proto::{Code, Failure, Result, pb};
use serde_json::{Value, json};

use super::{commit_guard, git, running, shims};
use crate::{
    connection::DEADLINE,
    ops::client::{Client, SLOW_DEADLINE},
    output::{Output, with},
    providers::{self, PROVIDERS, Provider},
};

const LEAST_GIT: (u32, u32) = (2, 38);
const LEAST_TMUX: (u32, u32) = (3, 2);

/// The result of one check, which is one entry of the report.
#[derive(serde::Serialize)]
struct Check {
    name: String,
    /// One of `ok`, `note` and `problem`. Only a problem makes `doctor` exit 1.
    status: &'static str,
    detail: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn add(&mut self, name: &str, status: &'static str, detail: impl ToString, fix: Option<&str>) {
        self.0.push(Check { name: name.into(), status, detail: detail.to_string(), fix: fix.map(String::from) });
    }

    fn ok(&mut self, name: &str, detail: impl ToString) {
        self.add(name, "ok", detail, None);
    }

    fn problem(&mut self, name: &str, detail: impl ToString, fix: &str) {
        self.add(name, "problem", detail, Some(fix));
    }
}

pub async fn run(client: &mut Client) -> Result<Output> {
    let mut checks = Checks::default();
    client.connection.respect_down();
    let facts = daemon(client, &mut checks).await.unwrap_or_else(|failure| {
        checks.problem(
            "daemon",
            &failure,
            if client.is_remote() { remote_fix_for(&failure) } else { fix_for(&failure) },
        );
        Value::Null
    });
    let present: Vec<_> = PROVIDERS.into_iter().filter(|provider| provider.is_present()).collect();
    if present.is_empty() {
        checks.add(
            "agents",
            "note",
            format!("none of {} was found", providers::NAMES),
            Some("install one, then run `hccctl up`"),
        );
    }
    let here = client.directory();
    working_git(&here, &mut checks);
    for provider in present {
        settings(provider, &here, &mut checks)?;
    }
    let unguarded = running::unguarded(client).await.unwrap_or_else(|failure| {
        checks.add("running agents", "note", format!("they could not be checked: {failure}"), None);
        Vec::new()
    });
    for agent in unguarded {
        checks.problem(
            &format!("{} (pid {})", agent.kind, agent.pid),
            format!("it runs unguarded: {}", agent.cause),
            &agent.fix,
        );
    }
    terminals(client, &mut checks);

    let healthy = checks.0.iter().all(|check| check.status != "problem");
    let line = |check: &Check| {
        let fix = check.fix.as_ref().map(|fix| format!("\n         fix: {fix}")).unwrap_or_default();
        format!("{:<8} {}: {}{fix}", check.status, check.name, check.detail)
    };
    let text = checks.0.iter().map(line).collect::<Vec<_>>().join("\n");
    let output = Output::new(with(json!({"healthy": healthy, "checks": checks.0}), facts), text);
    Ok(if healthy { output } else { Output::Unhealthy(output.into()) })
}

fn fix_for(failure: &Failure) -> &'static str {
    match failure.code {
        Code::RuntimeNotRunning => "run `hccctl up`",
        Code::RuntimeStartFailed => "mend what that names, then run `hccctl up`",
        Code::Unauthenticated => "unset HCC_TOKEN; if the token file was changed, end hccd and run `hccctl up`",
        Code::RuntimeUnreachable => "run this outside any sandbox; if hccd hangs, end it and run `hccctl up`",
        _ => "run `hccctl down`, then `hccctl up`",
    }
}

fn remote_fix_for(failure: &Failure) -> &'static str {
    match failure.code {
        Code::RuntimeNotRunning | Code::RuntimeUnreachable => {
            "run `hccctl doctor` on its host, and check the URL and the certificate"
        }
        _ => "mend the context with `hccctl context add`, or else HCC_RUNTIME_URL, HCC_RUNTIME_CA and HCC_TOKEN",
    }
}

/// Checks the daemon, its database, its partner and the project. Returns more fields for the JSON output.
async fn daemon(client: &mut Client, checks: &mut Checks) -> Result<Value> {
    let (daemon, own_version) =
        (client.connection.call(pb::InfoRequest {}, DEADLINE).await?, env!("CARGO_PKG_VERSION"));
    checks.ok("daemon", format!("pid {}", daemon.pid));
    match &client.connection.target.remote {
        Some(remote) => checks.ok("remote", &remote.url),
        None => checks.ok("socket", client.home().socket().display()),
    }
    if daemon.version == own_version {
        checks.ok("version", own_version);
    } else {
        checks.problem(
            "version",
            format!("hccd is {} and hccctl {own_version}", daemon.version),
            "run `hccctl down`, then `hccctl up`",
        );
    }
    let database = client.connection.call(pb::CheckDatabaseRequest {}, SLOW_DEADLINE).await;
    match database.as_ref().map_or_else(|failure| &failure.message, |database| &database.integrity_check).as_str() {
        "ok" => checks.ok("database", &daemon.db),
        _ if database.as_ref().is_err_and(|failure| failure.code == Code::Forbidden) => {}
        damage => checks.problem("database", damage, "run `hccctl down`, then `hccd restore FILE` with a backup"),
    }
    if let Some(status) = client.call_node(pb::GetSyncStatusRequest {}).await.ok().filter(|status| status.paired) {
        partner(&status, checks);
        super::sync::near_matches(client).await.iter().for_each(|advice| checks.add("sharing", "note", advice, None));
    }
    if let Some(status) = client.call_node(pb::GetClusterStatusRequest {}).await.ok().filter(|status| status.joined) {
        cluster(&status, checks);
    }
    let project = match client.call(pb::GetStatusRequest::default()).await {
        Err(failure) if matches!(failure.code, Code::NotFound | Code::BadArgs) => {
            checks.problem("project", failure, "mend --project, HCC_PROJECT or the context's project");
            return Ok(with(json!({"db": daemon.db}), json!(database.ok())));
        }
        status => status?,
    };
    if project.registered {
        checks.ok("project", &project.root);
        if client.is_remote() && !std::env::current_dir().is_ok_and(|dir| dir.starts_with(&project.root)) {
            let why =
                "they are not recorded, since the daemon cannot see this checkout; only locks and claims guard it";
            checks.add("changes", "note", why, None);
        } else {
            record(&project.changes.clone().unwrap_or_default(), checks);
            commit_guard(project.root.as_ref(), checks);
        }
    } else {
        checks.add(
            "project",
            "note",
            format!("{} is not a project", project.root),
            Some(client.how_to_get_a_project()),
        );
    }
    Ok(with(json!({"root": project.root, "db": daemon.db}), json!(database.ok())))
}

/// Checks the record of changes.
fn record(status: &pb::RecordStatus, checks: &mut Checks) {
    for warning in &status.warnings {
        checks.problem("changes", warning, "mend what that names; recording then goes on by itself");
    }
    for note in &status.notes {
        checks.add("changes", "note", note, None);
    }
    if !status.enabled {
        checks.add(
            "changes",
            "note",
            "they are not recorded",
            Some("remove `enabled = false` under [changes] in config.toml"),
        );
    } else if status.warnings.is_empty() && status.notes.is_empty() {
        checks.ok("changes", "recorded");
    }
}

/// Checks that the pre-commit check still runs, if it was installed in this repository.
fn commit_guard(root: &Path, checks: &mut Checks) {
    match commit_guard::inspect(root) {
        None => checks.ok("commit guard", "not installed; it is optional"),
        Some(Ok(())) => checks.ok("commit guard", "installed"),
        Some(Err(why)) => checks.problem(
            "commit guard",
            format!("{why}, so your own commits are not checked"),
            "run `hccctl guard install`",
        ),
    }
}

/// Checks that git works in `dir`, if that is in a repository. Without it, uncommitted work is not guarded.
fn working_git(dir: &Path, checks: &mut Checks) {
    if !dir.ancestors().any(|folder| folder.join(".git").exists()) {
        return;
    }
    let status = git::run_blocking(dir, "--no-optional-locks status --porcelain --untracked-files=no");
    match status.and_then(|_| git::run_blocking(dir, "--version")) {
        Ok(version) if is_at_least(&version, LEAST_GIT) => checks.ok("git", version.trim()),
        Ok(version) => checks.add(
            "git",
            "note",
            format!("{} cannot find merge conflicts", version.trim()),
            Some("install git 2.38 or later"),
        ),
        Err(failure) => checks.problem(
            "git",
            format!(
                "it fails here, so uncommitted work is not guarded: {}",
                hcc_proto::text::one_line(&failure.message, 500)
            ),
            "mend what that names, until `git status` works here",
        ),
    }
}

/// Compares the first two numbers in a program's version text. A text without them counts as recent.
fn is_at_least(version: &str, least: (u32, u32)) -> bool {
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    numbers.next().zip(numbers.next()).is_none_or(|version| version >= least)
}

/// Checks the link to the partner. A laptop is often offline, so a link that is down is only a note.
fn partner(status: &pb::SyncStatus, checks: &mut Checks) {
    let (name, trouble) = (status.partner(), status.last_error.as_ref());
    if status.paused {
        checks.add("partner", "note", format!("the sync with {name} is paused"), Some("run `hccctl sync resume`"));
    } else if status.connected && trouble.is_none() {
        checks.ok("partner", name);
    } else {
        let why = trouble.map_or("it is not connected", String::as_str);
        checks.add("partner", "note", format!("no sync with {name}: {why}"), Some("see `hccctl sync status` on both"));
    }
}

/// Checks the cluster. Without its database no command can write, so that is a problem.
fn cluster(status: &pb::ClusterStatus, checks: &mut Checks) {
    let problems = super::cluster::problems(status);
    if problems.is_empty() && status.connected {
        checks.ok("cluster", status.address());
    } else if problems.is_empty() {
        checks.add("cluster", "note", "the daemon is still connecting", Some("see `hccctl cluster status`"));
    }
    problems.into_iter().for_each(|(why, fix)| checks.problem("cluster", why, fix));
    for host in status.hosts.iter().filter(|host| host.state == "silent") {
        checks.add(
            "cluster host",
            "note",
            format!("{} is silent, so its locks run out", host.name),
            Some("if it is gone for good, run `hccctl cluster forget NAME`"),
        );
    }
}

/// Checks that a provider's settings have hcc's entries, and that it will run the hooks.
fn settings(provider: &'static dyn Provider, dir: &Path, checks: &mut Checks) -> Result<()> {
    let mut all_there = true;
    for file in provider.own_settings()? {
        let (name, installed) = (format!("{} {}", provider.name(), file.label()), file.is_installed());
        all_there &= installed == Ok(true);
        match installed {
            Ok(true) => checks.ok(&name, file.path.display()),
            Ok(false) => {
                let by_hand = "it is read-only, so add by hand what `hccctl install-hooks --print` shows";
                let fix = if file.is_read_only() { by_hand } else { "run `hccctl up`" };
                checks.problem(&name, format!("missing or outdated in {}", file.path.display()), fix)
            }
            Err(failure) => checks.problem(&name, failure, "mend the file, then run `hccctl up`"),
        }
    }
    if let Some(found) = all_there.then(|| provider.obstacle_here(dir)).flatten() {
        // A settings folder may be all that is left of a CLI.
        let status = if provider.real_program().is_some() { "problem" } else { "note" };
        checks.add(provider.name(), status, found.problem, Some(&found.fix));
    }
    Ok(())
}

/// Checks the shims and the version of tmux.
fn terminals(client: &Client, checks: &mut Checks) {
    let wants_shims = client.home().shims().exists();
    for shim in shims::inspect(client.home()) {
        let name = format!("{} shim", shim.provider.name());
        match (wants_shims, shim.installed, shim.first) {
            (_, _, true) => checks.ok(&name, "active"),
            (_, true, _) => checks.problem(
                &name,
                "the real CLI comes first on the PATH",
                "open a new shell, or move hcc's lines to the end of its startup file",
            ),
            (true, ..) => checks.problem(&name, "missing or outdated", "run `hccctl shim install`"),
            (false, ..) => checks.ok(&name, "not installed; it is optional"),
        }
    }
    let version = std::process::Command::new("tmux")
        .arg("-V")
        .output()
        .map(|said| String::from_utf8_lossy(&said.stdout).trim().to_owned());
    let (status, fix) = (
        if wants_shims { "problem" } else { "note" },
        format!("install tmux {}.{} or later", LEAST_TMUX.0, LEAST_TMUX.1),
    );
    match version {
        Ok(version) if is_at_least(&version, LEAST_TMUX) => checks.ok("tmux", version),
        Ok(version) => checks.add("tmux", status, format!("{version} is too old for managed terminals"), Some(&fix)),
        Err(_) => checks.add("tmux", status, "not found, so there are no managed terminals", Some(&fix)),
    }
}

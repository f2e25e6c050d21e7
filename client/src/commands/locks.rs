//! `lock`.

use std::time::Duration;

use hcc_platform::locate::Ancestry;
use hcc_proto::{Result, pb};

use super::{ALL, Client, launch::CommandLine, show_progress};
use crate::{
    args::{
        Actor, {self},
    },
    output::Output,
    table::{from_now, numbered, or_blank, table},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Take locks, all of them or none. Exits 3 if another peer is in the way
    Acquire(Acquire),
    /// Give a lock back
    Release {
        #[command(flatten)]
        which: Which,
        /// Release it whoever holds it. The holder is told
        #[arg(long)]
        force: bool,
        /// What the holder is told
        #[arg(long, requires = "force")]
        reason: Option<String>,
    },
    /// Start a lock's lease afresh
    Renew {
        #[command(flatten)]
        which: Which,
        /// Its new TTL [default: the one it has]
        #[arg(long, value_name = "DURATION", value_parser = args::seconds)]
        ttl: Option<i64>,
    },
    /// List locks, who waits for them, and the claims that agents' edits left
    List {
        // hello-cc's switch for expired locks. Here whatever blocks is always listed.
        #[arg(long, hide = true)]
        all: bool,
    },
    /// Take a resource from its holder
    Takeover {
        #[command(flatten)]
        which: Which,
        /// Why. The holder is told
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// Take it from a holder that is neither dead nor expired
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        lease: Lease,
    },
    /// Hold locks for exactly as long as a command runs. The exit code is the command's
    Run {
        #[command(flatten)]
        acquire: Acquire,
        #[command(flatten)]
        command: CommandLine,
    },
}

#[derive(clap::Args)]
pub struct Which {
    /// The path, glob or name
    #[arg(long)]
    resource: String,
    /// The part of it
    #[arg(long)]
    scope: Option<String>,
    #[command(flatten)]
    actor: Actor,
}

#[derive(clap::Args)]
pub struct Lease {
    /// End it with this task
    #[arg(long, value_name = "ID", value_parser = args::number)]
    task: Option<i64>,
    /// How long it outlasts your last call, unless your process is known to be running [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = args::seconds)]
    ttl: Option<i64>,
}

#[derive(clap::Args)]
pub struct Acquire {
    /// A path, a glob such as 'src/**/*.rs', or a name such as port:3000; may be repeated
    #[arg(long = "resource", value_name = "RESOURCE", required = true, num_args = 1..)]
    resources: Vec<String>,
    /// A part of it, such as a function. Different scopes coexist
    #[arg(long)]
    scope: Option<String>,
    /// Why. Others see it when they are refused
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Coexist with other shared locks
    #[arg(long)]
    shared: bool,
    /// Queue for up to this long
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    wait: Option<Duration>,
    /// Fail rather than take a provisional grant when the pair's home is cut off
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    lease: Lease,
    #[command(flatten)]
    actor: Actor,
}

impl Acquire {
    async fn call(self, client: &mut Client, for_process: bool) -> Result<pb::Grant> {
        let Self { resources, scope, reason, shared, lease, strict, .. } = self;
        let want = Some(pb::Want {
            resources,
            scope,
            shared,
            ttl_sec: lease.ttl,
            reason,
            task_id: lease.task,
            for_process,
            strict,
        });
        let client = client.acting(self.actor);
        let Some(timeout) = self.wait.filter(|timeout| !timeout.is_zero()) else {
            return client.call(pb::AcquireRequest { call: None, want }).await;
        };
        let granted = |grant: pb::Grant| {
            grant.waiting_for.iter().for_each(|holder| show_progress(&format!("waiting for {holder}")));
            grant.waiting_for.is_none().then_some(grant)
        };
        client.wait(timeout, |timeout_ms| pb::WaitRequest { call: None, want: want.clone(), timeout_ms }, granted).await
    }
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        match self {
            Self::Acquire(acquire) => {
                let several = acquire.resources.len() > 1;
                let doubts: Vec<_> = acquire.resources.iter().filter_map(|spelled| doubt(spelled)).collect();
                let pb::Grant { locks, warnings, .. } = acquire.call(client, false).await?;
                let warnings = warnings.iter().chain(&doubts).map(|warning| format!("warning: {warning}"));
                let text = locks.iter().map(held).chain(warnings).collect::<Vec<_>>().join("\n");
                Ok(if several { Output::new(locks, text) } else { Output::new(locks.first(), text) })
            }
            Self::Run { acquire, command } => {
                let locks = acquire.call(client, true).await?.locks;
                Ok(command.replace_this_process(&[("HCC_PEER", locks.first().map_or("", |lock| &lock.owner))]))
            }
            Self::Release { which: Which { resource, scope, actor }, force, reason } => {
                let released = client
                    .acting(actor)
                    .call(pb::ReleaseRequest { call: None, resource, scope, force, reason, holder: None })
                    .await?;
                let outcome = if released.released { "released" } else { "there was no lock on" };
                let kept = released
                    .still_held
                    .iter()
                    .map(|lock| format!("\nyou still hold {}", scoped(&lock.resource, &lock.scope)));
                Ok(Output::new(
                    &released,
                    format!("{outcome} {}{}", scoped(&released.resource, &released.scope), kept.collect::<String>()),
                ))
            }
            Self::Renew { which: Which { resource, scope, actor }, ttl } => {
                let lock =
                    client.acting(actor).call(pb::RenewRequest { call: None, resource, scope, ttl_sec: ttl }).await?;
                Ok(Output::new(&lock, held(&lock)))
            }
            Self::Takeover { which: Which { resource, scope, actor }, reason, force, lease } => {
                let (resources, reason) = (vec![resource], Some(reason));
                let want = pb::Want {
                    resources,
                    scope,
                    reason,
                    ttl_sec: lease.ttl,
                    task_id: lease.task,
                    ..Default::default()
                };
                let lock =
                    client.acting(actor).call(pb::TakeOverLockRequest { call: None, want: Some(want), force }).await?;
                Ok(Output::new(&lock, held(&lock)))
            }
            Self::List { .. } => {
                let locks = client.list(pb::ListLocksRequest::default(), ALL).await?.rows;
                Ok(Output::new(&locks, lock_table(&locks)))
            }
        }
    }
}

/// Lists show paths from the project's root, and one copied from there names nothing in a subdirectory.
fn doubt(spelled: &str) -> Option<String> {
    let here = std::env::current_dir().ok().filter(|here| spelled.contains('/') && !here.join(spelled).exists())?;
    let meant = Ancestry::of(&here).default_root().tree.join(spelled);
    meant.exists().then(|| format!("there is no {spelled} in this directory; did you mean {}?", meant.display()))
}

fn scoped(resource: &str, scope: &str) -> String {
    if scope == "*" { resource.into() } else { format!("{resource} [{scope}]") }
}

fn ends(lock: &pb::Lock) -> String {
    if lock.evidence_state == "live" && lock.kind == "lock" { "on exit".into() } else { from_now(lock.expires_at) }
}

fn held(lock: &pb::Lock) -> String {
    let how = if lock.shared { "shares" } else { "holds" };
    let standing = match lock.fence {
        Some(fence) if !lock.provisional => format!("fence {fence}"),
        _ => "provisional until the nodes have synced".into(),
    };
    format!("{} {how} {} ({standing}, ends {})", lock.owner, scoped(&lock.resource, &lock.scope), ends(lock))
}

pub fn lock_table(locks: &[pb::Lock]) -> String {
    let row = |lock: &pb::Lock| {
        [
            scoped(&lock.resource, &lock.scope),
            lock.owner.clone(),
            format!(
                "{}{}",
                if lock.shared { "shared" } else { &lock.kind },
                if lock.provisional { ", provisional" } else { "" }
            ),
            numbered(lock.task_id),
            ends(lock),
            lock.waiters.join(", "),
            or_blank(&lock.reason),
        ]
    };
    table(["RESOURCE", "OWNER", "KIND", "TASK", "ENDS", "WAITING", "REASON"], locks.iter().map(row))
}

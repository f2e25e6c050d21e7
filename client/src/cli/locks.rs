//! `lock`: takes, renews, releases and lists locks.

use std::time::Duration;

use hcc_proto::{Result, pb};

use super::launch::CommandLine;
use crate::{
    args,
    args::Actor,
    ops::{
        client::{ALL, Client},
        locks,
    },
    output::Output,
    text::locks::{held, lock_table},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Take locks, all of them or none. Exits 3 if another peer is in the way
    Acquire(Acquire),
    /// Give locks back
    Release(Release),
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
        // This flag is accepted and ignored. hello-cc needs it to list expired locks, but hcc always lists every lock
        // that blocks.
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
    #[arg(value_name = "RESOURCE", required_unless_present = "resource", value_parser = args::lossy())]
    named: Option<String>,
    /// The same as RESOURCE
    #[arg(long, conflicts_with = "named", value_parser = args::lossy())]
    resource: Option<String>,
    /// The part of it
    #[arg(long)]
    scope: Option<String>,
    #[command(flatten)]
    actor: Actor,
}

#[derive(clap::Args)]
pub struct Release {
    /// The paths, globs or names
    #[arg(value_name = "RESOURCE", required_unless_present_any = ["resources", "all"], value_parser = args::lossy())]
    named: Vec<String>,
    /// The same as RESOURCE; may be repeated
    #[arg(long = "resource", value_name = "RESOURCE", value_parser = args::lossy())]
    resources: Vec<String>,
    /// All of your locks, except those of a `lock run`
    #[arg(long, conflicts_with_all = ["named", "resources", "scope", "force"])]
    all: bool,
    /// The part of each
    #[arg(long)]
    scope: Option<String>,
    /// Release them whoever holds them. The holder is told
    #[arg(long)]
    force: bool,
    /// What the holder is told
    #[arg(long, requires = "force")]
    reason: Option<String>,
    #[command(flatten)]
    actor: Actor,
}

impl Release {
    async fn run(self, client: &mut Client) -> Result<Output> {
        let Self { named, resources, all, scope, force, reason, actor } = self;
        if all {
            return locks::release_all(client.acting(actor)).await;
        }
        let request = pb::ReleaseRequest { scope, force, reason, ..Default::default() };
        locks::release(client.acting(actor), [named, resources].concat(), request).await
    }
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
    /// Paths, globs such as 'src/**/*.rs', or names such as port:3000
    #[arg(value_name = "RESOURCE", required_unless_present = "resources", value_parser = args::lossy())]
    named: Vec<String>,
    /// The same as RESOURCE; may be repeated
    #[arg(long = "resource", value_name = "RESOURCE", num_args = 1.., value_parser = args::lossy())]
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
    /// Sets the acting peer, and returns the locks that are wanted and how long to wait for them.
    fn into_request(self, client: &mut Client, for_process: bool) -> (pb::Want, Option<Duration>) {
        let Self { named, resources, scope, reason, shared, lease: Lease { task, ttl }, strict, wait, actor } = self;
        client.acting(actor);
        let resources = [named, resources].concat();
        (pb::Want { resources, scope, shared, ttl_sec: ttl, reason, task_id: task, for_process, strict }, wait)
    }
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        match self {
            Self::Acquire(acquire) => {
                let (want, wait) = acquire.into_request(client, false);
                locks::acquire(client, want, wait).await
            }
            Self::Run { acquire, command } => {
                let (want, wait) = acquire.into_request(client, true);
                let locks = locks::grant(client, want, wait).await?.locks;
                Ok(command.replace_this_process(&[("HCC_PEER", locks.first().map_or("", |lock| &lock.owner))]))
            }
            Self::Release(release) => release.run(client).await,
            Self::Renew { which: Which { named, resource, scope, actor }, ttl } => {
                let resource = named.or(resource).unwrap_or_default();
                let lock =
                    client.acting(actor).call(pb::RenewRequest { call: None, resource, scope, ttl_sec: ttl }).await?;
                Ok(Output::new(&lock, held(&lock)))
            }
            Self::Takeover { which: Which { named, resource, scope, actor }, reason, force, lease } => {
                let (resources, reason) = (Vec::from_iter(named.or(resource)), Some(reason));
                let want = pb::Want {
                    resources,
                    scope,
                    reason,
                    ttl_sec: lease.ttl,
                    task_id: lease.task,
                    ..Default::default()
                };
                let lock = client
                    .acting(actor)
                    .call(pb::TakeOverLockRequest { call: None, want: Some(want), force, seen: None })
                    .await?;
                Ok(Output::new(&lock, held(&lock)))
            }
            Self::List { .. } => {
                let locks = client.list(pb::ListLocksRequest::default(), ALL).await?.rows;
                Ok(Output::new(&locks, lock_table(&locks)))
            }
        }
    }
}

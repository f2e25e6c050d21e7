//! A connection to the daemon, with the project and the peer that its calls are for.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use hcc_platform::data_dir::DataDir;
use hcc_proto::{HasCall, HasPage, HasRows, Result, Rpc, pb};

use crate::{
    args::Actor,
    caller, connection,
    connection::{Autostart, Connection, DEADLINE},
    target::Target,
};

/// For calls that scan all mail or run `git status`.
pub const SLOW_DEADLINE: Duration = Duration::from_secs(60);
/// For work on the whole database.
pub const LONG_WORK_DEADLINE: Duration = Duration::from_secs(3600);
pub const ALL: usize = usize::MAX;
/// How often a wait or a watch connects again after the daemon died under it with nothing said in between.
pub const RECONNECTS: u32 = 5;

pub struct Client {
    pub connection: Connection,
    pub root: Option<PathBuf>,
    peer: Option<String>,
    pub json: bool,
    pub deadline: Duration,
    /// True for the MCP server and the shims, which register no project.
    is_guest: bool,
    session: Option<pb::Session>,
}

/// The rows that a list gave, and whether it has more.
pub struct Rows<T> {
    pub rows: Vec<T>,
    pub more: bool,
}

impl<T> Rows<T> {
    pub fn footer(&self) -> &'static str {
        if self.more { "\n… there are more; raise --limit" } else { "" }
    }
}

impl Client {
    pub fn new(target: Target, root: Option<PathBuf>, json: bool) -> Self {
        Self {
            connection: Connection::new(target, Autostart::Always),
            root,
            peer: None,
            json,
            deadline: DEADLINE,
            is_guest: false,
            session: None,
        }
    }

    pub fn guest(target: Target, autostart: Autostart, session: Option<pb::Session>) -> Self {
        Self {
            connection: Connection::new(target.clone(), autostart),
            is_guest: true,
            session,
            ..Self::new(target, None, false)
        }
    }

    pub fn home(&self) -> &DataDir {
        &self.connection.target.home
    }

    pub fn how_to_get_a_project(&self) -> &'static str {
        if self.is_remote() {
            "run `hccctl up` in a clone on the daemon's host, or name a project with --project"
        } else {
            "run `hccctl up` there"
        }
    }

    pub fn is_remote(&self) -> bool {
        self.connection.target.remote.is_some()
    }

    /// For commands about this host's own daemon, whatever the context. It comes before any call.
    pub fn locally(&mut self) -> &mut Self {
        self.connection.target = Target::local(self.home().clone());
        self
    }

    /// What to tell the user, if the daemon that answered is of another version.
    pub fn version_notice(&self) -> Option<String> {
        let (theirs, own) =
            (self.connection.other_version.as_ref()?.trim_start_matches("hccd/"), env!("CARGO_PKG_VERSION"));
        let fix = if self.is_remote() {
            "upgrade the older one"
        } else {
            "`hccctl down`, then `hccctl up`, restarts it with its locks intact"
        };
        Some(format!("hccd is {} and hccctl is {own}; {fix}", hcc_proto::text::one_line(theirs, 40)))
    }

    pub fn acting(&mut self, actor: Actor) -> &mut Self {
        self.peer = actor.peer;
        self
    }

    /// For commands that make a project. HCC_ROOT names one that exists already.
    pub fn here(&mut self) -> &mut Self {
        self.root.get_or_insert_with(|| ".".into());
        self
    }

    pub fn patiently(&mut self) -> &mut Self {
        self.deadline = SLOW_DEADLINE;
        self
    }

    pub fn addressed<R: HasCall>(&self, mut request: R) -> Result<R> {
        let call = caller::call(self.root.as_deref(), self.peer.clone(), self.session.clone())?;
        *request.call_mut() = Some(self.connection.target.complete(pb::Call { never_register: self.is_guest, ..call }));
        Ok(request)
    }

    pub async fn call<R: Rpc + HasCall>(&mut self, request: R) -> Result<R::Reply> {
        self.connection.call(self.addressed(request)?, self.deadline).await
    }

    /// For a request that concerns no project.
    pub async fn call_node<R: Rpc>(&mut self, request: R) -> Result<R::Reply> {
        self.connection.call(request, self.deadline).await
    }

    /// Gives `take` each item of a stream, until it has the outcome.
    pub async fn follow<R: Rpc, T>(
        &mut self,
        request: R,
        mut take: impl FnMut(R::Reply) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut stream = self.connection.stream(request).await?;
        loop {
            if let Some(outcome) = take(connection::within(LONG_WORK_DEADLINE, connection::next(&mut stream)).await??)?
            {
                return Ok(outcome);
            }
        }
    }

    pub async fn list<R, T>(&mut self, request: R, limit: usize) -> Result<Rows<T>>
    where
        R: Rpc<Reply: HasRows<Row = T>> + HasCall + HasPage,
    {
        self.pages(self.addressed(request)?, limit).await
    }

    pub async fn pages<R, T>(&mut self, mut request: R, limit: usize) -> Result<Rows<T>>
    where
        R: Rpc<Reply: HasRows<Row = T>> + HasPage,
    {
        let (mut rows, mut after) = (Vec::new(), String::new());
        loop {
            *request.page_mut() = Some(pb::Page { limit: (limit - rows.len()).try_into().unwrap_or(0), after });
            let (page, next) = self.connection.call(request.clone(), self.deadline).await?.into_rows();
            rows.extend(page);
            if next.is_empty() || rows.len() >= limit {
                return Ok(Rows { rows, more: !next.is_empty() });
            }
            after = next;
        }
    }

    /// Waits through daemon restarts, under one request id. `request` is given the time left, and `outcome` picks
    /// the item that ends the wait.
    pub async fn wait<R: Rpc + HasCall>(
        &mut self,
        timeout: Duration,
        request: impl Fn(u64) -> R,
        outcome: impl Fn(R::Reply) -> Option<R::Reply>,
    ) -> Result<R::Reply> {
        let (end, call) = (Instant::now() + timeout, self.addressed(request(0))?.call_mut().take());
        let mut reconnects = 0;
        loop {
            let left = end.saturating_duration_since(Instant::now());
            let mut request = request(left.as_millis() as u64);
            *request.call_mut() = call.clone();
            let waiting = async {
                let mut stream = self.connection.stream(request).await?;
                loop {
                    if let Some(reply) = outcome(connection::next(&mut stream).await?) {
                        return Ok(reply);
                    }
                    reconnects = 0;
                }
            };
            match connection::within(left + DEADLINE, waiting).await? {
                Err(failure) if reconnects < RECONNECTS && self.connection.can_recover_from(&failure) => {
                    reconnects += 1
                }
                outcome => return outcome,
            }
        }
    }
}

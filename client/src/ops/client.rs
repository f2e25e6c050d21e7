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
    output::Output,
    target::Target,
};

/// The deadline for slow calls, such as those that scan all mail or run `git status`.
pub const SLOW_DEADLINE: Duration = Duration::from_secs(60);
/// The deadline for work on the whole database.
pub const LONG_WORK_DEADLINE: Duration = Duration::from_secs(3600);
/// The limit that lists every row.
pub const ALL: usize = usize::MAX;
/// How many times in a row a wait or a watch reconnects after its connection broke. The count starts again with each
/// item received.
pub const RECONNECTS: u32 = 5;

/// Calls the daemon for one command, and adds the caller's directory and identity to its requests.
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

/// The rows that a list call returned, and whether the daemon has more.
pub struct Rows<T> {
    pub rows: Vec<T>,
    pub more: bool,
}

impl<T> Rows<T> {
    /// Returns the result that shows these rows. Both of its forms say if the list was cut short.
    pub fn output(&self, data: impl serde::Serialize, text: String) -> Output {
        match self.more {
            true => Output::Shortened(Output::new(data, text + "\n… there are more; raise --limit").into()),
            false => Output::new(data, text),
        }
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

    /// Creates a client whose calls never register a project.
    pub fn guest(target: Target, autostart: Autostart, session: Option<pb::Session>) -> Self {
        Self {
            connection: Connection::new(target.clone(), autostart),
            is_guest: true,
            session,
            ..Self::new(target, None, false)
        }
    }

    /// Returns this host's data folder.
    pub fn home(&self) -> &DataDir {
        &self.connection.target.home
    }

    /// Returns the hint for a caller whose directory is in no project.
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

    /// Switches to this host's own daemon, whatever the context. Use it before the first call.
    pub fn locally(&mut self) -> &mut Self {
        self.connection.target = Target::local(self.home().clone());
        self
    }

    /// Returns a notice for the user if the daemon that answered has another version.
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

    /// Makes later calls act as the peer that `--peer` names, if any.
    pub fn acting(&mut self, actor: Actor) -> &mut Self {
        self.peer = actor.peer;
        self
    }

    /// Uses the current directory as the root unless `--root` was given. Commands that register a root use this to
    /// ignore HCC_ROOT, which names an existing project.
    pub fn here(&mut self) -> &mut Self {
        self.root.get_or_insert_with(|| ".".into());
        self
    }

    /// Gives later calls [`SLOW_DEADLINE`].
    pub fn patiently(&mut self) -> &mut Self {
        self.deadline = SLOW_DEADLINE;
        self
    }

    /// Fills in the request's `call` field with the caller's directory and identity, and a new request id.
    pub fn addressed<R: HasCall>(&self, mut request: R) -> Result<R> {
        let call = caller::call(self.root.as_deref(), self.peer.clone(), self.session.clone())?;
        *request.call_mut() = Some(self.connection.target.complete(pb::Call { never_register: self.is_guest, ..call }));
        Ok(request)
    }

    pub async fn call<R: Rpc + HasCall>(&mut self, request: R) -> Result<R::Reply> {
        self.connection.call(self.addressed(request)?, self.deadline).await
    }

    /// Sends a request that is about the node as a whole, and so has no `call` field.
    pub async fn call_node<R: Rpc>(&mut self, request: R) -> Result<R::Reply> {
        self.connection.call(request, self.deadline).await
    }

    /// Returns the directory that `--root` names, or else the current one.
    pub fn directory(&self) -> PathBuf {
        self.root.clone().map_or_else(std::env::current_dir, std::path::absolute).unwrap_or_default()
    }

    /// Opens a stream and passes each item to `take`, until that returns a result.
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

    /// Fetches up to `limit` rows of one of the project's lists.
    pub async fn list<R, T>(&mut self, request: R, limit: usize) -> Result<Rows<T>>
    where
        R: Rpc<Reply: HasRows<Row = T>> + HasCall + HasPage,
    {
        self.pages(self.addressed(request)?, limit).await
    }

    /// Fetches pages until it has `limit` rows or the list ends. It sends the request's other fields as they are.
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

    /// Waits on a stream for up to `timeout`, and reconnects under the same request id if the daemon restarts.
    /// `request` gets the milliseconds that are left, and `outcome` picks the item that ends the wait.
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

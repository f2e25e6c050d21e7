//! Calls to the daemon: connecting, deadlines, and sending again after a broken connection.

use std::{
    fs, io,
    os::unix::net::UnixStream,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use hcc_platform::data_dir::DataDir;
use hcc_proto::{Code, Failure, Result, Rpc, VERSION, VERSION_HEADER, limits};
use http::uri::{PathAndQuery, Uri};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::{Request, Response, Status, Streaming, body::Body, client::Grpc, metadata::AsciiMetadataValue};
use tonic_prost::ProstCodec;

use crate::{environment, remote::Remote, start, target::Target};

/// How long an ordinary call may take.
pub const DEADLINE: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Duration = Duration::from_secs(20);
const ATTEMPTS: u32 = 3;
const MAX_REPLY_BYTES: usize = 128 << 20;
const MAX_HEADER_BYTES: u32 = 256 << 10;

/// Says whether a client starts the daemon when it is not running.
#[derive(Clone, Copy, PartialEq)]
pub enum Autostart {
    Always,
    /// Start it unless `hccctl down` stopped it.
    UnlessStopped,
    Never,
}

/// A gRPC connection to the local or a remote daemon, which is reopened when it breaks.
pub struct Connection {
    pub target: Target,
    pub autostart: Autostart,
    /// The version that the daemon last reported, if it differs from this program's.
    pub other_version: Option<String>,
    open: Option<(Grpc<Channel>, AsciiMetadataValue)>,
    /// Whether the local daemon's socket took the last connection, and closed it during the handshake.
    was_hung_up_on: bool,
}

impl Connection {
    /// Creates a connection that opens on the first call. `HCC_NO_AUTOSTART` overrides `autostart`.
    pub fn new(target: Target, autostart: Autostart) -> Self {
        let forbidden = environment::variable("HCC_NO_AUTOSTART").is_some_and(|value| value != "0");
        Self {
            target,
            other_version: None,
            autostart: if forbidden { Autostart::Never } else { autostart },
            open: None,
            was_hung_up_on: false,
        }
    }

    /// Keeps later calls from starting a daemon that `hccctl down` stopped.
    pub fn respect_down(&mut self) {
        if self.autostart == Autostart::Always {
            self.autostart = Autostart::UnlessStopped;
        }
    }

    /// Makes a unary call, and sends it again if the connection breaks. That is safe for a write because it carries a
    /// request id. Each attempt gets the whole `deadline`.
    pub async fn call<R: Rpc>(&mut self, request: R, deadline: Duration) -> Result<R::Reply> {
        if request.encoded_len() > limits::REQUEST.bytes {
            return Err(limits::REQUEST.exceeded("request"));
        }
        let mut attempt = 1;
        loop {
            match within(deadline, boxed(|| self.call_once(request.clone()))).await? {
                Err(failure) if attempt < ATTEMPTS && self.can_recover_from(&failure) => attempt += 1,
                // The daemon that died may have sent the write to its cluster, which the new one cannot know yet.
                Err(failure) if attempt > 1 && failure.code == Code::ClusterUnreachable => {
                    return Err(Code::OutcomeUnknown.because(format!("hccd restarted during this call, and {failure}")));
                }
                outcome => return outcome,
            }
        }
    }

    async fn call_once<R: Rpc>(&mut self, request: R) -> Result<R::Reply> {
        let (grpc, request) = self.prepare(request).await?;
        let outcome = grpc.unary(request, PathAndQuery::from_static(R::PATH), ProstCodec::default()).await;
        self.received(outcome)
    }

    /// Notes the daemon's version from the response headers, and turns a gRPC error into a `Failure`.
    fn received<T>(&mut self, outcome: Result<Response<T>, Status>) -> Result<T> {
        let version = outcome.as_ref().map_or_else(Status::metadata, Response::metadata).get(VERSION_HEADER);
        self.other_version = version
            .and_then(|it| it.to_str().ok())
            .filter(|it| *it != VERSION && it.starts_with("hccd/"))
            .map(String::from);
        outcome.map(Response::into_inner).map_err(|status| self.with_advice(status.into()))
    }

    /// Adds a hint to an authentication failure. The daemon cannot, since it does not know where the token came from.
    fn with_advice(&self, mut failure: Failure) -> Failure {
        if failure.code == Code::Unauthenticated {
            failure.message += match self.target.remote {
                Some(_) => ". Run `hccctl token create` on its host, and put that in the context or in HCC_TOKEN",
                None => ". Check HCC_TOKEN",
            };
        }
        failure
    }

    /// Opens a server stream, and tries again if the connection breaks before the daemon has answered. The caller sets
    /// any deadline for its items, and opens it again after a failure for which [`Self::can_recover_from`] is true.
    pub async fn stream<R: Rpc>(&mut self, request: R) -> Result<Streaming<R::Reply>> {
        let mut attempt = 1;
        loop {
            match within(DEADLINE, boxed(|| self.stream_once(request.clone()))).await? {
                Err(failure) if attempt < ATTEMPTS && self.can_recover_from(&failure) => attempt += 1,
                outcome => return outcome,
            }
        }
    }

    async fn stream_once<R: Rpc>(&mut self, request: R) -> Result<Streaming<R::Reply>> {
        let (grpc, request) = self.prepare(request).await?;
        let outcome = grpc.server_streaming(request, PathAndQuery::from_static(R::PATH), ProstCodec::default()).await;
        self.received(outcome)
    }

    /// Returns whether the failure means that an open connection broke. If so, it drops that connection, and the next
    /// call opens a new one.
    pub fn can_recover_from(&mut self, failure: &Failure) -> bool {
        failure.code == Code::RuntimeUnreachable
            && !failure.extras.contains_key("deadline_sec")
            && (self.open.take().is_some() | std::mem::take(&mut self.was_hung_up_on))
    }

    /// Connects if needed, and wraps `message` in a request that carries the bearer token.
    async fn prepare<R>(&mut self, message: R) -> Result<(&mut Grpc<Channel>, Request<R>)> {
        let open = match self.open.take() {
            Some(open) => open,
            None => match &self.target.remote {
                Some(remote) => boxed(|| connect_to(remote)).await?,
                None => boxed(|| self.connect()).await?,
            },
        };
        let (grpc, authorization) = self.open.insert(open);
        let mut request = Request::new(message);
        request.metadata_mut().insert("authorization", authorization.clone());
        Ok((grpc, request))
    }

    /// Connects to the local daemon, and starts it first if `autostart` allows.
    async fn connect(&mut self) -> Result<(Grpc<Channel>, AsciiMetadataValue)> {
        let socket = match dial(&self.target.home)? {
            Some(socket) => socket,
            None => start::daemon(&self.target.home, self.autostart).await?,
        };
        // Reconnecting must not undo a `down` that came in between.
        self.respect_down();
        Ok((self.greet(socket).await?, self.authorization()?))
    }

    /// Starts HTTP/2 with the local daemon. One that is dying still takes connections, so a failure can be retried.
    async fn greet(&mut self, socket: UnixStream) -> Result<Grpc<Channel>> {
        let socket = socket
            .set_nonblocking(true)
            .and_then(|()| tokio::net::UnixStream::from_std(socket))
            .map_err(unreachable)?;
        let greeted = handshake(socket, Uri::from_static("http://hccd"), false).await;
        self.was_hung_up_on = greeted.is_err();
        greeted
    }

    fn authorization(&self) -> Result<AsciiMetadataValue> {
        let path = self.target.home.token();
        // If HCC_RUNTIME_URL is set, HCC_TOKEN belongs to that remote daemon and not to the local one.
        let given = environment::variable("HCC_TOKEN").filter(|_| environment::variable("HCC_RUNTIME_URL").is_none());
        let token = given.map_or_else(|| fs::read_to_string(&path), Ok).map_err(|error| {
            Code::Unauthenticated
                .because(format!("cannot read {}: {error}; hccd writes it when it starts", path.display()))
        })?;
        bearing(&token)
    }
}

async fn connect_to(remote: &Remote) -> Result<(Grpc<Channel>, AsciiMetadataValue)> {
    let (host, port) = remote.host_and_port()?;
    let origin = if host.contains(':') { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") };
    let grpc = handshake(remote.dial().await?, origin.parse().map_err(unreachable)?, true).await?;
    Ok((grpc, bearing(&remote.token)?))
}

/// Creates a large future on the heap, which keeps it out of its callers' futures and stack frames. In a new process,
/// each further page of stack costs a page fault.
#[inline(never)]
fn boxed<F: Future>(start: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::pin(start())
}

/// Returns the value of the `authorization` header for `token`.
fn bearing(token: &str) -> Result<AsciiMetadataValue> {
    let header = format!("Bearer {}", token.trim());
    header.parse().map_err(|_| Code::Unauthenticated.because("the token is not printable ASCII"))
}

/// Starts HTTP/2 on `socket` and returns a gRPC client. `can_go_silent` turns on keep-alive pings, for a network
/// connection that may die without being closed.
pub async fn handshake(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    origin: Uri,
    can_go_silent: bool,
) -> Result<Grpc<Channel>> {
    let mut builder = http2::Builder::new(TokioExecutor::new());
    if can_go_silent {
        builder.timer(TokioTimer::new()).keep_alive_interval(KEEP_ALIVE);
    }
    let shaken = builder.max_header_list_size(MAX_HEADER_BYTES).handshake(TokioIo::new(socket)).await;
    let (sender, driver) = shaken.map_err(unreachable)?;
    tokio::spawn(driver);
    Ok(Grpc::with_origin(Channel(sender), origin).max_decoding_message_size(MAX_REPLY_BYTES))
}

/// Connects to the local daemon's Unix socket. Returns `None` if no daemon listens.
pub fn dial(home: &DataDir) -> Result<Option<UnixStream>> {
    match home.with_socket(|path| UnixStream::connect(path)) {
        Ok(socket) => Ok(Some(socket)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => Ok(None),
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::PERM.raw_os_error()) => Err(unreachable(
            "a sandbox blocks sockets here; use the tools of the MCP server hcc instead, such as status, \
             lock_acquire and send_message",
        )),
        Err(error) => Err(unreachable(format!("{}: {error}", home.socket().display()))),
    }
}

/// Runs `work`, and reports the daemon as unreachable if it does not finish within `deadline`.
pub async fn within<T>(deadline: Duration, work: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(deadline, work).await.map_err(|_| {
        let why = format!(
            "no answer in {} s; it may be stopped or overloaded, and a write may still take effect",
            deadline.as_secs()
        );
        unreachable(why).with("deadline_sec", deadline.as_secs())
    })
}

/// Returns the next item of a stream. The caller expects one, so the end of the stream is an error.
pub async fn next<T>(stream: &mut Streaming<T>) -> Result<T> {
    stream.message().await?.ok_or_else(|| unreachable("the stream ended early"))
}

fn unreachable(why: impl std::fmt::Display) -> Failure {
    Code::RuntimeUnreachable.because(format!("cannot reach hccd: {why}"))
}

/// A bare HTTP/2 connection. tonic's own channel adds a buffer task and a balancer that one call does not need.
pub struct Channel(http2::SendRequest<Body>);

impl tower::Service<http::Request<Body>> for Channel {
    type Response = http::Response<hyper::body::Incoming>;
    type Error = hyper::Error;
    type Future = tonic::codegen::BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        Box::pin(self.0.send_request(request))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_daemon_that_dies_during_the_handshake_is_tried_again() {
        let mut connection = Connection::new(Target::local(DataDir::at("unused".into())), Autostart::Never);
        let (socket, daemons_end) = UnixStream::pair().unwrap();
        drop(daemons_end);
        let failure = connection.greet(socket).await.err().unwrap();
        assert!(connection.can_recover_from(&failure));
        assert!(!connection.can_recover_from(&failure), "a socket that cannot be dialled is no broken connection");
    }
}

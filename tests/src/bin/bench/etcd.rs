//! Runs one etcd node with its default durability, and calls it through the same HTTP/2 client as hccd.

use std::{net::TcpStream, process::Stdio};

use hcc_tests::{Process, World, eventually, own_address};
use hccctl::connection::{Channel, handshake};
use tonic::client::Grpc;

/// A key and a value. Without the value it also serves as a range request and an unlock request.
#[derive(prost::Message)]
struct Keyed {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

#[derive(prost::Message)]
struct Lease {
    #[prost(int64, tag = "1")]
    ttl: i64,
    #[prost(int64, tag = "2")]
    id: i64,
}

#[derive(prost::Message)]
struct Lock {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int64, tag = "2")]
    lease: i64,
}

#[derive(prost::Message)]
struct Header {
    /// The store's revision, which each write raises by one.
    #[prost(int64, tag = "3")]
    revision: i64,
}

#[derive(prost::Message)]
struct Reply {
    #[prost(message, tag = "1")]
    header: Option<Header>,
}

#[derive(prost::Message)]
struct Locked {
    #[prost(bytes, tag = "2")]
    key: Vec<u8>,
}

pub struct Etcd {
    address: String,
    _process: Process,
}

/// One connection to etcd, with a lease for its locks.
pub struct Caller {
    grpc: Grpc<Channel>,
    lease: i64,
}

impl Etcd {
    pub fn start(world: &World) -> Self {
        let ip = own_address();
        let (address, peers) = (format!("{ip}:2379"), format!("http://{ip}:2380"));
        let mut etcd = world.command("etcd");
        etcd.current_dir(&world.top).stderr(Stdio::null()).arg(format!("--initial-cluster=default={peers}"));
        etcd.args(["listen-client-urls", "advertise-client-urls"].map(|flag| format!("--{flag}=http://{address}")));
        etcd.args(["listen-peer-urls", "initial-advertise-peer-urls"].map(|flag| format!("--{flag}={peers}")));
        let process = Process::start(&mut etcd);
        eventually("etcd listens", || TcpStream::connect(&address).is_ok());
        Self { address, _process: process }
    }

    pub async fn caller(&self) -> Caller {
        let socket = tokio::net::TcpStream::connect(&self.address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let grpc = handshake(socket, "http://etcd".parse().unwrap(), false).await.unwrap();
        let mut caller = Caller { grpc, lease: fastrand::i64(1..) };
        let _: Reply = caller.call("/etcdserverpb.Lease/LeaseGrant", Lease { ttl: 900, id: caller.lease }).await;
        caller
    }
}

impl Caller {
    async fn call<R: prost::Message + Default + 'static>(
        &mut self,
        path: &str,
        request: impl prost::Message + 'static,
    ) -> R {
        let reply =
            self.grpc.unary(tonic::Request::new(request), path.parse().unwrap(), tonic_prost::ProstCodec::default());
        reply.await.unwrap().into_inner()
    }

    pub async fn put(&mut self, key: String, value: &str) {
        let _: Reply = self.call("/etcdserverpb.KV/Put", Keyed { key: key.into(), value: value.into() }).await;
    }

    pub async fn lock_and_unlock(&mut self, name: String) {
        let Locked { key } = self.call("/v3lockpb.Lock/Lock", Lock { name, lease: self.lease }).await;
        let _: Reply = self.call("/v3lockpb.Lock/Unlock", Keyed { key, value: Vec::new() }).await;
    }

    pub async fn writes_so_far(&mut self) -> usize {
        let reply: Reply = self.call("/etcdserverpb.KV/Range", Keyed { key: "none".into(), value: Vec::new() }).await;
        reply.header.unwrap().revision as usize - 1
    }
}

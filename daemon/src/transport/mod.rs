//! The ways into the daemon: gRPC, the web console and `/metrics`.

pub mod console;
pub mod grpc;

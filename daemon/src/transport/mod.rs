//! The ways into the daemon: gRPC, the web console and `/metrics`.

pub mod console;
pub mod gauges;
pub mod grpc;
pub mod health;
pub mod middleware;
pub mod scrape;

use std::net::SocketAddr;

use hcc_proto::pb;

use crate::{
    host::certificate::Certificate,
    services::Daemon,
    transport::{
        console::ConsoleService,
        grpc::tokens::RemoteAccess,
        middleware::{Middleware, auth::Authenticator},
    },
};

/// Builds the router with every gRPC service behind the middleware. The Unix socket and the TLS listener both serve it.
pub fn grpc_router(
    daemon: &Daemon,
    authenticator: &Authenticator,
    certificate: &Certificate,
    remote_address: Option<SocketAddr>,
) -> anyhow::Result<axum::Router> {
    let remote_access = RemoteAccess { address: remote_address, certificate: certificate.clone() };
    let routes = grpc::routes(daemon, remote_access);
    let middleware = Middleware::new(authenticator.clone());
    // The console's calls pass the same middleware as all others.
    let api = middleware.wrap(routes.clone());
    let console = ConsoleService::new(daemon.clone(), api, authenticator.clone(), certificate.clone());
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(hcc_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = routes
        .add_service(pb::console_server::ConsoleServer::new(console))
        .add_service(health::service(daemon))
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    Ok(middleware.wrap(routes))
}

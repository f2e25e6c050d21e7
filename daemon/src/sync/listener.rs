//! The home's side of a pair: it creates invitations, and runs the TLS listener that the partner dials.

use std::{net::SocketAddr, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use hcc_proto::{Code, Failure, Result, pb};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Request, Response, Status, Streaming, service::Routes};

use crate::{
    domain::{
        pairing::PairListener,
        pairing_code::{PairingCode, dial_address},
        secret::Digest,
    },
    engine::commands::pairing::{Invite, REPLACE_OR_REMOVE, Redeem},
    host,
    host::{
        clock::wall_time,
        listen::{Listener, RemoteConnection},
        tls,
    },
    sync::{KEEP_ALIVE, MAX_MESSAGE_BYTES, Pair, link_failure, session, session::Outgoing, unreachable},
};

const LISTEN_AGAIN_AFTER: Duration = Duration::from_secs(2);
/// The size limit of a request to redeem an invitation. It is small because anybody who reaches the port can send one.
const MAX_REDEEM_BYTES: usize = 64 << 10;

/// The running listener for the partner.
pub struct Listening {
    address: SocketAddr,
    server: JoinHandle<()>,
    /// Dropping this guard shuts down the listener's connections.
    _open: DropGuard,
}

/// Starts listening, stores an invitation, and returns its pairing code.
pub async fn invite(pair: &Pair, request: pb::InviteRequest) -> Result<pb::Invitation> {
    let listen: SocketAddr = request.listen.parse().map_err(|_| {
        Code::BadArgs.because(format!("{:?} is not an IP address and port, such as 0.0.0.0:7444", request.listen))
    })?;
    let advertised = request.advertise.as_deref().map(dial_address).transpose()?;
    let mut listening = pair.listening.lock().await;
    let status = pair.engine.status();
    if !request.replace {
        status.pairing.check_unpaired(REPLACE_OR_REMOVE)?;
    }
    let (certificate, key) = match status.pairing.listener.clone() {
        Some(own) => (own.certificate, own.key),
        None => tls::self_signed().map_err(|error| Failure::io("cannot make a certificate", error))?,
    };
    let (mut own, secret) = (PairListener { listen, certificate, key }, host::random_secret());
    let invited = async {
        own.listen = bind(pair, &mut listening, &own).await?;
        pair.engine
            .submit(Invite { listener: own.clone(), secret: Digest::of(&secret), replaces: request.replace })
            .await
    };
    let expires_at = invited.await.inspect_err(|_| pair.check_the_listener.notify_one())?;
    let address = match advertised {
        Some(address) => address.into(),
        None if listen.ip().is_unspecified() => format!("{}:{}", host::full_name(), own.listen.port()),
        None => own.listen.to_string(),
    };
    Ok(pb::Invitation {
        code: PairingCode { certificate: Digest::of(&own.certificate), secret, address: address.clone() }.text(),
        address,
        listen: own.listen.to_string(),
        expires_at: expires_at.seconds(),
        inherits: status.shared.values().filter(|_| request.replace).cloned().collect(),
    })
}

/// Keeps the listener open while this node is a home or has an open invitation, until the daemon stops.
pub async fn keep_listening(pair: &Pair) {
    let mut status = pair.engine.shared().watch_status();
    while !pair.stop.is_cancelled() {
        let mut listening = pair.listening.lock().await;
        let (pairing, now) = (status.borrow_and_update().pairing.clone(), wall_time());
        let invitation = pairing.open_invitation(now);
        let mut look_again = invitation.map(|open| Duration::from_millis((open.expires_at - now) as u64));
        match pairing.listener.as_ref().filter(|_| pairing.is_home() || invitation.is_some()) {
            Some(own) => {
                let own = PairListener { listen: invitation.map_or(own.listen, |open| open.listen), ..own.clone() };
                if let Err(failure) = bind(pair, &mut listening, &own).await {
                    pair.report(&failure);
                    look_again = Some(LISTEN_AGAIN_AFTER);
                }
            }
            None => close(&mut listening).await,
        }
        drop(listening);
        tokio::select! {
            _ = status.changed() => {}
            () = pair.check_the_listener.notified() => {}
            Some(()) = futures_util::future::OptionFuture::from(look_again.map(tokio::time::sleep)) => {}
            () = pair.stop.cancelled() => {}
        }
    }
    close(&mut *pair.listening.lock().await).await;
}

async fn bind(pair: &Pair, listening: &mut Option<Listening>, own: &PairListener) -> Result<SocketAddr> {
    if listening.as_ref().is_some_and(|open| open.address == own.listen) {
        return Ok(own.listen);
    }
    close(listening).await;
    let cannot = |error: &dyn std::fmt::Display| Failure::io(format!("cannot listen on {}", own.listen), error);
    let key = PrivatePkcs8KeyDer::from(own.key.clone()).into();
    let config = tls::server_config(vec![own.certificate.clone().into()], key).map_err(|error| cannot(&error))?;
    let mut listener = Listener::bind(own.listen, Some(watch::channel(config.into()).1)).await?;
    listener.keep_alive = KEEP_ALIVE;
    let (address, open) = (listener.address, CancellationToken::new());
    let invitations = pb::invitations_server::InvitationsServer::new(PartnerService { pair: pair.clone() });
    let link = pb::link_server::LinkServer::new(PartnerService { pair: pair.clone() })
        .max_decoding_message_size(MAX_MESSAGE_BYTES);
    let routes = Routes::new(invitations.max_decoding_message_size(MAX_REDEEM_BYTES)).add_service(link);
    let server = tokio::spawn(listener.serve(routes.prepare().into_axum_router(), open.clone()));
    *listening = Some(Listening { address, server, _open: open.drop_guard() });
    Ok(address)
}

/// The two gRPC services that the partner calls.
struct PartnerService {
    pair: Pair,
}

/// Stops the listener, and returns once its port is free.
async fn close(listening: &mut Option<Listening>) {
    if let Some(Listening { server, .. }) = listening.take() {
        server.abort();
        let _ = server.await;
    }
}

#[tonic::async_trait]
impl pb::invitations_server::Invitations for PartnerService {
    async fn redeem(&self, request: Request<pb::RedeemRequest>) -> Result<Response<pb::Redeemed>, Status> {
        let request = request.into_inner();
        // The secret is also checked here, so that a caller without it cannot fill the engine's queue.
        self.pair.engine.status().pairing.check_secret(&request.secret, wall_time())?;
        let token = hex::encode(host::random_secret::<32>());
        Ok(Response::new(self.pair.engine.submit(Redeem { request, token }).await?))
    }
}

#[tonic::async_trait]
impl pb::link_server::Link for PartnerService {
    type OpenStream = BoxStream<'static, Result<pb::LinkMessage, Status>>;

    async fn open(&self, request: Request<Streaming<pb::LinkMessage>>) -> Result<Response<Self::OpenStream>, Status> {
        let pairing = &self.pair.engine.status().pairing;
        if !hcc_proto::bearer(request.metadata().as_ref()).is_some_and(|token| pairing.admits(token)) {
            let why = "the home refused this node's token, so it has removed or replaced the pairing; pair them again";
            return Err(Code::Unauthenticated.because(why).into());
        }
        RemoteConnection::admit(request.extensions());
        let terms = pairing.active_role().ok_or_else(|| unreachable("the home has paused the sync"))?;
        let (pair, displaced, (sender, outgoing)) = (self.pair.clone(), CancellationToken::new(), mpsc::channel(1));
        self.pair.newest_stream.send_replace(displaced.clone()).cancel();
        tokio::spawn(async move {
            session::run_session(
                &pair,
                &terms,
                request.into_inner().map_err(link_failure).boxed(),
                Outgoing(sender),
                displaced.cancelled(),
            )
            .await
        });
        Ok(Response::new(ReceiverStream::new(outgoing).map(Ok).boxed()))
    }
}

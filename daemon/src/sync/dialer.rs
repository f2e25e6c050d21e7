//! The joiner's side of a pair: it redeems an invitation, and dials the home for as long as they are paired.

use std::{future::pending, time::Duration};

use futures_util::{StreamExt, TryStreamExt};
use hcc_proto::{Code, Failure, Result, Rpc, pb};
use http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{
    Request,
    client::Grpc,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use crate::{
    domain::{
        pairing::{Dial, Role},
        pairing_code::{PairingCode, dial_address},
        secret::Digest,
    },
    engine::commands::pairing::{Joined, REMOVE_FIRST, check_not_in_cluster},
    host::tls,
    sync::{
        KEEP_ALIVE, MAX_MESSAGE_BYTES, Pair, link_failure, session,
        session::{MessageStream, Outgoing},
        unreachable,
    },
};

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// The pause before dialling again after a refusal that only a person can fix.
const DELAY_AFTER_REFUSAL: Duration = Duration::from_secs(60);
const ANSWER_WITHIN: Duration = Duration::from_secs(30);

/// Redeems a pairing code at the home, and stores the pairing.
pub async fn join(pair: &Pair, request: pb::JoinPairRequest) -> Result<()> {
    let PairingCode { certificate, secret, address } = PairingCode::parse(&request.code)?;
    let address = dial_address(request.address.as_deref().unwrap_or(&address))?.to_owned();
    let status = pair.engine.status();
    status.pairing.check_unpaired(REMOVE_FIRST)?;
    check_not_in_cluster(&pair.engine.status())?;
    if status.pairing.invitation.as_ref().is_some_and(|own| own.secret.is_of(&secret)) {
        return Err(Code::BadArgs.because("that is this machine's own code; run the command on the other one"));
    }
    let mut grpc = connect(&address, certificate).await.map_err(|failure| {
        Code::PairingRefused.because(format!("{failure}; `--address HOST:PORT` dials another address"))
    })?;
    let joiner = pb::NodeName { id: status.nodes.id.to_string(), name: status.nodes.name.clone() };
    let request = Request::new(pb::RedeemRequest {
        secret: secret.into(),
        joiner: Some(joiner),
        last_partner: status.pairing.partner_node().unwrap_or_default().to_string(),
        known_nodes: status.nodes.others.keys().map(|id| id.to_string()).collect(),
    });
    let redeeming = grpc.unary(request, PathAndQuery::from_static(pb::RedeemRequest::PATH), ProstCodec::default());
    let redeemed: pb::Redeemed = answered(redeeming).await?;
    pair.engine.submit(Joined { dial: Dial { address, certificate, token: redeemed.token.clone() }, redeemed }).await
}

/// Keeps the link open while this node is a joiner and is not paused. It redials with backoff until the daemon stops.
pub async fn keep_dialling(pair: &Pair) {
    let (mut status, mut rest) = (pair.engine.shared().watch_status(), FIRST_DELAY);
    while !pair.stop.is_cancelled() {
        let terms = status.borrow_and_update().pairing.active_role();
        let mut pause = None;
        if let Some(terms @ Role::Joiner(dial)) = &terms {
            let (failure, was_up) = match pair.stop.run_until_cancelled(open(dial)).await {
                None => return,
                Some(Ok((stream, outgoing))) => session::run_session(pair, terms, stream, outgoing, pending()).await,
                Some(Err(failure)) => {
                    pair.report(&failure);
                    (failure, false)
                }
            };
            rest = match failure.code {
                Code::SyncMismatch | Code::Unauthenticated | Code::PairingRefused => DELAY_AFTER_REFUSAL,
                Code::PartnerUnreachable if was_up => FIRST_DELAY,
                _ => rest.mul_f32(1.5).min(LONGEST_DELAY),
            };
            pause = Some(tokio::time::sleep(rest.mul_f32(0.5 + fastrand::f32() / 2.0)));
        }
        tokio::select! {
            _ = status.wait_for(|now| now.pairing.active_role() != terms) => rest = FIRST_DELAY,
            () = pair.dial_now.notified() => rest = FIRST_DELAY,
            Some(()) = futures_util::future::OptionFuture::from(pause) => {}
            () = pair.stop.cancelled() => {}
        }
    }
}

async fn open(dial: &Dial) -> Result<(MessageStream, Outgoing)> {
    let (mut grpc, (sender, outgoing)) = (connect(&dial.address, dial.certificate).await?, mpsc::channel(1));
    let mut request = Request::new(ReceiverStream::new(outgoing));
    let bearer =
        format!("Bearer {}", dial.token).parse().map_err(|_| Code::PairingRefused.because("the token is not text"));
    request.metadata_mut().insert("authorization", bearer?);
    let opening = grpc.streaming(request, PathAndQuery::from_static(pb::LinkMessage::PATH), ProstCodec::default());
    Ok((answered(opening).await?.map_err(link_failure).boxed(), Outgoing(sender)))
}

async fn answered<T>(call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>) -> Result<T> {
    let answer =
        tokio::time::timeout(ANSWER_WITHIN, call).await.map_err(|_| unreachable("the home does not answer"))?;
    Ok(answer.map_err(link_failure)?.into_inner())
}

async fn connect(address: &str, certificate: Digest) -> Result<Grpc<Channel>> {
    let cannot = |error: &dyn std::fmt::Display| -> Failure { unreachable(format!("cannot reach {address}: {error}")) };
    let mut socket = Some(tls::dial_pinned(address, certificate).await.map_err(|error| cannot(&error))?);
    // The channel gets this one connection and cannot reconnect. The caller decides when to try again.
    let connector =
        tower::service_fn(move |_| std::future::ready(socket.take().map(TokioIo::new).ok_or("it was closed")));
    let endpoint =
        Endpoint::from_static("http://hccd").http2_keep_alive_interval(KEEP_ALIVE).keep_alive_timeout(2 * KEEP_ALIVE);
    let channel = endpoint.connect_with_connector(connector).await.map_err(|error| cannot(&error))?;
    let mut grpc = Grpc::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    grpc.ready().await.map_err(|error| cannot(&error))?;
    Ok(grpc)
}

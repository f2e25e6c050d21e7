//! The simulated network between the two nodes. Like TCP, it keeps messages in order, and only ends or delays them.

use std::{convert::Infallible, future::ready, time::Duration};

use futures_util::{StreamExt, stream};
use hcc_checker::NodeIndex;
use hcc_proto::{pb, pb::link_message::Kind};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_stream::wrappers::ReceiverStream;

use crate::{
    simulation::{
        machine::Machine,
        node::Node,
        world::{HOME, JOINER},
    },
    sync::{
        KEEP_ALIVE,
        session::{MessageStream, Outgoing, run_session},
    },
};

const IN_FLIGHT: usize = 64;
const REDIAL_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default)]
pub struct Conditions {
    pub delay: Duration,
    /// For each node, whether what it sends is held up. Neither node is told.
    pub is_silent: [bool; 2],
    /// Rows arrive, but answers never do. To the asker that is an answer that comes too late.
    pub loses_answers: bool,
    /// Each increase resets the open connection.
    pub resets: u32,
}

impl Conditions {
    fn is_cut(&self) -> bool {
        self.is_silent.contains(&true)
    }
}

#[derive(Default)]
pub struct Network {
    conditions: watch::Sender<Conditions>,
}

impl Network {
    pub fn change(&self, change: impl FnOnce(&mut Conditions)) {
        self.conditions.send_modify(change);
    }

    /// Connects the two nodes whenever both run and the network is not cut.
    pub async fn keep_linking(&self, machines: &[Machine]) -> Infallible {
        loop {
            if let [Some(home), Some(joiner)] = [0, 1].map(|node| machines[node].running_node())
                && !self.conditions.borrow().is_cut()
            {
                let (to_joiner, from_home) = self.wire(HOME);
                let (to_home, from_joiner) = self.wire(JOINER);
                tokio::join!(biased; session(home, from_joiner, to_joiner), session(joiner, from_home, to_home));
            }
            sleep(REDIAL_AFTER).await;
        }
    }

    /// Returns the two ends of one direction of a connection.
    fn wire(&self, from: NodeIndex) -> (Outgoing, MessageStream) {
        let (sender, sent) = mpsc::channel::<pb::LinkMessage>(IN_FLIGHT);
        let conditions = self.conditions.subscribe();
        // The end of the stream travels like a message, as `None`.
        let travelling = ReceiverStream::new(sent).map(Some).chain(stream::iter([None])).map(move |message| {
            let mut conditions = conditions.clone();
            let due = Instant::now() + conditions.borrow().delay;
            async move {
                sleep_until(due).await;
                let now = conditions.wait_for(|now| !now.is_silent[from]).await.map(|now| *now).unwrap_or_default();
                message.map(|message| {
                    let is_lost = now.loses_answers && matches!(message.kind, Some(Kind::Answer(_)));
                    (!is_lost).then_some(Ok(message))
                })
            }
        });
        let arriving = travelling.buffered(IN_FLIGHT).take_while(|message| ready(message.is_some()));
        let arriving = arriving.filter_map(|message| ready(message.flatten()));
        (Outgoing(sender), arriving.take_until(until_broken(self.conditions.subscribe())).boxed())
    }
}

/// Returns when the connection is reset, or has been silent for so long that its pings would have timed out.
async fn until_broken(mut conditions: watch::Receiver<Conditions>) {
    let resets = conditions.borrow().resets;
    loop {
        drop(conditions.wait_for(|now| now.is_cut() || now.resets != resets).await);
        let mended = conditions.wait_for(|now| !now.is_cut() || now.resets != resets);
        if !timeout(3 * KEEP_ALIVE, mended).await.is_ok_and(|now| now.is_ok_and(|now| now.resets == resets)) {
            return;
        }
    }
}

async fn session(node: Node, stream: MessageStream, outgoing: Outgoing) {
    if let Some(terms) = node.engine.status().pairing.active_role() {
        let holding = run_session(&node.pair, &terms, stream, outgoing, std::future::pending());
        node.crashed.run_until_cancelled(holding).await;
    }
}

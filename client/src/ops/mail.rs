//! Sending mail.

use std::time::Duration;

use hcc_proto::{Result, pb};

use crate::{
    ops::client::Client,
    progress::show_progress,
    text::mail::{in_full, wake_text},
};

/// Sends a message. Returns the daemon's reply, and a line that says what became of the message.
pub async fn send(client: &mut Client, request: pb::SendRequest) -> Result<(pb::Sent, String)> {
    let body = request.body.clone();
    let mut sent = client.call(request).await?;
    let message = sent.message.get_or_insert_default();
    message.body = body;
    let fate = match sent.wake.as_deref() {
        Some(wake) => wake_text(wake).into(),
        None if sent.recipients == 0 => "stored, but there is no other peer".into(),
        None => format!("stored for {}, not woken", sent.recipients),
    };
    let text = format!("message #{} from {} to {}: {fate}", message.id, message.sender, message.recipient);
    Ok((sent, text))
}

/// Waits up to `timeout` for the answer to the message `id`. Returns it and its text, or else a line that says so.
pub async fn await_reply(client: &mut Client, id: i64, timeout: Duration) -> Result<(Option<pb::Message>, String)> {
    show_progress("waiting for the answer");
    let request = |timeout_ms| pb::WaitForReplyRequest { call: None, id, timeout_ms };
    let Some(reply) = client.wait(timeout, request, Some).await?.rows.pop() else {
        return Ok((None, "no answer yet; it will come as mail".into()));
    };
    // An answer that went to somebody else cannot be marked read. One that stays unread is only shown again.
    let _ = client.call(pb::AckRequest { call: None, id: reply.id }).await;
    let text = in_full(&reply);
    Ok((Some(reply), text))
}

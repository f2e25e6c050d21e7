//! Sending mail.

use hcc_proto::{Result, pb};

use crate::{ops::client::Client, text::mail::wake_text};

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

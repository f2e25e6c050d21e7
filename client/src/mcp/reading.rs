//! The `read_mail` tool. It returns only what fits in one answer, so that no message is marked read and then cut off by
//! the provider.

use hcc_proto::{Code, Result, pb};

use super::parameters::ReadMail;
use crate::{ops::client::Client, text::mail::in_full};

/// How much of one message's body an answer shows. Quoting can make the text five times as long.
const PART_BYTES: usize = 4000;
const MESSAGES_AT_ONCE: usize = 20;

/// Shows the unread mail or one message, and marks as read each message that was shown to its end.
pub async fn read(client: &mut Client, given: ReadMail) -> Result<String> {
    let (messages, mut more) = match given.id {
        Some(id) => (vec![client.call(pb::GetMessageRequest { call: None, id }).await?], false),
        None => {
            client.list(pb::InboxRequest::default(), MESSAGES_AT_ONCE).await.map(|inbox| (inbox.rows, inbox.more))?
        }
    };
    let (mut text, mut finished) = (String::new(), Vec::new());
    for mut message in messages {
        let (id, size, start) =
            (message.id, message.body.len(), message.body.floor_char_boundary(given.id.map_or(0, |_| given.offset)));
        let end = message.body.floor_char_boundary(start + PART_BYTES);
        message.body = message.body[start..end].into();
        let mut part = in_full(&message) + "\n";
        if end < size {
            part += &format!("It has {size} bytes. For the rest, call read_mail with id {id} and offset {end}.\n");
        }
        if !text.is_empty() && text.len() + part.len() > super::ANSWER_BYTES / 2 {
            more = true;
            break;
        }
        text += &part;
        finished.extend((end == size).then_some(id));
    }
    for id in finished {
        match client.call(pb::AckRequest { call: None, id }).await {
            // Anyone may look at a message, but only a recipient can mark it read. Others get NOT_FOUND.
            Err(failure) if failure.code != Code::NotFound => return Err(failure),
            _ => {}
        }
    }
    Ok(if text.is_empty() {
        "no unread mail".into()
    } else if more {
        text + "There is more; call read_mail again."
    } else {
        text
    })
}

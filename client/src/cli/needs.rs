//! `needs`: lists what waits for a person.

use hcc_proto::{Result, pb};

use crate::{
    ops::client::Client,
    output::{self, Output},
    text::needs::need_table,
};

pub async fn list(client: &mut Client) -> Result<Output> {
    let (mut needs, request) = (Vec::new(), pb::ListNeedsRequest { project: client.connection.target.project.clone() });
    let take = |part: pb::NeedsPart| {
        needs.extend(part.needs);
        Ok(part.is_last.then_some(part.warnings))
    };
    for warning in client.follow(request, take).await? {
        output::remark(&warning);
    }
    let width = rustix::termios::tcgetwinsize(std::io::stdout()).map_or(0, |size| usize::from(size.ws_col));
    Ok(Output::new(&needs, need_table(&needs, if width > 0 { width } else { usize::MAX })))
}

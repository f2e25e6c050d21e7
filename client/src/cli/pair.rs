//! `pair`: pairs this machine with another, or ends the pairing.

use std::io::IsTerminal;

use hcc_proto::{Result, pb};

use super::sync;
use crate::{args::Body, ops::client::Client, output::Output, text::table::from_now};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Print a code for the other machine. This one becomes the home, which decides locks and claims
    Invite {
        /// The IP address and port to listen on, such as 0.0.0.0:7444
        #[arg(long, value_name = "ADDR")]
        listen: String,
        /// The host and port that the other machine dials [default: --listen, with this host's name for 0.0.0.0]
        #[arg(long, value_name = "ADDR")]
        advertise: Option<String>,
        /// Invite a rebuilt partner, which inherits the shared projects. The old one's peers are then dead
        #[arg(long)]
        replace: bool,
    },
    /// Pair with the machine that printed the code. This one dials, so it may be behind NAT
    Join {
        /// From `pair invite`, or - for stdin
        code: Body,
        /// Dial this host and port instead of the code's, as through a tunnel
        #[arg(long, value_name = "ADDR")]
        address: Option<String>,
    },
    /// Take back an open invitation, or else end the pairing here. All data stays, and this machine decides alone
    Remove,
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        match self {
            Self::Invite { listen, advertise, replace } => {
                let invitation = client.call_node(pb::InviteRequest { listen, advertise, replace }).await?;
                Ok(Output::new(&invitation, invitation_text(&invitation)))
            }
            Self::Join { code, address } => {
                let request = pb::JoinPairRequest { code: code.read()?, address };
                let mut status = client.patiently().call_node(request).await?;
                if status.connected && !client.json && std::io::stderr().is_terminal() {
                    sync::wait(client, crate::ops::client::LONG_WORK_DEADLINE).await?;
                    status = client.call_node(pb::GetSyncStatusRequest {}).await?;
                }
                Ok(sync::with_near_matches(client, status).await)
            }
            Self::Remove => {
                let status = client.patiently().call_node(pb::RemovePartnerRequest {}).await?;
                let text = if status.paired {
                    "The invitation is taken back. Run this again to end the pairing too."
                } else {
                    "This machine has no partner now, and decides alone. If it had one, run this there too.\n\
                     That one's locks run out their leases here, and `task takeover --force` takes its tasks."
                };
                Ok(Output::new(status, text))
            }
        }
    }
}

fn invitation_text(invitation: &pb::Invitation) -> String {
    let pb::Invitation { code, address, listen, expires_at, inherits } = invitation;
    let inherits = if inherits.is_empty() { String::new() } else { format!("\nIt inherits: {}.", inherits.join(", ")) };
    format!(
        "Listening on {listen}. On the other machine, run:\n\n  hccctl pair join {code}\n\n\
         It dials {address}. The code works once, and expires {}.{inherits}",
        from_now(*expires_at)
    )
}

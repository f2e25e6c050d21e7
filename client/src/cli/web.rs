//! `web`: turns the web console on or off, and prints its link.

use std::ffi::OsString;

use hcc_proto::{Code, Result, pb};

use super::terminals::start_request;
use crate::{
    environment::variable,
    ops::client::{ALL, Client},
    output::{self, Output},
    own_path,
    providers::PROVIDERS,
};

#[derive(clap::Args)]
pub struct Web {
    /// The IP address to listen on. One that is not loopback needs --tls or --trust-proxy
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port, or 0 for any free one
    #[arg(long, default_value = "8787")]
    port: u16,
    /// Listen on 127.0.0.1, as is the default
    #[arg(long, conflicts_with = "host")]
    local: bool,
    /// Serve HTTPS, with the certificate that remote callers get
    #[arg(long)]
    tls: bool,
    /// A proxy in front of it serves HTTPS
    #[arg(long, requires = "proxy_origin")]
    trust_proxy: bool,
    /// Where browsers reach that proxy, such as https://hcc.example.com
    #[arg(long, value_name = "ORIGIN", requires = "trust_proxy")]
    proxy_origin: Option<String>,
    /// The link's token, of 16 characters or more [default: HCC_WEB_TOKEN, else a new one]
    #[arg(long)]
    token: Option<String>,
    /// Turn the console off
    #[arg(long, conflicts_with_all = ["host", "port", "tls", "trust_proxy", "token"])]
    stop: bool,
}

impl Web {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        if self.stop {
            return Ok(Output::new(client.call_node(pb::CloseConsoleRequest {}).await?, "The console is off."));
        }
        if client.is_remote() {
            let why =
                "the console starts agents with the environment of `hccctl web`, so run that on the daemon's host";
            return Err(Code::BadArgs.because(why));
        }
        let agents = PROVIDERS.into_iter().filter_map(|provider| provider.real_program());
        let shell = variable("SHELL").unwrap_or("sh".into()).into();
        let launches = agents.chain([shell]).filter_map(|program| launch_of(program.into())).collect();
        let hccctl = launch_of(own_path::stable()?.into()).map(|(_, launch)| launch);
        let Self { host, port, tls, proxy_origin, token, .. } = self;
        let (port, token) = (port.into(), token.or_else(|| variable("HCC_WEB_TOKEN")));
        let project = shown_first(client).await?;
        let request = pb::OpenConsoleRequest { host, port, tls, proxy_origin, token, launches, hccctl };
        let mut link = client.call_node(request).await?;
        link.url.iter_mut().zip(project).for_each(|(url, project)| *url += &format!("&project={}", project.id));
        if link.ended_sessions > 0 {
            output::remark("the console was on already; its earlier link has ended, and everybody is signed out");
        }
        Ok(Output::new(&link, link.url()))
    }
}

/// Returns a program's kind, and how to start it with this environment but for the console's token.
fn launch_of(program: OsString) -> Option<(String, pb::Launch)> {
    let pb::StartTerminalRequest { kind, launch, .. } = start_request(vec![program], String::new());
    let mut launch = launch?;
    launch.environment.retain(|entry| !entry.starts_with(b"HCC_WEB_TOKEN="));
    Some((kind, launch))
}

/// Returns the caller's project, which the console shows first.
async fn shown_first(client: &mut Client) -> Result<Option<pb::Project>> {
    let root = client.call(pb::GetStatusRequest::default()).await?.root;
    let projects = client.pages(pb::ListProjectsRequest::default(), ALL).await?.rows;
    Ok(projects.into_iter().find(|project| project.roots.contains(&root)))
}

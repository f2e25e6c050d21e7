//! `web`: turns the web console on or off, and prints its link.

use hcc_proto::{Code, Result, pb};

use super::terminals::start_request;
use crate::{
    environment::variable,
    ops::client::{ALL, Client},
    output::Output,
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
        let launches = agents.chain([variable("SHELL").unwrap_or("sh".into()).into()]).filter_map(|program| {
            let pb::StartTerminalRequest { kind, launch, .. } = start_request(vec![program.into()], String::new());
            let mut launch = launch?;
            launch.environment.retain(|entry| !entry.starts_with(b"HCC_WEB_TOKEN="));
            Some((kind, launch))
        });
        let Self { host, port, tls, proxy_origin, token, .. } = self;
        let (port, token) = (port.into(), token.or_else(|| variable("HCC_WEB_TOKEN")));
        let project = shown_first(client).await?;
        let mut link = client
            .call_node(pb::OpenConsoleRequest { host, port, tls, proxy_origin, token, launches: launches.collect() })
            .await?;
        link.url.iter_mut().zip(project).for_each(|(url, project)| *url += &format!("&project={}", project.id));
        Ok(Output::new(&link, link.url()))
    }
}

/// Returns the caller's project, which the console shows first.
async fn shown_first(client: &mut Client) -> Result<Option<pb::Project>> {
    let root = client.call(pb::GetStatusRequest::default()).await?.root;
    let projects = client.pages(pb::ListProjectsRequest::default(), ALL).await?.rows;
    Ok(projects.into_iter().find(|project| project.roots.contains(&root)))
}

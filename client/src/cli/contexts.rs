//! `context`: saves remote daemons under names, and chooses the one to call.

use std::path::PathBuf;

use hcc_platform::data_dir::DataDir;
use hcc_proto::{Code, Result};
use serde_json::json;

use crate::{
    args::Body,
    environment,
    output::Output,
    remote::{Contexts, LOCAL, Remote},
    text::table::{or_blank, table},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Remember a remote daemon under a name, in place of any other. With --project, it is always that project
    Add {
        /// To know it by
        name: String,
        /// Such as https://devbox:7443
        #[arg(long)]
        url: String,
        /// From `token create` there, or - for stdin [default: HCC_TOKEN]
        #[arg(long)]
        token: Option<Body>,
        /// The daemon's certificate, or its authority's [default: the system's authorities]
        #[arg(long, value_name = "FILE")]
        ca: Option<PathBuf>,
    },
    /// Send all commands, hooks and MCP calls there from now on
    Use {
        /// A context, or `local` for this host's daemon
        name: String,
    },
    /// List the contexts, without their tokens
    List,
    /// Forget a context and its token
    Remove {
        /// The context
        name: String,
    },
}

impl Command {
    pub fn run(self, project: Option<String>) -> Result<Output> {
        let home = DataDir::from_env()?;
        let mut saved = Contexts::load(&home)?;
        match self {
            Self::List => return Ok(listed(&saved)),
            Self::Add { name, .. } | Self::Remove { name } if name == LOCAL || name.is_empty() => {
                return Err(Code::BadArgs.because(format!("a context needs a name other than {LOCAL}")));
            }
            Self::Add { name, url, token, ca } => {
                let token = token.map(Body::read).transpose()?.or_else(|| environment::variable("HCC_TOKEN"));
                let token = token.filter(|token| !token.trim().is_empty());
                let token = token.ok_or_else(|| Code::BadArgs.because("give a token, with --token or HCC_TOKEN"))?;
                let ca = ca.map(|path| environment::absolute(&path).map(PathBuf::from)).transpose()?;
                let remote = Remote { url, token: token.trim().into(), ca, project };
                remote.host_and_port().and(remote.trust())?;
                saved.contexts.insert(name, remote);
            }
            Self::Use { name } => saved.current = saved.get(&name)?.map(|_| name),
            Self::Remove { name } => {
                saved.get(&name)?;
                saved.contexts.remove(&name);
                saved.current.take_if(|current| *current == name);
            }
        }
        saved.save(&home).map(|()| listed(&saved))
    }
}

fn listed(saved: &Contexts) -> Output {
    let all =
        || [(LOCAL, None)].into_iter().chain(saved.contexts.iter().map(|(name, remote)| (name.as_str(), Some(remote))));
    let is_current = |name| saved.current.as_deref().unwrap_or(LOCAL) == name;
    let data = all().map(|(name, remote)| {
        let (url, ca, project) = (remote.map(|it| &it.url), remote.map(|it| &it.ca), remote.map(|it| &it.project));
        json!({"name": name, "current": is_current(name), "url": url, "ca": ca, "project": project})
    });
    let rows = all().map(|(name, remote)| {
        let used = if is_current(name) { "yes" } else { "" };
        [
            name.into(),
            used.into(),
            or_blank(&remote.map(|it| &it.url)),
            or_blank(&remote.and_then(|it| it.project.as_ref())),
        ]
    });
    let overriding = ["HCC_RUNTIME_URL", "HCC_CONTEXT"].into_iter().find(|name| environment::variable(name).is_some());
    let warning = overriding.map(|name| format!("\nIn this shell {name} is set, and chooses the daemon instead."));
    Output::new(Vec::from_iter(data), table(["NAME", "IN USE", "URL", "PROJECT"], rows) + &warning.unwrap_or_default())
}

//! `service`: installs, removes and inspects the daemon's systemd or launchd service.

use std::fs;

use hcc_platform::{data_dir::open_private, durable};
use hcc_proto::{Code, Failure, Result, pb};
use serde_json::json;

use super::setup;
use crate::{
    connection::{Autostart, dial},
    manager::{Action, Manager},
    ops::client::Client,
    output::Output,
    start,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Have systemd, or on macOS launchd, run the daemon for this user from now on
    Install,
    /// Stop and remove the service. Commands start the daemon on demand again
    Uninstall,
    /// Say whether the service is installed and running
    Status,
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let (manager, client) = (Manager::OWN, client.locally());
        match self {
            Self::Install => install(client).await?,
            Self::Uninstall => drop(uninstall(client).await?),
            Self::Status => {}
        }
        let (home, file) = (client.home(), manager.file()?);
        let (installed, running) = (home.service_marker().exists() && file.exists(), dial(home)?.is_some());
        let state = if installed { Some(manager.run(Action::Ask).await?) } else { None };
        let text = match &state {
            Some(state) => {
                format!("The service is installed as {}, and {} says: {state}.", file.display(), manager.name())
            }
            None => "No service is installed. Commands start the daemon when they need it.".into(),
        };
        Ok(Output::new(
            json!({"installed": installed, "manager": manager.name(), "path": file, "state": state, "running": running}),
            text,
        ))
    }
}

async fn install(client: &mut Client) -> Result<()> {
    let (manager, home) = (Manager::OWN, client.home().clone());
    let (file, program) =
        (manager.file()?, which::which(start::program()).map_err(|error| Failure::io("hccd", error))?);
    let is_again = home.service_marker().exists();
    if file.exists() && !is_again {
        let why = format!("{} exists, perhaps for another HCC_HOME; uninstall that service first", file.display());
        return Err(Code::BadState.because(why));
    }
    manager.run(Action::Greet).await.map_err(|failure| {
        failure
            .code
            .because(format!("{} does not answer for this user, so nothing was changed: {failure}", manager.name()))
    })?;
    // Stop the daemon and mark it stopped, so that no hook starts one beside the service's. Its locks are on disk and
    // survive.
    let was_running = setup::stop(client).await?.is_some();
    let installing = async {
        let write = || {
            home.create()?;
            file.parent().into_iter().try_for_each(|folder| durable::create_folder(folder, 0o777))?;
            fs::write(&file, manager.definition(&program, &home.data))?;
            durable::sync(&fs::File::open(&file)?)?;
            durable::sync_parent(&file)?;
            open_private(&home.service_marker())?;
            durable::sync_parent(&home.service_marker())
        };
        write().map_err(|error| Failure::io(file.display(), error))?;
        // launchd refuses to load a service twice. This fails if it is not loaded, which is as good.
        if manager == Manager::Launchd {
            let _ = manager.run(Action::Disable).await;
        }
        manager.run(Action::Enable).await
    };
    let outcome = installing.await;
    let _ = fs::remove_file(home.stopped_marker());
    if outcome.is_err() && !is_again {
        [&file, &home.service_marker()].into_iter().for_each(|path| drop(fs::remove_file(path)));
    }
    if outcome.is_err() && !was_running {
        return outcome.map(drop);
    }
    // Make sure that the daemon runs. One that ran before is restarted even after a failure, since remote callers
    // cannot start it.
    client.connection.autostart = Autostart::Always;
    outcome.and(client.call_node(pb::InfoRequest {}).await).map(drop)
}

/// Stops and removes the service. Returns whether one was installed.
pub(super) async fn uninstall(client: &Client) -> Result<bool> {
    let (file, marker) = (Manager::OWN.file()?, client.home().service_marker());
    if !marker.exists() {
        return Ok(false);
    }
    if file.exists() {
        Manager::OWN.run(Action::Disable).await?;
        fs::remove_file(&file).map_err(|error| Failure::io(file.display(), error))?;
    }
    fs::remove_file(&marker).map(|()| true).map_err(|error| Failure::io(marker.display(), error))
}

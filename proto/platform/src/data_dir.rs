//! Where hcc keeps its files.

use std::{
    collections::BTreeSet,
    env, fs, io,
    os::{
        fd::AsRawFd,
        unix::fs::{OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use hcc_proto::{Code, Failure, Result};

const DATABASE: &str = "hcc.db";
const SOCKET: &str = "hccd.sock";
/// The longest path that fits in a socket address on every platform.
const MAX_SOCKET_PATH: usize = 103;

/// The exit code of `hccd` when another daemon has locked the data folder.
pub const EXIT_DATA_DIR_IN_USE: u8 = 3;

/// The locations of the data folder and the settings file.
#[derive(Clone, Debug)]
pub struct DataDir {
    pub data: PathBuf,
    pub config: PathBuf,
}

impl DataDir {
    /// Uses one folder for both the data and the settings.
    pub fn at(folder: PathBuf) -> Self {
        Self { config: folder.join("config.toml"), data: folder }
    }

    /// Uses `HCC_HOME` if it is set, and otherwise the platform's data and config folders.
    pub fn from_env() -> Result<Self> {
        if let Some(folder) = env::var_os("HCC_HOME").filter(|folder| !folder.is_empty()) {
            return Ok(Self::at(std::path::absolute(folder).map_err(|error| Failure::io("HCC_HOME", error))?));
        }
        let (data, config) = dirs::data_dir()
            .zip(dirs::config_dir())
            .ok_or_else(|| Code::BadArgs.because("there is no home directory; set HOME or HCC_HOME"))?;
        Ok(Self { data: data.join("hcc"), config: config.join("hcc/config.toml") })
    }

    /// Creates the data folder, private to the user. An existing folder is made private too, unless it holds files that
    /// are not hcc's.
    pub fn create(&self) -> io::Result<()> {
        self.create_folder(&self.data)?;
        let own = self.files();
        if fs::read_dir(&self.data)?.flatten().all(|entry| own.contains(&entry.path())) {
            fs::set_permissions(&self.data, fs::Permissions::from_mode(0o700))?;
        }
        Ok(())
    }

    pub fn create_folder(&self, folder: &Path) -> io::Result<()> {
        crate::durable::create_folder(folder, 0o700)
    }

    /// Lists every file and folder that hcc may keep in the data folder and beside its settings.
    pub fn files(&self) -> Vec<PathBuf> {
        let database = ["", "-wal", "-shm"].map(|suffix| self.data.join(format!("{DATABASE}{suffix}")));
        let runtime = [self.socket(), self.daemon_lock(), self.start_lock(), self.stopped_marker(), self.log()];
        let terminals = [self.buffers(), self.tmux_socket(), self.tmux_config(), self.shims()];
        database
            .into_iter()
            .chain(runtime)
            .chain(terminals)
            .chain(self.certificate_and_key())
            .chain([self.contexts(), self.service_marker(), self.log().with_extension("old")])
            .chain([self.token(), self.roots(), self.config.clone(), self.backups(), self.damaged_marker()])
            .chain([self.changes(), self.notified(), self.cluster_url()])
            .collect()
    }

    /// The URL of the cluster's database. It is kept out of the database, so that no backup holds its password.
    pub fn cluster_url(&self) -> PathBuf {
        self.data.join("cluster.url")
    }

    pub fn database(&self) -> PathBuf {
        self.data.join(DATABASE)
    }

    pub fn socket(&self) -> PathBuf {
        self.data.join(SOCKET)
    }

    pub fn token(&self) -> PathBuf {
        self.data.join("token")
    }

    /// The file with the registered roots as a JSON list, which hooks read without the daemon.
    pub fn roots(&self) -> PathBuf {
        self.data.join("roots")
    }

    /// The file that says which needs the notify command has been run for.
    pub fn notified(&self) -> PathBuf {
        self.data.join("notified")
    }

    /// The file with the remote daemons that the client knows, and their tokens.
    pub fn contexts(&self) -> PathBuf {
        self.config.with_file_name("contexts.json")
    }

    /// The TLS certificate and key that the daemon generates for itself.
    pub fn certificate_and_key(&self) -> [PathBuf; 2] {
        ["certificate.pem", "key.pem"].map(|name| self.data.join(name))
    }

    /// A file that exists while a service manager runs this data folder's daemon.
    pub fn service_marker(&self) -> PathBuf {
        self.data.join("service")
    }

    pub fn backups(&self) -> PathBuf {
        self.data.join("backups")
    }

    /// The folder with the record of changes.
    pub fn changes(&self) -> PathBuf {
        self.data.join("changes")
    }

    /// A file that exists from when the daemon finds damage in the database until a start finds none.
    pub fn damaged_marker(&self) -> PathBuf {
        self.data.join("damaged")
    }

    /// The folder with the managed terminals' output.
    pub fn buffers(&self) -> PathBuf {
        self.data.join("buffers")
    }

    /// The socket of the tmux server that holds the managed terminals.
    pub fn tmux_socket(&self) -> PathBuf {
        self.data.join("tmux.sock")
    }

    pub fn tmux_config(&self) -> PathBuf {
        self.data.join("tmux.conf")
    }

    pub fn shims(&self) -> PathBuf {
        self.data.join("shims")
    }

    pub fn log(&self) -> PathBuf {
        self.data.join("hccd.log")
    }

    /// The file that this data folder's one daemon keeps locked.
    pub fn daemon_lock(&self) -> PathBuf {
        self.data.join("hccd.lock")
    }

    /// The file that a client locks while it starts the daemon.
    pub fn start_lock(&self) -> PathBuf {
        self.data.join("start.lock")
    }

    /// A file that exists from `hccctl down` to the next start.
    pub fn stopped_marker(&self) -> PathBuf {
        self.data.join("stopped")
    }

    /// Reads the registered roots. A missing list counts as empty only if there is no database either.
    pub fn read_roots(&self) -> io::Result<BTreeSet<PathBuf>> {
        match fs::read(self.roots()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.database().exists() => Ok(BTreeSet::new()),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        }
    }

    /// Calls `act` with the socket's path. One that is too long for a socket address is replaced by a short one.
    pub fn with_socket<T>(&self, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.socket();
        if path.as_os_str().len() <= MAX_SOCKET_PATH {
            act(&path)
        } else if cfg!(target_os = "linux") {
            let folder = fs::File::open(&self.data)?;
            act(Path::new(&format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd())))
        } else {
            through_link(&self.data, |folder| act(&folder.join(SOCKET)))
        }
    }
}

/// Calls `act` with a short, temporary link to `folder`.
fn through_link<T>(folder: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    act(tempfile::Builder::new().prefix("hcc").make_in("/tmp", |link| std::os::unix::fs::symlink(folder, link))?.path())
}

/// Opens a file for appending. A new file is private to the user.
pub fn open_private(path: &Path) -> io::Result<fs::File> {
    fs::OpenOptions::new().create(true).append(true).mode(0o600).open(path)
}

/// A tmux command that makes the server collect exited panes. tmux 3.3 sometimes misses the signal that a pane's
/// command has exited, and any child's exit makes it look again.
pub const TMUX_REAP: [&str; 2] = ["run-shell", "true"];

/// Returns a tmux command for the server at `socket`. If the path is too long for a socket address, the command starts
/// in the socket's folder and uses a relative one.
pub fn tmux(socket: &Path) -> Command {
    let mut tmux = Command::new("tmux");
    match socket.parent().zip(socket.file_name()).filter(|_| socket.as_os_str().len() > MAX_SOCKET_PATH) {
        Some((folder, name)) => tmux.current_dir(folder).arg("-S").arg(name),
        None => tmux.arg("-S").arg(socket),
    };
    tmux.arg("-u").env_remove("TMUX").env_remove("TMUX_PANE");
    tmux
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    #[test]
    fn a_socket_with_a_long_path_is_reached_through_a_link_that_goes_again() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("long".repeat(40));
        fs::create_dir(&folder).unwrap();
        let _listener = through_link(&folder, |link| UnixListener::bind(link.join(SOCKET))).unwrap();
        let link = through_link(&folder, |link| UnixStream::connect(link.join(SOCKET)).map(|_| link.to_owned()));
        assert!(!link.unwrap().is_symlink() && folder.join(SOCKET).exists());
    }
}

//! Where hcc keeps its files.

use std::{
    collections::BTreeSet,
    env, fs, io,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use hcc_proto::{Code, Failure, Result};

const DATABASE: &str = "hcc.db";
const SOCKET: &str = "hccd.sock";
/// What fits in a socket address on every platform.
const MAX_SOCKET_PATH: usize = 103;

/// How `hccd` exits when another daemon has the home.
pub const EXIT_DATA_DIR_IN_USE: u8 = 3;

#[derive(Clone, Debug)]
pub struct DataDir {
    pub data: PathBuf,
    pub config: PathBuf,
}

impl DataDir {
    pub fn at(folder: PathBuf) -> Self {
        Self { config: folder.join("config.toml"), data: folder }
    }

    /// `HCC_HOME`, else the platform's folders.
    pub fn from_env() -> Result<Self> {
        if let Some(folder) = env::var_os("HCC_HOME").filter(|folder| !folder.is_empty()) {
            return Ok(Self::at(std::path::absolute(folder).map_err(|error| Failure::io("HCC_HOME", error))?));
        }
        let (data, config) = dirs::data_dir()
            .zip(dirs::config_dir())
            .ok_or_else(|| Code::BadArgs.because("there is no home directory; set HOME or HCC_HOME"))?;
        Ok(Self { data: data.join("hcc"), config: config.join("hcc/config.toml") })
    }

    /// A folder that exists is made private too, unless it holds files that are not hcc's.
    pub fn create(&self) -> io::Result<()> {
        self.create_folder(&self.data)?;
        let own = self.files();
        if fs::read_dir(&self.data)?.flatten().all(|entry| own.contains(&entry.path())) {
            fs::set_permissions(&self.data, fs::Permissions::from_mode(0o700))?;
        }
        Ok(())
    }

    pub fn create_folder(&self, folder: &Path) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
    }

    /// Every file and folder that may belong to this home.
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
            .collect()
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

    /// The registered roots as a JSON list, for hooks to read without the daemon.
    pub fn roots(&self) -> PathBuf {
        self.data.join("roots")
    }

    /// The remote daemons that the client knows, with their tokens.
    pub fn contexts(&self) -> PathBuf {
        self.config.with_file_name("contexts.json")
    }

    /// The ones that the daemon makes for itself.
    pub fn certificate_and_key(&self) -> [PathBuf; 2] {
        ["certificate.pem", "key.pem"].map(|name| self.data.join(name))
    }

    /// Exists while a service manager runs this home's daemon.
    pub fn service_marker(&self) -> PathBuf {
        self.data.join("service")
    }

    pub fn backups(&self) -> PathBuf {
        self.data.join("backups")
    }

    /// Exists from when the daemon meets damage until a start finds none.
    pub fn damaged_marker(&self) -> PathBuf {
        self.data.join("damaged")
    }

    /// Terminals' output.
    pub fn buffers(&self) -> PathBuf {
        self.data.join("buffers")
    }

    /// Of the tmux server that holds the managed terminals.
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

    /// Held by the one daemon of this home.
    pub fn daemon_lock(&self) -> PathBuf {
        self.data.join("hccd.lock")
    }

    /// Held by the one client that is starting the daemon.
    pub fn start_lock(&self) -> PathBuf {
        self.data.join("start.lock")
    }

    /// Exists from `hccctl down` to the next start.
    pub fn stopped_marker(&self) -> PathBuf {
        self.data.join("stopped")
    }

    pub fn read_roots(&self) -> io::Result<BTreeSet<PathBuf>> {
        match fs::read(self.roots()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.database().exists() => Ok(BTreeSet::new()),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        }
    }

    /// Binds or connects through a path that fits in a socket address, however long the home's is.
    pub fn with_socket<T>(&self, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.socket();
        if path.as_os_str().len() <= MAX_SOCKET_PATH || !cfg!(target_os = "linux") {
            return act(&path);
        }
        let folder = fs::File::open(&self.data)?;
        act(Path::new(&format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd())))
    }
}

/// Opens a file of the home for appending, creating it for the user alone.
pub fn open_private(path: &Path) -> io::Result<fs::File> {
    fs::OpenOptions::new().create(true).append(true).mode(0o600).open(path)
}

/// tmux 3.3 now and then misses the signal that a pane's command has exited. Any child's exit makes it look again.
pub const TMUX_REAP: [&str; 2] = ["run-shell", "true"];

/// tmux, for the server at `socket`. It starts in that folder, so that a long path need not fit a socket address.
pub fn tmux(socket: &Path) -> Command {
    let mut tmux = Command::new("tmux");
    match socket.parent().zip(socket.file_name()).filter(|_| socket.as_os_str().len() > MAX_SOCKET_PATH) {
        Some((folder, name)) => tmux.current_dir(folder).arg("-S").arg(name),
        None => tmux.arg("-S").arg(socket),
    };
    tmux.arg("-u").env_remove("TMUX").env_remove("TMUX_PANE");
    tmux
}

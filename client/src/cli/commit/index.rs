//! The two indexes of `commit`: the temporary one that is committed, and the real one, which is then brought up to
//! date.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use hcc_proto::{Code, Failure, Result};
use tempfile::{TempDir, TempPath};

use crate::cli::git::{Git, trimmed_text};

/// How long to wait for another git command to release the index.
const LOCK_WAIT: Duration = Duration::from_secs(10);

/// A file in an index.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub mode: u32,
    pub id: String,
}

pub type Entries = HashMap<PathBuf, Entry>;

/// git's own lock on the real index. Dropping it leaves that index as it was.
pub struct IndexLock<'g> {
    git: &'g Git,
    _lock: TempPath,
}

/// A copy of the real index, which is removed when it is dropped.
pub struct TemporaryIndex {
    git: Git,
    folder: TempDir,
}

impl std::ops::Deref for TemporaryIndex {
    type Target = Git;

    fn deref(&self) -> &Git {
        &self.git
    }
}

impl<'g> IndexLock<'g> {
    pub async fn acquire(git: &'g Git) -> Result<Self> {
        let (path, started) = (git.index.with_added_extension("lock"), Instant::now());
        loop {
            match fs::File::create_new(&path).and_then(|_| TempPath::try_from_path(&path)) {
                Ok(lock) => return Ok(Self { git, _lock: lock }),
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(Failure::io(path.display(), error));
                }
                Err(_) if started.elapsed() < LOCK_WAIT => tokio::time::sleep(Duration::from_millis(20)).await,
                Err(_) => {
                    let why = "another git command is running; if none is, remove that file";
                    return Err(
                        Code::Busy.because(format!("nothing was committed: {} exists, so {why}", path.display()))
                    );
                }
            }
        }
    }

    /// Copies the real index, so that git need not read the unchanged files again.
    pub fn temporary_copy(&self) -> Result<TemporaryIndex> {
        let copying = || {
            let folder = tempfile::Builder::new().prefix("hcc-commit-").tempdir_in(&self.git.git_dir)?;
            let index = folder.path().join("index");
            if self.git.index.exists() {
                fs::copy(&self.git.index, &index)?;
                // git distrusts the entries of files that are as new as the index itself.
                fs::File::options().write(true).open(&index)?.set_modified(self.git.index.metadata()?.modified()?)?;
            }
            Ok(TemporaryIndex { git: Git { index, ..self.git.clone() }, folder })
        };
        copying().map_err(|error: io::Error| Failure::io(self.git.git_dir.display(), error))
    }

    /// Updates the real index for the files that a commit has changed from `old`. Without that, the next plain `git
    /// commit` would revert them. What others have staged in them stays staged.
    ///
    /// Returns the staged blobs that could not be merged with the commit, and that the index therefore no longer has.
    pub async fn finish(self, old: &Entries, committed: &TemporaryIndex) -> Result<Vec<(PathBuf, String)>> {
        // A hook may have changed the committed index after the commit was made.
        committed.run(&["read-tree", "--reset", "HEAD"], b"").await?;
        let (new, real) = (committed.entries().await?, self.temporary_copy()?);
        let (staged, mut entries, mut replaced) = (real.entries().await?, Vec::new(), Vec::new());
        for path in BTreeSet::from_iter(old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path))) {
            let entry = match (old.get(path), staged.get(path), new.get(path)) {
                (old, Some(staged), new) if Some(staged) != old && Some(staged) != new => {
                    let merged = match old.zip(new) {
                        Some((old, new)) => real.merged(old, staged, new).await?,
                        None => None,
                    };
                    replaced.extend(merged.is_none().then(|| (path.clone(), staged.id.clone())));
                    merged.or(new.cloned())
                }
                (.., new) => new.cloned(),
            };
            entries.push((path.clone(), entry));
        }
        real.set(&entries).await?;
        fs::rename(&real.index, &self.git.index).map_err(|error| Failure::io(self.git.index.display(), error))?;
        Ok(replaced)
    }
}

impl TemporaryIndex {
    pub async fn entries(&self) -> Result<Entries> {
        let entry = |line: &[u8]| {
            let tab = line.iter().position(|byte| *byte == b'\t')?;
            let mut words = str::from_utf8(&line[..tab]).ok()?.split(' ');
            let entry = Entry { mode: u32::from_str_radix(words.next()?, 8).ok()?, id: words.next()?.into() };
            Some((OsStr::from_bytes(&line[tab + 1..]).into(), entry))
        };
        Ok(self.run(&["ls-files", "--stage", "-z"], b"").await?.split(|byte| *byte == 0).filter_map(entry).collect())
    }

    /// Sets entries, and removes those that are `None`.
    pub async fn set(&self, entries: &[(PathBuf, Option<Entry>)]) -> Result<()> {
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        for (path, entry) in entries {
            let path = path.as_os_str().as_bytes();
            match entry {
                Some(Entry { mode, id }) => added.extend([format!("{mode:o} {id}\t").as_bytes(), path, b"\0"].concat()),
                None => removed.extend([path, b"\0"].concat()),
            }
        }
        self.run(&["update-index", "-z", "--force-remove", "--stdin"], &removed).await?;
        self.run(&["update-index", "-z", "--index-info"], &added).await.map(drop)
    }

    /// Merges a staged file with its newly committed version. Returns `None` if they conflict.
    async fn merged(&self, old: &Entry, staged: &Entry, new: &Entry) -> Result<Option<Entry>> {
        let mut arguments = vec!["merge-file".into(), "--stdout".into()];
        for (name, entry) in [("staged", staged), ("old", old), ("new", new)] {
            let (path, content) =
                (self.folder.path().join(name), self.run(&["cat-file", "blob", &entry.id], b"").await?);
            fs::write(&path, content).map_err(|error| Failure::io(path.display(), error))?;
            arguments.push(path);
        }
        let Ok(merged) = self.run(&arguments, b"").await else { return Ok(None) };
        let id = trimmed_text(self.run(&["hash-object", "-w", "--stdin", "--no-filters"], &merged).await?);
        Ok(Some(Entry { mode: if staged.mode == old.mode { new.mode } else { staged.mode }, id }))
    }
}

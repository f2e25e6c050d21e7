//! Asks git about one working tree. Paths are relative to that tree, which may be a folder inside its repository.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use hcc_proto::Result;
use serde::{Deserialize, Serialize};

use crate::{
    domain::{
        changes::{MAX_CONTENT_BYTES, REGULAR, SYMLINK, Snapshot, Version},
        secret::Digest,
    },
    host::{
        git,
        git::{Git, fields},
        worktree::Stamp,
    },
};

/// The most paths that are passed to one run of git.
pub const PATHS_AT_ONCE: usize = 200;
/// Larger blobs are fetched one at a time, so that a batch stays small in memory.
const BATCHED_BYTES: u64 = 32 << 10;
const STATUS_TIMEOUT: Duration = Duration::from_secs(120);

/// Where a working tree stands in its repository's history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// This is `None` before the first commit.
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// The newest stash entry.
    pub stash: Option<String>,
}

/// A working tree's repository.
#[derive(Clone)]
pub struct Repository {
    dir: PathBuf,
    /// The path from the repository's top to `dir`.
    pub prefix: PathBuf,
    git_dir: PathBuf,
    /// The directory that all of the repository's worktrees share.
    pub common_dir: PathBuf,
    /// The file that the setting `core.excludesFile` names.
    pub excludes_file: Option<PathBuf>,
}

/// A file in a commit.
pub struct Blob {
    id: String,
    mode: u32,
    size: u64,
    /// Whether git converts it when it checks it out, as for CRLF or LFS.
    is_converted: bool,
    bytes: Option<Vec<u8>>,
}

impl Repository {
    pub async fn open(dir: &Path) -> Result<Self> {
        let line = "rev-parse --path-format=absolute --git-dir --git-common-dir --show-prefix";
        let output = Git::new(dir, line).output().await?;
        let mut lines = output.split(|byte| *byte == b'\n').map(git::path);
        let [git_dir, common_dir, prefix] = [(); 3].map(|()| lines.next().unwrap_or_default());
        let excludes_file = Git::new(dir, "config --path --get core.excludesFile").answer().await?;
        let top = dir.ancestors().nth(prefix.components().count()).unwrap_or(dir);
        Ok(Self {
            excludes_file: excludes_file.map(|file| top.join(file)),
            dir: dir.into(),
            prefix,
            git_dir,
            common_dir,
        })
    }

    fn git(&self, line: &str) -> Git {
        Git::new(&self.dir, line)
    }

    /// Returns the state of the files that change when [`Self::head`] does. It runs no program.
    pub fn head_stamps(&self, branch: Option<&str>) -> Vec<Option<Stamp>> {
        let own = ["HEAD", "reftable/tables.list"].map(|name| self.git_dir.join(name));
        let branch = format!("refs/heads/{}", branch.unwrap_or("-"));
        let shared = [&branch, "refs/stash", "packed-refs", "reftable/tables.list"].map(|it| self.common_dir.join(it));
        own.iter().chain(&shared).map(|path| Stamp::of(path)).collect()
    }

    /// Returns the state of the ignore files that are not in the tree.
    pub fn exclude_stamps(&self) -> Vec<Option<Stamp>> {
        [self.common_dir.join("info/exclude")].iter().chain(&self.excludes_file).map(|file| Stamp::of(file)).collect()
    }

    /// Returns the counterparts of this tree in the repository's linked worktrees, which need not exist any more. It
    /// runs no program.
    pub fn linked_trees(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.common_dir.join("worktrees")).into_iter().flatten().flatten();
        let tree = |entry: fs::DirEntry| {
            let dot_git = git::path(fs::read(entry.path().join("gitdir")).ok()?.strip_suffix(b"\n")?);
            fs::canonicalize(entry.path().join(dot_git).parent()?.join(&self.prefix)).ok()
        };
        entries.filter_map(tree).collect()
    }

    /// Whether a merge, rebase, cherry-pick or revert is under way.
    pub fn is_merging(&self) -> bool {
        hcc_platform::git::is_merging(&self.git_dir)
    }

    /// Whether a git command is changing the index now. A lock that a crash has left behind does not count.
    pub fn is_writing(&self) -> bool {
        self.was_written_within("index.lock", Duration::from_secs(30))
    }

    /// Whether the index has just been written, so that a checkout may be about to move the head.
    pub fn has_new_index(&self) -> bool {
        self.was_written_within("index", Duration::from_millis(500))
    }

    fn was_written_within(&self, name: &str, time: Duration) -> bool {
        let modified = fs::metadata(self.git_dir.join(name)).and_then(|file| file.modified());
        modified.is_ok_and(|modified| modified.elapsed().is_ok_and(|age| age < time))
    }

    pub async fn head(&self) -> Result<Head> {
        let ids = self.git("cat-file --batch-check=%(objectname)").fed(b"HEAD\nrefs/stash\n".into()).output();
        let (ids, branch) = tokio::try_join!(ids, git::branch(&self.dir))?;
        let ids = String::from_utf8_lossy(&ids);
        let mut ids = ids.lines().map(|line| (!line.ends_with(" missing")).then(|| line.to_owned()));
        Ok(Head { commit: ids.next().flatten(), stash: ids.next().flatten(), branch })
    }

    /// Lists the staged, unstaged and untracked files, in the whole tree or only `among` some.
    pub async fn status(&self, among: Option<&BTreeSet<PathBuf>>) -> Result<BTreeSet<PathBuf>> {
        let line = "--literal-pathspecs status --porcelain -z --no-renames -uall --ignore-submodules=all --";
        let status = match among {
            Some(paths) if paths.is_empty() => return Ok(BTreeSet::new()),
            Some(paths) if paths.len() <= PATHS_AT_ONCE => self.git(line).with(paths),
            _ => self.git(line).with(["."]),
        };
        let output = status.within(STATUS_TIMEOUT).output().await?;
        // An entry that ends in a slash is a repository inside this one.
        let files = fields(&output).filter(|entry| !entry.ends_with(b"/")).filter_map(|entry| entry.get(3..));
        Ok(files.filter_map(|file| Some(git::path(file).strip_prefix(&self.prefix).ok()?.into())).collect())
    }

    /// Lists the files that are tracked although an ignore rule matches them.
    pub async fn tracked_but_ignored(&self) -> Result<Vec<PathBuf>> {
        self.git("ls-files -z --cached --ignored --exclude-standard").within(STATUS_TIMEOUT).paths().await
    }

    /// Lists the files that `git status` overlooks, because they are marked assume-unchanged or skip-worktree.
    pub async fn overlooked(&self) -> Result<Vec<PathBuf>> {
        let listing = self.git("ls-files -z -v").output().await?;
        let marked = fields(&listing).filter(|entry| !matches!(entry.first(), Some(b'H' | b'M')));
        Ok(marked.filter_map(|entry| entry.get(2..).map(git::path)).collect())
    }

    /// Lists those of `paths` that have staged changes. The flag is true if the index has the file as it is on disk.
    pub async fn staged_among(&self, paths: &[&Path]) -> Result<Vec<(PathBuf, bool)>> {
        let (line, mut staged) = ("--literal-pathspecs status --porcelain -z --no-renames -uno --", Vec::new());
        for paths in paths.chunks(PATHS_AT_ONCE) {
            for entry in fields(&self.git(line).with(paths).output().await?) {
                if let [b'A' | b'D' | b'M' | b'T', on_disk, _, path @ ..] = entry {
                    staged
                        .extend(git::path(path).strip_prefix(&self.prefix).map(|path| (path.into(), *on_disk == b' ')));
                }
            }
        }
        Ok(staged)
    }

    /// Makes the index have these files as they are on disk.
    pub async fn stage(&self, paths: &[PathBuf]) -> Result<()> {
        let input = paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), &[0]].concat()).collect();
        self.git("update-index --add --remove -z --stdin").fed(input).output().await.map(drop)
    }

    /// Lists the files that differ between two commits.
    pub async fn changed_between(&self, old: &str, new: &str) -> Result<Vec<PathBuf>> {
        let line = "diff-tree -r -z --name-only --no-renames --relative --ignore-submodules=all --end-of-options";
        self.git(line).with([old, new, "--"]).paths().await
    }

    /// Lists the files that these commits changed.
    pub async fn changed_by(&self, commits: &[String]) -> Result<Vec<PathBuf>> {
        let line = "diff-tree --stdin --root --no-commit-id -r -z --name-only --no-renames --relative";
        self.git(line).fed((commits.join("\n") + "\n").into()).paths().await
    }

    /// Returns the commits that were made in this tree since HEAD was at `old`, as far as the reflog tells.
    pub async fn commits_made_since(&self, old: Option<&str>) -> Result<Vec<String>> {
        let log = self.git("log --walk-reflogs -n50 --no-show-signature --format=%H:%gs HEAD --").output().await?;
        let log = String::from_utf8_lossy(&log);
        let entries = log.lines().filter_map(|line| line.split_once(':')).take_while(|(id, _)| Some(*id) != old);
        let is_new = |action: &str| ["commit", "cherry-pick", "revert"].iter().any(|verb| action.starts_with(verb));
        Ok(entries.filter(|(_, action)| is_new(action)).map(|(id, _)| id.into()).collect())
    }

    /// Looks up at most [`PATHS_AT_ONCE`] files in a commit. Those that it lacks are left out.
    pub async fn blobs(&self, commit: &str, paths: &[&Path]) -> Result<HashMap<PathBuf, Blob>> {
        if paths.is_empty() {
            return Ok(HashMap::new());
        }
        let listing =
            self.git("--literal-pathspecs ls-tree -z --long").with([commit, "--"]).with(paths).output().await?;
        let mut blobs: Vec<_> = fields(&listing).filter_map(parse_tree_entry).collect();
        if blobs.is_empty() {
            return Ok(HashMap::new());
        }
        let small = blobs.iter().filter(|(_, blob)| blob.size <= BATCHED_BYTES);
        let ids = small.flat_map(|(_, blob)| blob.id.bytes().chain([b'\n'])).collect();
        let contents = self.git("cat-file --batch=%(objectsize)").fed(ids).output();
        let (contents, converted) = tokio::try_join!(contents, self.converted_among(paths))?;
        let mut rest = &contents[..];
        for (path, blob) in &mut blobs {
            blob.is_converted = blob.mode != SYMLINK && converted.contains(path);
            if blob.size <= BATCHED_BYTES {
                let (header, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n').map_or(0, |at| at + 1));
                // A partial clone may lack the blob, and git then prints only a header.
                let is_there = header.trim_ascii() == blob.size.to_string().as_bytes();
                blob.bytes = after.get(..blob.size as usize).filter(|_| is_there).map(Vec::from);
                rest = after.get(blob.bytes.as_ref().map_or(0, |bytes| bytes.len() + 1)..).unwrap_or_default();
            }
        }
        Ok(blobs.into_iter().collect())
    }

    /// Returns those of `paths` whose content a checkout may convert.
    async fn converted_among(&self, paths: &[&Path]) -> Result<BTreeSet<PathBuf>> {
        let input = paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), &[0]].concat()).collect();
        let attributes = self.git("check-attr --stdin -z filter eol ident working-tree-encoding").fed(input).output();
        let settings = self.git("config --get-regexp ^core\\.(autocrlf|eol)$").answer();
        let (attributes, settings) = tokio::try_join!(attributes, settings)?;
        let is_harmless = |line: &str| [" false", " input", " lf", " native"].iter().any(|value| line.ends_with(value));
        let converts_all = !settings.unwrap_or_default().lines().all(is_harmless);
        let attributes: Vec<_> = fields(&attributes).collect();
        let converts = |entry: &&[&[u8]]| converts_all || !matches!(entry[2], b"unspecified" | b"unset" | b"lf");
        Ok(attributes.chunks_exact(3).filter(converts).map(|entry| git::path(entry[0])).collect())
    }

    /// Returns a blob as a checkout would write it to `path`. If it is too large, or a filter that it needs cannot run
    /// here, the content is left out.
    pub async fn checked_out(&self, path: &Path, blob: Blob) -> Result<Snapshot> {
        let bytes = match blob.bytes {
            _ if blob.size > MAX_CONTENT_BYTES => None,
            _ if blob.is_converted => {
                let mut option = std::ffi::OsString::from("--path=");
                option.push(self.prefix.join(path));
                let (code, bytes) =
                    self.git("cat-file --filters").with([option, blob.id.clone().into()]).run(&[0, 128]).await?;
                (code == 0).then_some(bytes)
            }
            None => Some(self.git("cat-file blob").with([&blob.id]).output().await?),
            bytes => bytes,
        };
        let version = Version { digest: Digest::of(blob.id.as_bytes()), mode: blob.mode };
        let bytes = bytes.filter(|bytes| bytes.len() as u64 <= MAX_CONTENT_BYTES);
        Ok(bytes.map_or(Snapshot { version, bytes: None }, |bytes| Snapshot::new(bytes, blob.mode)))
    }
}

/// Parses `MODE blob ID SIZE<tab>PATH`. Returns `None` for a folder or a submodule.
fn parse_tree_entry(entry: &[u8]) -> Option<(PathBuf, Blob)> {
    let tab = entry.iter().position(|byte| *byte == b'\t')?;
    let words: Vec<_> = str::from_utf8(&entry[..tab]).ok()?.split_whitespace().collect();
    let [mode, "blob", id, size] = words[..] else { return None };
    let mode = u32::from_str_radix(mode, 8).ok().filter(|mode| *mode == SYMLINK || mode & !0o777 == REGULAR)?;
    let blob = Blob { id: id.into(), mode, size: size.parse().unwrap_or(u64::MAX), is_converted: false, bytes: None };
    Some((git::path(&entry[tab + 1..]), blob))
}

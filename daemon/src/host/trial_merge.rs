//! Makes trial merges in a temporary bare repository.
//!
//! That repository borrows the objects of the real ones, and takes all that git writes. It has none of their settings,
//! so no merge driver or hook runs.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use hcc_proto::{Code, Failure, Result};
use tempfile::TempDir;

use crate::{
    domain::{
        changes::SYMLINK,
        merges::{
            Conflict, Kind, Side,
            markers::{self, LABEL},
            overlap::{Committed, Touch},
        },
    },
    host::{
        git::{self, Git, fields},
        worktree::{self, Stamp},
    },
};

const TIMEOUT: Duration = Duration::from_secs(30);
/// The most content that is read for the line numbers of one merge. Further files conflict as a whole.
const MOST_READ_BYTES: usize = 32 << 20;
const SUBMODULE_MODE: &str = "160000";
/// Git LFS would copy each file into the real repository. Such files do not merge by line in any case.
const WITHOUT_LFS: &str = "-c filter.lfs.clean= -c filter.lfs.process= -c filter.lfs.required=false";

/// The temporary repository. Dropping it deletes it.
pub struct Scratch(TempDir);

/// A file that git left unmerged, with its blobs in the merge base and in the two sides.
struct Unmerged {
    /// Git's name for it in the merged tree.
    name: Vec<u8>,
    blobs: [Option<String>; 3],
}

impl Scratch {
    /// Makes the repository in `parent`. `git_dirs` lend their objects, and `any_commit` shows which hash they use.
    pub async fn new(parent: &Path, git_dirs: &[PathBuf], any_commit: &str) -> Result<Self> {
        let read_in_each =
            |name| Vec::from_iter(git_dirs.iter().filter_map(|dir| fs::read(dir.join(name)).ok())).concat();
        let create = || {
            let folder = tempfile::tempdir_in(parent)?;
            let at = |name: &str| folder.path().join(name);
            ["objects/info", "refs", "info"].iter().try_for_each(|name| fs::create_dir_all(at(name)))?;
            let hash = if any_commit.len() == 64 { "sha256" } else { "sha1" };
            let settings = "[core]\nrepositoryformatversion = 1\nbare = true\nfsync = none\ncompression = 0\n";
            fs::write(at("config"), format!("{settings}[extensions]\nobjectformat = {hash}\n"))?;
            fs::write(at("HEAD"), "ref: refs/heads/none\n")?;
            let lenders = git_dirs.iter().map(|dir| c_quoted(&dir.join("objects")) + "\n");
            fs::write(at("objects/info/alternates"), String::from_iter(lenders))?;
            fs::write(at("info/attributes"), read_in_each("info/attributes"))?;
            Ok(Self(folder))
        };
        let failed = |error| Failure::io(parent.display(), error);
        let scratch = create().map_err(failed)?;
        let shallow = String::from_utf8_lossy(&read_in_each("shallow")).into_owned();
        if !shallow.is_empty() {
            // The history of a shallow clone goes on if another clone has the parents.
            let parents = shallow.lines().flat_map(|commit| format!("{commit}^1^{{tree}}\n").into_bytes()).collect();
            let found = scratch.git("cat-file --batch-check").fed(parents).output().await?;
            let found = String::from_utf8_lossy(&found);
            let ends = shallow.lines().zip(found.lines()).filter(|(_, parent)| parent.ends_with("missing"));
            let ends = String::from_iter(ends.map(|(commit, _)| format!("{commit}\n")));
            fs::write(scratch.0.path().join("shallow"), ends).map_err(failed)?;
        }
        Ok(scratch)
    }

    fn git(&self, line: &str) -> Git {
        self.git_in(self.0.path(), line)
    }

    fn git_in(&self, dir: &Path, line: &str) -> Git {
        let git = Git::new(dir, line).within(TIMEOUT).setting("GIT_DIR", self.0.path());
        git.setting("GIT_CONFIG_GLOBAL", "/dev/null").setting("GIT_CONFIG_NOSYSTEM", "1")
    }

    /// Returns the best common ancestors of two commits. There is usually one.
    pub async fn merge_bases(&self, commits: [&str; 2]) -> Result<Vec<String>> {
        let bases = self.git("merge-base --all").with(commits).answer().await?;
        Ok(bases.unwrap_or_default().lines().map(String::from).collect())
    }

    pub async fn changed_between(&self, old: &str, new: &str) -> Result<Committed> {
        let listing = self.git("diff-tree -r -z --name-status --no-renames").with([old, new]).output().await?;
        let entry =
            |entry: &[&[u8]]| (git::path(entry[1]), Touch { adds: entry[0] == b"A", deletes: entry[0] == b"D" });
        Ok(Vec::from_iter(fields(&listing)).chunks_exact(2).map(entry).collect())
    }

    /// Stores some uncommitted `files` of a side as `git add` would. Returns the part of a `git fast-import` stream
    /// that commits them under the side's `number`. It fails with `Busy` if a file is no longer as the side has it.
    pub async fn stage(&self, number: usize, side: &Side, files: Vec<&Path>) -> Result<Vec<u8>> {
        let (commit, top) = (&side.commit, side.top.as_deref().unwrap_or(self.0.path()));
        let mut stream =
            format!("commit refs/heads/{LABEL}{number}\ncommitter hcc <> 0 +0000\ndata 0\nfrom {commit}\n");
        let (mut inline, mut regular, mut stamps) = (Vec::new(), Vec::new(), Vec::new());
        let is_changing = || Code::Busy.because("a file was being changed");
        for path in files {
            let (name, on_disk) = (c_quoted(path), top.join(path));
            let Some(version) = side.uncommitted.get(path).and_then(|file| file.version) else {
                stream += &format!("D {name}\n");
                continue;
            };
            let stamp = Stamp::of(&on_disk);
            let found = worktree::read(top, path).map_err(|error| Failure::io(on_disk.display(), error))?;
            let content = match found.filter(|found| found.version == version).ok_or_else(is_changing)?.bytes {
                Some(target) if version.mode == SYMLINK => target,
                Some(_) => {
                    regular.push((name, version.git_mode()));
                    stamps.push((on_disk, stamp));
                    continue;
                }
                // A short binary file stands in for one that is too large to copy at each edit.
                None => [&[0], &version.digest.0[..]].concat(),
            };
            inline.extend(format!("M {:o} inline {name}\ndata {}\n", version.git_mode(), content.len()).bytes());
            inline.extend(content);
        }
        if !regular.is_empty() {
            let names = regular.iter().flat_map(|(name, _)| name.bytes().chain([b'\n'])).collect();
            let hashing = Git::new(
                top,
                &format!("{WITHOUT_LFS} -c core.safecrlf=false -c core.fsync=none hash-object -w --stdin-paths"),
            );
            let ids = hashing
                .setting("GIT_OBJECT_DIRECTORY", self.0.path().join("objects"))
                .within(TIMEOUT)
                .fed(names)
                .output()
                .await;
            if stamps.iter().any(|(path, stamp)| Stamp::of(path) != *stamp) {
                return Err(is_changing());
            }
            for ((name, mode), id) in regular.iter().zip(String::from_utf8_lossy(&ids?).lines()) {
                stream += &format!("M {mode:o} {id} {name}\n");
            }
        }
        Ok([stream.into_bytes(), inline].concat())
    }

    /// Makes the commits that [`Self::stage`] has prepared.
    pub async fn commit(&self, stream: Vec<u8>) -> Result<()> {
        self.git("-c fastimport.unpackLimit=0 fast-import --quiet").fed(stream).output().await.map(drop)
    }

    /// Merges the sides that were committed under these numbers, and returns the conflicts.
    pub async fn merge(&self, numbers: [usize; 2], sides: [&Side; 2]) -> Result<Vec<Conflict>> {
        let labels = numbers.map(|number| format!("{LABEL}{number}"));
        // The working tree is only read, for its attributes.
        let top = sides.iter().find_map(|side| side.top.as_deref()).unwrap_or(self.0.path());
        let merging = self.git_in(top, "merge-tree --write-tree -z").setting("GIT_WORK_TREE", top).with(&labels);
        let (code, output) = merging.run(&[0, 1, 129]).await?;
        let mut entries = fields(&output);
        let tree = entries
            .next()
            .filter(|_| code != 129)
            .ok_or_else(|| Failure::io("git merge-tree", "it needs git 2.38 or later"))?;
        let unmerged = unmerged(entries.by_ref().take_while(|entry| !entry.is_empty()));
        if unmerged.is_empty() {
            return Ok(split_folders(&Vec::from_iter(entries)));
        }
        let contents = self.contents(tree, &unmerged).await?;
        let mut conflicts = BTreeMap::new();
        for (number, Unmerged { name, blobs }) in unmerged.iter().enumerate() {
            // Git moves a file aside, to a name that ends in its side's label, if a folder or another type takes its
            // place.
            let aside = labels.iter().find_map(|label| name.strip_suffix(label.as_bytes())?.strip_suffix(b"~"));
            let kind =
                if aside.is_some() { Kind::FileAndFolder } else { Kind::of(blobs.each_ref().map(Option::is_some)) };
            let read = |[merged, first, second]: &[Vec<u8>; 3]| {
                markers::read(merged, [first, second], sides.map(|side| &*side.branch))
            };
            let ((lines, excerpt), path) =
                (contents.get(&number).map(read).unwrap_or_default(), git::path(aside.unwrap_or(name)));
            let deleted_by = blobs[1..].iter().position(Option::is_none).filter(|_| kind == Kind::ChangedAndDeleted);
            conflicts.insert(path.clone(), Conflict { path, kind, lines, excerpt, deleted_by });
        }
        Ok(conflicts.into_values().collect())
    }

    /// Returns the merged content and the two sides' contents of the files that both have, by their place in `files`.
    async fn contents(&self, tree: &[u8], files: &[Unmerged]) -> Result<HashMap<usize, [Vec<u8>; 3]>> {
        let (mut numbers, mut names) = (Vec::new(), Vec::new());
        for (number, file) in files.iter().enumerate() {
            if let [_, Some(first), Some(second)] = &file.blobs {
                numbers.push(number);
                names.push([tree, b":", &file.name, b"\0", first.as_bytes(), b"\0", second.as_bytes(), b"\0"].concat());
            }
        }
        if numbers.is_empty() {
            return Ok(HashMap::new());
        }
        let sizes = self.git("cat-file -z --batch-check=%(objectsize)").fed(names.concat()).output().await?;
        let sizes =
            Vec::from_iter(String::from_utf8_lossy(&sizes).lines().map_while(|size| size.parse::<usize>().ok()));
        let mut room = MOST_READ_BYTES;
        let mut fits = |sizes: &[usize]| room.checked_sub(sizes.iter().sum()).map(|left| room = left).is_some();
        let chosen = Vec::from_iter(sizes.chunks_exact(3).enumerate().filter(|(_, sizes)| fits(sizes)));
        let names = chosen.iter().flat_map(|(place, _)| &names[*place]).copied().collect();
        let output = self.git("cat-file -z --batch=").fed(names).output().await?;
        let mut rest = &output[..];
        // Each content follows an empty header line, and a newline follows it.
        let mut take = |size: usize| rest.split_off(..size + 2).map_or(Vec::new(), |entry| entry[1..=size].to_vec());
        Ok(chosen.iter().map(|(place, sizes)| (numbers[*place], [0, 1, 2].map(|at| take(sizes[at])))).collect())
    }
}

/// Parses entries of the form `MODE ID STAGE<tab>PATH`. Submodules are left out, since only their own history could
/// tell whether they merge.
fn unmerged<'a>(entries: impl Iterator<Item = &'a [u8]>) -> Vec<Unmerged> {
    let mut files = BTreeMap::<_, [Option<String>; 3]>::new();
    for entry in entries {
        let mut parts = entry.splitn(2, |byte| *byte == b'\t');
        let (facts, name) = (String::from_utf8_lossy(parts.next().unwrap_or_default()), parts.next());
        if let ([mode, id, stage], Some(name)) = (&Vec::from_iter(facts.split(' '))[..], name)
            && let Some(stage) = ["1", "2", "3"].iter().position(|known| known == stage)
            && *mode != SUBMODULE_MODE
        {
            files.entry(name.to_vec()).or_default()[stage] = Some(id.to_string());
        }
    }
    files.into_iter().map(|(name, blobs)| Unmerged { name, blobs }).collect()
}

/// Finds the folders that one side has spread over several, and to which the other has added a file. Git stops at that
/// with no unmerged file. Each of its `messages` is a count, that many paths, a type and a text.
fn split_folders(messages: &[&[u8]]) -> Vec<Conflict> {
    let splits = messages.windows(2).filter(|pair| pair[1].starts_with(b"CONFLICT(directory rename unclear split"));
    let conflict =
        |path| Conflict { path, kind: Kind::Moved, lines: Vec::new(), excerpt: String::new(), deleted_by: None };
    splits.map(|pair| conflict(git::path(pair[0]))).collect()
}

/// Quotes a path in the way that git reads from a line of input.
fn c_quoted(path: &Path) -> String {
    let escaped = path.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}"));
    format!("\"{}\"", String::from_iter(escaped))
}

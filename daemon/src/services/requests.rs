//! Works out a call's project, process and identity hints before the call goes to the engine.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use hcc_platform::{
    locate,
    locate::{Ancestry, Candidate},
};
use hcc_proto::{Code, Failure, Result, limits, pb};
use uuid::Uuid;

use crate::{
    domain::{
        edits::Edit,
        ids::ProjectId,
        input,
        locks::resource::{Resource, looks_like_a_name},
        peers::{Session, identity::IdentityHints},
    },
    engine::commands::{Caller, DecisionMode},
    host::tree::{Finder, ProjectLocation, Reach, Roots},
    record::tree::Location,
    services::{
        Daemon,
        caller_context::{CallerContextCache, CallerContextKey},
        lookups::Lookups,
        off_thread, remote_paths,
        remote_paths::{Localized, Mapping, mapped},
        remote_sessions,
    },
};

/// How a request reached the daemon.
pub struct Origin {
    /// The calling process, if it came over the Unix socket and the daemon can see it.
    pub pid: Option<u32>,
    pub is_remote: bool,
    pub cache: CallerContextCache,
}

/// Who is calling, in which project, and what its paths mean here.
pub struct RequestContext {
    pub caller: Caller,
    pub ancestry: Arc<Ancestry>,
    cwd: PathBuf,
    /// Whether the call named no root, so that any root comes from `HCC_ROOT`.
    root_is_inherited: bool,
    pub never_register: bool,
    pub is_remote: bool,
    mapping: Option<Mapping>,
    roots: Arc<Roots>,
    lookups: Lookups,
}

impl RequestContext {
    /// Fails if the caller's directory is not a project and is too wide to become one: the user's home directory or
    /// `/`.
    pub fn check_not_too_wide(&self) -> Result<()> {
        let root = &self.caller.place.root;
        let is_home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).is_some_and(|home| home == *root);
        if !self.caller.place.is_registered() && (is_home || root == Path::new("/")) {
            let why = "is too wide to become a project by itself; go to a repository, or run `hccctl init` in \
                the directory you mean";
            return Err(Code::BadState.because(format!("{} {why}", root.display())));
        }
        Ok(())
    }

    pub fn project(&self) -> ProjectId {
        self.caller.place.project
    }

    pub fn not_a_project(&self) -> Failure {
        if self.is_remote {
            return Code::NotFound.because(
                "the remote daemon has no project for this directory; name one with \
                --project, from `hccctl project list`",
            );
        }
        Code::NotFound.because(format!("{} is not a project; run `hccctl up` there", self.caller.place.root.display()))
    }

    /// Returns the project id or name that the caller gave, or else the id of the project that it is in.
    pub fn project_or(&self, named: Option<String>) -> Result<String> {
        let here = self.caller.place.is_registered().then(|| self.project().to_string());
        named.or(here).ok_or_else(|| self.not_a_project())
    }

    /// Resolves each file, and returns it with its project's root. Files outside every project are left out.
    pub async fn edits(&self, paths: Vec<String>) -> Result<Vec<(PathBuf, Edit)>> {
        paths.iter().try_for_each(|path| limits::PATH.check("path", path.len()))?;
        let (roots, cwd, paths) = (self.roots.clone(), self.cwd.clone(), mapped(self.mapping.as_ref(), paths));
        off_thread(move || {
            let mut finder = Finder::default();
            Ok(paths
                .iter()
                .filter_map(|path| finder.edit(&roots, &cwd, path))
                .map(|(at, edit)| (at.root, edit))
                .collect())
        })
        .await
    }

    /// Resolves a file or folder of the caller's project to its absolute path. A symlink at its end is not followed.
    pub async fn entry(&self, spelled: &str) -> Result<(ProjectLocation, PathBuf)> {
        let spelled = input::filled("path", spelled, limits::PATH)?.to_owned();
        let here = self.mapping.as_ref().and_then(|mapping| mapping.path(&spelled)).unwrap_or(spelled.clone());
        let (roots, own, cwd) = (self.roots.clone(), self.caller.place.clone(), self.cwd.clone());
        off_thread(move || {
            let place_of = |path: &Path| ProjectLocation::of(&roots, path).filter(|place| place.project == own.project);
            let path = if place_of(&cwd).is_some() { &cwd } else { &own.tree }.join(here);
            let path = match path.parent().zip(path.file_name()) {
                Some((folder, name)) => locate::resolve(folder).join(name),
                None => locate::resolve(&path),
            };
            let outside =
                || Code::BadArgs.because(format!("{spelled} is not in the project at {}", own.root.display()));
            Ok((place_of(&path).ok_or_else(outside)?, path))
        })
        .await
    }

    /// Returns the working tree or submodule that the caller is in, as the record of changes knows it.
    pub async fn location(&self) -> Result<Location> {
        let (place, cwd) =
            (ProjectLocation { tree: self.tree().await?, ..self.caller.place.clone() }, self.cwd.clone());
        off_thread(move || Ok(Location::of(&place, &cwd.join("any")))).await
    }

    /// Returns the project's working tree that the caller is in.
    pub async fn tree(&self) -> Result<PathBuf> {
        remote_paths::check_has_root(&self.caller.place.root)?;
        let (roots, place, cwd) = (self.roots.clone(), self.caller.place.clone(), self.cwd.clone());
        off_thread(move || {
            Ok(ProjectLocation::of(&roots, &cwd).filter(|here| here.project == place.project).unwrap_or(place).tree)
        })
        .await
    }

    /// Resolves resources. Relative paths start at the caller's directory, or at the project's root if that directory
    /// is outside the project.
    pub async fn resources(&self, spelled: Vec<String>, reach: Reach) -> Result<Vec<Resource>> {
        limits::check_items("resources", spelled.len())?;
        if !spelled.iter().all(|spelled| looks_like_a_name(spelled)) {
            remote_paths::check_has_root(&self.caller.place.root)?;
        }
        let (roots, place, cwd) = (self.roots_with_own(), self.caller.place.clone(), self.cwd.clone());
        let root_is_inherited = self.root_is_inherited;
        let here = |path: String| self.mapping.as_ref().and_then(|mapping| mapping.path(&path)).unwrap_or(path);
        let spelled: Vec<_> = spelled.into_iter().map(here).collect();
        let look = move |finder: &mut Finder| {
            // If only `HCC_ROOT` chose the project and the caller is in another one, paths still start at the caller's
            // directory.
            let here = if cwd == place.tree { Some(place.clone()) } else { finder.place(&roots, &cwd) };
            let stands_in = here.filter(|here| here.project == place.project || root_is_inherited);
            let from = stands_in.map_or(&place.tree, |_| &cwd);
            spelled.iter().map(|spelled| finder.resource(&roots, &place, from, spelled, reach)).collect()
        };
        self.lookups.run(self.project(), look).await
    }

    /// Resolves one resource, with a relative path starting at `from`.
    pub async fn resource_from(&self, from: PathBuf, spelled: String) -> Result<Resource> {
        let (roots, place) = (self.roots_with_own(), self.caller.place.clone());
        remote_paths::check_has_root(&place.root)?;
        off_thread(move || Finder::default().resource(&roots, &place, &from, &spelled, Reach::Tree)).await
    }

    /// Returns the roots including the caller's, which may have been registered after this context was built.
    fn roots_with_own(&self) -> Arc<Roots> {
        let (mut roots, place) = (self.roots.clone(), &self.caller.place);
        if !roots.contains_key(&place.root) && place.root.is_absolute() {
            Arc::make_mut(&mut roots).insert(place.root.clone(), place.project);
        }
        roots
    }

    /// Resolves one resource that may be locked already, so it may also lie in a nested repository or project.
    pub async fn resource(&self, spelled: String) -> Result<Resource> {
        Ok(self.resources(vec![spelled], Reach::Tree).await?.remove(0))
    }
}

/// Builds the context of a call to the gRPC method `method`. Outside every project, its project is [`ProjectId::NONE`].
pub async fn context(
    daemon: &Daemon,
    origin: Origin,
    mut call: pb::Call,
    method: &'static str,
) -> Result<RequestContext> {
    let Origin { pid, is_remote, cache } = origin;
    let Localized { mapping, without_folder } = remote_paths::localize(daemon, &mut call, is_remote).await?;
    let mut hints = hints(&call)?;
    if let Some(process) = call.agent_process.as_ref().filter(|_| is_remote) {
        remote_sessions::identify(daemon, process, &mut hints);
    }
    let (request_id, repeatable_as) = match call.request_id.as_str() {
        "" => (Uuid::now_v7().into(), None),
        id => (input::id("request id", id)?, Some(method)),
    };
    let root_is_inherited = call.root.is_none();
    // A project whose folder is gone has nothing on disk to look at.
    let root = if without_folder.is_some() { Some("/".into()) } else { call.root.or(call.env_root) };
    let key = CallerContextKey { root, root_is_inherited, cwd: call.cwd, pid, is_remote };
    let (found, roots) = (cache.look_around(key).await?, daemon.engine.roots());
    let place = ProjectLocation::within(&roots, &found.ancestry).filter(|_| !is_remote || mapping.is_some());
    let place = without_folder.or(place).unwrap_or_else(|| {
        let Candidate { root, tree } = found.ancestry.default_root().clone();
        ProjectLocation { project: ProjectId::NONE, root, tree }
    });
    hints.terminal = format!("{}:{}", place.root.display(), call.terminal.as_ref().unwrap_or(&found.terminal));
    hints.lineage = found.lineage.clone();
    let context = RequestContext {
        caller: Caller { request: request_id, repeatable_as, place, hints, decision: DecisionMode::Own },
        ancestry: found.ancestry.clone(),
        cwd: found.cwd.clone(),
        root_is_inherited,
        never_register: call.never_register,
        is_remote,
        mapping,
        roots,
        lookups: daemon.lookups.clone(),
    };
    Ok(context)
}

/// Checks and converts the session that a request names.
pub fn session(session: &pb::Session) -> Result<Session> {
    Ok(Session {
        provider: input::peer_name(&session.provider)?.into(),
        id: input::line("session id", &session.id, limits::TITLE)?.into(),
    })
}

fn hints(call: &pb::Call) -> Result<IdentityHints> {
    let name = |name: &Option<String>| name.as_deref().map(input::local_peer).transpose();
    Ok(IdentityHints {
        named: name(&call.peer)?,
        session: call.session.as_ref().map(session).transpose()?,
        env_session: call.env_session.as_ref().map(session).transpose()?,
        env_peer: name(&call.env_peer).map_err(|failure| failure.code.because(format!("HCC_PEER: {failure}")))?,
        ..IdentityHints::default()
    })
}

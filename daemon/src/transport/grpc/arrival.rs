//! What is found out about a call before it joins the queue: its project, its process and its clues to a peer.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use hcc_platform::locate::{Ancestry, Candidate};
use hcc_proto::{Code, Failure, HasCall, Result, Rpc, limits, pb};
use tonic::Request;
use uuid::Uuid;

use crate::{
    domain::{
        input,
        locks::resource::Resource,
        origin,
        peers::{Session, identity::IdentityHints},
    },
    engine::{Caller, DecisionMode, edits::Target, projects::Register},
    host::{
        git,
        listen::RemoteConnection,
        socket::LocalPid,
        tree::{Finder, ProjectLocation, Reach, Roots},
    },
    transport::grpc::{
        Api,
        elsewhere::{Mapping, mapped},
        lookups::Lookups,
        off_thread,
        surroundings::{Asked, Memory},
    },
};

pub struct RequestContext {
    pub caller: Caller,
    pub ancestry: Arc<Ancestry>,
    cwd: PathBuf,
    root_is_inherited: bool,
    never_register: bool,
    pub is_remote: bool,
    mapping: Option<Mapping>,
    roots: Arc<Roots>,
    lookups: Lookups,
}

impl RequestContext {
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

    pub fn project(&self) -> Uuid {
        self.caller.place.project
    }

    pub fn not_a_project(&self) -> Failure {
        if self.is_remote {
            return Code::NotFound.because("the remote daemon has no project for this directory; name one with --project, from `hccctl project list`");
        }
        Code::NotFound.because(format!("{} is not a project; run `hccctl up` there", self.caller.place.root.display()))
    }

    /// The id or name that the caller gave, else the id of the project that it is in.
    pub fn project_or(&self, named: Option<String>) -> Result<String> {
        let here = self.caller.place.is_registered().then(|| self.project().to_string());
        named.or(here).ok_or_else(|| self.not_a_project())
    }

    /// Each file in its own project. One outside every project is left out.
    pub async fn targets(&self, paths: Vec<String>) -> Result<Vec<Target>> {
        let (roots, cwd, paths) = (self.roots.clone(), self.cwd.clone(), mapped(self.mapping.as_ref(), paths));
        off_thread(move || targets(&roots, &cwd, &paths)).await
    }

    /// The project's working tree that the caller is in.
    pub async fn tree(&self) -> Result<PathBuf> {
        let (roots, place, cwd) = (self.roots.clone(), self.caller.place.clone(), self.cwd.clone());
        off_thread(move || {
            Ok(ProjectLocation::of(&roots, &cwd).filter(|here| here.project == place.project).unwrap_or(place).tree)
        })
        .await
    }

    /// Paths start where the caller stands, or at the project's root if it stands elsewhere.
    pub async fn resources(&self, spelled: Vec<String>, reach: Reach) -> Result<Vec<Resource>> {
        limits::check_items("resources", spelled.len())?;
        let (roots, place, cwd) = (self.roots_with_own(), self.caller.place.clone(), self.cwd.clone());
        let root_is_inherited = self.root_is_inherited;
        let here = |path: String| self.mapping.as_ref().and_then(|mapping| mapping.path(&path)).unwrap_or(path);
        let spelled: Vec<_> = spelled.into_iter().map(here).collect();
        let look = move |finder: &mut Finder| {
            // In another project, with a root that only a variable chose, a path means the file that is here.
            let here = if cwd == place.tree { Some(place.clone()) } else { finder.place(&roots, &cwd) };
            let stands_in = here.filter(|here| here.project == place.project || root_is_inherited);
            let from = stands_in.map_or(&place.tree, |_| &cwd);
            spelled.iter().map(|spelled| finder.resource(&roots, &place, from, spelled, reach)).collect()
        };
        self.lookups.run(self.project(), look).await
    }

    pub async fn resource_from(&self, from: PathBuf, spelled: String) -> Result<Resource> {
        let (roots, place) = (self.roots_with_own(), self.caller.place.clone());
        off_thread(move || Finder::default().resource(&roots, &place, &from, &spelled, Reach::Tree)).await
    }

    /// The caller's project may be newer than its call.
    fn roots_with_own(&self) -> Arc<Roots> {
        let (mut roots, place) = (self.roots.clone(), &self.caller.place);
        if !roots.contains_key(&place.root) {
            Arc::make_mut(&mut roots).insert(place.root.clone(), place.project);
        }
        roots
    }

    /// One that may be locked already.
    pub async fn resource(&self, spelled: String) -> Result<Resource> {
        Ok(self.resources(vec![spelled], Reach::Tree).await?.remove(0))
    }
}

impl Api {
    /// In a directory that belongs to no project, the caller's project is nil and empty.
    pub async fn arrive<R: Rpc + HasCall>(&self, request: Request<R>) -> Result<(RequestContext, R)> {
        let (pid, is_remote) = (caller_pid(&request), is_remote(&request));
        let memory = request.extensions().get::<Memory>().cloned().unwrap_or_default();
        let mut request = request.into_inner();
        let mut call = request.call_mut().take().unwrap_or_default();
        let mapping = self.localize(&mut call, is_remote).await?;
        let mut hints = hints(&call)?;
        let (request_id, repeatable_as) = match call.request_id.as_str() {
            "" => (Uuid::now_v7(), None),
            id => (input::id("request id", id)?, Some(R::PATH)),
        };
        let root_is_inherited = call.root.is_none();
        let asked = Asked { root: call.root.or(call.env_root), root_is_inherited, cwd: call.cwd, pid, is_remote };
        let (found, roots) = (memory.look_around(asked).await?, self.engine.roots());
        let place = ProjectLocation::within(&roots, &found.ancestry).filter(|_| !is_remote || mapping.is_some());
        let place = place.unwrap_or_else(|| {
            let Candidate { root, tree } = found.ancestry.default_root().clone();
            ProjectLocation { project: Uuid::nil(), root, tree }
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
            lookups: self.lookups.clone(),
        };
        Ok((context, request))
    }

    /// The first write in a directory registers its project.
    pub async fn arrive_to_write<R: Rpc + HasCall>(&self, request: Request<R>) -> Result<(RequestContext, R)> {
        let (mut context, request) = self.arrive(request).await?;
        self.register_on_first_write(&mut context).await?;
        Ok((context, request))
    }

    pub async fn register_on_first_write(&self, context: &mut RequestContext) -> Result<()> {
        if !context.caller.place.is_registered() {
            if context.never_register {
                return Err(context.not_a_project());
            }
            context.caller.place.project = input::id("project id", &self.register_by_default(context).await?.id)?;
        }
        Ok(())
    }

    /// For a stream, which would else wait on a project that nothing is written to any more.
    pub fn check_still_there(&self, place: &ProjectLocation) -> Result<()> {
        let is_there = self.engine.roots().get(&place.root) == Some(&place.project);
        if is_there { Ok(()) } else { Err(crate::engine::project_ended()) }
    }

    pub async fn register_by_default(&self, context: &RequestContext) -> Result<pb::Project> {
        let ProjectLocation { root, tree, .. } = context.caller.place.clone();
        context.check_not_too_wide()?;
        self.register(&context.ancestry, Candidate { root, tree }, false).await
    }

    pub async fn register(&self, ancestry: &Ancestry, at: Candidate, separate: bool) -> Result<pb::Project> {
        check_root(&at.root)?;
        let mut id_by_origin = None;
        if ancestry.in_git && !separate && !self.engine.roots().contains_key(&at.root) {
            let top = &ancestry.default_root().tree;
            let below = at.tree.strip_prefix(top).unwrap_or(&at.tree).to_string_lossy();
            id_by_origin = git::origin_url(top).await.and_then(|url| origin::project_id(&url, &below));
        }
        let roots = self.engine.roots();
        let missing_roots = off_thread(move || {
            Ok(roots
                .iter()
                .filter(|(path, id)| Some(**id) == id_by_origin && !path.exists())
                .map(|(path, _)| path.clone())
                .collect())
        });
        self.engine.submit(Register { root: at.root, id_by_origin, missing_roots: missing_roots.await? }).await
    }
}

pub fn targets(roots: &Roots, cwd: &Path, paths: &[String]) -> Result<Vec<Target>> {
    paths.iter().try_for_each(|path| limits::PATH.check("path", path.len()))?;
    let mut finder = Finder::default();
    Ok(paths
        .iter()
        .filter_map(|path| finder.edit(roots, cwd, path))
        .map(|(place, edit)| Target { place, edit })
        .collect())
}

pub fn check_root(root: &Path) -> Result<()> {
    root.to_str().map(drop).ok_or_else(|| Code::BadArgs.because(format!("{} is not valid UTF-8", root.display())))
}

pub fn caller_pid<R>(request: &Request<R>) -> Option<u32> {
    request.extensions().get::<LocalPid>()?.0
}

pub fn is_remote<R>(request: &Request<R>) -> bool {
    request.extensions().get::<RemoteConnection>().is_some()
}

pub fn session(session: &pb::Session) -> Result<Session> {
    Ok(Session {
        provider: input::peer_name(&session.provider)?.into(),
        id: input::line("session id", &session.id, limits::TITLE)?.into(),
    })
}

fn hints(call: &pb::Call) -> Result<IdentityHints> {
    let name = |name: &Option<String>| name.as_deref().map(|name| input::peer_name(name).map(String::from)).transpose();
    Ok(IdentityHints {
        named: name(&call.peer)?,
        session: call.session.as_ref().map(session).transpose()?,
        env_session: call.env_session.as_ref().map(session).transpose()?,
        env_peer: name(&call.env_peer).map_err(|failure| failure.code.because(format!("HCC_PEER: {failure}")))?,
        ..IdentityHints::default()
    })
}

//! The `Tasks` service.

use hcc_proto::{Result, limits, pb, pb::decision::Command};
use tokio::time::Instant;
use tonic::Request;

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        input,
        tokens::Scope,
    },
    engine::{
        commands::{offers, offers::AskForWork, task_updates::UpdateTask, team},
        state::{describe, view::View},
    },
    services::{Daemon, changes::handover, streams, task_waits, wakes},
    store::{
        read,
        read::tasks::{StoredTask, TaskFilter},
    },
    sync::forwarding,
    transport::{
        grpc::{Reply, Stream, peers, reply, reply_stream, run, unpack, unpack_write},
        middleware::{auth, auth::check_force},
    },
};

pub struct TasksService {
    pub daemon: Daemon,
}

#[tonic::async_trait]
impl pb::tasks_server::Tasks for TasksService {
    type WaitForTaskStream = Stream<pb::TaskWaitEnd>;

    async fn load_tasks(&self, request: Request<pb::LoadTasksRequest>) -> Reply<pb::LoadedTasks> {
        run(&self.daemon, request).await
    }

    async fn create_task(&self, request: Request<pb::CreateTaskRequest>) -> Reply<pb::CreatedTask> {
        let (context, request) = unpack_write(&self.daemon, request).await?;
        reply(
            wakes::run_and_wake(&self.daemon, context.caller, request, |created| {
                (created.task.get_or_insert_default().assignee(), &mut created.wake)
            })
            .await,
        )
    }

    async fn dispatch_task(&self, request: Request<pb::DispatchTaskRequest>) -> Reply<pb::Dispatched> {
        check_force(&request, |request| request.force)?;
        let (context, request) = unpack_write(&self.daemon, request).await?;
        reply(
            wakes::run_and_wake(&self.daemon, context.caller, request, |dispatched| {
                (&dispatched.target, &mut dispatched.wake)
            })
            .await,
        )
    }

    async fn edit_task(&self, request: Request<pb::EditTaskRequest>) -> Reply<pb::Task> {
        run(&self.daemon, request).await
    }

    async fn claim_tasks(&self, request: Request<pb::ClaimTasksRequest>) -> Reply<pb::TaskList> {
        check_force(&request, |request| request.force)?;
        let (context, claim) = unpack_write(&self.daemon, request).await?;
        reply(forwarding::decide_claims(&self.daemon.pair, context.caller, claim, Command::ClaimTasks).await)
    }

    async fn next_tasks(&self, request: Request<pb::NextTasksRequest>) -> Reply<pb::NextTasksReply> {
        let (context, next) = unpack_write(&self.daemon, request).await?;
        let (project, hints) = (context.project(), context.caller.hints.clone());
        let deciding = forwarding::decide_claims(&self.daemon.pair, context.caller, next, Command::NextTasks);
        let mut next = deciding.await?;
        if next.current.is_none() && next.tasks.is_empty() {
            next.will_be_woken =
                self.daemon.engine.view(project, move |view| offers::will_be_woken(view, &view.who(&hints))).await?;
        }
        reply(Ok(next))
    }

    async fn wait_for_task(&self, request: Request<pb::WaitForTaskRequest>) -> Reply<Self::WaitForTaskStream> {
        let (sender, stream) = streams::open_stream(&self.daemon)?;
        let (context, request) = unpack_write(&self.daemon, request).await?;
        let (daemon, place, deadline) =
            (self.daemon.clone(), context.caller.place.clone(), Instant::now() + streams::timeout(request.timeout_ms));
        let peer = PeerId::from(daemon.engine.command(context.caller, AskForWork { takes_any: true }).await?.peer);
        tokio::spawn(async move {
            sender.finish_with(task_waits::wait(&daemon, &place, peer, request.force, deadline)).await
        });
        reply_stream(stream)
    }

    async fn take_over_task(&self, request: Request<pb::TakeOverTaskRequest>) -> Reply<pb::Task> {
        check_force(&request, |request| request.force || request.policy.as_deref() == Some("any"))?;
        let (context, takeover) = unpack_write(&self.daemon, request).await?;
        let (pair, caller) = (&self.daemon.pair, context.caller.clone());
        let task = forwarding::decide_claims(pair, caller, takeover, Command::TakeOverTask).await?;
        if let Some(owner) = &task.owner {
            let uuid = input::id("task's id", &task.uuid)?;
            handover::pass_on(&self.daemon, &context, None, Some(uuid), PeerId::from_address(owner)).await;
        }
        reply(Ok(task))
    }

    async fn update_task(&self, request: Request<pb::UpdateTaskRequest>) -> Reply<pb::Task> {
        let is_admin = auth::scope(&request) == Scope::Admin;
        let (context, request) = unpack_write(&self.daemon, request).await?;
        reply(forwarding::decide_update(&self.daemon.pair, context.caller, UpdateTask { request, is_admin }).await)
    }

    async fn approve_task(&self, request: Request<pb::ApproveTaskRequest>) -> Reply<pb::Task> {
        let (context, approve) = unpack_write(&self.daemon, request).await?;
        reply(forwarding::in_step_with_home(&self.daemon.pair, context.caller, approve).await)
    }

    async fn reject_task(&self, request: Request<pb::RejectTaskRequest>) -> Reply<pb::Task> {
        let (context, reject) = unpack_write(&self.daemon, request).await?;
        reply(forwarding::in_step_with_home(&self.daemon.pair, context.caller, reject).await)
    }

    async fn reopen_task(&self, request: Request<pb::ReopenTaskRequest>) -> Reply<pb::Task> {
        let (context, reopen) = unpack_write(&self.daemon, request).await?;
        let project = context.project();
        if forwarding::must_forward(&self.daemon.pair, &context.caller).await? {
            self.daemon.pair.catch_up_with_home().await?;
        }
        reply(
            forwarding::flush_to_home(
                &self.daemon.pair,
                project,
                self.daemon.engine.command(context.caller, reopen).await,
            )
            .await,
        )
    }

    async fn start_team(&self, request: Request<pb::StartTeamRequest>) -> Reply<pb::Team> {
        run(&self.daemon, request).await
    }

    async fn get_task(&self, request: Request<pb::GetTaskRequest>) -> Reply<pb::Task> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let task = find_task(&self.daemon, context.project(), request.id).await?.row;
        reply(Ok(self.with_standing(context.project(), vec![task]).await?.remove(0)))
    }

    async fn list_tasks(&self, request: Request<pb::ListTasksRequest>) -> Reply<pb::TaskList> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let project = context.project();
        let peer = peers::resolve(&self.daemon, project, request.peer).await?;
        let filter = TaskFilter {
            status: request.status.as_deref().map(|status| input::word("status", status)).transpose()?,
            peer,
            finished_too: request.all,
            parent: read::tasks::uuid_of(&self.daemon.readers, project, request.parent_id).await?,
        };
        let page = request.page.unwrap_or_default();
        let query = if request.latest_first { read::tasks::latest } else { read::tasks::list };
        let mut list = self.daemon.readers.page(query(project, &filter, &page)?).await?;
        list.rows = self.with_standing(project, list.rows).await?;
        reply(Ok(list))
    }

    async fn get_plan(&self, request: Request<pb::GetPlanRequest>) -> Reply<pb::Plan> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let task = find_task(&self.daemon, context.project(), request.id).await?.task.key.uuid;
        let mut tasks = self.daemon.readers.all(read::tasks::linked(task, limits::ITEMS + 1)).await?;
        let is_partial = tasks.len() > limits::ITEMS;
        tasks.truncate(limits::ITEMS);
        reply(Ok(pb::Plan { tasks, is_partial }))
    }

    async fn plan_team(&self, request: Request<pb::PlanTeamRequest>) -> Reply<pb::TeamPlan> {
        let (context, request) = unpack(&self.daemon, request).await?;
        let spec = request.spec.unwrap_or_default();
        let parent = find_task(&self.daemon, context.project(), spec.parent_id).await?.row;
        reply(Ok(pb::TeamPlan { items: team::plan(&parent, &spec)?, parent: Some(parent) }))
    }
}

impl TasksService {
    async fn with_standing(&self, project: ProjectId, mut tasks: Vec<pb::Task>) -> Result<Vec<pb::Task>> {
        let add = move |view: &View| {
            describe::add_owner_standing(view, &mut tasks);
            tasks
        };
        self.daemon.engine.view(project, add).await
    }
}

async fn find_task(daemon: &Daemon, project: ProjectId, number: i64) -> Result<StoredTask> {
    daemon.readers.by_number(read::tasks::get(project, number)).await
}

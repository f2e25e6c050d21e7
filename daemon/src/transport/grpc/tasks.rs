//! The `Tasks` service.

use hcc_proto::{
    Result,
    pb::{
        decision::Command,
        {self},
    },
};
use tonic::Request;
use uuid::Uuid;

use crate::{
    domain::{input, tasks::Task},
    engine::team,
    store,
    store::tasks::Filter,
    transport::grpc::{Api, Reply, auth::check_force, reply},
};

#[tonic::async_trait]
impl pb::tasks_server::Tasks for Api {
    async fn create_task(&self, request: Request<pb::CreateTaskRequest>) -> Reply<pb::CreatedTask> {
        self.write_and_wake(request, |created| (created.task.get_or_insert_default().assignee(), &mut created.wake))
            .await
    }

    async fn dispatch_task(&self, request: Request<pb::DispatchTaskRequest>) -> Reply<pb::Dispatched> {
        check_force(&request, |request| request.force)?;
        self.write_and_wake(request, |dispatched| (&dispatched.target, &mut dispatched.wake)).await
    }

    async fn edit_task(&self, request: Request<pb::EditTaskRequest>) -> Reply<pb::Task> {
        self.write(request).await
    }

    async fn claim_tasks(&self, request: Request<pb::ClaimTasksRequest>) -> Reply<pb::TaskList> {
        check_force(&request, |request| request.force)?;
        let (context, claim) = self.arrive_to_write(request).await?;
        reply(
            self.decide_claims(context.caller, claim, Command::ClaimTasks, |list| list.rows.iter_mut().collect()).await,
        )
    }

    async fn next_tasks(&self, request: Request<pb::NextTasksRequest>) -> Reply<pb::NextTasksReply> {
        let (context, next) = self.arrive_to_write(request).await?;
        let deciding = self.decide_claims(context.caller, next, Command::NextTasks, |next| {
            next.current.iter_mut().chain(&mut next.tasks).chain(&mut next.taken).collect()
        });
        reply(deciding.await)
    }

    async fn take_over_task(&self, request: Request<pb::TakeOverTaskRequest>) -> Reply<pb::Task> {
        check_force(&request, |request| request.force || request.policy.as_deref() == Some("any"))?;
        let (context, takeover) = self.arrive_to_write(request).await?;
        reply(self.decide_claims(context.caller, takeover, Command::TakeOverTask, |task| vec![task]).await)
    }

    async fn update_task(&self, request: Request<pb::UpdateTaskRequest>) -> Reply<pb::Task> {
        let (context, update) = self.arrive_to_write(request).await?;
        reply(self.decide_update(context.caller, update).await)
    }

    async fn reopen_task(&self, request: Request<pb::ReopenTaskRequest>) -> Reply<pb::Task> {
        let (context, reopen) = self.arrive_to_write(request).await?;
        let project = context.project();
        if self.defers(&context.caller).await? {
            self.pair.catch_up_with_home().await?;
        }
        reply(self.let_the_home_see(project, self.engine.command(context.caller, reopen).await).await)
    }

    async fn start_team(&self, request: Request<pb::StartTeamRequest>) -> Reply<pb::Team> {
        self.write(request).await
    }

    async fn get_task(&self, request: Request<pb::GetTaskRequest>) -> Reply<pb::Task> {
        let (context, request) = self.arrive(request).await?;
        let mut tasks = [self.task(context.project(), request.id).await?.row];
        self.add_standing(context.project(), &mut tasks).await?;
        let [task] = tasks;
        reply(Ok(task))
    }

    async fn list_tasks(&self, request: Request<pb::ListTasksRequest>) -> Reply<pb::TaskList> {
        let (context, request) = self.arrive(request).await?;
        let project = context.project();
        let peer = match request.peer {
            Some(peer) => Some(self.engine.view(project, move |view| view.address(&peer)).await??),
            None => None,
        };
        let filter = Filter {
            status: request.status.as_deref().map(|status| input::word("status", status)).transpose()?,
            peer: peer.as_deref(),
            finished_too: request.all,
            parent: self.task_uuid(project, request.parent_id).await?,
        };
        let page = request.page.unwrap_or_default();
        let mut list = store::tasks::list(&mut *self.readers.get().await?, project, &filter, &page).await?;
        self.add_standing(project, &mut list.rows).await?;
        reply(Ok(list))
    }

    async fn plan_team(&self, request: Request<pb::PlanTeamRequest>) -> Reply<pb::TeamPlan> {
        let (context, request) = self.arrive(request).await?;
        let spec = request.spec.unwrap_or_default();
        let parent = self.task(context.project(), spec.parent_id).await?.row;
        reply(Ok(pb::TeamPlan { items: team::plan(&parent, &spec)?, parent: Some(parent) }))
    }
}

impl Api {
    async fn task(&self, project: Uuid, number: i64) -> Result<Task> {
        store::tasks::get(&mut *self.readers.get().await?, project, number).await
    }

    pub async fn task_uuid(&self, project: Uuid, number: Option<i64>) -> Result<Option<Uuid>> {
        let Some(number) = number else { return Ok(None) };
        Ok(Some(self.task(project, number).await?.key.uuid))
    }

    async fn add_standing(&self, project: Uuid, tasks: &mut [pb::Task]) -> Result<()> {
        let heads: Vec<_> =
            tasks.iter().map(|task| (task.id, task.owner.clone(), task.completed_at.is_none())).collect();
        let standings = self.engine.view(project, move |view| view.standings(&heads)).await?;
        tasks.iter_mut().zip(standings).for_each(|(task, standing)| task.standing = Some(standing));
        Ok(())
    }
}

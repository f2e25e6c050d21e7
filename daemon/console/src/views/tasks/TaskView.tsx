// Everything about one task.

import type { VNode } from "preact";
import type { Task } from "../../api/types";
import { useClient } from "../../state/project";
import { useQuery } from "../../state/query";
import { numberIn, type Params } from "../../state/route";
import { isAdmin, mayAct } from "../../state/session";
import { DialogButton } from "../../ui/Dialog";
import { Each, PeerLink, TaskLink } from "../../ui/links";
import { Loaded, Panel, Row, Title } from "../../ui/Panel";
import { Facts, Prose, Tag, Time } from "../../ui/text";
import { ChangesPanel } from "../changes/ChangesPanel";
import { LocksPanel } from "../locks/LocksPanel";
import { HandoffsPanel } from "../mail/handoffs";
import { MessagesPanel, NewMessageButton } from "../mail/messages";
import { EventsPanel } from "../TimelineView";
import { Approve, Edit, Move, Reassign } from "./actions";
import { PlanPanel } from "./PlanPanel";
import { isFinished, TasksPanel } from "./TasksPanel";

const SUMMARY_TITLES: Record<string, string> = {
  blocked: "Why it is blocked",
  abandoned: "Why it was abandoned",
  review: "Result",
  done: "Result",
};

function Buttons({ task }: { task: Task }) {
  const isOpen = !isFinished(task.status);
  const mayTake = isOpen && (isAdmin() || !task.owner);
  const button = (label: string, form: VNode) => (
    <DialogButton key={label} label={label} title={`${label} task #${task.id}`} isPrimary={label === "Approve"}>
      {form}
    </DialogButton>
  );
  return (
    <>
      {task.status === "review" && button("Approve", <Approve task={task} />)}
      {task.status === "review" && button("Reject", <Move task={task} verb="Reject" />)}
      {button("Edit", <Edit task={task} />)}
      {mayTake && button(task.owner || task.assignee ? "Reassign" : "Assign", <Reassign task={task} />)}
      {mayTake && task.owner && button("Unclaim", <Move task={task} verb="Unclaim" />)}
      {mayTake && button("Abandon", <Move task={task} verb="Abandon" />)}
      {!isOpen && button("Reopen", <Move task={task} verb="Reopen" />)}
      {task.owner && <NewMessageButton label="Message" to={task.owner} task={task.id} />}
    </>
  );
}

function About({ task }: { task: Task }) {
  const { owner, assignee, after, parent_id, completed_at } = task;
  const isOwnerGone = task.owner_evidence_state === "dead" && !completed_at;
  return (
    <Panel title="About">
      <div class="body">
        {task.body && <Prose text={task.body} />}
        <Facts
          isWide
          facts={{
            Status: [<Tag name={task.status} />, task.provisional && <Tag name="provisional" tone="warn" />],
            Owner: owner && [<PeerLink name={owner} />, " ", isOwnerGone && <Tag name="dead" />],
            Assignee: assignee && <PeerLink name={assignee} />,
            Priority: task.priority,
            Role: task.team_role,
            "Part of": parent_id && <TaskLink id={parent_id} />,
            [task.ready ? "After" : "Waits for"]: after.length > 0 && (
              <Each of={after} as={(id) => <TaskLink id={id} />} />
            ),
            Created: [<Time at={task.created_at} />, " by ", <PeerLink name={task.created_by} />],
            Updated: !completed_at && <Time at={task.updated_at} />,
            Finished: completed_at && <Time at={completed_at} />,
          }}
        />
      </div>
    </Panel>
  );
}

function WholeTask({ task }: { task: Task }) {
  const client = useClient();
  const { id, summary, results } = task;
  const plan = useQuery(() => client.read("Tasks/GetPlan", { id }), id).data;
  return (
    <>
      <Title actions={mayAct() && <Buttons task={task} />}>
        #{id} {task.title}
      </Title>
      {summary && (
        <Panel title={SUMMARY_TITLES[task.status] ?? "Summary"}>
          <div class="body">
            <Prose text={summary} />
          </div>
        </Panel>
      )}
      <About task={task} />
      {plan && plan.tasks.length > 1 && <PlanPanel {...plan} current={id} />}
      <div class="columns">
        <div class="stack">
          {plan?.tasks.some((other) => other.parent_id === id) && (
            <TasksPanel title="Subtasks" filter={{ parent_id: id, all: true }} limit={20} showsStatus />
          )}
          {results.length > 0 && (
            <Panel title="Results that it builds on">
              <ul>
                {results.map((result) => (
                  <Row key={result.id}>
                    <TaskLink id={result.id} />
                    <Prose text={result.summary} />
                  </Row>
                ))}
              </ul>
            </Panel>
          )}
          <HandoffsPanel task={id} />
          <MessagesPanel filter={{ task_id: id }} limit={8} />
        </div>
        <div class="stack">
          <ChangesPanel filter={{ task_id: id }} limit={10} />
          <LocksPanel filter={{ task_id: id }} />
          <EventsPanel title="History" filter={{ task_id: id }} limit={8} />
        </div>
      </div>
    </>
  );
}

export function TaskView({ params }: { params: Params }) {
  const client = useClient();
  const id = numberIn(params.id) ?? 0;
  const task = useQuery(() => client.read("Tasks/GetTask", { id }), id);
  return <Loaded query={task}>{(task) => <WholeTask task={task} />}</Loaded>;
}

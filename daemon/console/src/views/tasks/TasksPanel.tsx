// A list of tasks.

import type { Task } from "../../api/types";
import { useClient } from "../../state/project";
import { ListPanel } from "../../ui/ListPanel";
import { PeerLink, TaskLink } from "../../ui/links";
import { Row } from "../../ui/Panel";
import { briefOf, Details, Prose, Tag, Time } from "../../ui/text";

const PREREQUISITES_NAMED = 5;

export const isFinished = (status: string): boolean => status === "done" || status === "abandoned";

function TaskRow({ task, showsStatus }: { task: Task; showsStatus?: boolean }) {
  const { id, title, status, owner, assignee, after, summary } = task;
  const isOpen = !isFinished(status);
  const named = after.slice(0, PREREQUISITES_NAMED).map((id) => `#${id}`);
  const reason = status === "blocked" && summary ? briefOf(summary) : "";
  return (
    <Row>
      <TaskLink id={id} title={title} /> {showsStatus && <Tag name={status} />}
      {task.provisional && <Tag name="provisional" tone="warn" />}
      {isOpen && task.owner_evidence_state === "dead" && <Tag name="owner gone" tone="bad" />}
      {reason && <Prose text={reason === summary ? reason : `${reason}…`} />}
      <Details
        parts={[
          owner ? <PeerLink name={owner} /> : assignee && ["for ", <PeerLink name={assignee} />],
          isOpen && !task.ready && `waits for ${named.join(", ")}${after.length > named.length ? "…" : ""}`,
          task.completed_at && <Time at={task.completed_at} />,
        ]}
      />
    </Row>
  );
}

type Props = {
  title: string;
  filter: { status?: string; peer?: string; parent_id?: number; all?: boolean };
  limit: number;
  count?: number;
  showsStatus?: boolean;
};

export function TasksPanel({ filter, showsStatus, ...panel }: Props) {
  const client = useClient();
  const latest_first = isFinished(filter.status ?? "");
  return (
    <ListPanel
      {...panel}
      inputs={filter}
      load={(page) => client.readBrief("Tasks/ListTasks", { page, latest_first, ...filter })}
      row={(task) => <TaskRow key={task.id} task={task} showsStatus={showsStatus} />}
      empty="None."
    />
  );
}

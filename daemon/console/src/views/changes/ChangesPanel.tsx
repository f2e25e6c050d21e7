// A list of recorded changes.

import type { Change } from "../../api/types";
import { useClient } from "../../state/project";
import { isAdmin, recordsChanges } from "../../state/session";
import { DialogButton } from "../../ui/Dialog";
import { ListPanel } from "../../ui/ListPanel";
import { Each, Link, PeerLink, TaskLink } from "../../ui/links";
import { Row } from "../../ui/Panel";
import { Code, Details, Tag, Time } from "../../ui/text";
import { Undo } from "./actions";

export type ChangeFilter = { by?: string; task_id?: number; path?: string; uncommitted?: boolean };

/** Says who made a change, and no more surely than the record knows it. */
export function Author({ change: { author, subagent, certainty, candidates } }: { change: Change }) {
  if (author) {
    return (
      <>
        {certainty === "inferred" && "probably "}
        <PeerLink name={author} />
        {subagent && ` (subagent ${subagent})`}
      </>
    );
  }
  if (candidates.length === 0) return <>no agent</>;
  return (
    <>
      maybe <Each of={candidates} as={(name) => <PeerLink name={name} />} />
    </>
  );
}

export function LineCounts({ added, removed }: { added: number; removed: number }) {
  return (
    <span class="counts">
      <span class="good">+{added}</span> <span class="bad">−{removed}</span>
    </span>
  );
}

function ChangeRow({ change }: { change: Change }) {
  return (
    <Row actions={<LineCounts {...change} />}>
      <Link to={{ view: "change", id: change.id }}>
        #{change.id} <Code text={change.path} />
      </Link>{" "}
      {change.kind !== "modified" && <Tag name={change.kind} />}
      <Details
        parts={[
          <Author change={change} />,
          change.tool,
          change.task_id && <TaskLink id={change.task_id} />,
          <Time at={change.created_at} />,
        ]}
      />
    </Row>
  );
}

export function ChangesPanel({
  title = "Changes",
  filter,
  limit,
}: {
  title?: string;
  filter: ChangeFilter;
  limit: number;
}) {
  const client = useClient();
  const undoTask =
    isAdmin() && recordsChanges() && filter.task_id ? (
      <DialogButton label="Undo the task's work" title={`Undo the uncommitted work of task #${filter.task_id}`}>
        <Undo task_id={filter.task_id} />
      </DialogButton>
    ) : null;
  return (
    <ListPanel
      title={title}
      actions={undoTask}
      limit={limit}
      inputs={filter}
      load={(page) => client.read("Changes/ListChanges", { page, ...filter })}
      row={(change) => <ChangeRow key={change.id} change={change} />}
      empty={
        filter.path ? "None is recorded for that path, which starts at the project's root." : "No changes are recorded."
      }
    >
      {!recordsChanges() && <p class="warning">The record of changes is turned off, so nothing new is listed.</p>}
    </ListPanel>
  );
}

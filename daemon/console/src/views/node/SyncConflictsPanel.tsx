// The values that lost when both nodes of a pair had changed the same thing.

import { readNode } from "../../api/client";
import type { SyncRow } from "../../api/types";
import { capitalized, dateAndTime, words } from "../../text/format";
import { ListPanel } from "../../ui/ListPanel";
import { Link } from "../../ui/links";
import { Row } from "../../ui/Panel";
import { Brief, Details, Facts, Time } from "../../ui/text";

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
/** The columns that hold somebody's own text, which is shown even if it looks like an id. */
const TEXTS = ["value", "body", "key", "summary"];

const SUBJECTS: Record<string, string> = {
  task_fields: "A field of a task",
  task_states: "The status of a task",
  claim_states: "The status of a task",
  task_claims: "A claim of a task",
  task_dependencies: "A prerequisite of a task",
  notes: "A note",
  locks: "A lock",
  peers: "A peer",
  deliveries: "The read mark of a message",
};

/** Returns the columns that tell a person something. Ids do not. */
function readable(columns: Record<string, unknown>) {
  const isId = (name: string, value: unknown) => !TEXTS.includes(name) && UUID.test(String(value));
  const told = Object.entries(columns).filter(([name, value]) => value !== null && !isId(name, value));
  return Object.fromEntries(
    told.map(([name, value]) => [
      capitalized(words(name.replace(/_ms$/, ""))),
      name.endsWith("_ms") ? dateAndTime(Number(value) / 1000) : <Brief text={String(value)} />,
    ]),
  );
}

function ConflictRow({ row }: { row: SyncRow }) {
  const columns = JSON.parse(row.values);
  const key = row.key.filter((part) => !UUID.test(part)).join(" ");
  const task = row.task_id && (
    <Link to={{ project: row.project_id, view: "task", id: row.task_id }}>task #{row.task_id}</Link>
  );
  return (
    <Row>
      <b>{SUBJECTS[row.table] ?? capitalized(words(row.table))}</b> {key}
      <Details
        parts={[
          row.project,
          task,
          row.reason === "dropped" ? "dropped by a repair" : "lost to a change made at the same time",
          <Time at={row.created_at} />,
        ]}
      />
      {columns ? <Facts facts={readable(columns)} /> : <p>Its deletion lost, so it stays.</p>}
    </Row>
  );
}

export function SyncConflictsPanel({ count }: { count: number }) {
  return (
    <ListPanel
      title="Sync conflicts"
      count={count}
      limit={10}
      inputs={count}
      live={false}
      load={(page) => readNode("Sync/ListConflicts", { page })}
      row={(row) => <ConflictRow key={row.id} row={row} />}
      empty="No value has lost to the partner's."
    />
  );
}

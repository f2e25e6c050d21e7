// The forms that create and change a task. Each tells the daemon what it has shown of the task.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Act } from "../../api/client";
import type { Task } from "../../api/types";
import type { Draft, Values } from "../../state/drafts";
import type { Outcome } from "../../state/notice";
import { useClient } from "../../state/project";
import { usePreview } from "../../state/query";
import { isAdmin } from "../../state/session";
import { assigned, moved } from "../../text/outcomes";
import { ActionForm } from "../../ui/ActionForm";
import { Field } from "../../ui/Field";
import { Previewed } from "../../ui/Previewed";
import { Brief, Facts, Tag } from "../../ui/text";

const numbersIn = (text = ""): number[] => text.match(/\d+/g)?.map(Number) ?? [];

function TaskFields({ task }: { task?: Task }) {
  return (
    <>
      <Field name="title" label="Title" initial={task?.title} required />
      <Field name="body" label="Details" initial={task?.body} rows={5} />
      <div class="pair">
        <Field
          name="after"
          label="After tasks"
          initial={task?.after.join(", ")}
          pattern="[#0-9, ]*"
          placeholder="Numbers, such as 3, 7"
        />
        <Field
          name="priority"
          label="Priority (lowest first)"
          initial={String(task?.priority ?? 100)}
          pattern="-?[0-9]{1,15}"
          required
        />
      </div>
    </>
  );
}

export function NewTask() {
  async function send(act: Act, { title, body, after, priority, to }: Values) {
    const task = { title, body, after: numbersIn(after), priority: Number(priority), assignee: to?.trim() || null };
    const created = await act("Tasks/CreateTask", { task });
    return assigned(created, created);
  }
  return (
    <ActionForm name="new task" verb="Create" send={send}>
      <TaskFields />
      <Field name="to" label="Assign to" placeholder="Whoever asks first" isPeer />
    </ActionForm>
  );
}

type Props = { task: Task };

type FormProps = Props & {
  verb: string;
  isDestructive?: boolean;
  send: (act: Act, task: Task, values: Values, draft: Draft) => Promise<Outcome>;
  /** `changed` names the fields because of which the daemon has refused. */
  children: (task: Task, changed: string[]) => ComponentChildren;
};

/** Acts on a task as it was when the dialog opened. After a refusal it shows the task as it is then. */
function TaskForm({ task, verb, isDestructive, send, children }: FormProps) {
  const client = useClient();
  const shown = usePreview(() => client.read("Tasks/GetTask", { id: task.id }), task);
  const [changed, setChanged] = useState<string[]>([]);
  return (
    <Previewed preview={shown}>
      {(task) => (
        <ActionForm
          name={`${verb} task ${task.id}`}
          verb={verb}
          isDestructive={isDestructive}
          send={(act, values, draft) => send(act, task, values, draft)}
          onChanged={({ extras }) => {
            setChanged(extras.fields as string[]);
            shown.reload();
          }}
        >
          {children(task, changed)}
        </ActionForm>
      )}
    </Previewed>
  );
}

/** Where a task stands. `seenStanding` tells the daemon the same. */
function Standing({ task }: Props) {
  const { title, status, owner, assignee, summary } = task;
  return (
    <Facts
      facts={{
        Task: title,
        Status: <Tag name={status} />,
        Owner: owner,
        Assignee: assignee !== owner && assignee,
        [status === "review" ? "Result" : "Summary"]: summary && <Brief text={summary} />,
      }}
    />
  );
}

const seenStanding = ({ id, title, status, owner, assignee, summary }: Task) => ({
  id,
  seen: { title, status, owner: owner ?? "", assignee: assignee ?? "", summary: summary ?? "" },
});

/** Asks to change only the fields that the person has, each on condition that it still holds what they started from. */
function editOf(task: Task, { typed, before }: Draft) {
  const seen = {
    title: task.title,
    body: task.body,
    priority: String(task.priority),
    after: task.after.join(),
    ...before,
  };
  const had = numbersIn(seen.after);
  const wanted = numbersIn(typed.after ?? seen.after);
  return {
    id: task.id,
    title: typed.title,
    body: typed.body,
    priority: "priority" in typed ? Number(typed.priority) : null,
    add_after: wanted.filter((id) => !had.includes(id)),
    remove_after: had.filter((id) => !wanted.includes(id)),
    seen: {
      title: "title" in typed ? seen.title : null,
      body: "body" in typed ? seen.body : null,
      priority: "priority" in typed ? Number(seen.priority) : null,
    },
  };
}

export function Edit({ task }: Props) {
  async function send(act: Act, task: Task, _: Values, draft: Draft) {
    return { text: `Task #${(await act("Tasks/EditTask", editOf(task, draft))).id} was saved.` };
  }
  return (
    <TaskForm task={task} verb="Save" send={send}>
      {(task, changed) => (
        <>
          <TaskFields task={task} />
          <Facts
            facts={{
              "Title by now": changed.includes("title") && task.title,
              "Details by now": changed.includes("body") && <Brief text={task.body || "None"} />,
              "Priority by now": changed.includes("priority") && task.priority,
            }}
          />
        </>
      )}
    </TaskForm>
  );
}

export function Reassign({ task }: Props) {
  const client = useClient();
  async function send(act: Act, task: Task, { to }: Values) {
    // A mistyped name must not cost the owner its task, so this fails unless that peer exists.
    if (task.owner) await client.read("Peers/GetPeer", { name: to?.trim() });
    const request = { ...seenStanding(task), to: to?.trim(), force: isAdmin() };
    const dispatched = await act("Tasks/DispatchTask", request);
    return assigned(dispatched.task, dispatched);
  }
  return (
    <TaskForm task={task} verb="Assign" send={send}>
      {(task) => (
        <>
          <Standing task={task} />
          {task.owner && <p>{task.owner} loses the task and its locks for it, and is told.</p>}
          <Field name="to" label="Assign to" isPeer required />
        </>
      )}
    </TaskForm>
  );
}

export function Approve({ task }: Props) {
  const send = async (act: Act, task: Task) => moved(await act("Tasks/ApproveTask", seenStanding(task)));
  return (
    <TaskForm task={task} verb="Approve" send={send}>
      {(task) => <Standing task={task} />}
    </TaskForm>
  );
}

/** Sets a status. A new summary replaces the old one, so the reason is put before that. */
const forcedTo = (status: string) => (reason: string, task: Task) => ({
  status,
  summary: [reason.trim(), task.summary].filter(Boolean).join("\nBefore that: "),
  force: true,
});

/** The moves that take a reason, each with its method, what it adds to the request, and what it does. */
const MOVES = {
  Reject: {
    method: "Tasks/RejectTask",
    fields: (reason: string) => ({ reason }),
    effect: "It goes back to its owner.",
  },
  Reopen: {
    method: "Tasks/ReopenTask",
    fields: (reason: string) => ({ reason }),
    effect: "It becomes pending, and the reason replaces its summary.",
  },
  Abandon: {
    method: "Tasks/UpdateTask",
    fields: forcedTo("abandoned"),
    effect: "Its locks are freed. Any open subtasks stay open, and tasks that come after it go on waiting.",
  },
  Unclaim: {
    method: "Tasks/UpdateTask",
    fields: forcedTo("pending"),
    effect: "It becomes pending. Its owner loses it and its locks for it, and is told.",
  },
} as const;

export function Move({ task, verb }: Props & { verb: keyof typeof MOVES }) {
  const { method, fields, effect } = MOVES[verb];
  const send = async (act: Act, task: Task, { reason = "" }: Values) =>
    moved(await act(method, { ...seenStanding(task), ...fields(reason, task) }));
  return (
    <TaskForm task={task} verb={verb} send={send} isDestructive={verb !== "Reopen"}>
      {(task) => (
        <>
          <Standing task={task} />
          <p>{effect}</p>
          <Field name="reason" label="Reason" rows={3} required={verb === "Reject"} />
        </>
      )}
    </TaskForm>
  );
}

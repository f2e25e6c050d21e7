// The forms that create and change a task. Each tells the daemon what it has shown of the task.

import type { ComponentChildren } from "preact";
import type { Task } from "../../api/types";
import type { Values } from "../../state/drafts";
import type { Outcome } from "../../state/notice";
import { useClient } from "../../state/project";
import { usePreview } from "../../state/query";
import { isAdmin } from "../../state/session";
import { assigned, moved } from "../../text/outcomes";
import { ActionForm, Field } from "../../ui/ActionForm";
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
  const client = useClient();
  async function send(requestId: string, { title, body, after, priority, to }: Values) {
    const task = { title, body, after: numbersIn(after), priority: Number(priority), assignee: to?.trim() || null };
    const created = await client.act(requestId, "Tasks/CreateTask", { task });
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
  send: (requestId: string, task: Task, values: Values, typed: Values) => Promise<Outcome>;
  children: (task: Task) => ComponentChildren;
};

/** Acts on a task as it was when the dialog opened. After a refusal it shows the task as it is then. */
function TaskForm({ task, verb, isDestructive, send, children }: FormProps) {
  const client = useClient();
  const shown = usePreview(() => client.read("Tasks/GetTask", { id: task.id }), task);
  return (
    <Previewed preview={shown}>
      {(task) => (
        <ActionForm
          name={`${verb} task ${task.id}`}
          verb={verb}
          isDestructive={isDestructive}
          send={(requestId, values, typed) => send(requestId, task, values, typed)}
          onChanged={shown.reload}
        >
          {children(task)}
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

const seenStanding = ({ id, status, owner, assignee, summary }: Task) => ({
  id,
  seen: { status, owner: owner ?? "", assignee: assignee ?? "", summary: summary ?? "" },
});

export function Edit({ task: opened }: Props) {
  const client = useClient();
  // Only the fields that the person has changed are sent, so that others' edits of the rest stay.
  async function send(requestId: string, task: Task, _: Values, { title, body, priority, after }: Values) {
    const ifTyped = <T,>(typed: string | undefined, value: T) => (typed === undefined ? null : value);
    const wanted = after === undefined ? opened.after : numbersIn(after);
    const edited = await client.act(requestId, "Tasks/EditTask", {
      id: task.id,
      title,
      body,
      priority: ifTyped(priority, Number(priority)),
      add_after: wanted.filter((id) => !opened.after.includes(id)),
      remove_after: opened.after.filter((id) => !wanted.includes(id)),
      seen: {
        title: ifTyped(title, task.title),
        body: ifTyped(body, task.body),
        priority: ifTyped(priority, task.priority),
      },
    });
    return { text: `Task #${edited.id} was saved.` };
  }
  return (
    <TaskForm task={opened} verb="Save" send={send}>
      {(task) => (
        <>
          <TaskFields task={opened} />
          <Facts
            facts={{
              "Title by now": task.title !== opened.title && task.title,
              "Details by now": task.body !== opened.body && <Brief text={task.body || "None"} />,
              "Priority by now": task.priority !== opened.priority && task.priority,
            }}
          />
        </>
      )}
    </TaskForm>
  );
}

export function Reassign({ task }: Props) {
  const client = useClient();
  async function send(requestId: string, task: Task, { to }: Values) {
    const request = { ...seenStanding(task), to: to?.trim(), force: isAdmin() };
    const dispatched = await client.act(requestId, "Tasks/DispatchTask", request);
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
  const client = useClient();
  const send = async (requestId: string, task: Task) =>
    moved(await client.act(requestId, "Tasks/ApproveTask", seenStanding(task)));
  return (
    <TaskForm task={task} verb="Approve" send={send}>
      {(task) => <Standing task={task} />}
    </TaskForm>
  );
}

/** The moves that take a reason, each with its method and what it adds to the request. */
const MOVES = {
  Reject: { method: "Tasks/RejectTask", fields: (reason?: string) => ({ reason }) },
  Reopen: { method: "Tasks/ReopenTask", fields: (reason?: string) => ({ reason }) },
  Abandon: {
    method: "Tasks/UpdateTask",
    fields: (summary?: string) => ({ summary, status: "abandoned", force: true }),
  },
  Unclaim: { method: "Tasks/UpdateTask", fields: (summary?: string) => ({ summary, status: "pending", force: true }) },
} as const;

export function Move({ task, verb }: Props & { verb: keyof typeof MOVES }) {
  const client = useClient();
  const { method, fields } = MOVES[verb];
  const send = async (requestId: string, task: Task, { reason }: Values) =>
    moved(await client.act(requestId, method, { ...seenStanding(task), ...fields(reason) }));
  return (
    <TaskForm task={task} verb={verb} send={send} isDestructive={verb !== "Reopen"}>
      {(task) => (
        <>
          <Standing task={task} />
          <Field name="reason" label="Reason" rows={3} required={verb === "Reject"} />
        </>
      )}
    </TaskForm>
  );
}

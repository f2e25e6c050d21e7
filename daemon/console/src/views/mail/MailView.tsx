// A project's messages and handoffs.

import { numberIn, type Params } from "../../state/route";
import { mayAct } from "../../state/session";
import { Filters } from "../../ui/Filters";
import { Title } from "../../ui/Panel";
import { HandoffsPanel } from "./handoffs";
import { MessagesPanel, NewMessageButton } from "./messages";

export function MailView({ params }: { params: Params }) {
  const task = numberIn(params.task);
  return (
    <>
      <Title actions={mayAct() && <NewMessageButton label="New message" isPrimary />}>Mail</Title>
      <Filters
        filters={[
          { name: "peer", label: "From or to", kind: "peer" },
          { name: "task", label: "Task", kind: "number" },
          { name: "unread", label: "Unread only", kind: "checkbox" },
        ]}
      />
      <div class="columns">
        <MessagesPanel filter={{ peer: params.peer, task_id: task, only_unread: Boolean(params.unread) }} limit={30} />
        <HandoffsPanel task={task} />
      </div>
    </>
  );
}

// Lists of messages, and writing one.

import type { Act } from "../../api/client";
import { ME } from "../../api/client";
import type { Message } from "../../api/types";
import type { Values } from "../../state/drafts";
import { useClient } from "../../state/project";
import { mayAct } from "../../state/session";
import { words } from "../../text/format";
import { sent } from "../../text/outcomes";
import { ActionButton } from "../../ui/ActionButton";
import { ActionForm } from "../../ui/ActionForm";
import { DialogButton } from "../../ui/Dialog";
import { Field } from "../../ui/Field";
import { ListPanel } from "../../ui/ListPanel";
import { Link, PeerLink, TaskLink } from "../../ui/links";
import { Row } from "../../ui/Panel";
import { briefOf, Details, Prose, Tag, Time } from "../../ui/text";

export function MarkRead({ id }: { id: number }) {
  async function send(act: Act) {
    return { text: `Message #${(await act("Mail/Ack", { id })).id} is marked read.` };
  }
  return <ActionButton label="Mark read" send={send} />;
}

/** A message in a list, where a long one is cut, or in its thread, where it is whole. */
export function MessageRow({
  message,
  isWhole,
  isCurrent,
}: {
  message: Message;
  isWhole?: boolean;
  isCurrent?: boolean;
}) {
  const { id, sender, recipient, body, kind, task_id, thread_id } = message;
  const start = isWhole ? body : briefOf(body);
  const isCut = message.is_cut || start.length < body.trimEnd().length;
  const isMine = recipient === ME || recipient === "all";
  return (
    <Row isCurrent={isCurrent} actions={message.unread && isMine && mayAct() && <MarkRead id={id} />}>
      <Link to={{ view: "message", id }}>#{id}</Link>{" "}
      <b>
        <PeerLink name={sender} />
      </b>{" "}
      to <PeerLink name={recipient} /> {message.unread && <Tag name="unread" tone={isMine ? "warn" : "plain"} />}
      <Prose text={isCut ? `${start}…` : body} />
      <Details
        parts={[
          isCut && <Link to={{ view: "message", id }}>Read all</Link>,
          kind !== "note" && words(kind),
          task_id && <TaskLink id={task_id} />,
          !isWhole && thread_id && thread_id !== id && `in thread #${thread_id}`,
          <Time at={message.created_at} />,
        ]}
      />
    </Row>
  );
}

type Filter = { peer?: string; task_id?: number; only_unread?: boolean };

export function MessagesPanel({ filter, limit }: { filter: Filter; limit: number }) {
  const client = useClient();
  return (
    <ListPanel
      title="Messages"
      limit={limit}
      inputs={filter}
      load={(page) => client.readBrief("Mail/ListMessages", { page, ...filter })}
      row={(message) => <MessageRow key={message.id} message={message} />}
      empty="No messages."
    />
  );
}

type Addressed = { to?: string; task?: number };

function NewMessage({ to = "", task }: Addressed) {
  const send = async (act: Act, { to, body }: Values) =>
    sent(await act("Mail/Send", { to: to?.trim() || "all", body, task_id: task }));
  return (
    <ActionForm name={`message ${to} ${task ?? ""}`} verb="Send" send={send}>
      <Field name="to" label="To" initial={to} placeholder="Everyone" isPeer />
      <Field name="body" label="Message" rows={5} autofocus={Boolean(to)} required />
    </ActionForm>
  );
}

export function NewMessageButton({
  label,
  isPrimary,
  ...addressed
}: Addressed & { label: string; isPrimary?: boolean }) {
  return (
    <DialogButton label={label} title="New message" isPrimary={isPrimary}>
      <NewMessage {...addressed} />
    </DialogButton>
  );
}

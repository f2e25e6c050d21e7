// A message, whole, in its thread.

import { useEffect, useRef } from "preact/hooks";
import type { Act } from "../../api/client";
import { allRows, ME } from "../../api/client";
import type { Message } from "../../api/types";
import type { Values } from "../../state/drafts";
import { useClient } from "../../state/project";
import { useQuery } from "../../state/query";
import { numberIn, type Params } from "../../state/route";
import { mayAct } from "../../state/session";
import { sent } from "../../text/outcomes";
import { ActionForm } from "../../ui/ActionForm";
import { Field } from "../../ui/Field";
import { Loaded, Panel, Title } from "../../ui/Panel";
import { MessageRow } from "./messages";

/** Answers the message that was opened. An answer to the person's own message goes to that one's recipient. */
function Reply({ message }: { message: Message }) {
  const to = message.sender === ME ? message.recipient : message.sender;
  const send = async (act: Act, { body }: Values) => sent(await act("Mail/Send", { reply_to: message.id, to, body }));
  return (
    <div class="body">
      <ActionForm name={`reply ${message.id}`} verb="Reply" send={send}>
        <Field
          name="body"
          label={`Reply to ${to === "all" ? "everyone" : to}, about #${message.id}`}
          rows={3}
          required
        />
      </ActionForm>
    </div>
  );
}

function Thread({ messages, id }: { messages: Message[]; id?: number }) {
  const list = useRef<HTMLUListElement>(null);
  const place = messages.findIndex((message) => message.id === id);
  const opened = messages[place];
  useEffect(() => {
    if (place > 0) list.current?.children[place]?.scrollIntoView({ block: "nearest" });
  }, []);
  return (
    <Panel title="Thread" count={messages.length}>
      <ul ref={list}>
        {messages.map((message) => (
          <MessageRow
            key={message.id}
            message={message}
            isWhole
            isCurrent={message === opened && messages.length > 1}
          />
        ))}
      </ul>
      {opened && mayAct() && <Reply message={opened} />}
    </Panel>
  );
}

export function ThreadView({ params }: { params: Params }) {
  const client = useClient();
  const id = numberIn(params.id) ?? 0;
  const thread = useQuery(() => allRows((page) => client.read("Mail/ListMessages", { page, thread_of: id })), id);
  return (
    <div class="narrow stack">
      <Title>Message #{id}</Title>
      <Loaded query={thread}>{(messages) => <Thread messages={messages} id={id} />}</Loaded>
    </div>
  );
}

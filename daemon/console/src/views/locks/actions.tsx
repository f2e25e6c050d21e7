// Releases and takes over the locks of others.

import { useState } from "preact/hooks";
import type { Act } from "../../api/client";
import type { Lock } from "../../api/types";
import type { Values } from "../../state/drafts";
import { released } from "../../text/outcomes";
import { ActionForm } from "../../ui/ActionForm";
import { Field } from "../../ui/Field";

/** Names a listed lock in a request. Without `./`, a file such as `x:y` would be taken for a name. */
export const spelled = ({ form, resource, scope }: Lock): { resource: string; scope: string | null } => ({
  resource: form === "name" ? resource : `./${resource}`,
  scope: scope === "*" ? null : scope,
});

type Props = { lock: Lock; holder: string };

export function Release({ lock, holder }: Props) {
  const send = async (act: Act, { reason }: Values) =>
    released(await act("Locks/Release", { ...spelled(lock), force: true, holder, reason }), holder);
  return (
    <ActionForm name={`release ${lock.resource} ${holder}`} verb="Release" send={send} isDestructive>
      <p>{holder} loses it, and is told why.</p>
      <Field name="reason" label="Reason" required />
    </ActionForm>
  );
}

export function TakeOver({ lock, holder }: Props) {
  const [holders, setHolders] = useState([holder]);
  async function send(act: Act, { reason }: Values) {
    const { resource, scope } = spelled(lock);
    const request = { want: { resources: [resource], scope, reason }, force: true, seen: { peers: holders } };
    const taken = await act("Locks/TakeOverLock", request);
    const caveat = taken.provisional ? ", provisionally" : "";
    return { text: `You hold ${taken.resource}${caveat}.`, isWarning: taken.provisional };
  }
  const names = holders.join(" and ");
  return (
    <ActionForm
      name={`take over ${lock.resource}`}
      verb={`Take it from ${names}`}
      send={send}
      onChanged={({ extras }) => setHolders(extras.holders as string[])}
      isDestructive
    >
      <p>It is taken from {names}, who will be told why. You then hold it for 15 minutes.</p>
      <Field name="reason" label="Reason" required />
    </ActionForm>
  );
}

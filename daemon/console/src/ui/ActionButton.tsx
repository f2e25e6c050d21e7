// A button for an action that needs no dialog, and does no harm if it is repeated.

import type { Act } from "../api/client";
import { refresh } from "../state/connection";
import { type Outcome, report, reportFailure } from "../state/notice";
import { useClient } from "../state/project";

export function ActionButton({ label, send }: { label: string; send: (act: Act) => Promise<Outcome> }) {
  const client = useClient();
  const act: Act = (method, fields) => client.act({ id: crypto.randomUUID(), method, fields });
  const run = () =>
    send(act)
      .then(report, (error) => reportFailure(label, error))
      .then(refresh);
  // By the second click of a double click, another row's button may have moved under the pointer.
  return (
    <button type="button" onClick={({ detail }) => detail < 2 && run()}>
      {label}
    </button>
  );
}

// Garbage collection of one project, which deletes no more than its preview has shown.

import { useContext, useState } from "preact/hooks";
import type { Act } from "../../api/client";
import type { GarbageReport } from "../../api/types";
import { useClient } from "../../state/project";
import { usePreview } from "../../state/query";
import { count, dateAndTime } from "../../text/format";
import { ActionForm } from "../../ui/ActionForm";
import { CloseContext } from "../../ui/Dialog";
import { Previewed } from "../../ui/Previewed";

const DAY_MS = 86_400_000;

type Request = { older_than_ms: number; history: boolean; only_project: true };

const total = ({ categories }: GarbageReport): number =>
  Object.values(categories).reduce((sum, { deleted }) => sum + deleted, 0);

function Counts({ report }: { report: GarbageReport }) {
  const categories = Object.entries(report.categories);
  const reasons = categories.flatMap(([name, { reasons }]) =>
    Object.entries(reasons).map(
      ([reason, n]) => `${n.toLocaleString()} of the ${name}: ${reason.replace("with --history", "if you include it")}`,
    ),
  );
  return (
    <>
      <table>
        <tr>
          <th>What</th>
          <th>Goes</th>
          <th>Stays</th>
        </tr>
        {categories.map(([name, tally]) => (
          <tr key={name}>
            <td>{name}</td>
            <td>{tally.deleted.toLocaleString()}</td>
            <td>{(tally.protected + tally.deferred).toLocaleString()}</td>
          </tr>
        ))}
      </table>
      {reasons.length > 0 && (
        <details>
          <summary>Why they stay</summary>
          <ul class="quiet">
            {reasons.map((reason) => (
              <li key={reason}>{reason}</li>
            ))}
          </ul>
        </details>
      )}
    </>
  );
}

function Confirm({ request }: { request: Request }) {
  const client = useClient();
  const preview = usePreview(() => client.preview("Data/CollectGarbage", request));
  async function send(act: Act, shown: GarbageReport) {
    const deleted = Object.fromEntries(Object.entries(shown.categories).map(([name, tally]) => [name, tally.deleted]));
    const seen = { started_at_ms: shown.started_at_ms, deleted };
    const done = await act("Data/CollectGarbage", { ...request, apply: true, seen });
    return { text: `Deleted: ${count(total(done), "item")}.` };
  }
  return (
    <Previewed preview={preview}>
      {(shown) => (
        <ActionForm
          name="clean up"
          verb="Delete"
          send={(act) => send(act, shown)}
          onChanged={preview.reload}
          isDisabled={total(shown) === 0}
          isDestructive
        >
          <p>Nothing is deleted yet. This is what is from {dateAndTime(shown.cutoff)} or before.</p>
          <Counts report={shown} />
        </ActionForm>
      )}
    </Previewed>
  );
}

export function CleanUp() {
  const close = useContext(CloseContext);
  const [request, setRequest] = useState<Request | undefined>(undefined);
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const values = new FormData(event.target as HTMLFormElement);
    const older_than_ms = Math.round(Number(values.get("days")) * DAY_MS);
    setRequest({ older_than_ms, history: values.has("history"), only_project: true });
  };
  if (request) return <Confirm request={request} />;
  return (
    <form class="action" onSubmit={submit}>
      <label class="field">
        Older than, in days
        <input name="days" type="number" min="0" max="3650" step="any" defaultValue="7" required />
      </label>
      <label>
        <input name="history" type="checkbox" /> Also finished tasks, mail, handoffs and events
      </label>
      <div class="buttons">
        <button type="button" onClick={close}>
          Cancel
        </button>
        <button type="submit" class="primary">
          Preview
        </button>
      </div>
    </form>
  );
}

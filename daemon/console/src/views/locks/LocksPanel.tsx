// Locks and edit claims.

import type { Act } from "../../api/client";
import { ME } from "../../api/client";
import type { Lock } from "../../api/types";
import { useClient } from "../../state/project";
import { addressOf, isAdmin, mayAct } from "../../state/session";
import { released } from "../../text/outcomes";
import { ActionButton } from "../../ui/ActionButton";
import { DialogButton } from "../../ui/Dialog";
import { ListPanel } from "../../ui/ListPanel";
import { Each, PeerLink, TaskLink } from "../../ui/links";
import { Row } from "../../ui/Panel";
import { Code, Details, Tag, Time } from "../../ui/text";
import { Release, spelled, TakeOver } from "./actions";

function LockButtons({ lock, holder }: { lock: Lock; holder: string }) {
  if (holder === ME) {
    const send = async (act: Act) => released(await act("Locks/Release", spelled(lock)), holder);
    return mayAct() ? <ActionButton label="Release" send={send} /> : null;
  }
  if (!isAdmin()) return null;
  return (
    <>
      <DialogButton label="Release" title={`Release ${lock.resource}`}>
        <Release lock={lock} holder={holder} />
      </DialogButton>
      <DialogButton label="Take over" title={`Take over ${lock.resource}`}>
        <TakeOver lock={lock} holder={holder} />
      </DialogButton>
    </>
  );
}

function LockRow({ lock }: { lock: Lock }) {
  const holder = addressOf(lock.owner, lock.node);
  return (
    <Row actions={<LockButtons lock={lock} holder={holder} />}>
      <Code text={lock.resource} /> {lock.scope !== "*" && <span class="tag busy">only {lock.scope}</span>}
      {lock.kind === "claim" && <Tag name="editing" tone="busy" />}
      {lock.shared && <Tag name="shared" tone="plain" />}
      {lock.provisional && <Tag name="provisional" tone="warn" />}
      <Details
        parts={[
          ["held by ", <PeerLink name={holder} />],
          lock.evidence_state === "dead" && "dead",
          lock.task_id && <TaskLink id={lock.task_id} />,
          lock.reason,
          <Time at={lock.created_at} />,
        ]}
      />
      {lock.waiters.length > 0 && (
        <div>
          <Tag name="waiting" tone="warn" /> <Each of={lock.waiters} as={(name) => <PeerLink name={name} />} />
        </div>
      )}
    </Row>
  );
}

type Filter = { involving?: string; task_id?: number; containing?: string };

export function LocksPanel({ filter }: { filter: Filter }) {
  const client = useClient();
  return (
    <ListPanel
      title="Locks"
      limit={20}
      inputs={filter}
      load={(page) => client.read("Locks/ListLocks", { page, ...filter })}
      row={(lock) => (
        <LockRow
          key={JSON.stringify([lock.kind, lock.form, lock.resource, lock.scope, lock.owner, lock.node])}
          lock={lock}
        />
      )}
      empty={filter.containing ? "No lock matches." : "No file is locked or being edited."}
    />
  );
}

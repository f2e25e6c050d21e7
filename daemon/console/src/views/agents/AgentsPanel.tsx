// A project's peers.

import { ME } from "../../api/client";
import type { Peer } from "../../api/types";
import { useClient } from "../../state/project";
import { addressOf, isAdmin, mayAct } from "../../state/session";
import { ListPanel } from "../../ui/ListPanel";
import { PeerLink, TaskLink } from "../../ui/links";
import { Row } from "../../ui/Panel";
import { Details, Tag, Time } from "../../ui/text";
import { NewMessageButton } from "../mail/messages";
import { StartButton } from "../terminals/actions";

/** Says whether a peer runs, and what it is doing. */
export function PeerState({ peer }: { peer: Peer }) {
  if (addressOf(peer.id, peer.node) === ME) return <Tag name="you" />;
  if (peer.evidence_state === "dead") return <Tag name="dead" />;
  return (
    <>
      {peer.evidence_state === "live" && <Tag name="live" />}
      <Tag name={peer.attention?.reason ?? peer.status} />
    </>
  );
}

function PeerRow({ peer }: { peer: Peer }) {
  const name = addressOf(peer.id, peer.node);
  return (
    <Row actions={mayAct() && name !== ME && <NewMessageButton label="Message" to={name} />}>
      <b>
        <PeerLink name={name} />
      </b>{" "}
      <PeerState peer={peer} />
      {peer.task && (
        <div>
          <TaskLink {...peer.task} />
        </div>
      )}
      <Details parts={[peer.kind, peer.branch, <Time at={peer.last_seen_at} />]} />
    </Row>
  );
}

export function AgentsPanel({ containing }: { containing?: string }) {
  const client = useClient();
  return (
    <ListPanel
      title="Agents"
      actions={isAdmin() && <StartButton />}
      limit={20}
      inputs={containing}
      load={(page) => client.read("Peers/ListPeers", { page, containing, with_tasks: true })}
      row={(peer) => <PeerRow key={`${peer.id}@${peer.node}`} peer={peer} />}
      empty={containing ? "No agent matches." : "Nobody is here yet. Start an agent CLI in the project's folder."}
    />
  );
}

// One agent: its state, tasks, locks, changes, mail and terminal.

import { ME } from "../../api/client";
import { isRefusal } from "../../api/http";
import type { Peer } from "../../api/types";
import { needs } from "../../state/connection";
import { useClient } from "../../state/project";
import { useQuery } from "../../state/query";
import type { Params } from "../../state/route";
import { isAdmin, mayAct, recordsChanges } from "../../state/session";
import { words } from "../../text/format";
import { Link } from "../../ui/links";
import { Empty, Loaded, Panel, Title } from "../../ui/Panel";
import { Brief, Code, Facts, Tag, Time } from "../../ui/text";
import { ChangesPanel } from "../changes/ChangesPanel";
import { UncommittedPanel } from "../changes/UncommittedPanel";
import { LocksPanel } from "../locks/LocksPanel";
import { MessagesPanel, NewMessageButton } from "../mail/messages";
import { keyOfNeed, labelOfNeed } from "../needs/need";
import { TasksPanel } from "../tasks/TasksPanel";
import { TerminalPanel } from "../terminals/TerminalPanel";
import { PeerState } from "./AgentsPanel";

/** Turns the answer that something does not exist into `null`. */
function noneIfNotFound(error: unknown): null {
  if (isRefusal(error, "NOT_FOUND")) return null;
  throw error;
}

function State({ peer, name }: { peer: Peer; name: string }) {
  const { project } = useClient();
  const own = needs.value?.rows.filter((need) => need.project_id === project && need.peer === name && !need.message_id);
  return (
    <div class="body">
      <Facts
        facts={{
          State: <PeerState peer={peer} />,
          Evidence: `${peer.evidence_state}: ${words(peer.evidence_reason)}`,
          Program: peer.kind,
          Role: peer.role,
          Host: peer.node,
          Branch: peer.branch,
          Folder: peer.worktree && <Code text={peer.worktree} />,
          "Last heard": <Time at={peer.last_seen_at} />,
        }}
      />
      {own?.slice(0, 5).map((need) => (
        <div key={keyOfNeed(need)} class="warning">
          <Tag name={labelOfNeed(need)} tone="plain" />
          <Brief text={need.detail ?? ""} />
        </div>
      ))}
    </div>
  );
}

export function AgentView({ params: { id: name = "" } }: { params: Params }) {
  const client = useClient();
  const isLocal = !name.includes("@");
  const peer = useQuery(() => client.read("Peers/GetPeer", { name }).catch(noneIfNotFound), name);
  const terminal = useQuery(
    async () => (isAdmin() ? client.read("Terminals/GetTerminal", { terminal: name }).catch(noneIfNotFound) : null),
    name,
  );
  const actions = (
    <>
      <Link to={{ view: "timeline", by: name }} isButton>
        Events
      </Link>
      {mayAct() && name !== ME && <NewMessageButton label="Message" to={name} isPrimary />}
    </>
  );
  return (
    <>
      <Title actions={actions}>{name}</Title>
      <div class="columns">
        <div class="stack">
          <Panel title="State">
            <Loaded query={peer}>
              {(peer) => (peer ? <State peer={peer} name={name} /> : <Empty>No peer has this name at present.</Empty>)}
            </Loaded>
          </Panel>
          <TasksPanel title="Open tasks" filter={{ peer: name }} limit={10} showsStatus />
          <LocksPanel filter={{ involving: name }} />
          <MessagesPanel filter={{ peer: name }} limit={8} />
        </div>
        <div class="stack">
          {terminal.data && <TerminalPanel key={terminal.data.id} terminal={terminal.data} />}
          {isLocal && peer.data && recordsChanges() && <UncommittedPanel filter={{ by: name }} />}
          {isLocal && peer.data && <ChangesPanel filter={{ by: name }} limit={10} />}
          {!isLocal && (
            <Panel title="Changes">
              <Empty>Its changes and its terminal are in the console of its own host.</Empty>
            </Panel>
          )}
        </div>
      </div>
    </>
  );
}

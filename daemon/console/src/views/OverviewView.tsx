// A project at a glance.

import { readNode } from "../api/client";
import { useClient } from "../state/project";
import { useQuery } from "../state/query";
import type { Params } from "../state/route";
import { count } from "../text/format";
import { Filters } from "../ui/Filters";
import { Title } from "../ui/Panel";
import { Warnings } from "../ui/text";
import { AgentsPanel } from "./agents/AgentsPanel";
import { LocksPanel } from "./locks/LocksPanel";
import { NeedsPanel } from "./needs/NeedsView";
import { EventsPanel } from "./TimelineView";

/** Says what is wrong with this host, which no agent's need would show. */
function HostWarnings() {
  const client = useClient();
  const { data } = useQuery(async () => {
    const [status, sync] = await Promise.all([client.read("Board/GetStatus"), readNode("Sync/GetSyncStatus")]);
    return [
      sync.paired && !sync.connected && `${sync.partner} is not connected. ${sync.last_error ?? ""}`,
      sync.dead_letters > 0 &&
        `${count(sync.dead_letters, "row")} of the partner's were refused. See hccctl sync status.`,
      status.clock_grace_active && "The clock has jumped, so no lease expires for now.",
      ...(status.changes?.warnings ?? []),
    ].filter((text) => typeof text === "string");
  }, null);
  return <Warnings texts={data ?? []} />;
}

export function OverviewView({ params: { find } }: { params: Params }) {
  return (
    <>
      <Title actions={<Filters filters={[{ name: "find", label: "Agent or file" }]} />}>Overview</Title>
      <HostWarnings />
      <div class="columns">
        <div class="stack">
          <NeedsPanel title="Needs you" most={5} />
          <AgentsPanel containing={find} />
        </div>
        <div class="stack">
          <LocksPanel filter={{ containing: find }} />
          <EventsPanel title="Latest" limit={8} />
        </div>
      </div>
    </>
  );
}

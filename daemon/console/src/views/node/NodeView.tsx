// This host: the project's folder, and its partner or the hosts of its cluster.

import { readNode } from "../../api/client";
import type { ClusterStatus, SyncStatus } from "../../api/types";
import { useClient } from "../../state/project";
import { useQuery } from "../../state/query";
import { isAdmin, session } from "../../state/session";
import { count, lastSegment } from "../../text/format";
import { DialogButton } from "../../ui/Dialog";
import { Empty, Loaded, Panel, Row, Title } from "../../ui/Panel";
import { Code, Details, Facts, Tag, Warnings } from "../../ui/text";
import { CleanUp } from "./CleanUp";
import { SyncConflictsPanel } from "./SyncConflictsPanel";

const LinkTag = ({ isUp }: { isUp: boolean }) =>
  isUp ? <Tag name="connected" /> : <Tag name="not connected" tone="warn" />;

function Partner({ sync }: { sync: SyncStatus }) {
  return (
    <Panel title="Partner">
      <Warnings texts={sync.last_error ? [sync.last_error] : []} />
      <ul>
        <Row>
          <b>{sync.partner}</b> {sync.paused ? <Tag name="paused" tone="warn" /> : <LinkTag isUp={sync.connected} />}
          <Details
            parts={[
              `${sync.home ? "this node" : "it"} is the home`,
              `${count(sync.backlog, "row")} to send`,
              sync.dead_letters > 0 && `${sync.dead_letters} refused`,
            ]}
          />
        </Row>
      </ul>
    </Panel>
  );
}

function Cluster({ cluster }: { cluster: ClusterStatus }) {
  const warnings = [
    cluster.last_error,
    cluster.losses > 0 &&
      `The database has lost ${count(cluster.losses, "row")} of this host. See hccctl cluster status.`,
  ];
  return (
    <>
      <Panel title="Cluster hosts" count={cluster.hosts.length + 1}>
        <Warnings texts={warnings.filter((text) => typeof text === "string")} />
        <ul>
          <Row>
            <b>{cluster.node}</b> <LinkTag isUp={cluster.connected} />
            <Details parts={["this host", cluster.address]} />
          </Row>
          {cluster.hosts.map(({ name, state }) => (
            <Row key={name}>
              <b>{name}</b> <Tag name={state} />
            </Row>
          ))}
        </ul>
      </Panel>
      <Panel title="Shared with the cluster" count={cluster.projects.length}>
        {cluster.projects.length === 0 && <Empty>No project yet. hccctl project share adds one.</Empty>}
        <ul>
          {cluster.projects.map(({ id, name, state, backlog, last_error }) => (
            <Row key={id}>
              <b>{name}</b> <Tag name={state} />
              <Details parts={[backlog > 0 && `${count(backlog, "change")} to send`, last_error]} />
            </Row>
          ))}
        </ul>
      </Panel>
    </>
  );
}

export function NodeView() {
  const client = useClient();
  const query = useQuery(async () => {
    const [{ root }, sync, cluster] = await Promise.all([
      client.read("Board/GetStatus"),
      readNode("Sync/GetSyncStatus"),
      readNode("Cluster/GetClusterStatus"),
    ]);
    return { root, sync, cluster };
  }, null);
  const cleanUp = (root: string) =>
    isAdmin() && (
      <DialogButton label="Clean up" title={`Clean up ${lastSegment(root)}`}>
        <CleanUp />
      </DialogButton>
    );
  return (
    <div class="narrow stack">
      <Title>Node</Title>
      <Loaded query={query}>
        {({ root, sync, cluster }) => (
          <>
            <Panel title="Project" actions={cleanUp(root)}>
              <div class="body">
                <Facts facts={{ Folder: root && <Code text={root} />, Host: session.value?.node }} />
              </div>
            </Panel>
            {cluster.joined && <Cluster cluster={cluster} />}
            {sync.paired && <Partner sync={sync} />}
            {(sync.paired || sync.conflicts > 0) && <SyncConflictsPanel count={sync.conflicts} />}
            {!cluster.joined && !sync.paired && (
              <Panel title="Other hosts">
                <Empty>None. hccctl pair invite adds a second machine, and hccctl cluster join any number.</Empty>
              </Panel>
            )}
          </>
        )}
      </Loaded>
    </div>
  );
}

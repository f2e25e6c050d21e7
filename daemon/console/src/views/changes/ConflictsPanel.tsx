// The files that would conflict if the project's working trees were merged.

import { useState } from "preact/hooks";
import type { MergeConflict } from "../../api/types";
import { useClient } from "../../state/project";
import { useQuery } from "../../state/query";
import { isAdmin } from "../../state/session";
import { visible } from "../../text/format";
import { Each, PeerLink } from "../../ui/links";
import { Empty, Loaded, Panel, Row } from "../../ui/Panel";
import { Code, Details, Tag, Warnings } from "../../ui/text";

const ROWS_AT_ONCE = 20;

function ConflictRow({ conflict: { path, kind, branches, peers, diff } }: { conflict: MergeConflict }) {
  return (
    <Row>
      <Code text={path} /> <Tag name={kind} tone="bad" />
      <Details
        parts={[
          branches.join(" and "),
          peers.length > 0 && <Each of={peers} as={(name) => <PeerLink name={name} />} />,
        ]}
      />
      {diff && (
        <details>
          <summary>The conflicting lines</summary>
          <pre>{visible(diff.replaceAll("\r\n", "\n"))}</pre>
        </details>
      )}
    </Row>
  );
}

export function ConflictsPanel() {
  const client = useClient();
  const [most, setMost] = useState(ROWS_AT_ONCE);
  const query = useQuery(async () => {
    const parts = await client.read("Changes/ListMergeConflicts", { diff: isAdmin() });
    return { conflicts: parts.flatMap((part) => part.conflicts), warnings: parts.flatMap((part) => part.warnings) };
  }, null);
  return (
    <Panel title="Conflicts between worktrees" count={query.data?.conflicts.length}>
      <Loaded query={query}>
        {({ conflicts, warnings }) => (
          <>
            <Warnings texts={warnings} />
            {conflicts.length === 0 && <Empty>None was found.</Empty>}
            <ul>
              {conflicts.slice(0, most).map((conflict) => (
                <ConflictRow key={`${conflict.path} ${conflict.branches}`} conflict={conflict} />
              ))}
            </ul>
            {conflicts.length > most && (
              <div class="buttons paging">
                <button type="button" onClick={() => setMost(most + ROWS_AT_ONCE)}>
                  Show more
                </button>
              </div>
            )}
          </>
        )}
      </Loaded>
    </Panel>
  );
}

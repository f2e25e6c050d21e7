// Each agent's uncommitted work in each working tree.

import type { Change } from "../../api/types";
import { useClient } from "../../state/project";
import { useQuery } from "../../state/query";
import { isAdmin } from "../../state/session";
import { count, lastSegment } from "../../text/format";
import { DialogButton } from "../../ui/Dialog";
import { Link, PeerLink } from "../../ui/links";
import { Empty, Loaded, Panel, Row } from "../../ui/Panel";
import { Details, Warnings } from "../../ui/text";
import { Commit, inTree, Undo } from "./actions";

const CHANGES_READ = 500;

type Work = { by: string; tree: string; files: number };

/** Groups changes by author and tree. Those without an author are under the empty name. */
function group(changes: Change[]): Work[] {
  const groups = Map.groupBy(changes, ({ author, tree }) => JSON.stringify([author ?? "", tree]));
  return [...groups].toSorted().map(([key, changes]) => {
    const [by, tree] = JSON.parse(key);
    return { by, tree, files: new Set(changes.map(({ path }) => path)).size };
  });
}

export function WorkButtons({ by, tree }: { by: string; tree: string }) {
  return (
    <>
      <DialogButton label="Undo" title={`Undo the uncommitted work of ${by}`}>
        <Undo by={by} {...inTree(tree)} />
      </DialogButton>
      <DialogButton label="Commit" title={`Commit the work of ${by}`}>
        <Commit by={by} tree={tree} />
      </DialogButton>
    </>
  );
}

function WorkRow({ work: { by, tree, files } }: { work: Work }) {
  const actions = isAdmin() && by && (
    <>
      <Link to={{ view: "work", id: by, tree }} isButton>
        Diff
      </Link>
      <WorkButtons by={by} tree={tree} />
    </>
  );
  return (
    <Row actions={actions}>
      <b>{by ? <PeerLink name={by} /> : "No known author"}</b>
      <Details parts={[count(files, "file"), <span title={tree}>in {lastSegment(tree)}</span>]} />
    </Row>
  );
}

export function UncommittedPanel({ filter }: { filter: { by?: string } }) {
  const client = useClient();
  const query = useQuery(async () => {
    const request = { ...filter, uncommitted: true, page: { limit: CHANGES_READ } };
    const { rows, next } = await client.read("Changes/ListChanges", request);
    return { groups: group(rows), isPartial: Boolean(next) };
  }, filter);
  return (
    <Panel title="Uncommitted work">
      <Loaded query={query}>
        {({ groups, isPartial }) => (
          <>
            <Warnings texts={isPartial ? [`This counts only the newest ${CHANGES_READ} uncommitted changes.`] : []} />
            {groups.length === 0 && <Empty>None is recorded.</Empty>}
            <ul>
              {groups.map((work) => (
                <WorkRow key={`${work.by} ${work.tree}`} work={work} />
              ))}
            </ul>
          </>
        )}
      </Loaded>
    </Panel>
  );
}

// One change, or one agent's uncommitted work, with its diff.

import type { Change, Patch } from "../../api/types";
import { useClient } from "../../state/project";
import { type Query, useQuery } from "../../state/query";
import { numberIn, type Params } from "../../state/route";
import { isAdmin } from "../../state/session";
import { visible } from "../../text/format";
import { DialogButton } from "../../ui/Dialog";
import { Diff } from "../../ui/Diff";
import { Each, Link, TaskLink } from "../../ui/links";
import { Empty, Loaded, Panel, Title } from "../../ui/Panel";
import { Code, Facts, Tag, Time } from "../../ui/text";
import { Commit, inTree, Restore, Undo } from "./actions";
import { Author, LineCounts } from "./ChangesPanel";
import { WorkButtons } from "./UncommittedPanel";

function DiffPanel({ query }: { query: Query<Patch | null> }) {
  return (
    <Panel title="Diff">
      <Loaded query={query}>
        {(patch) => (patch ? <Diff {...patch} /> : <Empty>Only an admin sees the content of files.</Empty>)}
      </Loaded>
    </Panel>
  );
}

const MOST_TOGETHER = 100;

/** `together` has the change and those that the same call made. */
function Buttons({ change, together }: { change: Change; together: Change[] }) {
  const { id, path, tree, author } = change;
  return (
    <>
      <DialogButton label="Undo" title={`Undo change #${id}`}>
        {together.length > 1 && (
          <p class="warning">The same call changed other files too, as a rename does. Those changes stay.</p>
        )}
        <Undo ids={[id]} />
      </DialogButton>
      {together.length > 1 && (
        <DialogButton label={`Undo all ${together.length}`} title={`Undo the changes made with #${id}`}>
          <Undo ids={together.map(({ id }) => id)} />
        </DialogButton>
      )}
      <DialogButton label="Restore to before" title={`Restore ${path}`}>
        <Restore change={change} before />
      </DialogButton>
      <DialogButton label="Restore to after" title={`Restore ${path}`}>
        <Restore change={change} before={false} />
      </DialogButton>
      <DialogButton label="Commit this file" title={`Commit ${path}`}>
        <Commit tree={tree} path={path} by={author ?? undefined} />
      </DialogButton>
    </>
  );
}

function About({ change, together }: { change: Change; together: Change[] }) {
  const others = together.filter(({ id }) => id !== change.id);
  const link = ({ id, kind, path }: Change) => (
    <Link to={{ view: "change", id }}>
      #{id} {kind} {visible(path)}
    </Link>
  );
  return (
    <div class="panel body">
      <Facts
        facts={{
          File: [
            <Tag name={change.kind} />,
            <LineCounts {...change} />,
            " ",
            <Link to={{ view: "changes", path: `${change.tree}/${change.path}` }}>All its changes</Link>,
          ],
          By: <Author change={change} />,
          Task: change.task_id && <TaskLink id={change.task_id} />,
          Tool: change.tool,
          Command: change.command && <Code text={change.command} />,
          "Made with": others.length > 0 && <Each of={others} as={link} />,
          Worktree: <Code text={change.tree} />,
          When: <Time at={change.created_at} />,
        }}
      />
    </div>
  );
}

export function ChangeView({ params }: { params: Params }) {
  const client = useClient();
  const id = numberIn(params.id) ?? 0;
  const found = useQuery(
    async () => {
      const [own, near] = await Promise.all([
        client.read("Changes/ListChanges", { id }),
        client.read("Changes/ListChanges", { recorded_with: id, page: { limit: MOST_TOGETHER } }),
      ]);
      const change = own.rows[0];
      const isOfSameCall = (other: Change) => other.author === change?.author && other.command === change?.command;
      return { change, together: near.rows.filter(isOfSameCall) };
    },
    id,
    { live: false },
  );
  const patch = useQuery(async () => (isAdmin() ? client.read("Changes/ShowChange", { id }) : null), id, {
    live: false,
  });
  return (
    <Loaded query={found}>
      {({ change, together }) =>
        change ? (
          <>
            <Title actions={isAdmin() && <Buttons change={change} together={together} />}>
              Change #{id} to {visible(change.path)}
            </Title>
            <About change={change} together={together} />
            <DiffPanel query={patch} />
          </>
        ) : (
          <p class="warning">There is no change #{id} in this project.</p>
        )
      }
    </Loaded>
  );
}

export function WorkView({ params: { id: by = "", tree = "" } }: { params: Params }) {
  const client = useClient();
  const load = async () => (isAdmin() ? client.read("Changes/DiffWork", { by, ...inTree(tree) }) : null);
  const patch = useQuery(load, [by, tree]);
  return (
    <>
      <Title actions={isAdmin() && <WorkButtons by={by} tree={tree} />}>Uncommitted work of {by}</Title>
      <p class="quiet">
        In <Code text={tree} />
      </p>
      <DiffPanel query={patch} />
    </>
  );
}

// The tasks, with a column for each status.

import { useClient } from "../../state/project";
import { useQuery } from "../../state/query";
import type { Params } from "../../state/route";
import { mayAct } from "../../state/session";
import { capitalized } from "../../text/format";
import { DialogButton } from "../../ui/Dialog";
import { Filters } from "../../ui/Filters";
import { Title } from "../../ui/Panel";
import { NewTask } from "./actions";
import { TasksPanel } from "./TasksPanel";

const STATUSES = ["pending", "claimed", "running", "blocked", "review", "done", "abandoned"];

export function BoardView({ params: { peer } }: { params: Params }) {
  const client = useClient();
  const counts = useQuery(async () => (await client.read("Board/GetStatus")).tasks, null);
  const create = mayAct() && (
    <DialogButton label="New task" isPrimary>
      <NewTask />
    </DialogButton>
  );
  return (
    <>
      <Title actions={create}>Tasks</Title>
      <Filters filters={[{ name: "peer", label: "Agent", kind: "peer" }]} />
      <div class="board">
        {STATUSES.map((status) => (
          <TasksPanel
            key={status}
            title={capitalized(status)}
            count={peer ? undefined : counts.data?.find((count) => count.status === status)?.n}
            filter={{ status, peer }}
            limit={10}
          />
        ))}
      </div>
    </>
  );
}

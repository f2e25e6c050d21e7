// What has changed in the project's files, by agent, task or file.

import { numberIn, type Params } from "../../state/route";
import { recordsChanges } from "../../state/session";
import { Filters } from "../../ui/Filters";
import { Title } from "../../ui/Panel";
import { ChangesPanel } from "./ChangesPanel";
import { ConflictsPanel } from "./ConflictsPanel";
import { UncommittedPanel } from "./UncommittedPanel";

export function ChangesView({ params: { by, task, path, uncommitted } }: { params: Params }) {
  const filter = { by, path, task_id: numberIn(task), uncommitted: Boolean(uncommitted) };
  return (
    <>
      <Title>Changes</Title>
      <Filters
        filters={[
          { name: "by", label: "Agent", kind: "peer" },
          { name: "task", label: "Task", kind: "number" },
          { name: "path", label: "File or folder" },
          { name: "uncommitted", label: "Uncommitted only", kind: "checkbox" },
        ]}
      />
      <div class="columns">
        <ChangesPanel title="Recorded changes" filter={filter} limit={30} />
        <div class="stack">
          {recordsChanges() && <UncommittedPanel filter={{ by }} />}
          <ConflictsPanel />
        </div>
      </div>
    </>
  );
}

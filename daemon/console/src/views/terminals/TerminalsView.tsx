// Several terminals side by side. The address says which are shown.

import { allRows } from "../../api/client";
import type { Terminal } from "../../api/types";
import { useClient } from "../../state/project";
import { useQuery } from "../../state/query";
import { go, type Params } from "../../state/route";
import { isAdmin } from "../../state/session";
import { Link } from "../../ui/links";
import { Loaded, Title } from "../../ui/Panel";
import { Tag } from "../../ui/text";
import { StartButton, shownIn } from "./actions";
import { TerminalPanel } from "./TerminalPanel";

function Terminals({ terminals, params }: { terminals: Terminal[]; params: Params }) {
  const shown = shownIn(params).flatMap((id) => terminals.find((terminal) => terminal.id === id) ?? []);
  const toggle = (terminal: Terminal) => {
    const next = shown.includes(terminal) ? shown.filter((other) => other !== terminal) : [...shown, terminal];
    go({ ...params, open: next.map(({ id }) => id).join() });
  };
  const buttons = (terminal: Terminal) => (
    <>
      <Link to={{ view: "agent", id: terminal.peer_id }} isButton>
        Agent
      </Link>
      <button type="button" onClick={() => toggle(terminal)}>
        Hide
      </button>
    </>
  );
  if (terminals.length === 0) {
    return <p class="quiet">None. An agent has one if it was started here, by hccctl peer start or through a shim.</p>;
  }
  return (
    <>
      <div class="buttons choices">
        {terminals.map((terminal) => (
          <button
            key={terminal.id}
            type="button"
            aria-pressed={shown.includes(terminal)}
            onClick={() => toggle(terminal)}
          >
            {terminal.peer_id} {terminal.status === "exited" && <Tag name="exited" />}
          </button>
        ))}
      </div>
      {shown.length === 0 && <p class="quiet">Choose the terminals to show side by side.</p>}
      <div class="terminals">
        {shown.map((terminal) => (
          <TerminalPanel
            key={terminal.id}
            terminal={terminal}
            takesFocus={terminal === shown.at(-1)}
            actions={buttons(terminal)}
          />
        ))}
      </div>
    </>
  );
}

export function TerminalsView({ params }: { params: Params }) {
  const client = useClient();
  const terminals = useQuery(async () => {
    const rows = await allRows((page) => client.read("Terminals/ListTerminals", { page }));
    return rows.sort((a, b) => a.peer_id.localeCompare(b.peer_id));
  }, null);
  return (
    <>
      <Title actions={isAdmin() && <StartButton />}>Terminals</Title>
      <Loaded query={terminals}>{(terminals) => <Terminals terminals={terminals} params={params} />}</Loaded>
    </>
  );
}

// One terminal: its screen while it runs, and afterwards how it ended.

import type { ComponentChildren } from "preact";
import type { Terminal } from "../../api/types";
import { useClient } from "../../state/project";
import { useQuery } from "../../state/query";
import { Loaded, Panel } from "../../ui/Panel";
import { StopButton } from "./actions";
import { Screen } from "./Screen";

const LAST_LINES = 200;

function Ending({ terminal }: { terminal: string }) {
  const client = useClient();
  const tail = useQuery(() => client.read("Terminals/TailTerminal", { terminal, lines: LAST_LINES }), terminal);
  return (
    <Loaded query={tail}>
      {({ text, exit_code }) => (
        <>
          <p class={exit_code === 0 ? "empty" : "warning"}>
            It has exited{exit_code == null ? "" : ` with code ${exit_code}`}.
          </p>
          {text.trim() && <pre class="last-screen">{text.trim()}</pre>}
        </>
      )}
    </Loaded>
  );
}

type Props = { terminal: Terminal; takesFocus?: boolean; actions?: ComponentChildren };

export function TerminalPanel({ terminal, takesFocus, actions }: Props) {
  return (
    <Panel title={`Terminal of ${terminal.peer_id}`} actions={[<StopButton terminal={terminal} />, actions]}>
      {terminal.status === "exited" ? (
        <Ending terminal={terminal.id} />
      ) : (
        <Screen terminal={terminal.id} takesFocus={takesFocus} />
      )}
    </Panel>
  );
}

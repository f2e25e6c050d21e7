// Starts and stops agents.

import type { Act } from "../../api/client";
import { isRefusal, Refusal } from "../../api/http";
import type { Terminal } from "../../api/types";
import type { Values } from "../../state/drafts";
import { useClient } from "../../state/project";
import { go, type Params, route } from "../../state/route";
import { session } from "../../state/session";
import { ActionForm } from "../../ui/ActionForm";
import { DialogButton } from "../../ui/Dialog";
import { Field } from "../../ui/Field";

/** Returns the ids of the terminals that an address shows. */
export const shownIn = (params: Params): string[] => params.open?.split(",") ?? [];

function Start() {
  const client = useClient();
  async function send(act: Act, { kind, name }: Values) {
    const starting = act("Terminals/StartTerminal", { kind, peer: name?.trim() || null });
    const terminal = await starting.catch((error) => {
      if (!isRefusal(error, "SESSION_EXISTS", "PEER_IN_USE")) throw error;
      throw new Refusal({ code: error.code, message: `${error.extras.peer} is running already; choose another name` });
    });
    const { project } = client;
    if (route.value.project === project) {
      go({ project, view: "terminals", open: [...shownIn(route.value), terminal.id].join() });
    }
    return { text: `A terminal for ${terminal.kind} was opened.` };
  }
  return (
    <ActionForm name="start agent" verb="Start" send={send}>
      <Field name="kind" label="Program" options={session.value?.kinds} />
      <Field name="name" label="Name" placeholder="Chosen for you" />
    </ActionForm>
  );
}

export const StartButton = () => (
  <DialogButton label="Start agent" isPrimary>
    <Start />
  </DialogButton>
);

function Stop({ terminal, verb }: { terminal: Terminal; verb: string }) {
  async function send(act: Act) {
    const { peer_id, warning } = await act("Terminals/StopTerminal", {
      terminal: terminal.id,
      kill: true,
    });
    const text = `The terminal of ${peer_id} is closed${warning ? `, but ${warning}` : ""}.`;
    return { text, isWarning: Boolean(warning) };
  }
  return (
    <ActionForm name={`stop ${terminal.id}`} verb={verb} send={send} isDestructive>
      <p>
        {terminal.status === "exited"
          ? "This deletes its last screen, and ends anything that it has left running."
          : "This ends the agent and all that it has started, and frees its locks."}
      </p>
    </ActionForm>
  );
}

/** Only a terminal that hcc has started can be ended. */
export function StopButton({ terminal }: { terminal: Terminal }) {
  if (terminal.type !== "managed") return null;
  const verb = terminal.status === "exited" ? "Remove" : "Stop";
  return (
    <DialogButton label={verb} title={`${verb} ${terminal.peer_id}`}>
      <Stop terminal={terminal} verb={verb} />
    </DialogButton>
  );
}

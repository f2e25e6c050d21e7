// A button for an action that needs no dialog.

import { useRef } from "preact/hooks";
import { refresh } from "../state/connection";
import { type Outcome, report } from "../state/notice";
import { explain, mayHaveHappened } from "../text/failures";

export function ActionButton({ label, send }: { label: string; send: (requestId: string) => Promise<Outcome> }) {
  // The id stays until the daemon has answered, so that a second click does not act twice.
  const unanswered = useRef<string | undefined>(undefined);
  async function act() {
    unanswered.current ??= crypto.randomUUID();
    try {
      report(await send(unanswered.current));
      unanswered.current = undefined;
    } catch (error) {
      if (!mayHaveHappened(error)) unanswered.current = undefined;
      report({ text: `${explain(error)} ${unanswered.current ? "It may have been done." : ""}`, isWarning: true });
    }
    refresh();
  }
  return (
    <button type="button" onClick={act}>
      {label}
    </button>
  );
}

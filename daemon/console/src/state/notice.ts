// The line that reports the daemon's answer to the last action.

import { signal } from "@preact/signals";
import { explain, mayHaveHappened } from "../text/failures";

const SHOWN_MS = 8000;

/** A warning stays until it is dismissed. */
export type Outcome = { text: string; isWarning?: boolean };

export const notice = signal<Outcome | undefined>(undefined);

export function report(outcome: Outcome): void {
  notice.value = outcome;
  if (outcome.isWarning) return;
  setTimeout(() => {
    if (notice.value === outcome) notice.value = undefined;
  }, SHOWN_MS);
}

export function reportFailure(action: string, error: unknown): void {
  const doubt = mayHaveHappened(error) ? " It may have been done." : "";
  report({ text: `${action}: ${explain(error)}${doubt}`, isWarning: true });
}

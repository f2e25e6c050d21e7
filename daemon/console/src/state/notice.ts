// The line that reports the daemon's answer to the last action.

import { signal } from "@preact/signals";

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

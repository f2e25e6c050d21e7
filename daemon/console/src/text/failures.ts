// Puts failures into the page's words.

import { isRefusal, Refusal } from "../api/http";
import { capitalized } from "./format";

/** Whether a clause advises a flag of the command line, without naming a command to run. */
const advisesFlag = (clause: string): boolean => /(^|[\s(])--[a-z]/.test(clause) && !clause.includes("hccctl");

export function explain(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  const [cause = "", ...advice] = message.split("; ");
  // The output of git and its hooks is somebody else's text, and stays whole.
  const text = isRefusal(error, "IO")
    ? message
    : [cause, ...advice.filter((clause) => !advisesFlag(clause))].join("; ");
  // Only the first words of the daemon's own sentences are capitalized, since others may be names.
  const sentence = text.replace(/^(the|that|there|this|nothing|task|only|no|a)\b(?= )/, capitalized);
  return /[.!?]$/.test(sentence) ? sentence : `${sentence}.`;
}

/** Whether an action that failed so may have been done all the same. */
export const mayHaveHappened = (error: unknown): boolean =>
  !(error instanceof Refusal) || isRefusal(error, "OUTCOME_UNKNOWN", "RUNTIME_UNREACHABLE");

/** Whether the daemon turned a request away without looking whether it had had it before. */
export const wasTurnedAway = (error: unknown): boolean =>
  isRefusal(error, "UNAUTHENTICATED", "FORBIDDEN", "BUSY", "STORAGE_FAILED", "CLUSTER_UNREACHABLE");

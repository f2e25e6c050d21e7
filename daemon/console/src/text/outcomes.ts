// Reports what the daemon has answered to an action.

import { ME } from "../api/client";
import type { Assignment, Commit, Maybe, Recovery, Replies, Task } from "../api/types";
import type { Outcome } from "../state/notice";
import { count } from "./format";

const WAKES: Record<string, Outcome> = {
  woken: { text: "They were woken." },
  working: { text: "They get it at their next step." },
  waiting: { text: "They were waiting for it." },
  queued: { text: "Their host is not connected, and gets it later.", isWarning: true },
  exited: { text: "They have exited, and get it if they return.", isWarning: true },
  needs_person: { text: "They were not woken, since they wait for you.", isWarning: true },
};

function withWake(text: string, wake: Maybe<string>): Outcome {
  if (!wake) return { text };
  const more = WAKES[wake] ?? { text: "They were not woken." };
  return { ...more, text: `${text} ${more.text}` };
}

export function assigned(task: Task, { assignee_joined, wake }: Assignment): Outcome {
  if (!task.assignee) return { text: `Task #${task.id} was created.` };
  if (task.assignee === ME) return { text: `Task #${task.id} is assigned to you.` };
  if (assignee_joined) return withWake(`Task #${task.id} is assigned to ${task.assignee}.`, wake);
  return { text: `${task.assignee} has not joined yet, so task #${task.id} waits for that name.`, isWarning: true };
}

export const moved = (task: Task): Outcome => ({ text: `Task #${task.id} is now ${task.status}.` });

export function sent({ id, recipient, recipients, wake }: Replies["Mail/Send"]): Outcome {
  if (recipient !== "all") return withWake(`Message #${id} was sent to ${recipient}.`, wake);
  return { text: `Message #${id} was sent to ${count(recipients, "peer")}.`, isWarning: recipients === 0 };
}

export function released({ released, resource }: Replies["Locks/Release"], holder: string): Outcome {
  if (released) return { text: `${resource} was released.` };
  return { text: `Nothing was released: ${holder} no longer holds ${resource}.`, isWarning: true };
}

export function recovered({ files }: Recovery): Outcome {
  const staged = files.filter((file) => file.is_still_staged).map((file) => file.path);
  const text = ["added", "modified", "deleted"]
    .map((kind) => ({ kind, n: files.filter((file) => file.kind === kind).length }))
    .filter(({ n }) => n > 0)
    .map(({ kind, n }) => `${count(n, "file")} ${n === 1 ? "was" : "were"} ${kind}.`)
    .join(" ");
  if (staged.length === 0) return { text };
  return { text: `${text} Another version is still staged in git: ${staged.join(", ")}.`, isWarning: true };
}

export function committed({ commit, files, changed_by_hooks, unstaged }: Commit): Outcome {
  const warnings = [
    ...changed_by_hooks.map(({ path }) => `A git hook changed ${path} in it.`),
    ...unstaged.map(({ path, blob }) => `Another version of ${path} was staged; git show ${blob} prints it.`),
  ];
  const text = [`Commit ${commit?.slice(0, 12)} has ${count(files.length, "file")}.`, ...warnings].join(" ");
  return { text, isWarning: warnings.length > 0 };
}

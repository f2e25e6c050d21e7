// The state of one form's action: its draft, the request that is under way, and the daemon's answer.

import { type Signal, signal } from "@preact/signals";
import { useState } from "preact/hooks";
import type { Act } from "../api/client";
import { isRefusal, type Refusal } from "../api/http";
import { explain, mayHaveHappened, wasTurnedAway } from "../text/failures";
import { refresh } from "./connection";
import { type Draft, deleteDraft, EMPTY_DRAFT, loadDraft, saveDraft } from "./drafts";
import { type Outcome, report } from "./notice";
import { useClient } from "./project";

/** The daemon keeps its replies at least this long. A later retry could act a second time. */
const RETRY_WITHIN_MS = 600_000;

type Progress = {
  draft: Draft;
  isSending: boolean;
  failure: string;
  /** How often the action has been done. */
  successes: number;
};

type ActionState = Progress & {
  /** Whether a request has had no answer, and can safely be sent again. */
  mayRetry: boolean;
  noteTyping: (field: string, value: string, initial: string) => void;
  discard: () => void;
  /** Sends the action, and returns the error if that has failed. */
  run: (send: (act: Act) => Promise<Outcome>) => Promise<{ error: unknown } | undefined>;
};

/** The actions that are under way, by draft. A form that is closed and opened again finds its own here. */
const underWay = new Map<string, Signal<Progress>>();

/** Forgets what the fields held before, where the daemon has said that they hold something else now. */
function rebased(draft: Draft, { extras }: Refusal): Draft {
  const changed = (extras.fields ?? []) as string[];
  return {
    ...draft,
    before: Object.fromEntries(Object.entries(draft.before).filter(([name]) => !changed.includes(name))),
  };
}

/** `name` names the draft within the project. */
export function useAction(name: string): ActionState {
  const client = useClient();
  const key = `${client.project} ${name}`;
  const [progress] = useState(
    () => underWay.get(key) ?? signal({ draft: loadDraft(key), isSending: false, failure: "", successes: 0 }),
  );
  const update = (changes: Partial<Progress>) => {
    progress.value = { ...progress.value, ...changes };
    if (changes.draft === EMPTY_DRAFT) deleteDraft(key);
    else if (changes.draft) saveDraft(key, changes.draft);
  };
  const { draft, isSending } = progress.value;
  const mayRetry = !isSending && Date.now() - (draft.unanswered?.sentAtMs ?? 0) < RETRY_WITHIN_MS;

  async function run(send: (act: Act) => Promise<Outcome>) {
    if (progress.value.isSending) return undefined;
    const earlier = mayRetry ? draft.unanswered : undefined;
    if (earlier && Date.now() - earlier.sentAtMs > RETRY_WITHIN_MS) {
      update({ failure: "It is too late to try that again safely, so nothing was sent." });
      return undefined;
    }
    // A retry is the very same request, whatever the form would ask for by now.
    const act: Act = (method, fields) => {
      const unanswered = earlier ?? { action: { id: crypto.randomUUID(), method, fields }, sentAtMs: Date.now() };
      update({ draft: { ...progress.value.draft, unanswered } });
      return client.act(unanswered.action);
    };
    underWay.set(key, progress);
    update({ isSending: true, failure: "" });
    try {
      report(await send(act));
      update({ draft: EMPTY_DRAFT, successes: progress.value.successes + 1 });
      return undefined;
    } catch (error) {
      const isOpen = mayHaveHappened(error) || (earlier !== undefined && wasTurnedAway(error));
      if (!isOpen) update({ draft: { ...progress.value.draft, unanswered: undefined } });
      if (isRefusal(error, "CHANGED")) update({ draft: rebased(progress.value.draft, error) });
      update({ failure: explain(error) });
      return { error };
    } finally {
      underWay.delete(key);
      update({ isSending: false });
      refresh();
    }
  }

  return {
    ...progress.value,
    mayRetry,
    run,
    noteTyping(field, value, initial) {
      const { typed, before, unanswered } = progress.value.draft;
      update({ draft: { typed: { ...typed, [field]: value }, before: { [field]: initial, ...before }, unanswered } });
    },
    discard: () => update({ draft: EMPTY_DRAFT, failure: "" }),
  };
}

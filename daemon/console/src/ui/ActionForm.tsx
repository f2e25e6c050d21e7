// A form that makes one action. It keeps its draft, never acts twice, and reports only what the daemon has answered.

import type { ComponentChildren } from "preact";
import { useContext, useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { Act } from "../api/client";
import { isRefusal, type Refusal } from "../api/http";
import { useAction } from "../state/action";
import type { Draft, Values } from "../state/drafts";
import { type Outcome, reportFailure } from "../state/notice";
import { dateAndTime } from "../text/format";
import { CloseContext } from "./Dialog";
import { TypedContext } from "./Field";
import { Brief } from "./text";

type Props = {
  /** Names the draft within the project. */
  name: string;
  verb: string;
  send: (act: Act, values: Values, draft: Draft) => Promise<Outcome>;
  /** Called when the daemon refuses because what was shown has changed, to show what holds now. */
  onChanged?: (refusal: Refusal) => void;
  isDestructive?: boolean;
  isDisabled?: boolean;
  children?: ComponentChildren;
};

function Unanswered({ sentAtMs, mayRetry }: { sentAtMs: number; mayRetry: boolean }) {
  return (
    <>
      The request of {dateAndTime(sentAtMs / 1000)} got no answer, so it may or may not have been done.{" "}
      {mayRetry ? "Trying again sends that same request, which is done only once." : "Check before you repeat it."}
    </>
  );
}

export function ActionForm({ name, verb, send, onChanged, isDestructive, isDisabled, children }: Props) {
  const { draft, isSending, mayRetry, failure, successes, noteTyping, discard, run } = useAction(name);
  const close = useContext(CloseContext);
  const form = useRef<HTMLFormElement>(null);
  const unanswered = isSending ? undefined : draft.unanswered;
  // A dialog that had to wait for its preview had nothing to put the focus on.
  useEffect(() => {
    if (close && !form.current?.contains(document.activeElement)) {
      form.current?.querySelector<HTMLElement>("fieldset:not([hidden]) :is(input, textarea), .buttons button")?.focus();
    }
  }, [mayRetry]);

  function finish() {
    for (const field of form.current?.querySelectorAll("textarea") ?? []) field.value = "";
    close?.();
  }

  useLayoutEffect(() => {
    if (successes > 0) finish();
  }, [successes]);

  async function submit(event: Event) {
    event.preventDefault();
    if (isSending || !form.current || (isDisabled && !mayRetry)) return;
    const values = Object.fromEntries(new FormData(form.current)) as Values;
    const failed = await run((act) => send(act, values, draft));
    if (!failed) return;
    if (isRefusal(failed.error, "CHANGED")) onChanged?.(failed.error);
    if (!form.current?.isConnected) reportFailure(verb, failed.error);
  }

  const onInput = ({ target }: Event) => {
    const { name, value, dataset } = target as HTMLInputElement;
    noteTyping(name, value, dataset.initial ?? "");
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.current?.requestSubmit();
  };
  const cancel = () => {
    discard();
    finish();
  };
  return (
    <form
      ref={form}
      class="action"
      noValidate={mayRetry}
      onSubmit={submit}
      onBeforeInput={(event) => isSending && event.preventDefault()}
      onInput={onInput}
      onKeyDown={onKeyDown}
    >
      {/* A retry repeats the earlier request, so what the form would do by now is not shown beside it. */}
      <fieldset hidden={mayRetry}>
        <TypedContext.Provider value={draft.typed}>{children}</TypedContext.Provider>
      </fieldset>
      {mayRetry && Object.entries(draft.typed).map(([field, text]) => <Brief key={field} text={text} />)}
      {(failure || unanswered) && (
        <p class="warning" role="alert">
          {failure} {unanswered && <Unanswered sentAtMs={unanswered.sentAtMs} mayRetry={mayRetry} />}
        </p>
      )}
      <div class="buttons">
        {close && (
          <button type="button" onClick={isSending || mayRetry ? close : cancel}>
            {isSending || mayRetry ? "Close" : "Cancel"}
          </button>
        )}
        {mayRetry && (
          <button type="button" onClick={cancel}>
            Discard
          </button>
        )}
        <button type="submit" class={isDestructive ? "danger" : "primary"} disabled={isDisabled && !mayRetry}>
          {isSending ? "Working…" : mayRetry ? "Try again" : verb}
        </button>
      </div>
    </form>
  );
}

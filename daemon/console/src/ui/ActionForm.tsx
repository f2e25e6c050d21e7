// A form that makes one action. It keeps its draft, never acts twice, and reports only what the daemon has answered.

import { type ComponentChildren, createContext } from "preact";
import { useContext, useId, useRef, useState } from "preact/hooks";
import { isRefusal, type Refusal } from "../api/http";
import { refresh } from "../state/connection";
import { type Draft, deleteDraft, loadDraft, saveDraft, type Values } from "../state/drafts";
import { type Outcome, report } from "../state/notice";
import { useClient } from "../state/project";
import { explain, mayHaveHappened, wasTurnedAway } from "../text/failures";
import { CloseContext } from "./Dialog";
import { type InputProps, PeerInput } from "./PeerInput";

const UNANSWERED = "No answer came, so this may or may not have been done. Trying again is safe: it is done only once.";

const TypedContext = createContext<Values>({});

type Props = {
  /** Names the draft within the project. */
  name: string;
  verb: string;
  /** `typed` has only the fields that the person has changed. */
  send: (requestId: string, values: Values, typed: Values) => Promise<Outcome>;
  /** Called when the daemon refuses because what was shown has changed, to show what holds now. */
  onChanged?: (refusal: Refusal) => void;
  isDestructive?: boolean;
  isDisabled?: boolean;
  children?: ComponentChildren;
};

export function ActionForm({ name, verb, send, onChanged, isDestructive, isDisabled, children }: Props) {
  const draftName = `${useClient().project} ${name}`;
  const close = useContext(CloseContext);
  const form = useRef<HTMLFormElement>(null);
  const [draft, setDraft] = useState(() => loadDraft(draftName));
  const [isSending, setSending] = useState(false);
  const [failure, setFailure] = useState("");
  const keep = (next: Draft) => {
    saveDraft(draftName, next);
    setDraft(next);
  };
  const finish = () => {
    deleteDraft(draftName);
    setDraft({ typed: {} });
    setFailure("");
    for (const field of form.current?.querySelectorAll("textarea") ?? []) field.value = "";
    close?.();
  };

  async function submit(event: Event) {
    event.preventDefault();
    if (isSending || !form.current) return;
    const { typed } = draft;
    const values = Object.fromEntries(new FormData(form.current)) as Values;
    const unanswered = draft.unanswered ?? { requestId: crypto.randomUUID(), values };
    keep({ typed, unanswered });
    setSending(true);
    setFailure("");
    try {
      report(await send(unanswered.requestId, unanswered.values, typed));
      finish();
    } catch (error) {
      const isOpen = mayHaveHappened(error) || (draft.unanswered !== undefined && wasTurnedAway(error));
      if (!isOpen) keep({ typed });
      if (isRefusal(error, "CHANGED")) onChanged?.(error);
      if (form.current?.isConnected) setFailure(explain(error));
      else report({ text: `${verb}: ${explain(error)} ${isOpen ? "It may have been done." : ""}`, isWarning: true });
    }
    setSending(false);
    refresh();
  }

  const noteTyping = ({ target }: Event) => {
    const { name, value } = target as HTMLInputElement;
    keep({ typed: { ...loadDraft(draftName).typed, ...draft.typed, [name]: value } });
  };
  const submitOnControlEnter = (event: KeyboardEvent) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !isDisabled) form.current?.requestSubmit();
  };
  const isUnanswered = draft.unanswered !== undefined && !isSending;
  return (
    <form ref={form} class="action" onSubmit={submit} onInput={noteTyping} onKeyDown={submitOnControlEnter}>
      <fieldset disabled={isUnanswered}>
        <TypedContext.Provider value={draft.typed}>{children}</TypedContext.Provider>
      </fieldset>
      {(failure || isUnanswered) && (
        <p class="warning" role="alert">
          {failure} {isUnanswered && UNANSWERED}
        </p>
      )}
      <div class="buttons">
        {(close || isUnanswered) && (
          <button type="button" onClick={isSending ? close : finish}>
            {isSending || isUnanswered ? "Close" : "Cancel"}
          </button>
        )}
        <button type="submit" class={isDestructive ? "danger" : "primary"} disabled={isDisabled && !isUnanswered}>
          {isSending ? "Working…" : isUnanswered ? "Try again" : verb}
        </button>
      </div>
    </form>
  );
}

type FieldProps = InputProps & {
  name: string;
  label: string;
  initial?: string;
  /** Makes it a field of several lines. */
  rows?: number;
  isPeer?: boolean;
  options?: string[];
};

/** A field of an `ActionForm`, which starts with what the draft has. */
export function Field({ label, initial = "", rows, isPeer, options, ...rest }: FieldProps) {
  const value = useContext(TypedContext)[rest.name] ?? initial;
  const props = { ...rest, id: useId(), defaultValue: value };
  let control = <input {...props} autocomplete="off" />;
  if (rows) control = <textarea {...props} rows={rows} />;
  if (isPeer) control = <PeerInput {...props} />;
  if (options) {
    control = (
      <select id={props.id} name={props.name}>
        {options.map((option) => (
          <option key={option} selected={option === value}>
            {option}
          </option>
        ))}
      </select>
    );
  }
  return (
    <div class="field">
      <label for={props.id}>{label}</label>
      {control}
    </div>
  );
}

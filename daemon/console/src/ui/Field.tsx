// A field of a form that keeps a draft.

import { createContext } from "preact";
import { useContext, useId } from "preact/hooks";
import type { Values } from "../state/drafts";
import { type InputProps, PeerInput } from "./PeerInput";

/** What the draft has for each field. */
export const TypedContext = createContext<Values>({});

type FieldProps = InputProps & {
  name: string;
  label: string;
  initial?: string;
  /** Makes it a field of several lines. */
  rows?: number;
  isPeer?: boolean;
  options?: string[];
};

export function Field({ label, initial = "", rows, isPeer, options, ...rest }: FieldProps) {
  const value = useContext(TypedContext)[rest.name] ?? initial;
  const props = { ...rest, id: useId(), defaultValue: value, "data-initial": initial };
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

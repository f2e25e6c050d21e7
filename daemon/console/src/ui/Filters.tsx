// A view's filters. They are part of its address.

import { useEffect, useId, useRef } from "preact/hooks";
import { go, route } from "../state/route";
import { PeerInput } from "./PeerInput";

export type Filter = { name: string; label: string; kind?: "peer" | "number" | "checkbox"; placeholder?: string };

export function Filters({ filters }: { filters: Filter[] }) {
  const params = route.value;
  const form = useRef<HTMLFormElement>(null);
  const prefix = useId();
  const inputOf = (name: string) => form.current?.elements.namedItem(name) as HTMLInputElement;
  useEffect(() => {
    for (const { name, kind } of filters) {
      if (kind === "checkbox") inputOf(name).checked = Boolean(params[name]);
      else inputOf(name).value = params[name] ?? "";
    }
  }, [params]);
  const goTo = (value: (filter: Filter) => string) =>
    go({ ...params, ...Object.fromEntries(filters.map((filter) => [filter.name, value(filter)])) });
  const apply = (event: Event) => {
    event.preventDefault();
    goTo(({ name, kind }) => (kind === "checkbox" ? (inputOf(name).checked ? "1" : "") : inputOf(name).value.trim()));
  };
  return (
    <form ref={form} class="filters" aria-label="Filters" onSubmit={apply}>
      {filters.map(({ name, label, kind, placeholder }) => {
        const props = { name, placeholder, id: `${prefix}-${name}` };
        return (
          <div key={name} class={kind}>
            <label for={props.id}>{label}</label>
            {kind === "peer" && <PeerInput {...props} />}
            {kind === "checkbox" && <input {...props} type="checkbox" onChange={apply} />}
            {kind === "number" && <input {...props} pattern="#?[0-9]+" inputMode="numeric" placeholder="Number" />}
            {!kind && <input {...props} autocapitalize="off" />}
          </div>
        );
      })}
      <button type="submit">Filter</button>
      {filters.some(({ name }) => params[name]) && (
        <button type="button" onClick={() => goTo(() => "")}>
          Clear
        </button>
      )}
    </form>
  );
}

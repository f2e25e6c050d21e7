// The boxes that views are made of.

import type { ComponentChildren, Ref } from "preact";
import { troubles } from "../state/connection";
import type { Query } from "../state/query";
import { explain } from "../text/failures";

export type PanelProps = {
  title: string;
  count?: number;
  actions?: ComponentChildren;
  children?: ComponentChildren;
  headingRef?: Ref<HTMLHeadingElement>;
};

export function Panel({ title, count, actions, children, headingRef }: PanelProps) {
  return (
    <section class="panel" aria-label={title}>
      <div class="heading">
        <h2 ref={headingRef} tabIndex={-1}>
          {title} {count ? <span class="quiet">{count.toLocaleString()}</span> : null}
        </h2>
        <div class="buttons">{actions}</div>
      </div>
      {children}
    </section>
  );
}

/** A view's heading, with what can be done to its subject. */
export function Title({ children, actions }: { children: ComponentChildren; actions?: ComponentChildren }) {
  return (
    <div class="title">
      <h1>{children}</h1>
      <div class="buttons">{actions}</div>
    </div>
  );
}

type RowProps = { children: ComponentChildren; actions?: ComponentChildren; isCurrent?: boolean };

export function Row({ children, actions, isCurrent }: RowProps) {
  return (
    <li class="row" aria-current={isCurrent || undefined}>
      <div class="what">{children}</div>
      {actions ? <div class="buttons">{actions}</div> : null}
    </li>
  );
}

export const Empty = ({ children }: { children: ComponentChildren }) => <p class="empty">{children}</p>;

/** Shows a query's data. Without any it says that it is loading, or why it has failed. */
export function Loaded<T>({ query, children }: { query: Query<T>; children: (data: T) => ComponentChildren }) {
  // The banner of a lost connection already says that the data may be old.
  const isExplained = query.data !== undefined && troubles.value.has("connection");
  return (
    <>
      {query.error && !isExplained ? <p class="warning">{explain(query.error)}</p> : null}
      {query.data !== undefined && children(query.data)}
      {query.data === undefined && !query.error && (
        <p class="empty" aria-busy="true">
          Loading…
        </p>
      )}
    </>
  );
}

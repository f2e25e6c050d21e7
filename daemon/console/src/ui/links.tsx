// Links to the addresses of the project in which they stand.

import type { ComponentChildren } from "preact";
import { useClient } from "../state/project";
import { href, type Target } from "../state/route";

export function Link({ to, children, isButton }: { to: Target; children: ComponentChildren; isButton?: boolean }) {
  return (
    <a href={href({ project: useClient().project, ...to })} class={isButton ? "button" : undefined}>
      {children}
    </a>
  );
}

export function PeerLink({ name }: { name: string }) {
  return name === "all" ? <>everyone</> : <Link to={{ view: "agent", id: name }}>{name}</Link>;
}

export function TaskLink({ id, title }: { id: number; title?: string }) {
  return <Link to={{ view: "task", id }}>{title ? `#${id} ${title}` : `task #${id}`}</Link>;
}

/** Shows each item, with commas between them. */
export function Each<T>({ of, as }: { of: T[]; as: (item: T) => ComponentChildren }) {
  return <>{of.flatMap((item, index) => [index > 0 && ", ", as(item)])}</>;
}

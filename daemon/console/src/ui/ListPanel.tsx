// A panel that shows one page of a list.

import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import type { List } from "../api/types";
import { useQuery } from "../state/query";
import { Empty, Loaded, Panel, type PanelProps } from "./Panel";

type Props<Row> = PanelProps & {
  load: (page: { limit: number; after: string }) => Promise<List<Row>>;
  /** What `load` depends on. When it changes, the list starts again at its first page. */
  inputs?: unknown;
  limit: number;
  live?: boolean;
  row: (row: Row) => ComponentChildren;
  empty: ComponentChildren;
};

/** The cursors that have led to the page that is shown, and the inputs that they are for. */
type Paging = { key: string; cursors: string[] };

export function ListPanel<Row>({ load, inputs, limit, live, row, empty, children, ...panel }: Props<Row>) {
  const key = JSON.stringify(inputs);
  // The page is kept in the browser's history, so that Back returns to it.
  const [paging, setPaging] = useState<Paging>(history.state?.[panel.title] ?? { key, cursors: [] });
  const cursors = paging.key === key ? paging.cursors : [];
  const after = cursors.at(-1) ?? "";
  const query = useQuery(() => load({ limit, after }), [inputs, after], { live });
  const heading = useRef<HTMLHeadingElement>(null);
  const next = query.data?.next;
  const turn = (cursors: string[]) => {
    setPaging({ key, cursors });
    history.replaceState({ ...history.state, [panel.title]: { key, cursors } }, "");
    heading.current?.focus();
  };
  return (
    <Panel {...panel} headingRef={heading}>
      {children}
      <Loaded query={query}>
        {({ rows }) => (rows.length > 0 ? <ul>{rows.map(row)}</ul> : <Empty>{after ? "No more." : empty}</Empty>)}
      </Loaded>
      {(after || next) && (
        <div class="buttons paging">
          <span class="quiet">Page {cursors.length + 1}</span>
          <button type="button" disabled={!after} onClick={() => turn(cursors.slice(0, -1))}>
            Previous
          </button>
          <button type="button" disabled={!next} onClick={() => next && turn([...cursors, next])}>
            Next
          </button>
        </div>
      )}
    </Panel>
  );
}

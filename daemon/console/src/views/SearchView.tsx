// Searches tasks, mail, handoffs and notes, and shows a note that was found.

import { signal } from "@preact/signals";
import type { Hit } from "../api/types";
import { useClient } from "../state/project";
import { useQuery } from "../state/query";
import { numberIn, type Params } from "../state/route";
import { ListPanel } from "../ui/ListPanel";
import { Each, Link, PeerLink } from "../ui/links";
import { Loaded, Panel, Row, Title } from "../ui/Panel";
import { Details, Prose, Time } from "../ui/text";

/** It rises with each search, so that the same words are looked for again. */
export const searches = signal(0);

function HitRow({ hit }: { hit: Hit }) {
  return (
    <Row>
      <Link to={{ view: hit.kind, id: hit.id ?? hit.key }}>
        {hit.kind} {hit.key ?? `#${hit.id}`}
      </Link>
      <Prose text={hit.snippet} />
      <Details parts={[<PeerLink name={hit.author} />, <Time at={hit.created_at} />]} />
    </Row>
  );
}

export function SearchView({ params: { id: text = "" } }: { params: Params }) {
  const client = useClient();
  const id = numberIn(text);
  const byNumber = (view: string) => (
    <Link to={{ view, id }}>
      {view} #{id}
    </Link>
  );
  return (
    <>
      <Title>Search for {text}</Title>
      <p class="details">
        {id ? (
          <span>
            Go to <Each of={["task", "message", "handoff", "change"]} as={byNumber} />
          </span>
        ) : (
          <span>
            Look for <Link to={{ view: "overview", find: text }}>an agent or lock</Link> of that name, or for{" "}
            <Link to={{ view: "changes", path: text }}>changes to that path</Link>
          </span>
        )}
      </p>
      <ListPanel
        title="Results"
        limit={30}
        inputs={[text, searches.value]}
        live={false}
        load={(page) => client.read("Board/Search", { page, text })}
        row={(hit) => <HitRow hit={hit} />}
        empty="No task, message, handoff or note has all of those words."
      />
    </>
  );
}

export function NoteView({ params: { id: key = "" } }: { params: Params }) {
  const client = useClient();
  const note = useQuery(() => client.read("Board/GetNote", { key }), key);
  return (
    <>
      <Title>Note {key}</Title>
      <Loaded query={note}>
        {({ value, updated_by, updated_at }) => (
          <Panel title="Value">
            <div class="body">
              <Prose text={value} />
              <Details parts={[<PeerLink name={updated_by} />, <Time at={updated_at} />]} />
            </div>
          </Panel>
        )}
      </Loaded>
    </>
  );
}

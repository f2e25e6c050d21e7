// A project's events.

import type { BoardEvent, Maybe } from "../api/types";
import { useClient } from "../state/project";
import { numberIn, type Params } from "../state/route";
import { words } from "../text/format";
import { Filters } from "../ui/Filters";
import { ListPanel } from "../ui/ListPanel";
import { Link, PeerLink, TaskLink } from "../ui/links";
import { Row, Title } from "../ui/Panel";
import { Brief, Tag, Time } from "../ui/text";

/** The fields of a payload that tell a person something. */
const TELLING = "title resource holder recipient target status previous_owner reason cause summary key command commit";

function EventRow({ event }: { event: BoardEvent }) {
  const payload = JSON.parse(event.payload);
  const isNotable = payload.force || /denied|takeover|expired|freed|lost|grace|overw|overr|failed/.test(event.type);
  const details = TELLING.split(" ")
    .filter((name) => payload[name])
    .map((name) => `${words(name)}: ${payload[name]}`);
  const message = payload.message_id && (
    <Link to={{ view: "message", id: payload.message_id }}>message #{payload.message_id}</Link>
  );
  return (
    <Row
      actions={
        <span class="quiet">
          <Time at={event.created_at} />
        </span>
      }
    >
      {event.actor ? <PeerLink name={event.actor} /> : "hccd"}{" "}
      <Tag name={event.type} tone={isNotable ? "warn" : "plain"} /> {event.task_id && <TaskLink id={event.task_id} />}
      {event.task_id && message && " · "}
      {message}
      {details.length > 0 && (
        <div class="quiet">
          <Brief text={details.join(" · ")} />
        </div>
      )}
    </Row>
  );
}

type Filter = { by?: Maybe<string>; task_id?: Maybe<number>; types?: string[] };

export function EventsPanel({ title, limit, filter = {} }: { title: string; limit: number; filter?: Filter }) {
  const client = useClient();
  return (
    <ListPanel
      title={title}
      limit={limit}
      inputs={filter}
      load={(page) => client.read("Board/ListEvents", { page, filter })}
      row={(event) => <EventRow key={event.id} event={event} />}
      empty="No events."
    />
  );
}

export function TimelineView({ params }: { params: Params }) {
  const types = params.type?.split(",").map((type) => type.trim().replace(" ", "."));
  return (
    <>
      <Title>Timeline</Title>
      <Filters
        filters={[
          { name: "by", label: "Agent", kind: "peer" },
          { name: "task", label: "Task", kind: "number" },
          { name: "type", label: "Type", placeholder: "lock, task done" },
        ]}
      />
      <EventsPanel title="Events" limit={50} filter={{ by: params.by, task_id: numberIn(params.task), types }} />
    </>
  );
}

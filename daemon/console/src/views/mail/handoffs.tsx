// Lists of handoffs, and one handoff whole.

import type { Handoff } from "../../api/types";
import { useClient } from "../../state/project";
import { useQuery } from "../../state/query";
import { numberIn, type Params } from "../../state/route";
import { count } from "../../text/format";
import { ListPanel } from "../../ui/ListPanel";
import { Link, PeerLink, TaskLink } from "../../ui/links";
import { Loaded, Panel, Row, Title } from "../../ui/Panel";
import { briefOf, Code, Details, Facts, Prose, Time } from "../../ui/text";

function HandoffRow({ handoff }: { handoff: Handoff }) {
  const { id, summary, changed_files, tests, risks, task_id, to_peer } = handoff;
  const start = briefOf(summary);
  return (
    <Row>
      <Link to={{ view: "handoff", id }}>Handoff #{id}</Link> from <PeerLink name={handoff.from_peer} />
      {to_peer && [" to ", <PeerLink name={to_peer} />]}
      <Prose text={start.length < summary.trimEnd().length ? `${start}…` : summary} />
      <Details
        parts={[
          changed_files.length > 0 && count(changed_files.length, "file"),
          tests.length > 0 && count(tests.length, "test"),
          risks.length > 0 && count(risks.length, "risk"),
          task_id && <TaskLink id={task_id} />,
          <Time at={handoff.created_at} />,
        ]}
      />
    </Row>
  );
}

export function HandoffsPanel({ task }: { task?: number }) {
  const client = useClient();
  return (
    <ListPanel
      title="Handoffs"
      limit={10}
      inputs={task}
      load={(page) => client.readBrief("Mail/ListHandoffs", { page, task_id: task, with_subtasks: true })}
      row={(handoff) => <HandoffRow key={handoff.id} handoff={handoff} />}
      empty="None. An agent leaves one when it finishes or passes on a task."
    />
  );
}

function Items({ title, items, areFiles }: { title: string; items: string[]; areFiles?: boolean }) {
  if (items.length === 0) return null;
  return (
    <Panel title={title} count={items.length}>
      <ul>
        {items.map((item) => (
          <Row>{areFiles ? <Code text={item} /> : <Prose text={item} />}</Row>
        ))}
      </ul>
    </Panel>
  );
}

function WholeHandoff({ handoff }: { handoff: Handoff }) {
  return (
    <>
      <Panel title="Summary">
        <div class="body">
          <Prose text={handoff.summary} />
          <Facts
            facts={{
              From: <PeerLink name={handoff.from_peer} />,
              To: handoff.to_peer && <PeerLink name={handoff.to_peer} />,
              Task: handoff.task_id && <TaskLink id={handoff.task_id} />,
              Written: <Time at={handoff.created_at} />,
            }}
          />
        </div>
      </Panel>
      <Items title="Risks" items={handoff.risks} />
      <Items title="Tests" items={handoff.tests} />
      <Items title="Files" items={handoff.changed_files} areFiles />
    </>
  );
}

export function HandoffView({ params }: { params: Params }) {
  const client = useClient();
  const id = numberIn(params.id) ?? 0;
  const found = useQuery(() => client.read("Mail/ListHandoffs", { id }), id, { live: false });
  return (
    <div class="narrow stack">
      <Title>Handoff #{id}</Title>
      <Loaded query={found}>{({ rows: [handoff] }) => handoff && <WholeHandoff handoff={handoff} />}</Loaded>
    </div>
  );
}

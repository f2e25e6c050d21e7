// What waits for a person, in all projects.

import { useMemo, useState } from "preact/hooks";
import { Client } from "../../api/client";
import type { Need } from "../../api/types";
import { needs } from "../../state/connection";
import { report } from "../../state/notice";
import { ClientContext } from "../../state/project";
import { mayAct } from "../../state/session";
import { Link, PeerLink } from "../../ui/links";
import { Empty, Loaded, Panel, Row, Title } from "../../ui/Panel";
import { Brief, Details, Tag, Time, Warnings } from "../../ui/text";
import { MarkRead } from "../mail/messages";
import { addressOfNeed, canNotify, keyOfNeed, labelOfNeed, setNotifications, wantsNotifications } from "./need";

const ROWS_AT_ONCE = 100;

function NeedRow({ need }: { need: Need }) {
  const client = useMemo(() => new Client(need.project_id), [need.project_id]);
  const isFault = ["error", "blocked", "owner_gone", "prerequisite_abandoned"].includes(need.reason);
  const actions = (
    <>
      {need.message_id && mayAct() ? <MarkRead id={need.message_id} /> : null}
      <Link to={addressOfNeed(need)} isButton>
        Open
      </Link>
    </>
  );
  return (
    <ClientContext.Provider value={client}>
      <Row actions={actions}>
        <Tag name={labelOfNeed(need)} tone={isFault ? "bad" : "warn"} /> {need.peer && <PeerLink name={need.peer} />}
        {need.detail && <Brief text={need.detail} />}
        <Details parts={[need.project, need.message_id && `message #${need.message_id}`, <Time at={need.since} />]} />
      </Row>
    </ClientContext.Provider>
  );
}

/** Lists the first `most` needs. `onMore` shows further ones; without it a link leads to all. */
export function NeedsPanel({ title, most, onMore }: { title: string; most: number; onMore?: () => void }) {
  return (
    <Panel title={title} count={needs.value?.count}>
      <Loaded query={{ data: needs.value }}>
        {({ rows, count, warnings }) => {
          const shown = rows.slice(0, most);
          return (
            <>
              <Warnings texts={warnings} />
              {count === 0 && <Empty>Nothing. Questions, prompts, reviews and stuck work show here.</Empty>}
              <ul>
                {shown.map((need) => (
                  <NeedRow key={keyOfNeed(need)} need={need} />
                ))}
              </ul>
              {count > shown.length && (
                <div class="buttons paging">
                  <span class="quiet">{(count - shown.length).toLocaleString()} more</span>
                  {!onMore && <Link to={{ view: "needs" }}>See all</Link>}
                  {onMore && rows.length > most && (
                    <button type="button" onClick={onMore}>
                      Show more
                    </button>
                  )}
                  {onMore && rows.length <= most && <span class="quiet">hccctl needs lists them.</span>}
                </div>
              )}
            </>
          );
        }}
      </Loaded>
    </Panel>
  );
}

async function toggleNotifications() {
  if (await setNotifications(!wantsNotifications.value)) return;
  report({ text: "The browser does not allow notifications from this page. See its site settings.", isWarning: true });
}

export function NeedsView() {
  const [most, setMost] = useState(ROWS_AT_ONCE);
  const toggle = canNotify && (
    <button type="button" onClick={toggleNotifications}>
      Turn notifications {wantsNotifications.value ? "off" : "on"}
    </button>
  );
  return (
    <>
      <Title actions={toggle}>Needs you</Title>
      <NeedsPanel title="In all projects" most={most} onMore={() => setMost(most + ROWS_AT_ONCE)} />
    </>
  );
}

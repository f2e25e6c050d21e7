// A plan's progress, and its dependencies as a picture.

import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { PlanEntry } from "../../api/types";
import { useClient } from "../../state/project";
import { href } from "../../state/route";
import { Panel } from "../../ui/Panel";
import { Details, toneOf } from "../../ui/text";
import { arrange, BOX, drawable, type Picture } from "./layout";

const BAR_ORDER = ["done", "review", "running", "claimed", "blocked", "abandoned", "pending"];

function Progress({ tasks, isPartial }: { tasks: PlanEntry[]; isPartial: boolean }) {
  const counts = BAR_ORDER.map((status) => ({ status, n: tasks.filter((task) => task.status === status).length }));
  const parts = counts.map(({ status, n }) =>
    status === "done" ? `${n} of ${isPartial ? "the nearest " : ""}${tasks.length} done` : n > 0 && `${n} ${status}`,
  );
  return (
    <div class="body">
      <div class="progress" aria-hidden="true">
        {counts.map(({ status, n }) => (
          <span key={status} class={toneOf(status)} style={`flex: ${n}`} />
        ))}
      </div>
      <Details parts={parts} />
    </div>
  );
}

function Arrows({ picture }: { picture: Picture }) {
  return (
    <svg width={picture.width} height={picture.height} aria-hidden="true">
      <marker id="arrowhead" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">
        <path d="M0 0L8 4L0 8z" />
      </marker>
      {picture.arrows.map(({ points, isSubtask }) => (
        <polyline
          points={points.map(({ x, y }) => `${x},${y}`).join(" ")}
          class={isSubtask ? "subtask" : undefined}
          marker-end="url(#arrowhead)"
        />
      ))}
    </svg>
  );
}

export function PlanPanel({
  tasks,
  is_partial,
  current,
}: {
  tasks: PlanEntry[];
  is_partial: boolean;
  current: number;
}) {
  const { project } = useClient();
  const { ids, waits } = useMemo(() => drawable(tasks), [tasks]);
  const picture = useMemo(() => arrange(ids, waits), [JSON.stringify([ids, waits])]);
  const frame = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const { x = 0, y = 0 } = picture.corners.get(current) ?? {};
    const { clientWidth = 0, clientHeight = 0 } = frame.current ?? {};
    frame.current?.scrollTo(x - (clientWidth - BOX.width) / 2, y - (clientHeight - BOX.height) / 2);
  }, []);
  const legend = [
    waits.length > 0 && "An arrow leads to the task that waits",
    waits.some((wait) => wait.isSubtask) && "a dashed one from the last subtasks to their parent",
    ids.length < tasks.length && `only the nearest ${ids.length} tasks are drawn`,
  ];
  return (
    <Panel title="Plan">
      <Progress tasks={tasks} isPartial={is_partial} />
      <div ref={frame} class="plan">
        <Arrows picture={picture} />
        {ids.map((id) => {
          const { title, status } = tasks.find((task) => task.id === id) as PlanEntry;
          const { x, y } = picture.corners.get(id) ?? { x: 0, y: 0 };
          const awaited = waits.filter(({ to }) => to === id).map(({ from }) => `#${from}`);
          return (
            <a
              key={id}
              href={href({ project, view: "task", id })}
              class={toneOf(status)}
              style={`left: ${x}px; top: ${y}px; width: ${BOX.width}px; height: ${BOX.height}px`}
              title={awaited.length > 0 ? `${title}, after ${awaited.join(", ")}` : title}
              aria-current={id === current && "page"}
            >
              <b>
                #{id} {status}
              </b>{" "}
              <span>{title}</span>
            </a>
          );
        })}
      </div>
      <div class="body">
        <Details parts={legend} />
      </div>
    </Panel>
  );
}

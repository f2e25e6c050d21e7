// Places a plan's tasks from left to right, each after those that it waits for.

import { Graph, layout } from "@dagrejs/dagre";
import type { PlanEntry } from "../../api/types";

export const BOX = { width: 190, height: 58 };
/** A larger picture would be slow to lay out and hard to read. */
const MOST_TASKS = 60;
const MOST_ARROWS = 150;
const MOST_SUBTASK_ARROWS = 6;
const GAP = 14;
const GRID_COLUMNS = 5;

type Point = { x: number; y: number };

/** `from` has to finish before `to`, as its prerequisite or as its subtask. */
export type Wait = { from: number; to: number; isSubtask: boolean };

export type Picture = {
  width: number;
  height: number;
  /** The top left corner of each task's box. */
  corners: Map<number, Point>;
  arrows: (Wait & { points: Point[] })[];
};

/** Returns the waits to draw. A parent's arrows are left out where others imply them, or where they would be a thicket. */
function waitsAmong(tasks: PlanEntry[]): Wait[] {
  const ids = new Set(tasks.map(({ id }) => id));
  const prerequisites = tasks.flatMap(({ id, after }) => after.map((from) => ({ from, to: id, isSubtask: false })));
  const families = Map.groupBy(tasks, ({ parent_id }) => parent_id);
  const subtasks = [...families].flatMap(([to, children]) => {
    const last = children.filter(({ id }) => !children.some((sibling) => sibling.after.includes(id)));
    return to && last.length <= MOST_SUBTASK_ARROWS ? last.map(({ id }) => ({ from: id, to, isSubtask: true })) : [];
  });
  return [...prerequisites, ...subtasks].filter(({ from, to }) => ids.has(from) && ids.has(to));
}

/** Returns as many of the first `tasks` as a picture can hold, with the waits among them. */
export function drawable(tasks: PlanEntry[]): { ids: number[]; waits: Wait[] } {
  let shown = tasks.slice(0, MOST_TASKS);
  while (waitsAmong(shown).length > MOST_ARROWS) shown = shown.slice(0, -1);
  shown.sort((a, b) => a.id - b.id);
  return { ids: shown.map(({ id }) => id), waits: waitsAmong(shown) };
}

/** Lays out the tasks that have arrows as a graph, and the others in a grid below it. */
export function arrange(ids: number[], waits: Wait[]): Picture {
  const linked = new Set(waits.flatMap(({ from, to }) => [from, to]));
  const graph = new Graph();
  graph.setGraph({ rankdir: "LR", nodesep: GAP, ranksep: 44, edgesep: 8, marginx: GAP, marginy: GAP });
  for (const id of ids.filter((id) => linked.has(id))) graph.setNode(String(id), { ...BOX });
  for (const { from, to } of waits) graph.setEdge(String(from), String(to), {});
  if (linked.size > 0) layout(graph);
  let { width = 0, height = GAP } = graph.graph();
  const gridTop = height;
  const corners = new Map<number, Point>();
  for (const id of linked) {
    const { x, y } = graph.node(String(id));
    corners.set(id, { x: x - BOX.width / 2, y: y - BOX.height / 2 });
  }
  for (const [place, id] of ids.filter((id) => !linked.has(id)).entries()) {
    const x = GAP + (place % GRID_COLUMNS) * (BOX.width + GAP);
    const y = gridTop + Math.floor(place / GRID_COLUMNS) * (BOX.height + GAP);
    corners.set(id, { x, y });
    width = Math.max(width, x + BOX.width + GAP);
    height = y + BOX.height + GAP;
  }
  const arrows = waits.map((wait) => ({ ...wait, points: graph.edge(String(wait.from), String(wait.to)).points }));
  return { width, height, corners, arrows };
}

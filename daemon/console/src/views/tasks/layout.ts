// Places a plan's tasks from left to right, each after those that it waits for.

import { Graph, layout } from "@dagrejs/dagre";
import type { PlanEntry } from "../../api/types";

export const BOX = { width: 190, height: 58 };
/** A larger picture would be slow to lay out and hard to read. */
const MOST_TASKS = 60;
const MOST_ARROWS = 150;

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

function waitsAmong(tasks: PlanEntry[]): Wait[] {
  const ids = new Set(tasks.map(({ id }) => id));
  const waits = tasks.flatMap(({ id, after, parent_id }) => [
    ...after.map((from) => ({ from, to: id, isSubtask: false })),
    ...(parent_id ? [{ from: id, to: parent_id, isSubtask: true }] : []),
  ]);
  return waits.filter(({ from, to }) => ids.has(from) && ids.has(to));
}

/** Returns as many of the first `tasks` as a picture can hold, with the waits among them. */
export function drawable(tasks: PlanEntry[]): { ids: number[]; waits: Wait[] } {
  let shown = tasks.slice(0, MOST_TASKS);
  while (waitsAmong(shown).length > MOST_ARROWS) shown = shown.slice(0, -1);
  shown.sort((a, b) => a.id - b.id);
  return { ids: shown.map(({ id }) => id), waits: waitsAmong(shown) };
}

export function arrange(ids: number[], waits: Wait[]): Picture {
  const graph = new Graph();
  graph.setGraph({ rankdir: "LR", nodesep: 14, ranksep: 44, edgesep: 8, marginx: 14, marginy: 14 });
  for (const id of ids) graph.setNode(String(id), { ...BOX });
  for (const { from, to } of waits) graph.setEdge(String(from), String(to), {});
  layout(graph);
  const corner = ({ x, y }: Point) => ({ x: x - BOX.width / 2, y: y - BOX.height / 2 });
  return {
    width: graph.graph().width,
    height: graph.graph().height,
    corners: new Map(ids.map((id) => [id, corner(graph.node(String(id)))])),
    arrows: waits.map((wait) => ({ ...wait, points: graph.edge(String(wait.from), String(wait.to)).points })),
  };
}

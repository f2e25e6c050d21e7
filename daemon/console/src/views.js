// Each view asks for a bounded number of rows, and returns its panels.

import * as actions from "./actions.js";
import { call, callNode, isAdmin, mayAct } from "./api.js";
import { button, h } from "./dom.js";
import * as rows from "./rows.js";

/** The cursors that led to the page that each list shows. @type {Map<string, string[]>} */
export const trails = new Map();

/** @param {string} title @param {number} limit */
const page = (title, limit) => ({ page: { limit, after: trails.get(title)?.at(-1) ?? "" } });

/** @param {string} title @param {string[]} trail */
function turn(title, trail) {
  trails.set(title, trail);
  dispatchEvent(new Event("outdated"));
}

/**
 * @param {string} title @param {Child[]} items @param {string} empty
 * @param {{next?: string, action?: Child, count?: number}} [more]
 */
function panel(title, items, empty, { next = "", action, count } = {}) {
  const trail = trails.get(title) ?? [];
  const paging = [
    trail.length > 0 && button("Previous", `${title} ${trail}`, () => turn(title, trail.slice(0, -1))),
    next && button("Next", `${title} ${trail} ${next}`, () => turn(title, [...trail, next])),
  ].filter(Boolean);
  return h(
    "section",
    { className: "panel", ariaLabel: title },
    h("div", "heading", h("h2", "", title, count ? h("span", "quiet", ` ${count.toLocaleString()}`) : ""), action),
    items.length > 0 ? h("ul", "", items) : h("p", "empty", empty),
    paging.length > 0 && h("div", "buttons", paging),
  );
}

/** @param {string} status @param {object} paging */
const tasksIn = (status, paging = { page: { limit: 100 } }) => call("Tasks/ListTasks", { status, ...paging });

async function overview() {
  const [status, peers, locks, inbox, events, sync, panes, ...byStatus] = await Promise.all([
    call("Board/GetStatus"),
    call("Peers/ListPeers", page("Peers", 50)),
    call("Locks/ListLocks", page("Locks", 50)),
    call("Mail/Inbox", { page: { limit: 10 } }),
    call("Board/ListEvents", { page: { limit: 8 } }),
    callNode("Sync/GetSyncStatus"),
    isAdmin() ? call("Terminals/ListTerminals", { page: { limit: 200 } }) : { rows: [] },
    ...["running", "claimed", "blocked", "review"].map((status) => tasksIn(status)),
  ]);
  const tasks = byStatus.flatMap((list) => list.rows);
  const running = panes.rows.filter((pane) => ["running", "detached"].includes(pane.status));
  /** @param {string} name @param {string} node */
  const named = (name, node) => actions.address(name, node === status.node ? null : node);
  const peerRows = peers.rows.map((peer) => {
    const name = named(peer.id, peer.node);
    const task = tasks.find((task) => task.owner && actions.address(task.owner, task.owner_node) === name);
    return rows.peer(
      peer,
      name,
      task,
      running.find((pane) => pane.peer_id === name),
    );
  });
  const unjoined = running.filter((pane) => !peers.rows.some((peer) => peer.id === pane.peer_id));
  peerRows.push(...unjoined.map((pane) => rows.row(h("b", "", pane.peer_id), "terminal", rows.paneButtons(pane))));

  const needs = [
    inbox.rows.map((mail) =>
      rows.mail(mail, mayAct() && button("Mark read", String(mail.id), () => call("Mail/Ack", { id: mail.id }))),
    ),
    locks.rows
      .filter((lock) => lock.waiters.length > 0)
      .map((lock) =>
        rows.row(
          [rows.tag("waiting", "warn"), ` ${lock.waiters.join(", ")} for `, h("code", "", lock.resource)],
          `held by ${lock.owner}`,
        ),
      ),
    tasks.flatMap(stuckTask).slice(0, 10),
    sync.dead_letters > 0
      ? [rows.row([rows.tag("sync", "bad"), ` ${sync.dead_letters} rows were refused`], "Run hccctl sync status.")]
      : [],
    sync.paired && !sync.connected
      ? [rows.row([rows.tag("sync", "warn"), ` ${sync.partner} is not connected`], sync.last_error)]
      : [],
    status.clock_grace_active ? [rows.row([rows.tag("clock", "warn"), " It jumped, so no lease expires for now"])] : [],
  ].flat();
  const lockRows = locks.rows.map((lock) => rows.lock(lock, named(lock.owner, lock.node)));
  const start = isAdmin() && button("Start agent", "", actions.startAgent, "primary");
  return h(
    "div",
    "columns",
    h(
      "div",
      "stack",
      panel("Needs you", needs, "Nothing. Mail for you, stuck tasks and waits for locks show here."),
      panel("Peers", peerRows, `Nobody is here yet. Start an agent CLI in ${status.root}.`, {
        next: peers.next,
        action: start,
      }),
    ),
    h(
      "div",
      "stack",
      panel("Locks", lockRows, "No file is locked or being edited.", { next: locks.next }),
      panel("Latest", events.rows.map(rows.event), "Nothing has happened yet."),
    ),
  );
}

/** @param {Task} task */
function stuckTask(task) {
  const why = ["blocked", "review"].includes(task.status)
    ? task.status
    : task.owner_evidence_state === "dead" && "owner gone";
  return why ? [rows.row([rows.tag(why, why === "review" ? "" : "bad"), " ", rows.taskLink(task)], task.owner)] : [];
}

async function tasks() {
  const counts = call("Board/GetStatus");
  const columns = ["Pending", "Claimed", "Running", "Blocked", "Review", "Done"].map(async (title) => {
    const status = title.toLowerCase();
    const [list, { tasks }] = await Promise.all([tasksIn(status, page(title, 20)), counts]);
    const isFirst = status === "pending";
    return panel(title, list.rows.map(rows.task), isFirst ? "Add a task for an agent to pick up." : "None.", {
      next: list.next,
      count: tasks.find((count) => count.status === status)?.n,
      action: isFirst && mayAct() && button("New task", "", actions.newTask, "primary"),
    });
  });
  return h("div", "board", await Promise.all(columns));
}

async function mail() {
  const [mail, handoffs] = await Promise.all([
    call("Mail/ListMessages", page("Mail", 30)),
    call("Mail/ListHandoffs", page("Handoffs", 10)),
  ]);
  const action = mayAct() && button("New message", "", () => actions.newMessage(), "primary");
  return h(
    "div",
    "columns",
    panel(
      "Mail",
      mail.rows.map((row) => rows.mail(row)),
      "No mail yet. A message wakes an idle agent.",
      { next: mail.next, action },
    ),
    panel("Handoffs", handoffs.rows.map(rows.handoff), "Agents leave one when they finish or pass on a task.", {
      next: handoffs.next,
    }),
  );
}

async function timeline() {
  const events = await call("Board/ListEvents", page("Timeline", 100));
  return panel("Timeline", events.rows.map(rows.event), "Nothing has happened yet.", { next: events.next });
}

async function node() {
  const [sync, conflicts, status] = await Promise.all([
    callNode("Sync/GetSyncStatus"),
    callNode("Sync/ListConflicts", page("Conflicts", 30)),
    call("Board/GetStatus"),
  ]);
  const state = sync.connected
    ? rows.tag("connected", "good")
    : rows.tag(sync.paused ? "paused" : "not connected", "warn");
  const counts = `${sync.home ? "This node" : "It"} is the home · ${sync.backlog} rows to send · ${sync.dead_letters} refused`;
  const link = sync.paired
    ? [rows.row([h("b", "", sync.partner), " ", state], [counts, h("div", "", sync.last_error)])]
    : [];
  const lost = conflicts.rows.map((row) => rows.row([h("b", "", row.table), h("p", "prose", row.values)], row.reason));
  const clean = isAdmin() && button("Clean up", "", actions.cleanUp);
  return h(
    "div",
    "stack",
    panel("Project", [rows.row(h("code", "", status.root), `on ${status.node}`, clean)], ""),
    panel("Partner", link, "None. To share projects with another machine, run hccctl pair invite."),
    panel("Conflicts", lost, "No value has lost to the partner's.", { next: conflicts.next, count: sync.conflicts }),
  );
}

/** @type {Record<string, () => Promise<HTMLElement>>} */
export const VIEWS = { Overview: overview, Tasks: tasks, Mail: mail, Timeline: timeline, Node: node };

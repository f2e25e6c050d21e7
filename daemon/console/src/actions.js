// What the person can do, each as a dialog.

import { call, callNode, mayAct, session } from "./api.js";
import { ago, dialog, field, h } from "./dom.js";
import { openTerminal } from "./terminal.js";

/** @param {string} name @param {Maybe<string>} node */
export const address = (name, node) => (node ? `${name}@${node}` : name);

/** Offers the peers' names. @param {Partial<HTMLInputElement>} properties */
function peerInput(properties) {
  const [input, names] = [h("input", { autocapitalize: "off", ...properties }), h("datalist", { id: "peers" })];
  input.setAttribute("list", names.id);
  call("Peers/ListPeers", { page: { limit: 200 } }).then(({ rows }) => {
    input.after(names);
    names.append(...rows.filter((peer) => peer.evidence_state !== "dead").map((peer) => new Option(peer.id)));
  });
  return input;
}

export function newTask() {
  const [title, body, to] = [h("input", { required: true }), h("textarea", { rows: 4 }), peerInput({})];
  const after = h("input", { pattern: "[#0-9, ]*", placeholder: "Task numbers, such as 3, 7" });
  const fields = [field("Title", title), field("Details", body), field("After", after), field("Dispatch to", to)];
  dialog("New task", fields, "Create", async () => {
    const task = { title: title.value, body: body.value, after: after.value.match(/\d+/g)?.map(Number) ?? [] };
    if (!to.value) return `Task #${(await call("Tasks/CreateTask", { task })).id} was created.`;
    return `Task #${(await call("Tasks/DispatchTask", { task, to: to.value })).task.id} went to ${to.value}.`;
  });
}

/** @param {number} id */
export async function openTask(id) {
  const task = await call("Tasks/GetTask", { id });
  const about = [
    h("p", "quiet", task.status, task.owner && `, owned by ${task.owner}`),
    h("p", "prose", task.body || "It has no details."),
  ];
  const title = `#${id} ${task.title}`;
  if (!mayAct() || ["done", "abandoned"].includes(task.status)) return dialog(title, about);
  const to = peerInput({ required: true });
  dialog(title, [about, field("Dispatch to", to)], "Dispatch", async () => {
    await call("Tasks/DispatchTask", { id, to: to.value });
    return `Task #${id} went to ${to.value}.`;
  });
}

export function newMessage(recipient = "") {
  const to = peerInput({ value: recipient, placeholder: "Everyone" });
  const body = h("textarea", { rows: 5, required: true, autofocus: Boolean(recipient) });
  dialog("New message", [field("To", to), field("Message", body)], "Send", async () => {
    await call("Mail/Send", { to: to.value || "all", body: body.value });
    return "Sent.";
  });
}

/** @param {Mail} mail */
export async function openThread({ id }) {
  const [whole, thread] = await Promise.all([
    call("Mail/GetMessage", { id }),
    call("Mail/ListMessages", { thread_of: id, page: { limit: 100 } }),
  ]);
  const others = thread.rows.filter((mail) => mail.id !== id);
  const shown = [...others, whole]
    .sort((a, b) => a.created_at - b.created_at || a.id - b.id)
    .map((mail) =>
      h(
        "li",
        "",
        h("div", "", h("b", "", mail.sender), ` to ${mail.recipient}`, h("p", "prose", mail.body)),
        ago(mail.created_at),
      ),
    );
  const messages = [h("ul", "", shown), thread.next && h("p", "quiet", "Only the first 100 messages are shown.")];
  if (!mayAct()) return dialog("Thread", messages);
  const body = h("textarea", { rows: 3, required: true });
  dialog("Thread", [messages, field(`Reply to ${whole.sender}`, body)], "Reply", async () => {
    await call("Mail/Send", { reply_to: id, body: body.value });
    return "Sent.";
  });
}

/** @param {Hold} lock */
const scopeOf = (lock) => (lock.scope === "*" ? null : lock.scope);

/** @param {Hold} lock @param {string} holder */
export function release(lock, holder) {
  const reason = h("input", { required: true });
  const warning = h("p", "", `${holder} loses it, and is told why.`);
  dialog(`Release ${lock.resource}`, [warning, field("Reason", reason)], "Release", async () => {
    await call("Locks/Release", {
      resource: lock.base_resource,
      scope: scopeOf(lock),
      force: true,
      holder,
      reason: reason.value,
    });
    return `${holder} no longer holds ${lock.resource}.`;
  });
}

/** @param {Hold} lock @param {string} holder */
export function takeOver(lock, holder) {
  const reason = h("input", { required: true });
  const warning = h(
    "p",
    "",
    `${holder} and any other holder lose it, and are told why. You then hold it for 15 minutes.`,
  );
  dialog(`Take over ${lock.resource}`, [warning, field("Reason", reason)], "Take over", async () => {
    const want = { resources: [lock.base_resource], scope: scopeOf(lock), reason: reason.value };
    await call("Locks/TakeOverLock", { want, force: true });
    return `You hold ${lock.resource}.`;
  });
}

export function startAgent() {
  const kind = h(
    "select",
    "",
    session.kinds.map((name) => new Option(name)),
  );
  const name = h("input", { placeholder: "Chosen for you", autocapitalize: "off" });
  dialog("Start an agent", [field("Program", kind), field("Name", name)], "Start", async () => {
    const pane = await call("Terminals/StartTerminal", { kind: kind.value, peer: name.value || null });
    openTerminal(pane);
    return `${pane.peer_id} has started.`;
  });
}

/** @param {Pane} pane */
export function stopAgent(pane) {
  dialog(`Stop ${pane.peer_id}`, h("p", "", "This ends its terminal, and frees its locks."), "Stop", async () => {
    await call("Terminals/StopTerminal", { terminal: pane.id, kill: true });
    return `${pane.peer_id} has stopped.`;
  });
}

export function addProject() {
  const path = h("input", { required: true, pattern: "/.*", placeholder: "/absolute/path", autocapitalize: "off" });
  dialog("Add a project", field("Directory on the daemon's host", path), "Add", async () => {
    const project = await callNode("Daemon/RegisterProject", { call: { root: path.value } });
    location.hash = `project=${project.id}`;
    return `${project.name} is a project.`;
  });
}

export function cleanUp() {
  const [days, history] = [
    h("input", { type: "number", min: "0", value: "7", required: true }),
    h("input", { type: "checkbox" }),
  ];
  const fields = [field("Older than, in days", days), field("Also finished tasks, mail, handoffs and events", history)];
  dialog("Clean up", fields, "Preview", async () => {
    const request = { older_than_ms: Math.round(days.valueAsNumber * 86_400_000), history: history.checked };
    const row = (/** @type {"th" | "td"} */ cell, /** @type {unknown[]} */ values) =>
      h(
        "tr",
        "",
        values.map((value) => h(cell, "", String(value))),
      );
    const rows = Object.entries((await call("Data/CollectGarbage", request)).categories).map(([name, count]) =>
      row("td", [name.replaceAll("_", " "), count.deleted, count.protected, count.deferred]),
    );
    const table = h("table", "", row("th", ["", "To delete", "Protected", "Deferred"]), rows);
    dialog("Nothing is deleted yet", table, "Delete", async () => {
      const { categories } = await call("Data/CollectGarbage", { ...request, apply: true });
      return `Deleted: ${Object.values(categories).reduce((sum, count) => sum + count.deleted, 0)}.`;
    });
    return undefined;
  });
}

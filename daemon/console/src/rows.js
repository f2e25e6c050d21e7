// One row of each kind of list.

import * as actions from "./actions.js";
import { call, isAdmin, ME, mayAct } from "./api.js";
import { ago, button, h } from "./dom.js";
import { openTerminal } from "./terminal.js";

/** @param {Child} what @param {Child} [details] @param {Child} [side] */
export const row = (what, details, side) =>
  h("li", "", h("div", "", h("div", "", what), details && h("div", "quiet", details)), h("div", "side", side));

/** @param {string} text */
export const tag = (text, tone = "") => h("span", `tag ${tone}`, text);

/** @param {Peer} peer */
function evidence({ evidence_state: state, evidence_reason: reason }) {
  const made = tag(state, { live: "good", dead: "bad" }[state] ?? "");
  return Object.assign(made, { title: reason.replaceAll("_", " ") });
}

/** @param {Maybe<string>[]} parts */
const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {Task} task */
export const taskLink = (task) => button(`#${task.id} ${task.title}`, "", () => actions.openTask(task.id), "link");

/** @param {Peer} peer @param {string} name its address @param {Maybe<Task>} task @param {Maybe<Pane>} pane */
export const peer = (peer, name, task, pane) =>
  row(
    [h("b", "", peer.id), " ", name === ME ? tag("you") : evidence(peer), task && h("div", "", taskLink(task))],
    [joined(peer.kind, peer.node, peer.branch), " · ", ago(peer.last_seen_at)],
    [mayAct() && name !== ME && button("Message", name, () => actions.newMessage(name)), pane && paneButtons(pane)],
  );

/** @param {Pane} pane */
export const paneButtons = (pane) => [
  button("Terminal", pane.id, () => openTerminal(pane)),
  pane.type === "managed" && button("Stop", pane.id, () => actions.stopAgent(pane)),
];

/** @param {Task} task */
export const task = (task) =>
  row(
    [taskLink(task), task.provisional && tag("provisional", "warn")],
    joined(
      task.owner ?? (task.assignee && `for ${task.assignee}`),
      task.after.length ? `${task.ready ? "after" : "waits for"} ${task.after.map((id) => `#${id}`).join(", ")}` : "",
    ),
  );

/** @param {Hold} lock @param {string} holder */
export function lock(lock, holder) {
  const subject = `${lock.resource} ${lock.scope} ${holder}`;
  const own = { resource: lock.base_resource, scope: lock.scope === "*" ? null : lock.scope };
  const buttons =
    holder === ME
      ? mayAct() && button("Release", subject, () => call("Locks/Release", own))
      : isAdmin() && [
          button("Release", subject, () => actions.release(lock, holder)),
          button("Take over", subject, () => actions.takeOver(lock, holder)),
        ];
  const tags = [
    lock.kind === "claim" && tag("editing"),
    lock.shared && tag("shared"),
    lock.provisional && tag("provisional", "warn"),
    lock.waiters.length > 0 && tag(`waiting: ${lock.waiters.join(", ")}`, "warn"),
  ];
  const details = [joined(holder, lock.evidence_state, lock.reason), " · ", ago(lock.created_at)];
  return row([h("code", "", lock.resource), " ", tags], details, buttons);
}

/** @param {Mail} mail @param {Child} [more] */
export const mail = (mail, more) =>
  row(
    [
      h("b", "", actions.address(mail.sender, mail.sender_node)),
      ` to ${actions.address(mail.recipient, mail.recipient_node)}`,
      h("p", "prose brief", mail.body),
    ],
    [ago(mail.created_at), (mail.thread_id ?? mail.id) !== mail.id && ` · in thread #${mail.thread_id}`],
    [button("Open", String(mail.id), () => actions.openThread(mail)), more],
  );

/** @param {Handoff} handoff */
export function handoff(handoff) {
  const lists = Object.entries({ Files: handoff.changed_files, Tests: handoff.tests, Risks: handoff.risks });
  return row(
    [h("b", "", handoff.from_peer), handoff.to_peer && ` to ${handoff.to_peer}`, h("p", "prose", handoff.summary)],
    [
      lists.map(([name, items]) => items.length > 0 && h("div", "brief", `${name}: ${items.join(", ")}`)),
      handoff.task_id ? `task #${handoff.task_id} · ` : "",
      ago(handoff.created_at),
    ],
  );
}

const TELLING = ["title", "resource", "holder", "recipient", "status", "previous_owner", "reason", "key", "command"];

/** @param {Happening} event */
export function event(event) {
  const payload = JSON.parse(event.payload);
  const isNotable = payload.force || /denied|takeover|expired|freed|lost|grace/.test(event.type);
  const details = TELLING.filter((name) => payload[name]).map((name) => `${name.replace("_", " ")}: ${payload[name]}`);
  return row(
    [h("b", "", event.actor ?? "hccd"), " ", tag(event.type.replace(/[._]/g, " "), isNotable ? "warn" : "")],
    joined(event.task_id ? `#${event.task_id}` : "", ...details),
    ago(event.created_at),
  );
}

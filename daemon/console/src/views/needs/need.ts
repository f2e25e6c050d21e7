// What the page knows about a need, and whether new ones are announced.

import { signal } from "@preact/signals";
import type { Need } from "../../api/types";
import type { Target } from "../../state/route";
import { words } from "../../text/format";

const LABELS: Record<string, string> = {
  permission: "asks permission",
  error: "stopped by an error",
  limit: "woken too often",
  review: "ready for review",
  lock_wait: "waits for a lock",
  prerequisite_abandoned: "prerequisite abandoned",
};

export const labelOfNeed = ({ reason }: Need): string => LABELS[reason] ?? words(reason);

export const keyOfNeed = (need: Need): string =>
  JSON.stringify([need.project_id, need.reason, need.peer, need.task_id, need.message_id, need.since]);

/** Returns the place where the person can deal with a need. */
export function addressOfNeed({ project_id: project, reason, peer, task_id, message_id }: Need): Target {
  const isAboutAgent = ["permission", "error", "limit", "stalled", "lock_wait"].includes(reason);
  if (message_id) return { project, view: "message", id: message_id };
  if (task_id && !(isAboutAgent && peer)) return { project, view: "task", id: task_id };
  return { project, view: "agent", id: peer };
}

const SETTING = "notifications";
export const canNotify = "Notification" in globalThis;

export const wantsNotifications = signal(
  canNotify && Notification.permission === "granted" && localStorage.getItem(SETTING) === "on",
);

/** Turns notifications on or off. Returns false if the browser does not allow them. */
export async function setNotifications(isWanted: boolean): Promise<boolean> {
  const isOn = isWanted && (await Notification.requestPermission()) === "granted";
  wantsNotifications.value = isOn;
  localStorage.setItem(SETTING, isOn ? "on" : "off");
  return isOn === isWanted;
}

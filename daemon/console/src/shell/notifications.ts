// Shows a notification of the browser when something new needs the person.

import { effect } from "@preact/signals";
import type { Need } from "../api/types";
import { needs } from "../state/connection";
import { go } from "../state/route";
import { count } from "../text/format";
import { addressOfNeed, keyOfNeed, labelOfNeed, wantsNotifications } from "../views/needs/need";

/** More new needs than this share one notification. */
const MOST_AT_ONCE = 3;

function notify(fresh: Need[]): void {
  const shown =
    fresh.length > MOST_AT_ONCE
      ? [{ title: `${count(fresh.length, "new thing")} need you`, tag: "many", to: { view: "needs" } }]
      : fresh.map((need) => ({
          title: `${labelOfNeed(need)} · ${[need.peer, need.project].filter(Boolean).join(" in ")}`,
          // Tabs that use the same tag show one notification between them.
          tag: keyOfNeed(need),
          to: addressOfNeed(need),
        }));
  // The details stay out of them, since a locked screen may show notifications.
  for (const { title, tag, to } of shown) {
    new Notification(title, { tag }).onclick = () => {
      focus();
      go(to);
    };
  }
}

export function announceNeeds(): void {
  let known: Set<string> | undefined;
  effect(() => {
    const rows = needs.value?.rows;
    const earlier = known;
    known = rows && new Set(rows.map(keyOfNeed));
    if (rows && earlier && wantsNotifications.peek()) notify(rows.filter((need) => !earlier.has(keyOfNeed(need))));
  });
}

// Keeps the page signed in and connected, and says when its data is out of date.

import { effect, signal } from "@preact/signals";
import { isRefusal, openSocket, parse, proof, request } from "../api/http";
import type { Needs, Session } from "../api/types";
import { explain } from "../text/failures";
import { replace, route } from "./route";
import { session, signIn } from "./session";

const RETRY_MS = 1000;
/** The daemon sends something every three seconds, so after this long it has stopped. */
const SILENCE_MS = 8000;
const DISCONNECTED =
  "Disconnected, so what you see may be old. If hccd has restarted, run hccctl web and open its link.";
const SILENT = "hccd does not answer, so what you see may be old.";

/** It rises whenever the views should read their data again. */
export const revision = signal(0);
export const needs = signal<Needs | undefined>(undefined);
/** Why the page is not current, by the part that has failed. */
export const troubles = signal(new Map<unknown, string>());
/** Why the last session ended, or why its link was refused. */
export const signedOutBecause = signal("");

export function refresh(): void {
  revision.value = revision.peek() + 1;
}

export function setTrouble(part: unknown, text?: string): void {
  if (troubles.peek().get(part) === text) return;
  const next = new Map(troubles.peek());
  if (text) next.set(part, text);
  else next.delete(part);
  troubles.value = next;
}

/** Ends the current wait, whether it is on the socket or before the next attempt. */
export let reconnect = (): void => {};

/** Follows the daemon's notices until the socket closes. */
function follow(): Promise<void> {
  return new Promise((resolve) => {
    const socket = openSocket("changes");
    const watch = () => setTimeout(() => setTrouble("connection", SILENT), SILENCE_MS);
    let watchdog = watch();
    socket.onmessage = ({ data }) => {
      clearTimeout(watchdog);
      watchdog = watch();
      setTrouble("connection");
      const latest: (Needs & { failure?: string }) | undefined = data ? parse(data) : undefined;
      if (latest) setTrouble("needs", latest.failure && `What needs you cannot be listed: ${latest.failure}`);
      if (latest && !latest.failure) needs.value = latest;
      refresh();
    };
    reconnect = () => {
      clearTimeout(watchdog);
      socket.onmessage = socket.onclose = null;
      socket.close();
      resolve();
    };
    socket.onclose = reconnect;
  });
}

async function tradeToken(): Promise<void> {
  const { token, ...rest } = route.peek();
  if (token === undefined) return;
  replace(rest);
  await signIn(token);
}

/** Makes one attempt to connect, and returns when it has failed or the connection has ended. */
async function connect(): Promise<void> {
  const linkFailure = await tradeToken().catch(explain);
  if (linkFailure) signedOutBecause.value = linkFailure;
  try {
    const current = await request<Session>("GET", "session", undefined, AbortSignal.timeout(SILENCE_MS));
    if (JSON.stringify(current) !== JSON.stringify(session.peek())) session.value = current;
    signedOutBecause.value = "";
    await follow();
    if (route.peek().token === undefined) setTrouble("connection", DISCONNECTED);
  } catch (error) {
    if (!isRefusal(error, "UNAUTHENTICATED")) return setTrouble("connection", DISCONNECTED);
    if (proof.get() && !signedOutBecause.peek()) signedOutBecause.value = explain(error);
    session.value = null;
    needs.value = undefined;
    troubles.value = new Map();
  }
}

export async function stayConnected(): Promise<never> {
  addEventListener("storage", (event) => proof.isIn(event) && reconnect());
  document.addEventListener("visibilitychange", refresh);
  effect(() => {
    if (route.value.token !== undefined) reconnect();
  });
  for (;;) {
    const started = Date.now();
    await connect();
    if (route.peek().token !== undefined) continue;
    await new Promise<void>((resolve) => {
      reconnect = resolve;
      setTimeout(resolve, RETRY_MS - (Date.now() - started));
    });
  }
}

// Who is signed in.

import { signal } from "@preact/signals";
import { proof, request } from "../api/http";
import type { Session } from "../api/types";

/** It is `undefined` until the daemon has answered, and `null` without a session. */
export const session = signal<Session | null | undefined>(undefined);

export const mayAct = (): boolean => Boolean(session.value) && session.value?.scope !== "read";
export const isAdmin = (): boolean => session.value?.scope === "admin";
export const recordsChanges = (): boolean => Boolean(session.value?.records_changes);

/** Returns the address of a peer whose row has its name and its node apart. */
export const addressOf = (name: string, node: string): string =>
  node === session.value?.node ? name : `${name}@${node}`;

export async function signIn(token: string): Promise<void> {
  proof.set((await request<{ proof: string }>("POST", "sign-in", { token })).proof);
}

/** Ends the session in all tabs, and deletes the drafts. */
export async function signOut(): Promise<void> {
  await request("DELETE", "session");
  localStorage.clear();
  session.value = null;
}

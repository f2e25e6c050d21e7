// What has been typed into a form and not sent yet. It is kept in the browser, so it outlasts the page.

import type { Action } from "../api/client";

export type Values = Record<string, string>;

export type Draft = {
  /** The fields that have been changed. */
  typed: Values;
  /** What each of those fields held before it was changed. */
  before: Values;
  /** The action that was sent and has had no answer. */
  unanswered?: { action: Action; sentAtMs: number };
};

export const EMPTY_DRAFT: Draft = { typed: {}, before: {} };

const storageKey = (name: string): string => `draft ${name}`;

export const loadDraft = (name: string): Draft =>
  JSON.parse(localStorage.getItem(storageKey(name)) ?? "null") ?? EMPTY_DRAFT;

export function saveDraft(name: string, draft: Draft): void {
  try {
    localStorage.setItem(storageKey(name), JSON.stringify(draft));
  } catch {
    // A full store must not stop the form, which still has the draft. An older one must not come back either.
    deleteDraft(name);
  }
}

export const deleteDraft = (name: string): void => localStorage.removeItem(storageKey(name));

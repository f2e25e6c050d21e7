// What has been typed into a form and not sent yet. It is kept in the browser, so it outlasts the page.

export type Values = Record<string, string>;

export type Draft = {
  /** The fields that have been changed. */
  typed: Values;
  /** A request that was sent and has had no answer. */
  unanswered?: { requestId: string; values: Values };
};

const storageKey = (name: string): string => `draft ${name}`;

export const loadDraft = (name: string): Draft => JSON.parse(localStorage.getItem(storageKey(name)) ?? '{"typed":{}}');

export function saveDraft(name: string, draft: Draft): void {
  try {
    localStorage.setItem(storageKey(name), JSON.stringify(draft));
  } catch {
    // A full store must not stop the form, which still has the draft. An older one must not come back either.
    deleteDraft(name);
  }
}

export const deleteDraft = (name: string): void => localStorage.removeItem(storageKey(name));

// The page's address. Its fragment names the project, the view, and that view's subject and filters.

import { signal } from "@preact/signals";

export type Params = Record<string, string | undefined>;
export type Target = Record<string, string | number | null | undefined>;

const read = (): Params => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const route = signal(read());

addEventListener("hashchange", () => {
  route.value = read();
});

/** Returns the address of `target`, without its empty parts. */
export function href(target: Target): string {
  const parts = Object.entries(target).filter(([, value]) => value !== "" && value != null);
  return `#${new URLSearchParams(parts.map(([name, value]) => [name, String(value)]))}`;
}

export const go = (target: Target): void => location.assign(href(target));

/** Changes the address without adding to the browser's history. */
export function replace(target: Target): void {
  history.replaceState(null, "", href(target));
  route.value = read();
}

/** Returns the number in a parameter, which may start with `#`. Any other text gives 0, which names nothing. */
export function numberIn(text: string | undefined): number | undefined {
  if (!text) return undefined;
  return /^#?\d{1,15}$/.test(text) ? Number(text.replace("#", "")) : 0;
}

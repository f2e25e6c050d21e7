// Formats numbers, times and names.

export const count = (n: number, noun: string): string => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;

/** Turns a name such as `lock_wait` or `task.done` into words. */
export const words = (name: string): string => name.replace(/[._]/g, " ");

export const capitalized = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

export const lastSegment = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

const UNITS: [string, number][] = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
];

export function ago(seconds: number): string {
  const unit = UNITS.find(([, length]) => seconds >= length);
  return unit ? `${Math.floor(seconds / unit[1])} ${unit[0]} ago` : "just now";
}

export const dateAndTime = (unixSeconds: number): string => new Date(unixSeconds * 1000).toLocaleString();

/** Spells out the characters that would hide or reorder code: controls, and those that set a direction. */
export const visible = (text: string): string =>
  text.replace(
    /[^\P{Cc}\t\n]|\p{Bidi_Control}/gu,
    (char) => `<U+${char.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}>`,
  );

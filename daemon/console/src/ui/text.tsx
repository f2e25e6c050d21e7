// Small pieces of text.

import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { ago, dateAndTime, visible, words } from "../text/format";

const BRIEF_CHARS = 280;
const BRIEF_LINES = 4;

const now = signal(Date.now());
setInterval(() => {
  now.value = Date.now();
}, 15_000);

export function Time({ at }: { at: number }) {
  return <time title={dateAndTime(at)}>{ago(now.value / 1000 - at)}</time>;
}

export type Tone = "good" | "warn" | "bad" | "busy" | "plain";

const TONES: Record<string, Tone> = {
  added: "good",
  connected: "good",
  done: "good",
  live: "good",
  shared: "good",
  up: "good",
  claimed: "busy",
  running: "busy",
  working: "busy",
  modified: "busy",
  review: "warn",
  permission: "warn",
  silent: "warn",
  blocked: "bad",
  dead: "bad",
  deleted: "bad",
  error: "bad",
  went_back: "bad",
};

export const toneOf = (state: string): Tone => TONES[state] ?? "plain";

/** A state or a kind as a label, in the colour that its name has unless `tone` is given. */
export function Tag({ name, tone }: { name: string; tone?: Tone }) {
  return <span class={`tag ${tone ?? toneOf(name)}`}>{words(name)}</span>;
}

export const Code = ({ text }: { text: string }) => <code>{visible(text)}</code>;

/** Somebody's text, whole. */
export const Prose = ({ text }: { text: string }) => <p class="prose">{text}</p>;

export const briefOf = (text: string): string => text.slice(0, BRIEF_CHARS).split("\n", BRIEF_LINES).join("\n");

/** The start of somebody's text, with a button that shows all of it. */
export function Brief({ text }: { text: string }) {
  const [isOpen, setOpen] = useState(false);
  const start = briefOf(text);
  if (start.length >= text.trimEnd().length) return <Prose text={text} />;
  return (
    <p class="prose">
      {isOpen ? text : `${start}…`}{" "}
      <button type="button" class="link" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        {isOpen ? "Show less" : "Show all"}
      </button>
    </p>
  );
}

/** A line of details with dots between them. Those that are empty are left out. */
export function Details({ parts }: { parts: ComponentChildren[] }) {
  return <div class="details">{parts.map((part) => (part ? <span>{part}</span> : null))}</div>;
}

/** Names with their values. Those without a value are left out. */
export function Facts({ facts, isWide }: { facts: Record<string, ComponentChildren>; isWide?: boolean }) {
  return (
    <dl class={isWide ? "facts in-columns" : "facts"}>
      {Object.entries(facts)
        .filter(([, value]) => value || value === 0)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

export const Warnings = ({ texts }: { texts: string[] }) => (
  <>
    {texts.map((text) => (
      <p key={text} class="warning">
        {text}
      </p>
    ))}
  </>
);

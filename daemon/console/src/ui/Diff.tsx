// A patch, with line numbers and colours.

import { useMemo, useState } from "preact/hooks";
import type { Patch } from "../api/types";
import { count, visible } from "../text/format";
import { type Line, parsePatch } from "../text/patch";
import { Empty } from "./Panel";
import { Code, Warnings } from "./text";

/** The browser lays out a block of this many lines only when it comes into view. */
const BLOCK_LINES = 100;
/** How many lines are shown at first, and added by each click. */
const LINES_AT_ONCE = 12_000;

const SIGNS = { added: "+", removed: "-", context: " ", remark: " " };
const padded = (number?: number): string => String(number ?? "").padStart(5);

/** Each line is one element. The style sheet draws its numbers and sign, so they are not copied with it. */
function Blocks({ lines }: { lines: Line[] }) {
  const blocks = [];
  for (let start = 0; start < lines.length; start += BLOCK_LINES) {
    const block = lines.slice(start, start + BLOCK_LINES);
    blocks.push(
      <div class="block" style={`--lines: ${block.length}`}>
        {block.map(({ kind, text, before, after }) => (
          <div class={kind} data-margin={`${padded(before)} ${padded(after)} ${SIGNS[kind]}`}>
            {visible(text)}
          </div>
        ))}
      </div>,
    );
  }
  return <div class="diff">{blocks}</div>;
}

export function Diff({ patch, too_large }: Patch) {
  const files = useMemo(() => parsePatch(patch), [patch]);
  const [most, setMost] = useState(LINES_AT_ONCE);
  let left = most;
  const shown = [];
  for (const { path, lines } of files) {
    if (left > 0) {
      shown.push(
        <h3 class="file">
          <Code text={path} />
        </h3>,
        <Blocks lines={lines.slice(0, left)} />,
      );
    }
    left -= Math.max(lines.length, 1);
  }
  return (
    <>
      <Warnings texts={too_large.map((path) => `${path} is left out, since its content was not kept.`)} />
      {files.length > 0 ? shown : <Empty>No lines differ.</Empty>}
      {left < 0 && (
        <div class="buttons paging">
          <span class="quiet">{count(-left, "more line")}</span>
          <button type="button" onClick={() => setMost(most + LINES_AT_ONCE)}>
            Show more
          </button>
        </div>
      )}
    </>
  );
}

// Splits a patch in git's format into files and numbered lines.

export type Line = {
  kind: "added" | "removed" | "context" | "remark";
  text: string;
  /** The line's numbers in the file before and after the change. */
  before?: number;
  after?: number;
};
export type FilePatch = { path: string; lines: Line[] };

const HEADER = "diff --git ";
const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
/** The lines of a file's header that tell a reader something. */
const TELLING = /^(new file|deleted file|old mode|new mode)/;

/** Returns the path in a header, which has it twice, each time after a folder of one letter. */
function pathIn(header: string): string {
  const both = header.slice(HEADER.length);
  const first = both.slice(0, (both.length - 1) / 2);
  return first.startsWith('"') ? first.slice(3, -1).replace(/\\(["\\])/g, "$1") : first.slice(2);
}

/** Carriage returns are shown only where some lines have one and others do not, since that is then what differs. */
function withoutUniformCarriageReturns({ path, lines }: FilePatch): FilePatch {
  // A file's last line may have no line break at all.
  const isUniform = lines.every(
    ({ kind, text }, at) => kind === "remark" || text.endsWith("\r") || lines[at + 1]?.text.startsWith("\\ No newline"),
  );
  return { path, lines: isUniform ? lines.map((line) => ({ ...line, text: line.text.replace(/\r$/, "") })) : lines };
}

export function parsePatch(patch: string): FilePatch[] {
  const files: FilePatch[] = [];
  let lines: Line[] = [];
  let isInHunk = false;
  let before = 0;
  let after = 0;
  for (const line of patch.split("\n")) {
    const hunk = HUNK.exec(line);
    const text = line.slice(1);
    if (line.startsWith(HEADER)) {
      lines = [];
      files.push({ path: pathIn(line), lines });
      isInHunk = false;
    } else if (hunk) {
      before = Number(hunk[1]);
      after = Number(hunk[2]);
      isInHunk = true;
      lines.push({ kind: "remark", text: line });
    } else if (!isInHunk) {
      if (TELLING.test(line)) lines.push({ kind: "remark", text: line });
      if (/^(Binary files|GIT binary patch)/.test(line)) lines.push({ kind: "remark", text: "The file is not text." });
    } else if (line.startsWith("+")) lines.push({ kind: "added", text, after: after++ });
    else if (line.startsWith("-")) lines.push({ kind: "removed", text, before: before++ });
    else if (line.startsWith(" ")) lines.push({ kind: "context", text, before: before++, after: after++ });
    else if (line) lines.push({ kind: "remark", text: line });
  }
  return files.map(withoutUniformCarriageReturns);
}

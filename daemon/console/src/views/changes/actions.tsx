// Undo, restore and commit. Each shows a dry run first, and the daemon holds the action to it.

import type { ComponentChildren } from "preact";
import type { Act } from "../../api/client";
import type { Change } from "../../api/types";
import type { Values } from "../../state/drafts";
import { useClient } from "../../state/project";
import { usePreview } from "../../state/query";
import { count, lastSegment } from "../../text/format";
import { committed, recovered } from "../../text/outcomes";
import { ActionForm } from "../../ui/ActionForm";
import { Field } from "../../ui/Field";
import { Previewed } from "../../ui/Previewed";
import { Code, Tag, Warnings } from "../../ui/text";

const VERBS: Record<string, string> = { added: "create", modified: "change", deleted: "delete" };

type File = { path: string; kind: string; note?: string | false };

function Files({ files }: { files: File[] }) {
  return (
    <ul class="files">
      {files.map(({ path, kind, note }) => (
        <li>
          <Tag name={VERBS[kind] ?? kind} tone={kind === "deleted" ? "bad" : "plain"} /> <Code text={path} />{" "}
          <span class="quiet">{note}</span>
        </li>
      ))}
    </ul>
  );
}

type RecoveryProps = {
  verb: string;
  method: "Changes/UndoChanges" | "Changes/RestoreChange";
  request: object;
  children: ComponentChildren;
};

function Recover({ verb, method, request, children }: RecoveryProps) {
  const client = useClient();
  const preview = usePreview(() => client.preview(method, { ...request, dry_run: true }));
  return (
    <Previewed preview={preview}>
      {({ files, left_out, digest }) => {
        const unsure = left_out.map(({ id, path }) => `#${id} ${path}`).join(", ");
        return (
          <ActionForm
            name={`${verb} ${JSON.stringify(request)}`}
            verb={verb}
            send={async (act) => recovered(await act(method, { ...request, seen_digest: digest }))}
            onChanged={preview.reload}
            isDisabled={files.length === 0}
            isDestructive
          >
            <p>{files.length > 0 ? children : "This would change no file."}</p>
            <Files files={files.map((file) => ({ ...file, note: `in ${lastSegment(file.tree)}` }))} />
            <Warnings texts={unsure ? [`These stay, since their author is not certain: ${unsure}`] : []} />
          </ActionForm>
        );
      }}
    </Previewed>
  );
}

/** Limits a request to one working tree. */
export const inTree = (tree: string) => ({ call: { cwd: tree }, only_this_tree: true });

export function Undo(request: { ids?: number[]; by?: string; task_id?: number }) {
  return (
    <Recover verb="Undo" method="Changes/UndoChanges" request={request}>
      Those lines are taken out, and everybody else's stay. The undo is recorded, so it can be undone in turn.
    </Recover>
  );
}

export function Restore({ change, before }: { change: Change; before: boolean }) {
  return (
    <Recover verb="Restore" method="Changes/RestoreChange" request={{ id: change.id, before }}>
      The whole file becomes what it was {before ? "before" : "after"} change #{change.id}, so all later changes to it
      go, whoever made them. The restore is recorded, so it can be undone.
    </Recover>
  );
}

export function Commit(work: { tree: string; by?: string; path?: string }) {
  const client = useClient();
  const preview = usePreview(() => client.preview("Console/Commit", work));
  return (
    <Previewed preview={preview}>
      {({ files, left_out, digest, branch }) => {
        const send = async (act: Act, { message }: Values) =>
          committed(
            await act("Console/Commit", { ...work, apply: { message, seen_digest: digest, seen_branch: branch } }),
          );
        return (
          <ActionForm name={`commit ${JSON.stringify(work)}`} verb="Commit" send={send} onChanged={preview.reload}>
            <p>
              This commits {count(files.length, "file")} on <b>{branch ?? "no branch"}</b> in <Code text={work.tree} />,
              with your git identity and hooks.
            </p>
            {work.path && (
              <p class="warning">
                This takes more than the one change: all uncommitted lines of the file, yours too, unless another agent
                has work in it.
              </p>
            )}
            <Files files={files.map((file) => ({ ...file, note: file.partial && "others' lines stay uncommitted" }))} />
            <Warnings
              texts={left_out.length > 0 ? [`Left out, since no tool named them: ${left_out.join(", ")}`] : []}
            />
            <Field name="message" label="Commit message" rows={3} required />
          </ActionForm>
        );
      }}
    </Previewed>
  );
}

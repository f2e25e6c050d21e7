// Undo, restore and commit. Each shows a dry run first, and the daemon holds the action to it.

import type { ComponentChildren } from "preact";
import type { Change } from "../../api/types";
import type { Values } from "../../state/drafts";
import { useClient } from "../../state/project";
import { usePreview } from "../../state/query";
import { count } from "../../text/format";
import { committed, recovered } from "../../text/outcomes";
import { ActionForm, Field } from "../../ui/ActionForm";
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
        const spansTrees = files.some(({ tree }) => tree !== files[0]?.tree);
        const unsure = left_out.map(({ id, path }) => `#${id} ${path}`).join(", ");
        return (
          <ActionForm
            name={`${verb} ${JSON.stringify(request)}`}
            verb={verb}
            send={async (id) => recovered(await client.act(id, method, { ...request, seen_digest: digest }))}
            onChanged={preview.reload}
            isDisabled={files.length === 0}
            isDestructive
          >
            <p>{files.length > 0 ? children : "This would change no file."}</p>
            <Files files={files.map((file) => ({ ...file, note: spansTrees && `in ${file.tree}` }))} />
            <Warnings texts={unsure ? [`These stay, since their author is not certain: ${unsure}`] : []} />
          </ActionForm>
        );
      }}
    </Previewed>
  );
}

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
      {({ files, left_out, digest }) => {
        const send = async (requestId: string, { message }: Values) =>
          committed(
            await client.act(requestId, "Console/Commit", { ...work, apply: { message, seen_digest: digest } }),
          );
        return (
          <ActionForm name={`commit ${JSON.stringify(work)}`} verb="Commit" send={send} onChanged={preview.reload}>
            <p>
              This commits {count(files.length, "file")} in <Code text={work.tree} />, with your git identity and hooks.
            </p>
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

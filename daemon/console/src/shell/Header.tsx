// The navigation, the search field, the project picker and the session's buttons.

import { useEffect, useRef } from "preact/hooks";
import type { Act } from "../api/client";
import type { Project } from "../api/types";
import { needs } from "../state/connection";
import { report } from "../state/notice";
import { go, href, route } from "../state/route";
import { isAdmin, mayAct, signOut } from "../state/session";
import { explain } from "../text/failures";
import { ActionForm } from "../ui/ActionForm";
import { DialogButton } from "../ui/Dialog";
import { Field } from "../ui/Field";
import { Tag } from "../ui/text";
import { searches } from "../views/SearchView";
import { SECTIONS, viewNamed } from "./views";

function AddProject() {
  async function send(act: Act, { root }: Record<string, string>) {
    const project = await act("Daemon/RegisterProject", { call: { project: null, root: root?.trim() } });
    go({ project: project.id });
    return { text: `${project.root} is the project ${project.name}.` };
  }
  return (
    <ActionForm name="add project" verb="Add" send={send}>
      <Field name="root" label="Folder on the daemon's host" placeholder="~/code/my-repo" required />
    </ActionForm>
  );
}

function Picker({ projects, current, section }: Props) {
  const label = ({ id, name, root }: Project) =>
    projects.some((other) => other.name === name && other.id !== id) ? (root ?? name) : name;
  return (
    <select
      class="picker"
      aria-label="Project"
      value={current?.id ?? ""}
      onChange={({ currentTarget }) => go({ project: currentTarget.value, view: section })}
    >
      {!current && <option value="">Choose a project</option>}
      {projects.map((project) => (
        <option key={project.id} value={project.id}>
          {label(project)}
        </option>
      ))}
    </select>
  );
}

function SearchField({ project }: { project: string }) {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const focusOnSlash = (event: KeyboardEvent) => {
      if (event.key !== "/" || (event.target as Element).closest("input, textarea, select, dialog")) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", focusOnSlash);
    return () => removeEventListener("keydown", focusOnSlash);
  }, []);
  const searched = route.value.view === "search" ? route.value.id : undefined;
  useEffect(() => {
    if (input.current) input.current.value = searched ?? "";
  }, [searched]);
  const search = (event: Event) => {
    event.preventDefault();
    searches.value += 1;
    go({ project, view: "search", id: input.current?.value.trim() });
  };
  return (
    <search>
      <form onSubmit={search}>
        <input ref={input} type="search" aria-label="Search" placeholder="Search (/)" required />
      </form>
    </search>
  );
}

type Props = { projects: Project[]; current?: Project; section: string };

export function Header(props: Props) {
  const { projects, current, section } = props;
  const leave = () =>
    signOut().catch((error) => report({ text: `Not signed out: ${explain(error)}`, isWarning: true }));
  const waiting = needs.value?.count;
  return (
    <header>
      <div class="controls">
        <span class="brand">hcc</span>
        {projects.length > 0 && <Picker {...props} />}
        {current && <SearchField project={current.id} />}
        <div class="buttons">
          {isAdmin() && (
            <DialogButton label="Add project">
              <AddProject />
            </DialogButton>
          )}
          {!mayAct() && <Tag name="read only" />}
          <button type="button" onClick={leave}>
            Sign out
          </button>
        </div>
      </div>
      {current && (
        <nav aria-label="Views">
          {SECTIONS.filter((name) => name !== "terminals" || isAdmin()).map((name) => (
            <a key={name} href={href({ project: current.id, view: name })} aria-current={name === section && "page"}>
              {viewNamed(name).title}
              {name === "needs" && waiting ? <span class="badge">{waiting.toLocaleString()}</span> : null}
            </a>
          ))}
        </nav>
      )}
    </header>
  );
}

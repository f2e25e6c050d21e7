// The page around the views: the header, the banner, the dialog and the notice.

import { useEffect, useMemo, useRef } from "preact/hooks";
import { allRows, Client, readNode } from "../api/client";
import type { Project } from "../api/types";
import { needs, troubles } from "../state/connection";
import { notice } from "../state/notice";
import { ClientContext } from "../state/project";
import { useQuery } from "../state/query";
import { replace, route } from "../state/route";
import { session } from "../state/session";
import { OpenDialog } from "../ui/Dialog";
import { Loaded } from "../ui/Panel";
import { Warnings } from "../ui/text";
import { Header } from "./Header";
import { SignIn } from "./SignIn";
import { viewNamed } from "./views";

function Banner() {
  // While the connection is down every read fails too, and saying so adds nothing.
  const connection = troubles.value.get("connection");
  const texts = connection ? [connection] : [...new Set(troubles.value.values())];
  return (
    <div class="banner" role="alert">
      {texts.map((text) => (
        <p key={text}>{text}</p>
      ))}
    </div>
  );
}

function Notice() {
  const dismiss = () => {
    notice.value = undefined;
  };
  return (
    <div role="status">
      {notice.value && (
        <div class={`notice ${notice.value.isWarning ? "is-warning" : ""}`}>
          <p>{notice.value.text}</p>
          <button type="button" onClick={dismiss}>
            Dismiss
          </button>
        </div>
      )}
    </div>
  );
}

function NoProject({ hasOthers }: { hasOthers: boolean }) {
  return (
    <div class="panel welcome">
      <h1>{hasOthers ? "This project is gone" : "No project yet"}</h1>
      {hasOthers ? (
        <p>No project has the id in this address. It may have been deleted or merged. Choose one above.</p>
      ) : (
        <p>
          Run <code>hccctl up</code> in a repository, or add its folder above.
        </p>
      )}
    </div>
  );
}

function folderWarnings({ roots, missing_roots }: Project): string[] {
  if (roots.length === 0) return ["This project has no folder on this host."];
  if (missing_roots.length < roots.length) return [];
  return [`The folder ${roots.join(", ")} is gone. If it has moved, run hccctl project link in its new place.`];
}

function SignedIn() {
  const projects = useQuery(() => allRows((page) => readNode("Daemon/ListProjects", { page })), null);
  const params = route.value;
  const project = projects.data?.find(({ id }) => id === params.project);
  const client = useMemo(() => new Client(project?.id ?? ""), [project?.id]);
  const view = viewNamed(params.view);
  const place = `${params.project} ${params.view} ${params.id}`;
  const main = useRef<HTMLElement>(null);
  const visits = useRef(0);

  const first = projects.data?.find(({ root }) => root) ?? projects.data?.[0];
  useEffect(() => {
    if (!params.project && first) replace({ project: first.id, ...params });
  }, [params, first]);
  useEffect(() => {
    if (visits.current++ === 0) return;
    scrollTo(0, 0);
    if (!document.activeElement?.closest("select")) main.current?.focus({ preventScroll: true });
  }, [place]);
  const waiting = needs.value?.count;
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${[view.title, project?.name, "hcc"].filter(Boolean).join(" · ")}`;
    return () => {
      document.title = "hcc";
    };
  }, [waiting, view, project?.name]);

  return (
    <ClientContext.Provider value={client}>
      <button type="button" class="skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <Header projects={projects.data ?? []} current={project} section={view.section} />
      <Banner />
      <main ref={main} tabIndex={-1} class={view.isWide ? "wide" : undefined}>
        <Loaded query={projects}>
          {(all) =>
            project ? (
              <>
                <Warnings texts={folderWarnings(project)} />
                <view.Component key={place} params={params} />
              </>
            ) : (
              (params.project || all.length === 0) && <NoProject hasOthers={all.length > 0} />
            )
          }
        </Loaded>
      </main>
      <OpenDialog />
      <Notice />
    </ClientContext.Provider>
  );
}

export function App() {
  if (session.value) return <SignedIn key={session.value.scope} />;
  return (
    <>
      <Banner />
      {session.value === null && <SignIn />}
    </>
  );
}

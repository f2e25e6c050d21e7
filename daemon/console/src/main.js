// Signing in, staying connected, and keeping the chosen view current.

import { addProject } from "./actions.js";
import { callNode, isAdmin, loadSession, mayAct, openSocket, Refusal, session, signIn, signOut } from "./api.js";
import { button, byId, describe, field, h, show } from "./dom.js";
import { closeTerminal } from "./terminal.js";
import { trails, VIEWS } from "./views.js";

const RETRY_MS = 1000;
const DISCONNECTED =
  "Disconnected, so what you see may be old. If hccd has restarted, run hccctl web and open its link.";

let [isSignedIn, isRefreshing, isOutdated] = [false, false, false];
const place = () => new URLSearchParams(location.hash.slice(1));

function trouble(text = "") {
  byId("trouble").textContent = text;
  byId("trouble").hidden = !text;
}

async function tradeToken() {
  const rest = place();
  const token = rest.get("token");
  if (token === null) return;
  rest.delete("token");
  history.replaceState(null, "", rest.size > 0 ? `/#${rest}` : "/");
  await signIn(token).catch((error) => trouble(describe(error)));
}

function askToSignIn() {
  if (document.getElementById("sign-in")) return;
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const form = h(
    "form",
    { id: "sign-in", className: "panel welcome" },
    h("h2", "", "Sign in"),
    h("p", "", "Run ", h("code", "", "hccctl web"), " and open the link that it prints, or enter a token."),
    field("Token", token),
    h("button", "primary", "Sign in"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    const typed = token.value.trim();
    const inLink = typed.startsWith("http") && new URLSearchParams(typed.split("#")[1]).get("token");
    signIn(inLink || typed).catch((error) => trouble(describe(error)));
  };
  if (byId("trouble").textContent === DISCONNECTED) trouble();
  for (const id of ["controls", "views"]) byId(id).replaceChildren();
  byId("view").replaceChildren(form);
  // After a restart the terminal waits out of sight for its user.
  byId("terminal").hidden = true;
  for (const open of document.querySelectorAll("dialog")) open.close();
}

async function draw() {
  const projects = (await callNode("Daemon/ListProjects")).rows.filter((project) => project.root);
  const project = projects.find(({ id }) => id === (place().get("project") ?? session.project)) ?? projects[0];
  const view = Object.keys(VIEWS).find((name) => name === place().get("view")) ?? "Overview";
  if (session.project !== (project?.id ?? "")) {
    session.project = project?.id ?? "";
    trails.clear();
    closeTerminal();
    byId("view").replaceChildren();
  }
  const content = project
    ? await VIEWS[view]()
    : h(
        "div",
        "panel welcome",
        h("h2", "", "No project yet"),
        h("p", "", "Run ", h("code", "", "hccctl up"), " in a repository, or add its directory above."),
      );
  if (!isSignedIn) return;

  const options = projects.map(({ id, name, root }) => {
    const hasNamesake = projects.some((other) => other.name === name && other.id !== id);
    return new Option((hasNamesake && root) || name, id, id === project.id, id === project.id);
  });
  const picker = h("select", { className: "picker", ariaLabel: "Project" }, options);
  picker.onchange = () => location.assign(`#project=${picker.value}`);
  const add = isAdmin() ? button("Add project", "", addProject) : !mayAct() && h("span", "tag", "read only");
  show(byId("controls"), project && picker, add, button("Sign out", "", signOut));
  /** @param {string} name */
  const link = (name) =>
    h("a", { href: `#project=${project.id}&view=${name}`, ariaCurrent: name === view ? "page" : null }, name);
  show(byId("views"), project && Object.keys(VIEWS).map(link));
  show(byId("view"), content);
  trouble();
}

/** One at a time. What changes meanwhile gets one more. */
async function refresh() {
  isOutdated = true;
  if (isRefreshing || document.hidden) return;
  isRefreshing = true;
  while (isOutdated && isSignedIn) {
    isOutdated = false;
    await draw().catch((error) => error instanceof Refusal && trouble(error.message));
  }
  isRefreshing = false;
}

async function stayConnected() {
  for (;;) {
    try {
      await loadSession();
      isSignedIn = true;
      if (!isAdmin()) closeTerminal();
      byId("terminal").hidden = !byId("terminal").hasChildNodes();
      await new Promise((onclose) => Object.assign(openSocket("changes"), { onmessage: refresh, onclose }));
      trouble(DISCONNECTED);
    } catch (error) {
      if (error instanceof Refusal && error.code === "UNAUTHENTICATED") askToSignIn();
      else trouble(error instanceof Refusal ? error.message : DISCONNECTED);
    }
    isSignedIn = false;
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

addEventListener("hashchange", () => tradeToken().then(refresh));
addEventListener("outdated", refresh);
document.addEventListener("visibilitychange", refresh);
await tradeToken();
stayConnected();

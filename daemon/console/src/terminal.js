// The one open terminal: xterm.js, on a WebSocket that it opens again whenever it can.

import { call, openSocket, session } from "./api.js";
import { button, byId, h } from "./dom.js";

const RETRY_MS = 1000;
const PASTE_BYTES = 64 << 10;
const MISSING =
  "This hccd was built without xterm.js. Install it with deploy/install.sh on a machine that has npm, or from a " +
  "package. Until then, hccctl peer attach opens this terminal.";

/** Ends the open terminal's connection. */
let end = () => {};

export function closeTerminal() {
  end();
  byId("terminal").hidden = true;
  byId("terminal").replaceChildren();
}

/** @returns {Promise<[typeof import("@xterm/xterm"), typeof import("@xterm/addon-fit")]>} */
const loadXterm = () =>
  Promise.all([import(`${location.origin}/xterm.mjs`), import(`${location.origin}/addon-fit.mjs`)]);

/** @param {Pane} pane */
export async function openTerminal(pane) {
  const library = await loadXterm().catch(() => null);
  closeTerminal();
  const [screen, state] = [h("div", "screen"), h("span", { className: "quiet", role: "status" })];
  const close = button("Close", "terminal", closeTerminal);
  const keys = h("div", "keys");
  byId("terminal").append(
    h("div", "heading", h("h2", "", pane.peer_id, " ", state, h("span", "quiet hint", " · F6 leaves it")), close),
    screen,
    keys,
  );
  byId("terminal").hidden = false;
  if (!library) return screen.append(h("p", "", MISSING));

  const styles = h("link", { rel: "stylesheet", href: "/xterm.css" });
  await new Promise((onload) => screen.before(Object.assign(styles, { onload, onerror: onload })));
  const [xterm, fit] = [
    new library[0].Terminal({ fontSize: 13, theme: { background: "#000000" } }),
    new library[1].FitAddon(),
  ];
  xterm.loadAddon(fit);
  xterm.open(screen);
  fit.fit();
  xterm.focus();
  // Tab belongs to the terminal, so the keyboard needs another way out.
  xterm.attachCustomKeyEventHandler((event) => {
    if (event.key === "F6") close.focus();
    return event.key !== "F6";
  });
  const line = connect(pane, xterm, state);
  xterm.onData(line.type);
  xterm.onResize(line.resize);
  for (const [label, key] of Object.entries({
    Esc: "\x1b",
    Tab: "\t",
    "Ctrl-C": "\x03",
    "↑": "\x1b[A",
    "↓": "\x1b[B",
  })) {
    keys.append(button(label, "key", () => line.type(key)));
  }
  const sizes = new ResizeObserver(() => fit.fit());
  sizes.observe(screen);
  end = () => {
    sizes.disconnect();
    line.close();
    xterm.dispose();
  };
}

/** @param {Pane} pane @param {import("@xterm/xterm").Terminal} xterm @param {HTMLElement} state */
function connect(pane, xterm, state) {
  const project = session.project;
  let [socket, isClosed] = [open(), false];
  /** @param {string | Uint8Array<ArrayBuffer>} data */
  const send = (data) => socket.readyState === WebSocket.OPEN && socket.send(data);
  const resize = () => send(JSON.stringify([xterm.cols, xterm.rows]));

  function open() {
    const query = { project, terminal: pane.id, columns: String(xterm.cols), rows: String(xterm.rows) };
    const fresh = openSocket(`terminal?${new URLSearchParams(query)}`);
    fresh.binaryType = "arraybuffer";
    fresh.onopen = () => {
      xterm.reset();
      resize();
      state.textContent = "connected";
    };
    fresh.onmessage = ({ data }) => xterm.write(new Uint8Array(data));
    fresh.onclose = async () => {
      state.textContent = "disconnected";
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      const panes = isClosed ? null : await call("Terminals/ListTerminals").catch(() => null);
      if (panes?.rows.every(({ id, status }) => id !== pane.id || ["exited", "killed"].includes(status))) {
        state.textContent = "ended";
      } else if (!isClosed) socket = open();
    };
    return fresh;
  }

  return {
    resize,
    /** @param {string} text */
    type(text) {
      const bytes = new TextEncoder().encode(text);
      for (let at = 0; at < bytes.length; at += PASTE_BYTES) send(bytes.slice(at, at + PASTE_BYTES));
    },
    close() {
      isClosed = true;
      socket.close();
    },
  };
}

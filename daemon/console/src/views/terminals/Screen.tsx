// A running terminal's screen.

import { FitAddon } from "@xterm/addon-fit";
import { Terminal as Emulator } from "@xterm/xterm";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { refresh } from "../../state/connection";
import { useClient } from "../../state/project";
import { Code } from "../../ui/text";
import { Connection, type LinkState } from "./connection";

/** The keys that a phone's keyboard lacks. */
const KEYS = { Esc: "\x1b", Tab: "\t", "Ctrl-C": "\x03", Up: "\x1b[A", Down: "\x1b[B" };

const HELD_SHOWN = 200;

export function Screen({ terminal, takesFocus }: { terminal: string; takesFocus?: boolean }) {
  const { project } = useClient();
  const screen = useRef<HTMLDivElement>(null);
  const footer = useRef<HTMLDivElement>(null);
  const connection = useRef<Connection | null>(null);
  const [link, setLink] = useState({ state: "connecting" as LinkState, held: "" });

  useLayoutEffect(() => {
    const element = screen.current as HTMLDivElement;
    const emulator = new Emulator({ fontSize: 13, minimumContrastRatio: 4.5, theme: { background: "#000000" } });
    const fit = new FitAddon();
    emulator.loadAddon(fit);
    emulator.open(element);
    fit.fit();
    // Tab belongs to the terminal, so the keyboard needs another way out.
    emulator.attachCustomKeyEventHandler((event) => {
      if (event.key !== "F6") return true;
      event.preventDefault();
      (event.shiftKey ? element.closest("section")?.querySelector("h2") : footer.current)?.focus();
      return false;
    });
    const opened = new Connection({ project, terminal }, emulator, (state, held) => {
      setLink({ state, held });
      // The command may have exited, which the terminal's record will tell.
      if (state === "disconnected") refresh();
    });
    connection.current = opened;
    emulator.onData((text) => opened.type(text));
    emulator.onResize(() => opened.resize());
    const sizes = new ResizeObserver(() => fit.fit());
    sizes.observe(element);
    // This waits until the view has put the focus at its start.
    const focusing = setTimeout(() => takesFocus && emulator.focus());
    return () => {
      clearTimeout(focusing);
      sizes.disconnect();
      opened.close();
      emulator.dispose();
    };
  }, [project, terminal]);

  return (
    <>
      <div ref={screen} class="screen" />
      <div ref={footer} class="terminal-footer" tabIndex={-1}>
        <span role="status" class={link.state === "connected" && !link.held ? "quiet" : "warn"}>
          {link.state}
          {link.held && "; your keys have not been sent yet"}
        </span>
        {link.held && link.state === "connected" && (
          <div class="buttons">
            <Code text={link.held.slice(0, HELD_SHOWN).replaceAll("\r", "⏎")} />
            <button type="button" onClick={() => connection.current?.settleHeld(true)}>
              Send them
            </button>
            <button type="button" onClick={() => connection.current?.settleHeld(false)}>
              Discard them
            </button>
          </div>
        )}
        <span class="quiet hint">F6 leaves the terminal</span>
        <div class="buttons keys">
          {Object.entries(KEYS).map(([label, key]) => (
            <button key={label} type="button" onClick={() => connection.current?.type(key)}>
              {label}
            </button>
          ))}
        </div>
      </div>
    </>
  );
}

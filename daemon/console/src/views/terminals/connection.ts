// Joins a terminal emulator to a terminal's WebSocket, which it opens again whenever that has closed.

import type { Terminal as Emulator } from "@xterm/xterm";
import { openSocket } from "../../api/http";
import { report } from "../../state/notice";

const RETRY_MS = 1000;
/** Long input is sent in parts, since the daemon limits a message's size. */
const PART_BYTES = 64 << 10;

/** Keys that have waited longer may meet another prompt than the one that they were typed for. */
const HELD_KEYS_FRESH_MS = 5000;

/** What the emulator sends by itself: the mouse, the focus, and answers to queries. It is never held. */
const REPORT = /^\p{Cc}(\[[<?>IO]|[\]P].)/u;

export type LinkState = "connecting" | "connected" | "disconnected";

export class Connection {
  private socket?: WebSocket;
  /** Whether tmux has drawn something. It discards the keys that reach it before that. */
  private isReady = false;
  /** What was typed while there was no connection. It is sent first once there is one, if it is fresh. */
  private held = "";
  private heldSinceMs = 0;
  private retry?: number;

  constructor(
    private readonly target: { project: string; terminal: string },
    private readonly emulator: Emulator,
    private readonly onState: (state: LinkState, held: string) => void,
  ) {
    this.open();
  }

  private open(): void {
    const { cols, rows } = this.emulator;
    const query = new URLSearchParams({ ...this.target, columns: String(cols), rows: String(rows) });
    this.socket = openSocket(`terminal?${query}`);
    this.socket.binaryType = "arraybuffer";
    this.socket.onmessage = ({ data }) => {
      if (!this.isReady) this.becomeReady();
      this.emulator.write(new Uint8Array(data));
    };
    this.socket.onclose = () => {
      this.isReady = false;
      this.onState("disconnected", this.held);
      this.retry = setTimeout(() => this.open(), RETRY_MS);
    };
  }

  private becomeReady(): void {
    this.isReady = true;
    this.emulator.reset();
    this.resize();
    if (Date.now() - this.heldSinceMs < HELD_KEYS_FRESH_MS) this.settleHeld(true);
    else this.onState("connected", this.held);
  }

  /** Sends or discards the keys that are held. */
  settleHeld(shouldSend: boolean): void {
    const held = this.held;
    this.held = "";
    this.onState("connected", "");
    if (shouldSend) this.type(held);
  }

  resize(): void {
    if (this.isReady) this.socket?.send(JSON.stringify([this.emulator.cols, this.emulator.rows]));
  }

  type(text: string): void {
    const isConnected = this.isReady && this.socket?.readyState === WebSocket.OPEN;
    if (!isConnected || (this.held && !REPORT.test(text))) {
      if (!this.held) this.heldSinceMs = Date.now();
      if (!REPORT.test(text)) this.held += text;
      const waiting = this.retry === undefined ? "connecting" : "disconnected";
      this.onState(isConnected ? "connected" : waiting, this.held);
      return;
    }
    const bytes = new TextEncoder().encode(text);
    for (let at = 0; at < bytes.length; at += PART_BYTES) this.socket?.send(bytes.slice(at, at + PART_BYTES));
  }

  close(): void {
    clearTimeout(this.retry);
    if (this.held) report({ text: "Keys that you typed into a terminal were never sent.", isWarning: true });
    if (!this.socket) return;
    this.socket.onclose = this.socket.onmessage = null;
    this.socket.close();
  }
}

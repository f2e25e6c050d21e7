// Joins a terminal emulator to a terminal's WebSocket, which it opens again whenever that has closed.

import type { Terminal as Emulator } from "@xterm/xterm";
import { openSocket } from "../../api/http";

const RETRY_MS = 1000;
/** Long input is sent in parts, since the daemon limits a message's size. */
const PART_BYTES = 64 << 10;

export type LinkState = "connecting" | "connected" | "disconnected";

export class Connection {
  private socket?: WebSocket;
  /** Whether tmux has drawn something. It discards the keys that reach it before that. */
  private isReady = false;
  /** What was typed while there was no connection. It is sent first once there is one. */
  private held = "";
  private retry?: number;

  constructor(
    private readonly target: { project: string; terminal: string },
    private readonly emulator: Emulator,
    private readonly onState: (state: LinkState, isHoldingKeys: boolean) => void,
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
      // The mouse and the focus are no longer reported, so that only keys are held.
      this.emulator.write("\x1b[?1000l\x1b[?1004l");
      this.onState("disconnected", this.held !== "");
      this.retry = setTimeout(() => this.open(), RETRY_MS);
    };
  }

  private becomeReady(): void {
    this.isReady = true;
    this.emulator.reset();
    this.resize();
    this.type(this.held);
    this.held = "";
    this.onState("connected", false);
  }

  resize(): void {
    if (this.isReady) this.socket?.send(JSON.stringify([this.emulator.cols, this.emulator.rows]));
  }

  type(text: string): void {
    if (!this.isReady || this.socket?.readyState !== WebSocket.OPEN) {
      this.held += text;
      this.onState(this.retry === undefined ? "connecting" : "disconnected", true);
      return;
    }
    const bytes = new TextEncoder().encode(text);
    for (let at = 0; at < bytes.length; at += PART_BYTES) this.socket.send(bytes.slice(at, at + PART_BYTES));
  }

  close(): void {
    clearTimeout(this.retry);
    if (!this.socket) return;
    this.socket.onclose = this.socket.onmessage = null;
    this.socket.close();
  }
}

// The extension that passes pi's events to hcc.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { PROGRAM, reporter, startWaker } from "./bridge.js";

/** @typedef {{ cwd: string, mode: string, sessionManager: { getSessionId(): string }, ui: any }} Context */
/**
 * @typedef {object} Pi
 * @property {(name: string, handler: (event: any, context: Context) => unknown) => void} on
 * @property {(message: object, options?: object) => unknown} sendMessage
 * @property {(name: string, server: object) => void} [registerMcpServer]
 */

/** @param {string} content */
const message = (content) => ({ customType: "hcc", content, display: true });

/**
 * Returns the file that pi takes a path for. It expands `~/` and `file://` only after its hooks have run, and if no
 * such file exists, its `edit` and `read` try the spellings that macOS gives to names.
 * @param {string} written
 * @param {string} tool
 * @param {string} cwd
 */
function meantBy(written, tool, cwd) {
  const path = written.startsWith("file://") ? fileURLToPath(written) : written.replace(/^~(?=\/)/, homedir);
  const spellings = [path, path.replace(/[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g, " ")].flatMap((name) => {
    const accents = [name, name.normalize("NFD")];
    return [
      name,
      name.replace(/ (?=[AP]M\.)/gi, "\u202f"),
      ...accents,
      ...accents.map((it) => it.replaceAll("'", "\u2019")),
    ];
  });
  return (tool !== "write" && spellings.find((name) => existsSync(resolve(cwd, name)))) || path;
}

/** @type {(call: { toolName: string, toolCallId: string, input: { path?: any } }, context: Context) => object} */
const toolFields = ({ toolName, toolCallId, input }, { cwd }) => {
  let { path } = input;
  try {
    path &&= meantBy(path, toolName, cwd);
  } catch {
    // pi refuses such a path by itself.
  }
  return { tool_name: toolName, tool_use_id: toolCallId, tool_input: { ...input, path } };
};

/** @param {Pi} pi */
export default function (pi) {
  /** @type {Context} */
  let latest;
  let stopWaker = () => {};
  const send = reporter("pi", (text) =>
    latest.mode === "tui" ? latest.ui.notify(text, "warning") : console.error(text),
  );
  /** @type {(context: Context, name: string) => import("./bridge.js").Report} */
  const about = (context, name) => ({
    hook_event_name: name,
    session_id: context.sessionManager.getSessionId(),
    cwd: context.cwd,
  });
  /** @type {(context: Context, name: string, fields?: object) => Promise<import("./bridge.js").Answer>} */
  const report = (context, name, fields) => {
    latest = context;
    return send({ ...about(context, name), ...fields });
  };
  /** @param {Context} context */
  const waitForMail = (context) => {
    stopWaker();
    if (context.mode !== "tui") return;
    stopWaker = startWaker("pi", about(context, "Stop"), (text) =>
      pi.sendMessage(message(text), { triggerTurn: true }),
    );
  };
  /** @type {(context: Context, source: string) => Promise<void>} */
  const start = async (context, source) => {
    const answer = await report(context, "SessionStart", { source });
    if (answer.context) await pi.sendMessage({ ...message(answer.context), display: false }, { triggerTurn: false });
  };

  pi.registerMcpServer?.("hcc", { command: PROGRAM, args: ["mcp"], exposure: "direct" });
  pi.on("session_start", async ({ reason }, context) => {
    await start(context, reason === "new" ? "clear" : reason);
    waitForMail(context);
  });
  pi.on("session_compact", (_, context) => start(context, "compact"));
  pi.on("session_shutdown", async ({ reason }, context) => {
    stopWaker();
    if (reason !== "reload") await report(context, "SessionEnd", { reason: reason === "new" ? "clear" : reason });
  });
  pi.on("before_agent_start", async (event, context) => {
    const answer = await report(context, "UserPromptSubmit", { prompt: event.prompt ?? event.message?.content });
    return answer.context ? { message: message(answer.context) } : undefined;
  });
  pi.on("tool_call", async (event, context) => {
    const { denial } = await report(context, "PreToolUse", toolFields(event, context));
    return denial ? { block: true, reason: denial } : undefined;
  });
  pi.on("tool_result", async (event, context) => {
    const { context: text } = await report(context, "PostToolUse", toolFields(event, context));
    return text
      ? { content: [...event.content, { type: "text", text }], structuredContent: event.structuredContent }
      : undefined;
  });
  pi.on("agent_before_settle", async (event, context) => {
    if (event.outcome === "error") await report(context, "StopFailure", { error: "the model's request failed" });
    const answer = event.outcome === "completed" ? await report(context, "Stop") : {};
    if (!answer.context) return;
    return { entries: [...event.entries, { type: "custom_message", ...message(answer.context) }], continue: true };
  });
  pi.on("agent_settled", async ({ aborted }, context) => {
    if (aborted) await report(context, "Notification", { notification_type: "idle_prompt" });
    waitForMail(context);
  });
}

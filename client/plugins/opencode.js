// The plugin that passes OpenCode's events to hcc.
import { PROGRAM, reporter, startWaker } from "./bridge.js";

/**
 * A main session that hcc has been told of.
 * @typedef {object} Session
 * @property {boolean} isBusy
 * @property {object} settings The agent and the model of its last prompt. A prompt without them would leave plan mode.
 * @property {{ name: string, data?: { message?: string } }} [error] What has ended its turn.
 * @property {string} unsaid Text for the model that came with an event that cannot carry any.
 * @property {() => void} [stopWaker]
 */

/** @param {{ client: any, directory: string }} input */
export const Hcc = async ({ client, directory }) => {
  // `opencode run` exits as soon as its session is idle, so a text that is sent then would be lost.
  const isHeadless = process.argv.slice(2).includes("run");
  const isTerminal = /tui.worker/.test(process.argv[1] ?? "");
  const send = reporter("opencode", (message) =>
    isHeadless ? console.error(message) : client.tui.showToast({ body: { message, variant: "warning" } }),
  );
  /** @type {Map<string, Session>} */
  const sessions = new Map();
  /** @type {Map<string, string>} The main session of each session, which is another only for a subagent's. */
  const mains = new Map();
  /** @type {Set<string>} The tool calls that have passed the guard and not ended. */
  const openCalls = new Set();
  let lastPrompted = "";

  /** @type {(id: string) => Promise<string>} */
  const mainOf = async (id) => {
    if (!mains.has(id)) {
      const info = (await client.session.get({ path: { id } }).catch(() => null))?.data;
      if (info) mains.set(id, info.parentID ? await mainOf(info.parentID) : id);
    }
    return mains.get(id) ?? id;
  };
  /** @type {(id: string, name: string, fields?: object) => Promise<import("./bridge.js").Answer>} */
  const report = async (id, name, fields) => {
    const main = await mainOf(id);
    return send({
      hook_event_name: name,
      session_id: main,
      agent_id: main === id ? undefined : id,
      cwd: directory,
      ...fields,
    });
  };
  /** @type {(id: string, reason: string) => Promise<unknown>} */
  const end = (id, reason) => {
    sessions.get(id)?.stopWaker?.();
    sessions.delete(id);
    return report(id, "SessionEnd", { reason });
  };
  /** @type {(id: string) => Promise<Session>} */
  const start = async (id) => {
    // The terminal shows one session at a time, so a new one takes the place of the last, unless that still works.
    const replaced = isTerminal && sessions.get(lastPrompted)?.isBusy === false ? lastPrompted : undefined;
    if (replaced) await end(replaced, "clear");
    const { context } = await report(id, "SessionStart", { source: replaced ? "clear" : "startup" });
    const session = { isBusy: false, settings: {}, unsaid: context ?? "" };
    sessions.set(id, session);
    return session;
  };
  /** @type {(id: string, answer: import("./bridge.js").Answer) => string} */
  const textFor = (id, { context }) => {
    const session = sessions.get(id);
    const text = [session?.unsaid, context].filter(Boolean).join("\n");
    if (session) session.unsaid = "";
    return text;
  };
  /** @type {(id: string, answer: import("./bridge.js").Answer) => void} */
  const keepForLater = (id, answer) => {
    const session = sessions.get(id);
    if (session) session.unsaid = textFor(id, answer);
  };
  /** @type {(id: string, session: Session) => Promise<void>} */
  const stop = async (id, session) => {
    const { error } = session;
    Object.assign(session, { isBusy: false, error: undefined });
    /** @param {string} text */
    const prompt = async (text) => {
      // The user may have moved to a new session, and must see the one that works.
      await client.tui.publish({ body: { type: "tui.session.select", properties: { sessionID: id } } });
      const body = { ...session.settings, parts: [{ type: "text", text, synthetic: true }] };
      await client.session.promptAsync({ path: { id }, body, throwOnError: true });
    };
    if (error && error.name !== "MessageAbortedError") {
      await report(id, "StopFailure", { error: error.name, last_assistant_message: error.data?.message });
    } else if (error || isHeadless) {
      await report(id, "Notification", { notification_type: "idle_prompt" });
    } else {
      const { context } = await report(id, "Stop");
      try {
        if (context) return await prompt(context);
      } catch (failure) {
        await report(id, "StopFailure", { error: `${failure}` });
      }
    }
    session.stopWaker?.();
    if (!isHeadless)
      session.stopWaker = startWaker("opencode", { hook_event_name: "Stop", session_id: id, cwd: directory }, prompt);
  };
  /** @type {(event: { type: string, properties: any }) => Promise<void>} */
  const onEvent = async ({ type, properties }) => {
    const { sessionID: id, part } = properties;
    const session = sessions.get(id);
    if (type === "session.error" && session) {
      session.error = properties.error;
    } else if (type === "session.idle") {
      if (session?.isBusy) await stop(id, session);
      else if ((await mainOf(id)) !== id) await report(id, "SubagentStop");
    } else if (type === "session.compacted" && session) {
      keepForLater(id, await report(id, "SessionStart", { source: "compact" }));
    } else if (type === "permission.asked" && !isHeadless) {
      await report(id, "PermissionRequest", {
        tool_name: `permission for ${properties.permission}`,
        tool_input: properties.patterns,
      });
    } else if (type === "message.part.updated" && part.state?.status === "error" && openCalls.delete(part.callID)) {
      const fields = { tool_name: part.tool, tool_use_id: part.callID, tool_input: part.state.input };
      keepForLater(id, await report(id, "PostToolUseFailure", fields));
    }
  };

  /** @type {Record<string, (input: any, output: any) => Promise<unknown>>} */
  const hooks = {
    config: async (config) => {
      config.mcp = { hcc: { type: "local", command: [PROGRAM, "mcp"] }, ...config.mcp };
    },
    event: ({ event }) => onEvent(event).catch(() => {}),
    dispose: () => Promise.all([...sessions.keys()].map((id) => end(id, "exit"))),
    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.HCC_OPENCODE_SESSION = await mainOf(sessionID);
    },
    "chat.message": async ({ sessionID: id }, { message, parts }) => {
      if ((await mainOf(id)) !== id) return;
      const session = sessions.get(id) ?? (await start(id));
      lastPrompted = id;
      Object.assign(session, { isBusy: true, settings: { agent: message.agent, model: message.model } });
      const text = textFor(id, await report(id, "UserPromptSubmit", { prompt: parts[0]?.text }));
      // Parts are sorted by their ids, and this one must follow the others.
      const partId = `${parts.at(-1)?.id ?? `prt_${message.id}`}hcc`;
      if (text) parts.push({ id: partId, sessionID: id, messageID: message.id, type: "text", text, synthetic: true });
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const { denial } = await report(sessionID, "PreToolUse", {
        tool_name: tool,
        tool_use_id: callID,
        tool_input: args,
      });
      if (denial) throw new Error(denial);
      openCalls.add(callID);
      // One MCP server serves all sessions, and no call names its own.
      if (tool.startsWith("hcc_")) args.hcc_opencode_session = await mainOf(sessionID);
    },
    "tool.execute.after": async ({ tool, sessionID: id, callID, args }, output) => {
      openCalls.delete(callID);
      const text = textFor(
        id,
        await report(id, "PostToolUse", { tool_name: tool, tool_use_id: callID, tool_input: args }),
      );
      if (text && output?.content) output.content.push({ type: "text", text });
      else if (text && output) output.output += `\n\n${text}`;
    },
  };
  return hooks;
};

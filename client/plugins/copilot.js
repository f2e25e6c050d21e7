// The extension that wakes an idle Copilot CLI for hcc. Copilot loads it only with --experimental.
import { joinSession } from "@github/copilot-sdk/extension";
import { startWaker } from "./bridge.js";

const session = await joinSession({});
let stopWaker = () => {};
session.on("session.idle", () => {
  stopWaker();
  const report = { hook_event_name: "Stop", session_id: session.sessionId, cwd: process.cwd() };
  stopWaker = startWaker("copilot", report, (prompt) => session.send({ prompt }));
});
// `/clear` ends this process, and a waker that stayed would report mail as delivered.
process.on("SIGTERM", () => {
  stopWaker();
  process.exit();
});

import { spawn } from "node:child_process";

/** hcc puts its own path here when it installs a plugin. */
export const PROGRAM = "hccctl";
/** A hook ends itself within a second, so this only stops a program that is broken. */
const TIMEOUT_MS = 5000;
const WAKE_EXIT_CODE = 2;

/** @typedef {{ hook_event_name: string, session_id: string, cwd: string } & Record<string, unknown>} Report */
/** @typedef {{ denial?: string, context?: string, systemMessage?: string }} Answer */

/**
 * Runs `hccctl hook` with a report on its stdin.
 * @param {string[]} words
 * @param {Report} report
 * @param {AbortSignal} signal
 * @returns {Promise<{ code: number | null, stdout: string, stderr: string }>}
 */
function runHook(words, report, signal) {
  return new Promise((resolve, reject) => {
    const child = spawn(PROGRAM, ["hook", "--provider", ...words], { killSignal: "SIGKILL", signal });
    const said = { stdout: "", stderr: "" };
    child.on("error", reject).on("close", (code) => resolve({ code, ...said }));
    // The program may have left a child that holds its pipes open.
    signal.addEventListener("abort", () => reject(signal.reason));
    for (const name of /** @type {const} */ (["stdout", "stderr"])) {
      child[name].setEncoding("utf8").on("data", (text) => {
        said[name] += text;
      });
    }
    child.stdin.on("error", () => {}).end(JSON.stringify(report));
  });
}

/**
 * Returns a function that sends a report and gives hcc's answer. It never throws, since that would block the tool.
 * @param {string} provider
 * @param {(text: string) => unknown} warn Shows a text to the user.
 * @returns {(report: Report) => Promise<Answer>}
 */
export function reporter(provider, warn) {
  /** @type {string | undefined} */
  let lastWarning;
  return async (report) => {
    /** @type {Answer} */
    let answer;
    try {
      const { code, stdout } = await runHook([provider], report, AbortSignal.timeout(TIMEOUT_MS));
      if (code !== 0) throw new Error(`${PROGRAM} exited with code ${code}`);
      answer = JSON.parse(stdout || "{}") ?? {};
    } catch (error) {
      answer = { systemMessage: `hcc: the edit guard is off: ${error}` };
    }
    try {
      if (answer.systemMessage && answer.systemMessage !== lastWarning) await warn(answer.systemMessage);
    } catch {
      // The terminal may be gone already.
    }
    lastWarning = answer.systemMessage;
    return answer;
  };
}

/**
 * Waits in the background until the idle session has mail, and then calls `wake` with the text for its model.
 * @param {string} provider
 * @param {Report} report
 * @param {(text: string) => unknown} wake
 * @returns {() => void} Ends the wait.
 */
export function startWaker(provider, report, wake) {
  const wait = new AbortController();
  runHook([provider, "--wake"], report, wait.signal)
    .then(({ code, stderr }) => code === WAKE_EXIT_CODE && stderr.startsWith("[hcc]") && wake(stderr.trim()))
    .catch(() => {});
  return () => wait.abort();
}

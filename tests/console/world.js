// The hccctl, git and agents of a scratch home.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";

assert(process.env.HCC_HOME, "run this through tests/run.sh, which gives it a scratch home");

const run = (program, args, options) =>
  execFileSync(program, args, { stdio: "pipe", encoding: "utf8", maxBuffer: 1 << 28, ...options });

export const hcc = (line, ...more) => JSON.parse(run("hccctl", ["--json", ...line.split(" "), ...more])).data;
export const git = (line) => run("git", line.split(" ")).trimEnd();
export const tmux = (...args) => run("tmux", ["-S", `${process.env.HCC_HOME}/tmux.sock`, ...args]);

/** Turns the console on, and returns its link. */
export const open = (options = "") => hcc(`web --port 0 ${options}`.trim()).url;

/** Returns `link` with a new token of `scope` in the place of its own. */
export const withToken = (link, scope) =>
  link.replace(/token=[^&]*/, `token=${hcc(`token create --scope ${scope} --name guest`).token}`);

export const loadPlan = (tasks) =>
  run("hccctl", ["task", "load", "--peer", "human", "-"], { input: JSON.stringify({ tasks }) });
export const inbox = (peer) => hcc(`msg inbox --peer ${peer}`).map((mail) => mail.body);
export const holders = () => hcc("lock list").map((lock) => `${lock.resource} ${lock.owner}`);
export const read = (path) => readFileSync(path, "utf8");

export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

export function commitFiles(files) {
  for (const [path, text] of Object.entries(files)) write(path, text);
  git("add -A");
  git("commit -q -m files");
}

export async function eventually(what, holds) {
  for (const end = Date.now() + 60_000; !(await holds()); await new Promise((go) => setTimeout(go, 20))) {
    assert(Date.now() < end, `never happened: ${what}`);
  }
}

const started = [];

/** Starts a program that runs until the case ends. */
export function start(program, line) {
  started.push(spawn(program, line.split(" "), { stdio: "ignore" }));
  return started.at(-1);
}

export function stopStarted() {
  for (const child of started) child.kill();
}

/** Lets a peer join, do `work`, and die. */
export async function deadPeer(name, work = () => {}) {
  const child = start("sleep", "600");
  hcc(`join --peer ${name} --pid ${child.pid}`);
  work();
  child.kill();
  await eventually("it is dead", () => hcc("peers").find(({ id }) => id === name).evidence_state === "dead");
}

/** Starts a session of Claude Code, as its hooks report one, in the middle of a turn. */
export function agent(name, folder = ".") {
  const cwd = resolve(folder);
  const hook = (event, fields = {}) => {
    const payload = { session_id: `session-of-${name}`, transcript_path: "/dev/null", cwd, hook_event_name: event };
    const options = { cwd, env: { ...process.env, HCC_PEER: name }, input: JSON.stringify({ ...payload, ...fields }) };
    return run("hccctl", ["hook", "--provider", "claude"], options);
  };
  const tool = (tool_name, tool_input, work) => {
    const fields = { tool_name, tool_input, tool_use_id: randomUUID() };
    assert.doesNotMatch(hook("PreToolUse", fields), /permissionDecisionReason/);
    work();
    hook("PostToolUse", fields);
  };
  const endTurn = () => {
    // The first stop may bring a reminder.
    if (hook("Stop").trim()) hook("Stop");
    hook("UserPromptSubmit");
  };
  hook("SessionStart");
  hook("UserPromptSubmit");
  return {
    hook,
    /** Writes a file, and keeps its edit claim. */
    claim: (path, content) =>
      tool("Write", { file_path: resolve(cwd, path), content }, () => write(resolve(cwd, path), content)),
    /** Writes a file, and ends the turn, so that others may edit it. */
    write(path, content) {
      this.claim(path, content);
      endTurn();
    },
    bash: (command) => tool("Bash", { command }, () => run("sh", ["-c", command], { cwd })),
  };
}

// The way to the daemon.

/** The peer that the page acts as. */
export const ME = "human";

export const session = { scope: "read", kinds: /** @type {string[]} */ ([]), project: "" };
export const mayAct = () => session.scope !== "read";
export const isAdmin = () => session.scope === "admin";

export class Refusal extends Error {
  /** @param {{code: string, message: string}} failure */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

const proof = () => localStorage.getItem("proof") ?? "none";

/** @param {string} method @param {string} path @param {object} [body] */
async function request(method, path, body) {
  const headers = { "content-type": "application/json", "x-hcc-proof": proof() };
  const response = await fetch(`/api/${path}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("hccd does not answer. Run hccctl web, and open its link.");
  });
  if (response.ok) return response.json();
  const isOurs = response.headers.get("content-type") === "application/json";
  throw isOurs ? new Refusal(await response.json()) : new Error(await response.text());
}

/** @param {string} token */
export async function signIn(token) {
  localStorage.setItem("proof", (await request("POST", "sign-in", { token })).proof);
}

export const signOut = () => request("DELETE", "session");

export async function loadSession() {
  Object.assign(session, await request("GET", "session"));
}

/**
 * @template {keyof Replies} M
 * @param {M} method @param {object} [fields] @returns {Promise<Replies[M]>}
 */
export const callNode = (method, fields = {}) => request("POST", `call/${method}`, fields);

/**
 * In the project that is shown.
 * @template {keyof Replies} M
 * @param {M} method @param {object} [fields]
 */
export const call = (method, fields = {}) =>
  callNode(method, { call: { project: session.project, peer: ME }, ...fields });

/** @param {string} path */
export const openSocket = (path) =>
  new WebSocket(`${location.origin.replace("http", "ws")}/api/${path}`, ["hcc", proof()]);

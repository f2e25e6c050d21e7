// Requests and WebSockets to the daemon.

const PROOF = "proof";

/** The daemon's answer that it has not done what was asked. */
export class Refusal extends Error {
  code: string;
  extras: Record<string, unknown>;

  constructor(failure: { code: string; message: string; extras?: Record<string, unknown> }) {
    super(failure.message);
    this.code = failure.code;
    this.extras = failure.extras ?? {};
  }
}

export const isRefusal = (error: unknown, ...codes: string[]): error is Refusal =>
  error instanceof Refusal && codes.includes(error.code);

/** The session's second secret. All tabs of a browser share it, as they share the cookie. */
export const proof = {
  get: (): string | null => localStorage.getItem(PROOF),
  set: (value: string): void => localStorage.setItem(PROOF, value),
  isIn: (event: StorageEvent): boolean => event.key === PROOF || event.key === null,
};

/** JSON gives a peer of another node as `FIELD` and `FIELD_node`. The page uses its address, `NAME@NODE`. */
function joinAddress(this: Record<string, unknown>, field: string, value: unknown): unknown {
  const node = typeof value === "string" && this[`${field}_node`];
  return node ? `${value}@${node}` : value;
}

export const parse = <Reply>(json: string): Reply => JSON.parse(json, joinAddress);

export async function request<Reply>(verb: string, path: string, body?: object, signal?: AbortSignal): Promise<Reply> {
  const headers = { "content-type": "application/json", "x-hcc-proof": proof.get() ?? "none" };
  let response: Response;
  let text: string;
  try {
    response = await fetch(`/api/${path}`, { method: verb, headers, body: JSON.stringify(body), signal });
    text = await response.text();
  } catch {
    throw new Error("hccd did not answer");
  }
  if (response.ok) return parse(text);
  if (response.headers.get("content-type") === "application/json") throw new Refusal(JSON.parse(text));
  if (response.status === 413) throw new Refusal({ code: "TOO_LARGE", message: "the text is too long to send" });
  throw new Error(`the answer had the status ${response.status}`);
}

export const openSocket = (path: string): WebSocket =>
  new WebSocket(`${location.origin.replace("http", "ws")}/api/${path}`, ["hcc", proof.get() ?? "none"]);

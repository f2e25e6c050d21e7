// Calls the daemon's methods. A client belongs to one project, so no call can go to another than the one it was for.

import { request } from "./http";
import type { List, Method, Replies } from "./types";

/** The peer that the page acts as. */
export const ME = "human";

/** A read that takes longer counts as failed, so that the page says so. */
const READ_TIMEOUT_MS = 20_000;

/** A request's fields. `call` adds to what the client says about the caller. */
export type Fields = { call?: object; [field: string]: unknown };

/** A request that changes something, with the id that makes sending it again safe. */
export type Action = { id: string; method: Method; fields: Fields };

/** Makes the action of a form or a button, which gives it its id. */
export type Act = <M extends Method>(method: M, fields: Fields) => Promise<Replies[M]>;

export function readNode<M extends Method>(method: M, fields: Fields = {}, query = ""): Promise<Replies[M]> {
  return request("POST", `call/${method}${query}`, fields, AbortSignal.timeout(READ_TIMEOUT_MS));
}

/** Collects every page of a list. */
export async function allRows<Row>(load: (page: { after: string }) => Promise<List<Row>>): Promise<Row[]> {
  const rows: Row[] = [];
  let after = "";
  do {
    const page = await load({ after });
    rows.push(...page.rows);
    after = page.next;
  } while (after);
  return rows;
}

export class Client {
  /** The project's id. It is empty where no project is shown. */
  readonly project: string;

  constructor(project: string) {
    this.project = project;
  }

  private addressed(fields: Fields, more: object = {}): Fields {
    return { ...fields, call: { project: this.project || null, peer: ME, ...fields.call, ...more } };
  }

  read<M extends Method>(method: M, fields: Fields = {}): Promise<Replies[M]> {
    return readNode(method, this.addressed(fields));
  }

  /** Reads a list whose long texts are cut. */
  readBrief<M extends Method>(method: M, fields: Fields = {}): Promise<Replies[M]> {
    return readNode(method, this.addressed(fields), "?brief=true");
  }

  /** Makes a dry run, which may take as long as the action itself. */
  preview<M extends Method>(method: M, fields: Fields): Promise<Replies[M]> {
    return request("POST", `call/${method}`, this.addressed(fields));
  }

  /** Makes an action. Sent again, it gets the first reply and does not act twice. */
  act<Reply>({ id, method, fields }: Action): Promise<Reply> {
    return request("POST", `call/${method}`, this.addressed(fields, { request_id: id }));
  }
}

// Hooks that read from the daemon.

import { useEffect, useState } from "preact/hooks";
import { isRefusal } from "../api/http";
import { explain } from "../text/failures";
import { revision, setTrouble } from "./connection";

/** A slow read is repeated less often, so that an open page takes at most a fifth of the daemon's time for it. */
const REST_PER_READ = 4;
const LONGEST_REST_MS = 10_000;

export type Query<T> = { data?: T; error?: unknown };

/** Whether a failure is the daemon's answer about what was asked for, and no sign of trouble. */
const isAnswer = (error: unknown): boolean =>
  isRefusal(error, "NOT_FOUND", "BAD_ARGS", "BAD_STATE", "RENUMBERED", "TOO_LARGE", "FORBIDDEN");

/**
 * Reads with `load`, and again whenever something has changed. `inputs` are what `load` depends on. If the read is not
 * `live`, it is repeated only until the daemon has answered.
 */
export function useQuery<T>(load: () => Promise<T>, inputs: unknown, { live = true } = {}): Query<T> {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState<Query<T> & { key?: string }>({});
  useEffect(() => {
    const part = Symbol();
    let isWanted = true;
    let isBusy = false;
    let isOutdated = false;
    let shown: string | undefined;
    const run = async () => {
      isOutdated = true;
      if (isBusy || !isWanted || (document.hidden && shown !== undefined)) return;
      isBusy = true;
      isOutdated = false;
      const started = performance.now();
      const outcome: Query<T> = await load().then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (!isWanted) return;
      const isTrouble = Boolean(outcome.error) && !isAnswer(outcome.error);
      setTrouble(part, isTrouble ? `Some of this page could not be read. ${explain(outcome.error)}` : undefined);
      const json = outcome.error ? String(outcome.error) : JSON.stringify(outcome.data);
      if (json !== shown) {
        setState((old) => ({ key, data: isTrouble && old.key === key ? old.data : undefined, ...outcome }));
      }
      shown = json;
      if (!live && !isTrouble) return;
      setTimeout(
        () => {
          isBusy = false;
          if (isOutdated) run();
        },
        Math.min((performance.now() - started) * REST_PER_READ, LONGEST_REST_MS),
      );
    };
    const unsubscribe = revision.subscribe(() => void run());
    return () => {
      isWanted = false;
      unsubscribe();
      setTrouble(part);
    };
  }, [key]);
  return state.key === key ? state : {};
}

export type Preview<T> = Query<T> & { reload: () => void };

/** Holds what an action is about to do. It stays as it was shown until `reload` is called. */
export function usePreview<T>(load: () => Promise<T>, initial?: T): Preview<T> {
  const [state, setState] = useState<Query<T>>({ data: initial });
  const reload = () =>
    load().then(
      (data) => setState({ data }),
      (error) => setState({ error }),
    );
  useEffect(() => {
    if (initial === undefined) reload();
  }, []);
  return { ...state, reload };
}

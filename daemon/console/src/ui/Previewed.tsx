// The part of a dialog that waits for a dry run.

import type { ComponentChildren } from "preact";
import { useContext } from "preact/hooks";
import type { Preview } from "../state/query";
import { CloseContext } from "./Dialog";
import { Loaded } from "./Panel";

export function Previewed<T>({ preview, children }: { preview: Preview<T>; children: (data: T) => ComponentChildren }) {
  const close = useContext(CloseContext);
  return (
    <>
      <Loaded query={preview}>{children}</Loaded>
      {preview.data === undefined && (
        <div class="buttons">
          <button type="button" onClick={close}>
            Close
          </button>
        </div>
      )}
    </>
  );
}

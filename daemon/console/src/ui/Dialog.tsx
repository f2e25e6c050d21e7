// The one open dialog. It keeps the project that it was opened in, and closes when the address changes.

import { signal } from "@preact/signals";
import { type ComponentChildren, createContext } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import type { Client } from "../api/client";
import { ClientContext, useClient } from "../state/project";
import { route } from "../state/route";

type Opened = { title: string; content: ComponentChildren; client: Client };

const opened = signal<Opened | undefined>(undefined);

route.subscribe(() => {
  opened.value = undefined;
});

/** Closes the dialog that a form is in. Outside a dialog it is `undefined`. */
export const CloseContext = createContext<(() => void) | undefined>(undefined);

type ButtonProps = { label: string; title?: string; isPrimary?: boolean; children: ComponentChildren };

/** A button that opens a dialog. Its content is fixed at that moment, so it is what the person saw. */
export function DialogButton({ label, title = label, isPrimary, children }: ButtonProps) {
  const client = useClient();
  const open = () => {
    opened.value = { title, content: children, client };
  };
  return (
    <button type="button" class={isPrimary ? "primary" : undefined} aria-haspopup="dialog" onClick={open}>
      {label}
    </button>
  );
}

function Modal({ shown }: { shown: Opened }) {
  const element = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const close = () => {
    if (opened.value === shown) opened.value = undefined;
  };
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    // Closing it before it is removed gives the focus back to its button.
    return () => dialog?.close();
  }, []);
  return (
    <dialog ref={element} aria-labelledby={heading} onClose={close}>
      <h2 id={heading}>{shown.title}</h2>
      <ClientContext.Provider value={shown.client}>
        <CloseContext.Provider value={close}>{shown.content}</CloseContext.Provider>
      </ClientContext.Provider>
    </dialog>
  );
}

export const OpenDialog = () => (opened.value ? <Modal key={opened.value} shown={opened.value} /> : null);

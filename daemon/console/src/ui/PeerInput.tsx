// A text field that suggests the names of the project's peers.

import type { InputHTMLAttributes } from "preact";
import { useId, useState } from "preact/hooks";
import { useClient } from "../state/project";
import { addressOf } from "../state/session";

export type InputProps = Pick<
  InputHTMLAttributes<HTMLInputElement>,
  "name" | "id" | "defaultValue" | "placeholder" | "required" | "pattern" | "autofocus"
>;

export function PeerInput(props: InputProps) {
  const client = useClient();
  const list = useId();
  const [names, setNames] = useState<string[]>([]);
  const suggest = ({ currentTarget }: { currentTarget: HTMLInputElement }) =>
    client.read("Peers/ListPeers", { containing: currentTarget.value, page: { limit: 30 } }).then(
      ({ rows }) => setNames(rows.map((peer) => addressOf(peer.id, peer.node))),
      // A name can be typed without suggestions.
      () => setNames([]),
    );
  return (
    <>
      <input {...props} list={list} autocapitalize="off" autocomplete="off" onFocus={suggest} onInput={suggest} />
      <datalist id={list}>
        {names.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
    </>
  );
}

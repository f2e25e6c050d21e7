// What a browser without a session sees.

import { reconnect, signedOutBecause } from "../state/connection";
import { signIn } from "../state/session";
import { explain } from "../text/failures";

async function submit(event: SubmitEvent) {
  event.preventDefault();
  const typed = String(new FormData(event.target as HTMLFormElement).get("token")).trim();
  const inLink = typed.startsWith("http") && new URLSearchParams(typed.split("#")[1]).get("token");
  try {
    await signIn(inLink || typed);
    reconnect();
  } catch (error) {
    signedOutBecause.value = explain(error);
  }
}

export function SignIn() {
  return (
    <main>
      <form class="panel welcome" onSubmit={submit}>
        <h1>Sign in to hcc</h1>
        {signedOutBecause.value && (
          <p class="warning" role="alert">
            {signedOutBecause.value}
          </p>
        )}
        <p>
          Open the link that <code>hccctl web</code> prints, or enter it or a token here.
        </p>
        <label class="field">
          Token
          <input name="token" type="password" autocomplete="off" required />
        </label>
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
    </main>
  );
}

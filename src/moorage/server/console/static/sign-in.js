import { keepToken, post } from "./lib/api.js";
import { Prose } from "./lib/parts.js";
import { html, useState } from "./lib/ui.js";

/** The link that `moorage ui` opens has a code for the token. Returns why it failed, if it did. */
export async function redeemLink() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (!code) return null;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    keepToken((await post("/api/console/redeem", { code })).token);
    return null;
  } catch (error) {
    return error.message;
  }
}

export function SignIn({ fault: linkFault }) {
  const [fault, setFault] = useState(linkFault);

  async function submit(event) {
    event.preventDefault();
    const token = new FormData(event.target).get("token").trim();
    try {
      await post("/api/server/get_info", {}, { as: token });
      keepToken(token);
    } catch (error) {
      setFault(error.message);
    }
  }

  return html`
    <main class="sign-in">
      <form class="card" onSubmit=${submit}>
        <img src="/static/logo.svg" alt="" width="40" height="40" />
        <h1>Sign in to Moorage</h1>
        <label>
          Your token
          <input name="token" type="password" required autofocus pattern=" *[!-~]+ *" autocomplete="current-password" />
        </label>
        ${fault && html`<p class="notice bad" role="alert"><${Prose} text=${fault} /></p>`}
        <button class="primary">Sign in</button>
        <p class="muted">
          Where the command line is set up, <code>moorage ui</code> signs you in. If you have no token,
          ask an admin for one.
        </p>
      </form>
    </main>
  `;
}

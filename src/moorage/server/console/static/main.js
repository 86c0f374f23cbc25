import { token } from "./lib/api.js";
import { html, render } from "./lib/ui.js";
import { Shell } from "./shell.js";
import { redeemLink, SignIn } from "./sign-in.js";

function App({ linkFault }) {
  const current = token.use();
  return current ? html`<${Shell} key=${current} />` : html`<${SignIn} fault=${linkFault} />`;
}

render(html`<${App} linkFault=${await redeemLink()} />`, document.body);

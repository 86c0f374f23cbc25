// The public REST API. The token is kept by origin: a cookie would also go to the port of users' services.
import { store } from "./store.js";

const TOKEN = "moorage.token";

export const token = store(localStorage.getItem(TOKEN));

export function keepToken(value) {
  if (value) localStorage.setItem(TOKEN, value);
  else localStorage.removeItem(TOKEN);
  token.set(value);
}

addEventListener("storage", () => token.set(localStorage.getItem(TOKEN)));

export class ApiError extends Error {
  /** `status` is 0 if the server was not reached. `problems` are those of a configuration. */
  constructor(message, { status = 0, code = null, problems = [] } = {}) {
    super(message);
    Object.assign(this, { status, code, problems });
  }

  get isOutage() {
    return [0, 502, 503, 504].includes(this.status);
  }

  get isMissing() {
    return this.code === "resource_not_exists";
  }
}

/** The `Response`, for a stream. Without a body it is a GET. */
export async function request(path, body, { signal, as = token.get() } = {}) {
  let response;
  try {
    response = await fetch(path, {
      method: body === undefined ? "GET" : "POST",
      headers: { authorization: `Bearer ${as}`, "content-type": "application/json" },
      body: JSON.stringify(body),
      signal,
    });
  } catch (error) {
    throw signal?.aborted ? error : new ApiError("The server can't be reached.");
  }
  if (response.ok) return response;
  const { detail, problems } = await response.json().catch(() => ({}));
  const code = detail?.[0]?.code;
  if (code === "invalid_credentials" && as === token.get()) keepToken(null);
  const message = detail?.map((each) => each.msg).join("\n");
  throw new ApiError(message ?? `The server answered ${response.status}.`, {
    status: response.status,
    code,
    problems,
  });
}

export async function post(path, body = {}, options) {
  return (await request(path, body, options)).json();
}

export async function get(path, options) {
  return (await request(path, undefined, options)).json();
}

export function inProject(project, route) {
  return `/api/project/${encodeURIComponent(project)}/${route}`;
}

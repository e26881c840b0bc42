// Calls to the server. URLs are relative, so that the page also works under a proxy's prefix.

/** The server's own refusal, or a proxy's, as opposed to a failure to reach it. */
export class Refusal extends Error {
  constructor(message, status, retryMs = 0) {
    super(message);
    Object.assign(this, { status, retryMs });
  }

  get busy() {
    return [429, 503].includes(this.status) && this.retryMs > 0;
  }
}

/** Return the JSON answer to a GET or, with a body, to a POST. Giving up also ends the server's work. */
export async function call(route, body, signal, limitMs) {
  const request = new AbortController();
  const abort = () => request.abort();
  const timer = setTimeout(abort, limitMs);
  signal.throwIfAborted();
  signal.addEventListener("abort", abort);
  try {
    const response = await fetch(`v1/${route}`, { method: body ? "POST" : "GET", body, signal: request.signal });
    if (response.ok) return await response.json();
    const { error = response.statusText } = await response.json().catch(() => ({}));
    throw new Refusal(error, response.status, 1000 * Number(response.headers.get("Retry-After")));
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
  }
}

export function newSession() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

// Requests to the server.

const patienceMs = 8000;

// A Refusal is an answer that is not the one asked for. Its message is the server's.
export class Refusal extends Error {
  constructor(status, text) {
    super(text.trim());
    this.status = status;
  }
}

export async function ask(path) {
  // Unlike the document's base, location has no user and password, which fetch refuses.
  const response = await fetch(new URL(path, location.href), {
    // With this header a 401 has no challenge, so the browser does not prompt for a password.
    headers: { "X-Requested-With": "fetch" },
    signal: AbortSignal.timeout(patienceMs),
  });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}

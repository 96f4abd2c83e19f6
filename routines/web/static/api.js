// The site that hosts the dashboard may want a token of its own. It is fetched each time, as signing in replaces it.
async function csrfHeader() {
  const source = document.querySelector("meta[name=csrf]");
  const response = source && (await fetch(source.content));
  return response?.ok ? response.json() : {};
}

// Sends JSON text, and resolves to the HTTP API's answer with `ok`. If that is false, `detail` says why.
export async function call(method, url, body, headers = {}) {
  try {
    const response = await fetch(url, {
      method,
      headers: { "Content-Type": "application/json", ...(await csrfHeader()), ...headers },
      body,
    });
    if (response.status === 401) return { detail: "You are signed out. Sign in from another tab, then try again." };
    return { ...(await response.json()), ok: response.ok, status: response.status };
  } catch {
    return { detail: "The server did not answer. Look under Changes before you try again." };
  }
}

export const readPage = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

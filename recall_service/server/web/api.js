// Calls to the server, and the page's own addresses. Its state lives after the #, so every screen can be linked.

const query = (params) => new URLSearchParams(Object.entries(params).filter(([, value]) => (value ?? "") !== ""));

export async function api(name, params = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { "X-Funes-Agent": "web", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/${name}?${query(params)}`, { headers }).catch(() => {
    throw new Error("The server did not answer. Is `funes serve` still running?");
  });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  throw Object.assign(new Error(error), { status: response.status });
}

export const follow = (call) => api(call.tool, call.arguments);

export const link = (screen, params = {}) => `#/${screen}?${query(params)}`.replace(/\?$/, "");

export function here() {
  const [, screen, rest] = location.hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  return { screen: screen ?? "search", params: Object.fromEntries(new URLSearchParams(rest)) };
}

export function go(screen, params) {
  const target = link(screen, params);
  if (location.hash === target) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = target;
}

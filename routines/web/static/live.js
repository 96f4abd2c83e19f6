// Keeps the page current by fetching it again, and says how current it is.
import { readPage } from "./api.js";
import { patch } from "./patch.js";
import { showTimes } from "./times.js";

const EVERY = 2000;
const PATIENCE = 10000;
const main = document.getElementById("main");
const toggle = document.getElementById("live");
const offline = document.getElementById("offline");
const canUpdate = !main.querySelector("[data-still]");
let isLive = sessionStorage.getItem("routines-live") !== "off";
let isHeldBack = false;
let outage = null;
let pending = null;

// Shows the page at `url`. If that is another one and the server refuses it, resolves to the reason instead.
export async function refresh({ url = location.href, isUnasked = false, onShown } = {}) {
  if (!canUpdate) return null;
  pending?.abort();
  const request = (pending = new AbortController());
  try {
    const signal = AbortSignal.any([request.signal, AbortSignal.timeout(PATIENCE)]);
    // The header asks a site that hosts the dashboard for a 401, and not for its login page.
    const response = await fetch(url, { signal, headers: { "X-Requested-With": "XMLHttpRequest" } });
    const page = await readPage(response);
    const problem = page.getElementById("problem")?.textContent ?? "The server failed";
    if (response.status === 401) outage = "You are signed out: reload to sign in";
    else outage = response.status >= 500 || response.status === 429 ? problem : null;
    if (!response.ok && url !== location.href) return outage ?? problem;
    if (outage) return null;
    const fresh = page.getElementById("main");
    // A form that stood behind an outage has a script of its own to load.
    if (fresh.querySelector("[data-still]")) return location.reload();
    showTimes(fresh, { isFresh: true });
    showTimes(main, { isFresh: false });
    isHeldBack = patch(fresh, { isUnasked });
    document.title = page.title;
    onShown?.();
  } catch {
    if (!request.signal.aborted) outage = "The dashboard's server does not answer";
  } finally {
    if (pending === request) pending = null;
    showState();
  }
  return null;
}

function showState() {
  const text = outage ? `${outage.replace(/\.$/, "")}. This page is out of date.` : "";
  if (offline.textContent !== text) offline.textContent = text;
  offline.hidden = !outage || document.getElementById("problem") !== null;
  const state = !isLive ? "Held" : outage ? "Offline" : isHeldBack ? "Partly held" : "Live";
  document.body.dataset.state = toggle.lastElementChild.textContent = state;
  toggle.setAttribute("aria-pressed", isLive);
  toggle.hidden = !canUpdate;
  const verdict = (outage || !isLive) && document.getElementById("verdict");
  if (verdict) verdict.textContent = `Health is unknown${outage ? "" : " while updates are off"}`;
  main.classList.toggle("is-stale", Boolean(outage));
}

function poll() {
  if (isLive && !document.hidden && !pending) refresh({ isUnasked: true });
}

toggle.addEventListener("click", () => {
  isLive = !isLive;
  sessionStorage.setItem("routines-live", isLive ? "on" : "off");
  showState();
  poll();
});

document.addEventListener("visibilitychange", poll);
setInterval(poll, EVERY);
setInterval(() => isLive && showTimes(main, { isFresh: false }), 1000);
showTimes(main, { isFresh: true });
showState();

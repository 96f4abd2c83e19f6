// Keeps the page current by fetching it again, and changes filters and pages without a reload.
import { morph } from "./morph.js";
import { showTimes } from "./times.js";

const EVERY = 2000;
const main = document.getElementById("main");
const toggle = document.getElementById("live");
const offline = document.getElementById("offline");
let isLive = sessionStorage.getItem("routines-live") !== "off";
let pending = null;

export async function refresh({ isRoutine = false } = {}) {
  pending?.abort();
  const request = (pending = new AbortController());
  try {
    const signal = AbortSignal.any([request.signal, AbortSignal.timeout(15000)]);
    const response = await fetch(location.href, { signal });
    if (response.status === 401) return location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.status >= 500 || response.status === 429) {
      return showOffline(page.getElementById("problem")?.textContent ?? "The server failed");
    }
    showOffline(null);
    if (isRoutine && isBeingUsed()) return;
    const fresh = page.getElementById("main");
    const focused = document.activeElement.closest("main tr[id]")?.id;
    showTimes(fresh, { isFresh: true });
    morph(main, fresh);
    document.title = page.title;
    if (focused && document.activeElement === document.body) {
      document.getElementById(focused)?.querySelector("[data-row]")?.focus({ preventScroll: true });
    }
  } catch {
    if (!request.signal.aborted) showOffline("The dashboard's server does not answer");
  } finally {
    if (pending === request) pending = null;
  }
}

// Rows change places as their routines run, and must not do so under a pointer that is about to click.
const AIMED_AT = ":is(.rows, .lines) :is(a, button):hover";
const hasPointer = matchMedia("(hover: hover)");

function isBeingUsed() {
  const isAiming = hasPointer.matches && main.querySelector(AIMED_AT);
  return isAiming || main.matches(":active") || !getSelection().isCollapsed;
}

function showOffline(problem) {
  const text = problem ? `${problem.replace(/\.$/, "")}. This page is out of date.` : "";
  if (offline.textContent !== text) offline.textContent = text;
  offline.hidden = !problem || document.getElementById("problem") !== null;
  toggle.classList.toggle("is-offline", Boolean(problem));
}

function go(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  return refresh();
}

function showToggle() {
  toggle.setAttribute("aria-pressed", isLive);
  toggle.lastElementChild.textContent = isLive ? "Live" : "Held";
}

function search(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  go(query.size ? `?${query}` : location.pathname, { replace: true });
}

function poll() {
  if (isLive && !document.hidden && !pending) refresh({ isRoutine: true });
}

toggle.addEventListener("click", () => {
  isLive = !isLive;
  sessionStorage.setItem("routines-live", isLive ? "on" : "off");
  showToggle();
  poll();
});

main.addEventListener("click", async (event) => {
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const card = link.closest(".pager")?.parentElement;
  await go(link.href);
  if (card?.getBoundingClientRect().top < 0) card.scrollIntoView();
});

let typing;
main.addEventListener("input", ({ target: { form } }) => {
  clearTimeout(typing);
  if (form?.matches("[data-search]")) typing = setTimeout(search, 200, form);
});

main.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[data-search], [data-moment]")) return;
  event.preventDefault();
  if (form.matches("[data-search]")) search(form);
  else go(`?${new URLSearchParams({ at: new Date(form.elements.at.value).toISOString() })}`);
});

addEventListener("popstate", async () => {
  await refresh();
  main.querySelector("[data-search]")?.reset();
});
document.addEventListener("visibilitychange", poll);
setInterval(poll, EVERY);
setInterval(() => isLive && showTimes(main, { isFresh: false }), 1000);
showTimes(main, { isFresh: true });
showToggle();

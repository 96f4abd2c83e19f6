// Changes filters and pages without a reload. If the server refuses, the page stays, with what was typed.
import { readPage } from "./api.js";
import { refresh } from "./live.js";
import { say } from "./toast.js";

const main = document.getElementById("main");
let typing;

async function go(target, { replace = false } = {}) {
  const url = new URL(target, location.href).href;
  const refusal = await refresh({ url, onShown: () => history[replace ? "replaceState" : "pushState"](null, "", url) });
  if (refusal) say(refusal, { isError: true });
  return !refusal;
}

function queryOf(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  return query.size ? `?${query}` : "";
}

function search(form) {
  go(location.pathname + queryOf(form), { replace: true });
}

// Adds filters, which the page then shows as chips. Times are typed on the viewer's clock.
async function narrow(form) {
  const query = new URLSearchParams(location.search);
  const { by, ...typed } = Object.fromEntries(new FormData(form));
  query.delete("offset");
  for (const [name, value] of Object.entries(typed).filter(([, value]) => value.trim())) {
    query.set(name, form.elements[name].type === "text" ? value.trim() : new Date(value).toISOString());
  }
  if (query.has("since") || query.has("until")) query.set("by", by);
  if (await go(`?${query}`)) for (const name in typed) form.elements[name].value = "";
}

async function lookUp(form) {
  const response = await fetch(form.action + queryOf(form)).catch(() => null);
  if (response?.ok) return location.assign(response.url);
  const page = response && (await readPage(response));
  say(page?.getElementById("problem")?.textContent ?? "The server did not answer.", { isError: true });
}

main.addEventListener("click", async (event) => {
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const card = link.closest(".pager")?.parentElement;
  const answer = document.getElementById(link.dataset.swap);
  await go(link.href);
  if (card?.getBoundingClientRect().top < 0) card.scrollIntoView();
  answer?.scrollIntoView({ block: "nearest" });
  answer?.focus({ preventScroll: true });
});

main.addEventListener("input", ({ target: { form } }) => {
  clearTimeout(typing);
  if (form?.matches("[data-search]")) typing = setTimeout(search, 200, form);
});

const SUBMITTERS = {
  "[data-search]": search,
  "[data-look-up]": lookUp,
  "[data-narrow]": narrow,
  "[data-moment]": (form) => go(`?${new URLSearchParams({ at: new Date(form.elements.at.value).toISOString() })}`),
};

main.addEventListener("submit", (event) => {
  const kind = Object.keys(SUBMITTERS).find((selector) => event.target.matches(selector));
  if (!kind) return;
  event.preventDefault();
  SUBMITTERS[kind](event.target);
});

addEventListener("popstate", async () => {
  await refresh();
  const query = new URLSearchParams(location.search);
  for (const box of main.querySelectorAll("[data-search] :is([type=search], select)")) {
    box.value = query.get(box.name) ?? "";
  }
});

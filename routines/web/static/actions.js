// Buttons that call the HTTP API, and what they say afterwards.
import { refresh } from "./live.js";

const byId = (id) => document.getElementById(id);
const dialog = byId("ask");
const toast = byId("toast");
let fading;

// Resolves to the fields to send, or to null if the viewer thinks again.
function ask(button) {
  const form = dialog.firstElementChild;
  const takesNote = "note" in button.dataset;
  form.reset();
  byId("question").textContent = button.dataset.ask;
  byId("confirm").textContent = button.textContent;
  byId("note").hidden = !takesNote;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? (takesNote ? { note: form.note.value } : {}) : null);
  });
}

function say(text, { job, isError = false } = {}) {
  toast.textContent = text;
  toast.classList.toggle("is-error", isError);
  if (job) {
    const href = `${document.querySelector("[data-key=j]").href}/${encodeURIComponent(job)}`;
    toast.append(Object.assign(document.createElement("a"), { href, textContent: "See the job" }));
  }
  clearTimeout(fading);
  fading = setTimeout(() => toast.replaceChildren(), 8000);
}

byId("back").addEventListener("click", () => dialog.close());

byId("main").addEventListener("click", async ({ target }) => {
  const button = target.closest("button[data-post]");
  if (!button || button.ariaBusy) return;
  // The page may change under an open dialog, so what the button meant is read first.
  const { post, done, body = "{}" } = button.dataset;
  const fields = button.dataset.ask ? await ask(button) : JSON.parse(body);
  if (!fields) return;
  button.ariaBusy = "true";
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(post, { method: "POST", headers, body: JSON.stringify(fields) });
    const answer = await response.json();
    say(response.ok ? done : answer.detail, { job: answer.job, isError: !response.ok });
  } catch {
    say("The server did not answer. Look under Changes before you try again.", { isError: true });
  }
  await refresh();
  button.ariaBusy = null;
});

// Buttons that call the HTTP API, and what they say afterwards.
import { call } from "./api.js";
import { refresh } from "./live.js";
import { giveName } from "./naming.js";
import { focusKeeper, showResultsOf } from "./patch.js";
import { say, sayAt } from "./toast.js";
import { holdOff, pressIsOver } from "./twice.js";

const byId = (id) => document.getElementById(id);
const dialog = byId("ask");
const form = dialog.firstElementChild;

async function sendForm(send, takesNote, takesNumbers) {
  const { note, viewer, running, rate } = form.elements;
  const numbers = takesNumbers && { running: running.value ? Number(running.value) : null, rate: rate.value || null };
  const naming = viewer?.value.trim() && (await giveName(viewer.value));
  return naming && !naming.ok ? naming : send(takesNote ? { note: note.value } : numbers || {});
}

// Resolves to the answer, or to null if the viewer thinks again. A refusal leaves the dialog open.
function ask(button, question, send) {
  const takesNote = "note" in button.dataset;
  const takesNumbers = button.dataset.asksFor === "numbers";
  form.reset();
  for (const label of form.querySelectorAll("[data-for=numbers]")) {
    label.hidden = !takesNumbers;
    if (takesNumbers) label.control.value = JSON.parse(button.dataset.body ?? "{}")[label.control.name] ?? "";
  }
  byId("question").textContent = question;
  byId("confirm").textContent = button.textContent.replace(/…$/, "");
  byId("note").hidden = !takesNote;
  byId("refusal").textContent = "";
  dialog.showModal();
  (takesNote ? form.elements.note : byId("question")).focus();
  holdOff(byId("back"), byId("confirm"));
  return new Promise((resolve) => {
    let sending = null;
    dialog.onclose = () => resolve(sending);
    form.onsubmit = async (event) => {
      event.preventDefault();
      if (sending) return;
      const answer = await (sending = sendForm(send, takesNote, takesNumbers));
      if (answer.ok) return dialog.close();
      byId("refusal").textContent = answer.detail;
      sending = null;
    };
  });
}

// What takes long to count is counted only now. Resolves to the question, or to null if there is nothing to do.
// A plan that says `what` it would do goes into `agreed`, so that no more is done than was asked.
async function withCount(question, asksFor, post, send, agreed) {
  if (asksFor !== "plan" && asksFor !== "dry-run") return question;
  say("Counting…");
  const plan = await (asksFor === "plan" ? call("GET", post) : send({ dry_run: true }));
  const reasons = Object.entries(plan.left_out ?? {}).map(([why, count]) => `${count.toLocaleString()} ${why}`);
  const leftOut = reasons.length ? ` Left out: ${reasons.join(", ")}.` : "";
  if (plan.what) {
    Object.assign(agreed, { what: plan.what, through: plan.through });
    say("");
    return question.replace("{what}", plan.what) + leftOut;
  }
  say(plan.count ? "" : (plan.detail ?? plan.refusal ?? `Nothing can be retried.${leftOut}`), { isError: true });
  return plan.count ? question.replace("{count}", plan.count.toLocaleString()) + leftOut : null;
}

function report(answer, done) {
  if (!answer.ok) say(answer.detail, { isError: true });
  else if (answer.changed === false) say("Nothing changed: it was so already.");
  else if (answer.count === 0) say("Nothing was done: it is no longer there.", { isError: true });
  else say(done.replace("{count}", answer.count?.toLocaleString()).replace("{what}", answer.what), { job: answer.job });
}

byId("back").addEventListener("click", () => dialog.close());
// Whoever types an answer has seen the question.
form.addEventListener("input", () => (byId("confirm").disabled = false));

byId("main").addEventListener("click", async (event) => {
  const button = event.target.closest("button[data-post]");
  if (!button || "busy" in document.body.dataset) return;
  // The page may change under an open dialog, so what the button meant is read first.
  const { post, done, then, method = "POST", body = "{}", ask: wording, asksFor } = button.dataset;
  const agreed = JSON.parse(body);
  const send = (fields) => call(method, post, JSON.stringify({ ...agreed, ...fields }));
  const [keepFocus, showResults] = [focusKeeper(button), showResultsOf(button)];
  document.body.toggleAttribute("data-busy", true);
  const question = await withCount(wording, asksFor, post, send, agreed);
  const answer = await (wording ? question && ask(button, question, send) : send());
  if (answer?.ok && then) return sayAt(then, done);
  if (answer) {
    report(answer, done);
    showResults();
    await refresh();
  }
  keepFocus();
  if (answer) await pressIsOver();
  document.body.toggleAttribute("data-busy", false);
});

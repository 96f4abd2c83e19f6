// The form that creates or edits a routine. It previews the schedule, and saves only what was changed.
import { call } from "./api.js";
import { full, relative } from "./times.js";

const byId = (id) => document.getElementById(id);
const form = byId("editor");
const { api, pages, prefix, preview, routine } = form.dataset;
const fields = [...form.querySelectorAll("[name]")];
const repeats = byId("repeats");
let { version } = form.dataset;
let asked = 0;
let typing;
let isSaving = false;

// A field that does not go with the chosen recurrence is sent as null, as an empty one is.
const textOf = (field) => (field.closest("[hidden]") ? "" : field.value.trim());

// JSON goes as it was typed, since parsing it would round large whole numbers such as database keys.
function jsonOf(field) {
  const text = textOf(field);
  if (!text) return "null";
  if (field.dataset.type === "text") return JSON.stringify(text);
  try {
    JSON.parse(text);
    return text;
  } catch (error) {
    if (field.dataset.type === "json") throw new Error(`${field.name}: not JSON: ${error.message}`);
    return JSON.stringify(text);
  }
}

const membersOf = (chosen) => chosen.map((field) => `"${field.name}":${jsonOf(field)}`);
const isBlank = () => repeats.value && !textOf(form.elements[repeats.value]);
const idOf = () => routine?.slice(prefix.length) ?? textOf(form.elements.id);

function showFields() {
  for (const label of form.querySelectorAll("[data-with]")) {
    label.hidden = !label.dataset.with.split(" ").includes(repeats.value);
  }
}

function slotLine(text) {
  const date = new Date(text);
  const line = document.createElement("li");
  line.append(
    Object.assign(document.createElement("span"), { textContent: full(date) }),
    Object.assign(document.createElement("time"), { dateTime: text, textContent: relative(date) }),
  );
  line.lastChild.dataset.style = "relative";
  return line;
}

async function showPreview() {
  const turn = ++asked;
  const timing = membersOf(fields.filter((field) => "timing" in field.dataset && textOf(field)));
  const body = `{${[`"id":${JSON.stringify(prefix + (idOf() || "new"))}`, ...timing]}}`;
  const answer = isBlank() ? { detail: "Fill in when it runs." } : await call("POST", preview, body);
  if (turn !== asked) return;
  byId("english").textContent = answer.ok ? answer.schedule : answer.detail;
  byId("english").className = answer.ok ? "verdict" : isBlank() ? "soft" : "refusal";
  byId("slots").replaceChildren(...(answer.slots ?? []).map(slotLine));
  byId("no-slots").hidden = !answer.ok || answer.slots.length > 0;
}

function refuse(detail) {
  byId("form-refusal").textContent = detail;
  const field = fields.find(({ name }) => detail.startsWith(`${name}:`));
  if (!field) return;
  field.ariaInvalid = "true";
  field.closest("details")?.setAttribute("open", "");
  field.focus();
}

async function save() {
  if (isBlank()) throw new Error(`${repeats.value}: fill in when it runs`);
  const values = `{${membersOf(fields.filter((field) => textOf(field) !== (routine ? original.get(field) : "")))}}`;
  const id = idOf();
  // Browsers resolve "." and ".." however they are encoded. The space is dropped when the id is read.
  const path = (text) => encodeURIComponent(/^\.\.?$/.test(text) ? `${text} ` : text);
  const answer = await (routine
    ? call("PATCH", `${api}/${path(id)}`, values, version ? { "If-Match": version } : {})
    : call("PUT", `${api}/${path(id)}`, values, { "If-None-Match": "*" }));
  if (answer.detail?.startsWith("If-Match:")) {
    version = null;
    throw new Error("Not saved: it has been changed since you opened this form. Look at it in another tab. Save again, and the fields that you changed replace those.");
  }
  if (!answer.ok) throw new Error(answer.detail);
  location.assign(`${pages}/${path(prefix + id)}`);
}

form.addEventListener("input", ({ target }) => {
  target.ariaInvalid = null;
  showFields();
  clearTimeout(typing);
  typing = setTimeout(showPreview, 200);
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (isSaving) return;
  isSaving = true;
  await save().catch((error) => refuse(error.message));
  isSaving = false;
});

showFields();
const original = new Map(fields.map((field) => [field, textOf(field)]));
showPreview();

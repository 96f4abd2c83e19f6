// The form that creates or edits a routine. Its only state is the form itself: each field holds what will be
// stored, and in `data-stored` what the form's version has.
import { call, readPage } from "./api.js";
import { fullIn, relative, viewersZone } from "./times.js";
import { holdOff } from "./twice.js";

const byId = (id) => document.getElementById(id);
const form = byId("editor");
const { api, pages, prefix, preview, routine } = form.dataset;
const fields = [...form.querySelectorAll("[name]")];
const timing = fields.filter((field) => "timing" in field.dataset);
const repeats = byId("repeats");
let asked = 0;
let typing;

// A field that does not go with the chosen recurrence is sent as null, as an empty one is.
const textOf = (field) => (field.closest("[hidden]") ? "" : field.value.trim());
const isEdited = (field) => textOf(field) !== field.dataset.stored;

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
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function slotLine(text, zone) {
  const date = new Date(text);
  const line = element("li");
  line.append(element("span", { textContent: fullIn(zone)(date) }), element("time", { dateTime: text, textContent: relative(date) }));
  line.lastChild.dataset.style = "relative";
  return line;
}

async function showPreview() {
  const turn = ++asked;
  const body = `{${[`"id":${JSON.stringify(prefix + (idOf() || "new"))}`, ...membersOf(timing.filter(textOf))]}}`;
  const answer = isBlank() ? { detail: "Fill in when it runs." } : await call("POST", preview, body);
  if (turn !== asked) return;
  const zone = answer.zone ?? viewersZone;
  const atOnce = answer.runs_at_once ? "Its time has come, so it runs as soon as you save. " : "";
  byId("english").textContent = answer.ok ? answer.schedule : answer.detail;
  byId("english").className = answer.ok ? "verdict" : isBlank() ? "soft" : "refusal";
  byId("outlook").textContent = !answer.ok ? "" : answer.slots.length ? `${atOnce}Slots in ${zone}:` : "No slot is coming.";
  byId("slots").replaceChildren(...(answer.slots ?? []).map((slot) => slotLine(slot, zone)));
}

// Brings all else in line with the fields.
function show() {
  for (const label of form.querySelectorAll("[data-with]")) {
    label.hidden = !label.dataset.with.split(" ").includes(repeats.value);
  }
  refuse("");
  clearTimeout(typing);
  typing = setTimeout(showPreview, asked ? 200 : 0);
}

function refuse(detail) {
  byId("form-refusal").textContent = detail;
  const named = fields.find(({ name }) => detail.startsWith(`${name}:`));
  for (const field of fields) field.ariaInvalid = field === named ? "true" : null;
  named?.closest("details")?.setAttribute("open", "");
  named?.focus();
}

// Takes up what is stored now, beneath the viewer's edits, and warns if that is another version.
async function readAgain() {
  const response = await fetch(`?${new URLSearchParams({ since: form.dataset.read, zone: viewersZone })}`);
  const page = await readPage(response);
  const fresh = page.getElementById("editor");
  if (!fresh) throw new Error(`Not saved: ${page.getElementById("problem")?.textContent ?? "you are signed out"}`);
  // A kind of recurrence and its field are one edit.
  const recurrence = [repeats, form.elements[repeats.value]].filter(Boolean);
  const mine = [...fields.filter((field) => !field.closest("[hidden]") && isEdited(field)), ...(recurrence.some(isEdited) ? recurrence : [])];
  const theirs = [];
  for (const field of [repeats, ...fields]) {
    const { stored } = fresh.elements[field.name || field.id].dataset;
    if (field.name && stored !== field.dataset.stored) theirs.push(field);
    if (!mine.includes(field)) field.value = stored;
    field.dataset.stored = stored;
  }
  const isOther = fresh.dataset.version !== form.dataset.version;
  Object.assign(form.dataset, fresh.dataset);
  show();
  if (isOther) warn(page.getElementById("theirs"), theirs);
  return isOther;
}

function warn(changes, changed) {
  // A change of many routines at once leaves no line for this one.
  const names = changed.map(({ name }) => name).join(", ") || "a secret";
  if (!changes.children.length) changes.append(element("li", { textContent: `Somebody changed ${names}.` }));
  for (const field of changed) field.closest("details")?.setAttribute("open", "");
  byId("theirs").replaceWith(changes);
  byId("conflict").hidden = false;
  byId("conflict").focus();
}

async function save() {
  if (isBlank()) throw new Error(`${repeats.value}: fill in when it runs`);
  // The timing goes whole, as it went to the preview: a time means nothing without its zone.
  const sent = fields.filter((field) => isEdited(field) || (timing.some(isEdited) && timing.includes(field) && textOf(field)));
  const values = `{${membersOf(sent)}}`;
  const id = idOf();
  // Browsers resolve "." and ".." however they are encoded. The space is dropped when the id is read.
  const path = (text) => encodeURIComponent(/^\.\.?$/.test(text) ? `${text} ` : text);
  const answer = await (routine
    ? call("PATCH", `${api}/${path(id)}`, values, { "If-Match": form.dataset.version })
    : call("PUT", `${api}/${path(id)}`, values, { "If-None-Match": "*" }));
  if (answer.ok) return location.assign(`${pages}/${path(prefix + id)}`);
  if (!(routine && answer.status === 412 && (await readAgain()))) throw new Error(answer.detail);
}

const report = (error) => refuse(error.message);

form.addEventListener("input", show);

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  byId("save").disabled = true;
  await save().catch(report);
  holdOff(byId("save"));
});

// A browser may bring the page back as it was left, with edits that have been saved since.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

show();
if ("needsZone" in form.dataset) readAgain().catch(report);

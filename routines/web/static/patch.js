// Makes the page like a newer copy, and leaves alone what the viewer is typing in, aiming at or reading.
const main = document.getElementById("main");
// A touch screen reports the last place touched as hovered, and a pointer that an action left behind aims at nothing.
let isPointing = true;
for (const type of ["pointerdown", "pointermove"]) {
  addEventListener(type, ({ pointerType }) => (isPointing = pointerType !== "touch"), true);
}
// The part whose button the viewer last pressed. Its buttons hold nothing, as they would hide the result.
let actedIn = null;

const CONTROLS = "a[href], button, summary";
const ROW = ".rows tbody tr, .lines li";
const AIMED_AT = `:is(${ROW}, .pager, a[href]:not(.card), button)`;
// What is held is the nearest of these, whole. They all have ids.
const PART = ":is(section, nav, div)[id]:not(#health)";

const callbacks = {
  beforeNodeMorphed: (old) => !old.matches?.("input:not([type=hidden]), textarea, select"),
  beforeAttributeUpdated: (name) => name !== "open",
};

function meaningOf(control) {
  const { post, body } = control.dataset;
  const row = control.closest("tr[id], li[id]")?.id;
  return JSON.stringify([control.tagName, row, control.id || control.getAttribute("href"), post, body]);
}

// The control in `page` that does what this one does.
function twinFinder(control) {
  const meaning = meaningOf(control);
  const part = control.closest(PART)?.id;
  return (page) =>
    [...page.querySelectorAll(CONTROLS)].find(
      (other) => other.closest(PART)?.id === part && meaningOf(other) === meaning,
    );
}

function focusedControl() {
  return document.activeElement.matches(`main :is(${CONTROLS})`) ? document.activeElement : null;
}

function aimedAt() {
  return [...main.querySelectorAll(`${AIMED_AT}${isPointing ? ":hover" : ":active"}`)].at(-1);
}

function inUse(fresh) {
  const focused = focusedControl();
  const selection = getSelection();
  const selected = selection.isCollapsed ? [] : [selection.anchorNode, selection.focusNode];
  const controls = [aimedAt(), focused && !twinFinder(focused)(fresh) && focused];
  return [
    ...controls.filter((control) => control && (control.closest(ROW) || control.closest(PART)?.id !== actedIn)),
    ...selected.map((node) => (node instanceof Element ? node : node.parentElement)),
  ].filter((element) => element && main.contains(element));
}

// Puts the element's part, as it stands, into the fresh copy. Returns whether that held back a change.
function hold(element, fresh) {
  for (let part = element.closest(PART); part; part = part.parentElement.closest(PART)) {
    const newer = fresh.querySelector(`#${CSS.escape(part.id)}`);
    if (newer) {
      newer.replaceWith(part.cloneNode(true));
      return newer.textContent !== part.textContent;
    }
  }
  return false;
}

// What is above may have grown or shrunk. The page is padded where it could not scroll that far.
function keepInPlace(element, top) {
  const shift = element.getBoundingClientRect().top - top;
  if (Math.abs(shift) < 0.5) return;
  const wanted = scrollY + shift;
  if (wanted < 0) main.style.marginTop = `${-wanted}px`;
  else document.body.style.minHeight = `${Math.ceil(wanted) + innerHeight}px`;
  scrollTo(scrollX, Math.max(Math.round(wanted), 0));
}

// With `isUnasked` the viewer does not expect a change. Returns whether some of it was held back.
export function patch(fresh, { isUnasked }) {
  const used = isUnasked ? inUse(fresh) : [];
  const isHeldBack = used.map((element) => hold(element, fresh)).includes(true);
  const anchor = isUnasked && (aimedAt() ?? main.querySelector("a.card:hover"));
  const top = anchor?.getBoundingClientRect?.().top;
  const focused = focusedControl();
  const keepFocus = focused && focusKeeper(focused);

  Idiomorph.morph(main, fresh, { callbacks });

  document.body.style.minHeight = "";
  keepFocus?.();
  if (anchor?.isConnected) keepInPlace(anchor, top);
  return isHeldBack;
}

// Returns a function to call after a change that may remove the control, so that the focus stays near.
export function focusKeeper(control) {
  const part = control.closest(PART)?.id;
  const row = control.closest("tr")?.sectionRowIndex;
  const findTwin = twinFinder(control);
  return () => {
    const around = document.getElementById(part) ?? main;
    const rows = [...around.querySelectorAll("[data-row]")];
    const follows = (other) => around.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_FOLLOWING;
    const near = findTwin(main) ?? rows[Math.min(row, rows.length - 1)] ?? around.querySelector("button");
    (near ?? [...main.querySelectorAll(CONTROLS)].find(follows) ?? main).focus({ preventScroll: true });
  };
}

// Returns a function to call once the button has acted. What follows from that may take a while to come.
export function showResultsOf(button) {
  const part = button.closest(PART)?.id;
  return () => {
    actedIn = part;
    isPointing = false;
  };
}

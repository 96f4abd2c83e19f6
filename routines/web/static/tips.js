// The figures behind a bar or a run, by pointer or by arrow keys.
import { clock, full } from "./times.js";

const tip = document.getElementById("tip");
let read = -1;

function show(mark) {
  tip.hidden = !mark;
  if (!mark) return;
  const { from, to, tip: note } = mark.dataset;
  const when = to ? `${clock(new Date(from))}–${clock(new Date(to))}` : full(new Date(from));
  tip.textContent = `${when}\n${note}`;
  const box = mark.getBoundingClientRect();
  const left = box.left + box.width / 2 - tip.offsetWidth / 2;
  tip.style.left = `${Math.max(8, Math.min(left, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(8, box.top - tip.offsetHeight - 6)}px`;
}

document.addEventListener("pointerover", ({ target }) => show(target.closest("[data-tip]")));
document.addEventListener("scroll", () => show(null));
document.addEventListener("focusout", () => {
  read = -1;
  show(null);
});

document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || !event.target.matches(".chart svg")) return;
  const bars = [...event.target.querySelectorAll("[data-tip]")];
  read = (read < 0 && step < 0 ? bars.length - 1 : read + step + bars.length) % bars.length;
  show(bars[read]);
});

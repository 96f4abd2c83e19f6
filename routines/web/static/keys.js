const help = document.getElementById("keys");
let previous = "";

function moveRow(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  rows[Math.max(0, Math.min(rows.indexOf(document.activeElement) + step, rows.length - 1))]?.focus();
}

const SHORTCUTS = {
  "/": () => document.getElementById("search")?.focus(),
  "?": () => help.showModal(),
  j: () => moveRow(1),
  k: () => moveRow(-1),
};

document.getElementById("show-keys").addEventListener("click", SHORTCUTS["?"]);

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("dialog")) return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "ArrowDown" && event.target.id === "search") moveRow(1);
    return;
  }
  const section = previous === "g" && document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  previous = event.key;
  if (section) {
    section.click();
  } else if (Object.hasOwn(SHORTCUTS, event.key)) {
    event.preventDefault();
    SHORTCUTS[event.key]();
  }
});

import "./actions.js";
import "./keys.js";
import "./live.js";
import "./navigation.js";
import { viewersZone } from "./times.js";
import "./tips.js";

document.getElementById("zone").textContent = viewersZone;

document.getElementById("theme").addEventListener("click", () => {
  const settings = document.documentElement.dataset;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (settings.theme || system) === "dark" ? "light" : "dark";
  // Choosing the system's theme means following it again.
  settings.theme = chosen === system ? "" : chosen;
  localStorage.setItem("routines-theme", settings.theme);
});

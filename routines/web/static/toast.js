// One line about what just happened.
const toast = document.getElementById("toast");
let fading;

export function say(text, { job, isError = false } = {}) {
  toast.textContent = text;
  toast.classList.toggle("is-error", isError);
  if (job) {
    const href = `${document.querySelector("[data-key=j]").href}/${encodeURIComponent(job)}`;
    toast.append(Object.assign(document.createElement("a"), { href, textContent: "See the job" }));
  }
  clearTimeout(fading);
  fading = setTimeout(() => toast.replaceChildren(), 8000);
}

// Goes to another page, and says it there.
export function sayAt(url, text) {
  sessionStorage.setItem("routines-toast", text);
  location.assign(url);
}

say(sessionStorage.getItem("routines-toast") ?? "");
sessionStorage.removeItem("routines-toast");

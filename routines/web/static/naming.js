// Asks a viewer who signed in without a name for one, to record their changes under.
import { call } from "./api.js";
import { say } from "./toast.js";

const form = document.getElementById("naming");

export async function giveName(name) {
  const answer = await call("POST", form.dataset.api, JSON.stringify({ name }));
  if (answer.ok) for (const id of ["naming", "asked-name"]) document.getElementById(id).remove();
  return answer;
}

form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const answer = await giveName(form.elements.viewer.value);
  if (answer.ok) document.getElementById("main").focus({ preventScroll: true });
  else say(answer.detail, { isError: true });
});

// The second half of a double click, tap or Enter lands on whatever the first half has brought up.
const DOUBLE_PRESS = 600;

export const pressIsOver = () => new Promise((resolve) => setTimeout(resolve, DOUBLE_PRESS));

// Keeps a question from being answered before it can have been read.
export async function holdOff(...buttons) {
  for (const button of buttons) button.disabled = true;
  await pressIsOver();
  for (const button of buttons) button.disabled = false;
}

document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter") event.preventDefault();
});

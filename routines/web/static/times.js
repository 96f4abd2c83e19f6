// Shows times in the viewer's zone. "In 5s" is by the store's clock, not by the viewer's.
const format = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options }).format;
const CLOCK = { hour: "2-digit", minute: "2-digit" };
const FULL = { month: "short", day: "numeric", ...CLOCK, second: "2-digit" };
const thisYear = format({ weekday: "short", ...FULL });
const otherYear = format({ year: "numeric", ...FULL });
const exact = format({ dateStyle: "full", timeStyle: "long" });
const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];
let skew = 0;

export const viewersZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const fullIn = (timeZone) => format({ weekday: "short", year: "numeric", ...FULL, timeZone });
export const clock = format(CLOCK);
export const full = (date) => (date.getFullYear() === new Date().getFullYear() ? thisYear : otherYear)(date);

export function relative(date) {
  const ahead = Math.round((date - Date.now() - skew) / 1000);
  const seconds = Math.abs(ahead);
  if (seconds === 0) return "now";
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  const [[unit, size], [smallUnit, smallSize] = []] = UNITS.slice(first);
  const amount = Math.floor(seconds / size);
  const rest = amount < 10 && Math.floor((seconds % size) / smallSize);
  const length = rest ? `${amount}${unit} ${rest}${smallUnit}` : `${amount}${unit}`;
  return ahead > 0 ? `in ${length}` : `${length} ago`;
}

export function showTimes(main, { isFresh }) {
  if (isFresh && main.dataset.now) skew = new Date(main.dataset.now) - Date.now();
  for (const element of main.querySelectorAll(isFresh ? "time" : "time[data-style=relative]")) {
    const date = new Date(element.dateTime);
    if (Number.isNaN(date.valueOf())) continue;
    const text = { relative, clock, full }[element.dataset.style](date);
    if (element.textContent !== text) element.textContent = text;
    if (isFresh) element.title = exact(date);
  }
}

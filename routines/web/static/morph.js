// Makes the page like a newer copy with the fewest changes, so that focus, typing and selection survive.
const isSameKind = (old, fresh) => old.nodeName === fresh.nodeName && old.id === fresh.id;
const VIEWERS_OWN = ["open", "aria-busy"];

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !VIEWERS_OWN.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }

  const children = [...fresh.childNodes];
  const wanted = new Set(children.map((child) => child.id));
  const named = new Map([...old.children].filter((child) => child.id).map((child) => [child.id, child]));
  let place = old.firstChild;
  for (const child of children) {
    const known = named.get(child.id);
    // Moving a node would take the focus from it, so those in its way go instead.
    while (place && (known ? place !== known : place.id && !wanted.has(place.id))) {
      const passed = place;
      place = place.nextSibling;
      named.delete(passed.id);
      passed.remove();
    }
    if (place && isSameKind(place, child)) {
      morph(place, child);
      place = place.nextSibling;
    } else {
      old.insertBefore(child, place);
    }
  }
  while (place) {
    const extra = place;
    place = place.nextSibling;
    extra.remove();
  }
}

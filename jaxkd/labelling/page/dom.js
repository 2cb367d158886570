// Names are only ever set as text.
export const $ = selector => document.querySelector(selector);
export const $$ = selector => [...document.querySelectorAll(selector)];

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const shown = new Map();

// Redraws only on a change, or a click could land between two drawings.
export function whenChanged(name, value, draw) {
  const text = JSON.stringify(value);
  if (shown.get(name) === text) return;
  shown.set(name, text);
  draw();
}

let fading;

export function toast(text) {
  Object.assign($("#toast"), { textContent: text, hidden: false });
  clearTimeout(fading);
  fading = setTimeout(() => ($("#toast").hidden = true), 6000);
}

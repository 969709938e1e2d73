// Opens xterm.js in the page's #screen, within the Content-Security-Policy.

import { Terminal } from "./xterm/xterm.mjs";

export const screen = document.getElementById("screen");

// xterm.js makes style sheets and style attributes, which the policy would block. Its sheets get
// the page's nonce, and its attributes go through the object model.
const create = document.createElement.bind(document);
document.createElement = (tag) => {
  const element = create(tag);
  if (tag === "style") element.nonce = screen.dataset.nonce;
  if (tag === "span") element.setAttribute = setAttribute;
  return element;
};

function setAttribute(name, value) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

export function open(options) {
  const terminal = new Terminal({
    fontFamily: getComputedStyle(document.documentElement).getPropertyValue("--mono"),
    fontSize: 14,
    scrollback: 10_000,
    theme: { background: "#090b0f", foreground: "#dbe2e9" },
    ...options,
  });
  terminal.open(screen);
  return terminal;
}

export function say(text) {
  document.getElementById("state").textContent = text;
}

// All pages share this. Only uploads and live output need JavaScript.

import "./drafts.js";
import { load } from "./fetching.js";

const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });

on("click", "[data-theme-switch]", () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const shown = ["light", "dark"].includes(dataset.theme) ? dataset.theme : system;
  const wanted = shown === "dark" ? "light" : "dark";
  dataset.theme = wanted === system ? "auto" : wanted;
  localStorage.setItem("theme", dataset.theme);
});

on("click", "[data-confirm]", (button, event) => {
  if (!confirm(button.dataset.confirm)) event.preventDefault();
});

on("click", "[data-copy]", async (button) => {
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source);
  // Without HTTPS there is no clipboard API.
  await (navigator.clipboard?.writeText(source.textContent) ?? document.execCommand("copy"));
  button.textContent = "Copied";
});

on("click", "[data-branch]", async (button) => {
  const item = button.closest("li");
  const opens = button.ariaExpanded !== "true";
  button.ariaExpanded = String(opens);
  if (!item.querySelector("ul")) {
    try {
      const branch = (await load(button.dataset.branch)).querySelector("ul");
      if (!item.querySelector("ul")) item.append(branch);
    } catch {
      return item.querySelector("a").click(); // The folder's own page says what is wrong.
    }
  }
  item.querySelector("ul").hidden = button.ariaExpanded !== "true";
});

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.querySelector("summary").contains(event.target)) menu.open = false;
  }
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const search = document.querySelector("input[type=search]");
  if (key === "Escape") {
    for (const menu of document.querySelectorAll(".menu[open]")) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  } else if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
    target.form?.querySelector("[data-shortcut]")?.click();
  } else if (key === "/" && search && !target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

// A second click must not run a command or undo a revision twice.
on("submit", "form[method=post]:not([data-in-place])", (form, event) => {
  if (event.timeStamp - (form.sentAt ?? -Infinity) < 2000) return event.preventDefault();
  form.sentAt = event.timeStamp;
  delete form.dataset.unsaved;
});

on("input", "[data-guarded]", (form) => (form.dataset.unsaved = ""));
addEventListener("beforeunload", (event) => {
  if (document.querySelector("[data-unsaved]")) event.preventDefault();
});

// This page answers a form that was sent elsewhere, but lives at an address of its own.
if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address);

// Without this, loading the page again would make another token.
const once = document.querySelector("[data-shown-once]");
if (once) history.replaceState(null, "", once.dataset.shownOnce);

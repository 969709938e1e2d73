import { load } from "./fetching.js";

// Empty filters stay out of the address.
document.querySelector("[data-tidy]").addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

// A search for a text reads the log in batches, until it has a page or reaches the start.
const rows = document.querySelector("#events tbody");
for (let link; (link = document.querySelector("[data-continue]")) && rows.children.length < 50; ) {
  link.textContent = "Searching older events…";
  try {
    const older = await load(link.href);
    rows.append(...older.querySelectorAll("#events tbody tr"));
    document.getElementById("further").replaceWith(older.getElementById("further"));
  } catch {
    link.textContent = "Search older events";
    break;
  }
}
const end = document.querySelector("#further .foot:not(:has(a))");
if (end && !rows.children.length) end.textContent = "No event matches.";

// Fetches parts of pages again. They are the server's own HTML, in which nothing can run.

export async function load(address) {
  const response = await fetch(address);
  if (!response.ok || new URL(response.url).pathname === "/login") {
    throw new Error(`${address} answered ${response.status}`);
  }
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// The rest of the page is left alone, since somebody may be typing there.
export async function refresh(parts = "[data-refreshed]") {
  const fresh = await load(location.href);
  for (const part of document.querySelectorAll(parts)) {
    part.replaceWith(fresh.getElementById(part.id));
  }
}

// Says that the server cannot be reached. Loading the page again would leave it for an error.
export function setOffline(text) {
  document.getElementById("offline")?.remove();
  const fields = { id: "offline", className: "notice warning", role: "alert", textContent: text };
  if (text) document.querySelector("main").prepend(Object.assign(document.createElement("p"), fields));
}

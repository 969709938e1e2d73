// Shows output as it arrives. The server has already made it into HTML.

import { refresh, setOffline } from "./fetching.js";

const KEPT_CHARACTERS = 1_000_000;
const RETRY_MS = 3000;
let stream;

// A browser gives a stream up after an error from a proxy, or once the person is signed out.
async function refreshThen(resume, parts) {
  try {
    await refresh(parts);
  } catch {
    setOffline("This page is not up to date: the server cannot be reached, or you are signed out.");
    return setTimeout(refreshThen, RETRY_MS, resume, parts);
  }
  setOffline("");
  resume();
}

function follow() {
  stream?.close();
  const terminal = document.querySelector("[data-live]");
  // A browser has only six connections to a server, so a hidden tab gives its own up.
  if (!terminal || document.hidden) return;
  const open = document.createElement("span");
  let isFirst, characters;
  stream = new EventSource(terminal.dataset.live);
  stream.onopen = () => (isFirst = true); // Each connection begins at the start.
  stream.onerror = () => stream.readyState === EventSource.CLOSED && setTimeout(refreshThen, RETRY_MS, follow);
  stream.addEventListener("output", (event) => {
    const step = JSON.parse(event.data);
    const isAtEnd = terminal.scrollHeight - terminal.scrollTop - terminal.clientHeight < 40;
    if (isFirst) {
      terminal.replaceChildren(open);
      characters = 0;
    }
    if (step.settled) {
      open.insertAdjacentHTML("beforebegin", `<span>${step.settled}</span>`);
      characters += open.previousSibling.textContent.length;
    }
    open.innerHTML = step.open;
    while (characters > KEPT_CHARACTERS) {
      characters -= terminal.firstChild.textContent.length;
      terminal.firstChild.remove();
    }
    if (isAtEnd || isFirst) terminal.scrollTop = terminal.scrollHeight;
    isFirst = false;
  });
  stream.addEventListener("started", () => {
    const badge = document.querySelector(".run .badge");
    badge.className = "badge running";
    badge.textContent = "running";
  });
  stream.addEventListener("exit", () => {
    stream.close();
    refreshThen(() => {
      const whole = document.getElementById("output");
      if (whole) whole.scrollTop = whole.scrollHeight;
      follow(); // The jobs that it left may go on writing.
    });
  });
}

// Stopping stays on the page, so that the last output and the status arrive as usual.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-in-place]")) return;
  event.preventDefault();
  event.submitter.disabled = true;
  const options = { method: "POST", body: new FormData(form), redirect: "manual" };
  const response = await fetch(form.action, options).catch(() => null);
  const isUnreached = !response || response.status >= 500;
  setOffline(isUnreached ? "It was not stopped: the server cannot be reached. Try again." : "");
  event.submitter.disabled = !isUnreached;
  if (!isUnreached && response.type !== "opaqueredirect") form.submit(); // Its page says why not.
});

// As in a shell, the up arrow brings the last command back.
const prompt = document.querySelector(".prompt textarea");
prompt?.addEventListener("keydown", (event) => {
  const last = document.querySelector("[data-typed]")?.dataset.typed;
  if (event.key === "ArrowUp" && !prompt.value && last) prompt.value = decodeURIComponent(last);
});
if (matchMedia("(pointer: fine)").matches) prompt?.focus({ preventScroll: true });

let watcher;

function watchList() {
  watcher?.close();
  const list = () => document.querySelector("[data-watch]");
  if (!list() || document.hidden) return;
  watcher = new EventSource(list().dataset.watch);
  watcher.onmessage = ({ data }) => {
    // The list is not replaced while somebody works through it by keyboard.
    const isInUse = list().contains(document.activeElement);
    // After a failure the states still differ, so the next message tries again.
    if (JSON.parse(data) !== list().dataset.state && !isInUse) refresh("[data-watch]").catch(() => {});
  };
  watcher.onerror = () => watcher.readyState === EventSource.CLOSED && setTimeout(refreshThen, RETRY_MS, watchList, "[data-watch]");
}

for (const begin of [follow, watchList]) {
  document.addEventListener("visibilitychange", begin);
  begin();
}

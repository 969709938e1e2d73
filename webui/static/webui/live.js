// Shows output as it arrives. The server has already made it into HTML.

import { refresh } from "./fetching.js";

const KEPT_CHARACTERS = 1_000_000;
let stream;

function follow() {
  stream?.close();
  const terminal = document.querySelector("[data-live]");
  // A browser has only six connections to a server, so a hidden tab gives its own up.
  if (!terminal || document.hidden) return;
  const open = document.createElement("span");
  let isFirst, characters;
  stream = new EventSource(terminal.dataset.live);
  stream.onopen = () => (isFirst = true); // Each connection begins at the start.
  stream.onerror = () => stream.readyState === EventSource.CLOSED && location.reload();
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
  stream.addEventListener("exit", async () => {
    stream.close();
    await refresh().catch(() => location.reload());
    const whole = document.getElementById("output");
    if (whole) whole.scrollTop = whole.scrollHeight;
    follow(); // The jobs that it left may go on writing.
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
  if (response?.type !== "opaqueredirect") form.submit(); // Its page says why not.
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
    if (JSON.parse(data) !== list().dataset.state && !isInUse) refresh("[data-watch]").catch(() => watcher.close());
  };
}

for (const begin of [follow, watchList]) {
  document.addEventListener("visibilitychange", begin);
  begin();
}

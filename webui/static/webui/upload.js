// Uploads files one at a time. Each becomes a revision.

import { refresh } from "./fetching.js";

const form = document.getElementById("upload");
const panel = document.getElementById("uploads");
const [status, cancel, progress, problems] = ["[role=status]", "button", "progress", "ul"].map(
  (selector) => panel.querySelector(selector),
);
let queue = Promise.resolve();

function send(path, file, replaces, onProgress) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("PUT", `${form.action}/${path.split("/").map(encodeURIComponent).join("/")}`);
    request.setRequestHeader("X-CSRFToken", form.csrfmiddlewaretoken.value);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    if (!replaces) request.setRequestHeader("If-None-Match", "*");
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onabort = () => resolve(null);
    request.onload = request.onerror = () => resolve(request);
    cancel.onclick = () => request.abort();
    request.send(file);
  });
}

async function upload(files) {
  const listed = new Set([...document.querySelectorAll("#listing bdi")].map((name) => name.textContent));
  let [sent, done, replaces] = [0, 0, undefined];
  const mayReplace = (path) =>
    (replaces ??= confirm(`${path} exists. Replace it${files.length > 1 ? ", and any others that do" : ""}?`));
  const complain = (text) => (problems.appendChild(document.createElement("li")).textContent = text);
  problems.replaceChildren();
  progress.max = files.reduce((sum, [, file]) => sum + file.size, 0) || 1;
  progress.value = 0;
  panel.hidden = cancel.hidden = progress.hidden = false;
  panel.dataset.unsaved = "";
  for (const [path, file] of files) {
    status.textContent = `Uploading ${path}`;
    const attempt = () => send(path, file, replaces, (bytes) => (progress.value = sent + bytes));
    // Ask first where possible, since a browser sends the whole file before it sees a refusal.
    let reply = listed.has(path) && !mayReplace(path) ? { status: 412 } : await attempt();
    if (reply?.status === 412 && mayReplace(path)) reply = await attempt();
    if (!reply) break;
    if (reply.status === 200) done += 1;
    else if (reply.status === 412) complain(`${path} exists, and was left as it is.`);
    else complain(`${path}: ${reply.response?.error.message ?? "It could not be sent."}`);
    sent += file.size;
  }
  delete panel.dataset.unsaved;
  cancel.hidden = progress.hidden = true;
  await refresh().catch(() => complain("Load the page again to see the files."));
  status.textContent = `Uploaded ${done} of ${files.length} file${files.length > 1 ? "s" : ""}.`;
}

function enqueue(files) {
  if (files.length) queue = queue.then(() => upload(files));
}

async function walk(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
  const [reader, found] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    found.push(await Promise.all(batch.map(walk)));
  }
  return found.flat(2);
}

for (const button of document.querySelectorAll("[data-choose]")) {
  button.addEventListener("click", () => form[button.dataset.choose].click());
}
form.addEventListener("change", ({ target }) => {
  enqueue([...target.files].map((file) => [file.webkitRelativePath || file.name, file]));
  target.value = "";
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, async (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type !== "drop") return;
    const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry());
    enqueue((await Promise.all(entries.filter(Boolean).map(walk))).flat());
  });
}

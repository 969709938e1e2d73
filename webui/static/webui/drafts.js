// Keeps what is typed into a form until the server has taken it. The tab's own storage outlasts an
// error, a sign-in and a change of page, and no other tab or later visitor sees it.

const { user, workspace, url, answer } = document.body.dataset;
const TYPED = "textarea, input[type=text], input[type=number], input[type=url]";
const SENT = "draft-sent";
const changed = new Set();

const forms = [...document.forms].filter(
  (form) => form.method === "post" && form.querySelector(TYPED) && !form.querySelector("[type=password]"),
);
// Hidden fields are kept too, since they say which values the person started from.
const fieldsOf = (form) =>
  [...form.querySelectorAll("input, select, textarea")].filter(
    ({ name, type }) => name && name !== "csrfmiddlewaretoken" && type !== "file",
  );
const isTick = (field) => ["checkbox", "radio"].includes(field.type);
const nameOf = (field) => (isTick(field) ? `${field.name}=${field.value}` : field.name);
const valueOf = (field) => (isTick(field) ? field.checked : field.value);
const read = (key) => JSON.parse(sessionStorage.getItem(key));

// A workspace goes by its id, so that a draft survives a rename.
function keyOf(form) {
  const path = new URL(form.getAttribute("action") ?? "", location).pathname;
  return `draft ${user} ${workspace ?? ""} ${workspace ? path.replace(url, "") : path}`;
}

// The editor's query names the revision that the text was typed over.
const queryOf = (form) => (form.hasAttribute("action") ? "" : location.search);

function save(form) {
  const draft = {
    query: queryOf(form),
    values: Object.fromEntries(fieldsOf(form).map((field) => [nameOf(field), valueOf(field)])),
    texts: [...form.querySelectorAll("textarea")].map((field) => field.value).filter(Boolean),
  };
  try {
    sessionStorage.setItem(keyOf(form), JSON.stringify(draft));
  } catch {
    sessionStorage.removeItem(keyOf(form)); // The storage is full, and an older draft would mislead.
  }
}

function discard(form) {
  sessionStorage.removeItem(keyOf(form));
  changed.delete(form);
  delete form.dataset.unsaved;
}

function tell(form, text, link) {
  const notice = Object.assign(document.createElement("p"), { className: "notice info spread", role: "status" });
  const words = Object.assign(document.createElement("span"), { className: "grow", textContent: text });
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Discard it" });
  button.onclick = () => {
    discard(form);
    link ? notice.remove() : location.reload();
  };
  notice.append(words, ...(link ? [link] : []), button);
  form.prepend(notice);
}

function restore(form) {
  const draft = read(keyOf(form));
  if (!draft) return;
  if (draft.query !== queryOf(form)) {
    const link = Object.assign(document.createElement("a"), { className: "button", textContent: "Go on with it" });
    link.href = location.pathname + draft.query;
    return tell(form, "You have text from earlier that was not saved.", link);
  }
  const differing = fieldsOf(form).filter((field) => (draft.values[nameOf(field)] ?? valueOf(field)) !== valueOf(field));
  for (const field of differing) field[isTick(field) ? "checked" : "value"] = draft.values[nameOf(field)];
  if (!differing.length) return;
  if ("guarded" in form.dataset) form.dataset.unsaved = "";
  // The console's prompt is always at hand, and what is in it speaks for itself.
  if (!form.matches(".prompt")) tell(form, "This is what you typed earlier. It has not been saved.");
}

const sent = sessionStorage.getItem(SENT);
const [{ type, redirectCount }] = performance.getEntriesByType("navigation");
sessionStorage.removeItem(SENT);
if (sent && user && (answer === "taken" || (type === "navigate" && redirectCount))) sessionStorage.removeItem(sent);

const unsent = document.querySelector("[data-unsent]");
if (unsent && read(sent)) {
  unsent.hidden = false;
  for (const value of read(sent).texts) {
    const options = { value, readOnly: true, rows: 12, className: "mono full", ariaLabel: "What you typed" };
    unsent.append(Object.assign(document.createElement("textarea"), options));
  }
}

for (const form of forms) {
  if (answer === "refused" && keyOf(form) === sent) changed.add(form);
  else restore(form);
  form.addEventListener("input", () => changed.add(form));
  form.addEventListener("submit", () => {
    save(form);
    changed.delete(form);
    sessionStorage.setItem(SENT, keyOf(form));
  });
  form.querySelector(".actions > a:last-child")?.addEventListener("click", () => discard(form));
}

addEventListener("pagehide", () => changed.forEach(save));
document.querySelector("form[action='/logout']")?.addEventListener("submit", () => {
  changed.clear();
  sessionStorage.clear();
});

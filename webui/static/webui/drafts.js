// Keeps what is typed into a form until the server has taken it. The tab's own storage outlasts an
// error, a sign-in and a change of page, and no other tab or later visitor sees it.

const { user, workspace, url, answer } = document.body.dataset;
const TYPED = "textarea, input[type=text], input[type=number], input[type=url]";
const SENT = "draft-sent";
const changed = new Set();

const forms = [...document.forms].filter(
  (form) => form.method === "post" && form.querySelector(TYPED) && !form.querySelector("[type=password]"),
);
// What confirms a deletion must be typed anew.
const UNKEPT = ["", "csrfmiddlewaretoken", "confirm"];
const fieldsOf = (form) =>
  [...form.querySelectorAll("input, select, textarea")].filter(({ name, type }) => !UNKEPT.includes(name) && type !== "file");
const isTick = (field) => ["checkbox", "radio"].includes(field.type);
const nameOf = (field) => (isTick(field) ? `${field.name}=${field.value}` : field.name);
const valueOf = (field) => (isTick(field) ? field.checked : field.value);
const read = (key) => JSON.parse(sessionStorage.getItem(key));

function isChanged(field) {
  if (!field.options) return valueOf(field) !== (isTick(field) ? field.defaultChecked : field.defaultValue);
  return field.selectedIndex !== Math.max([...field.options].findIndex((one) => one.defaultSelected), 0);
}

// A workspace goes by its id, so that a draft survives a rename.
function placeOf(form) {
  const path = new URL(form.getAttribute("action") ?? "", location).pathname;
  return `draft ${user} ${workspace ?? ""} ${workspace ? path.replace(url, "") : path} `;
}

// The editor's query names the revision that the text was typed over.
const keyOf = (form) => placeOf(form) + (form.hasAttribute("action") ? "" : location.search);

// Other fields must show what the server has by then. A command keeps its options, dry run above all.
function save(form) {
  const fields = fieldsOf(form);
  const earlier = answer === "refused" ? (read(keyOf(form))?.values ?? {}) : {};
  const typed = fields.filter((field) => isChanged(field) || (field.type !== "hidden" && nameOf(field) in earlier));
  const bases = typed.filter((field) => field.matches(TYPED)).map(({ name }) => `initial-${name}`);
  const kept = fields.filter((field) => typed.includes(field) || bases.includes(field.name) || form.matches(".prompt"));
  const draft = {
    values: Object.fromEntries(kept.map((field) => [nameOf(field), valueOf(field)])),
    texts: typed.filter((field) => field.matches("textarea")).map((field) => field.value),
  };
  sessionStorage.removeItem(keyOf(form));
  try {
    if (typed.length) sessionStorage.setItem(keyOf(form), JSON.stringify(draft));
  } catch {
    // The storage is full. The editor still asks before it is left.
  }
}

function discard(form) {
  sessionStorage.removeItem(keyOf(form));
  changed.delete(form);
  delete form.dataset.unsaved;
}

function tell(form, text, onDiscard, ...links) {
  const notice = Object.assign(document.createElement("p"), { className: "notice info spread", role: "status" });
  const words = Object.assign(document.createElement("span"), { className: "grow", textContent: text });
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Discard it" });
  button.onclick = () => {
    notice.remove();
    onDiscard();
  };
  notice.append(words, ...links, button);
  form.prepend(notice);
}

function offerOthers(form) {
  for (const key of Object.keys(sessionStorage).filter((one) => one.startsWith(placeOf(form)) && one !== keyOf(form))) {
    const link = Object.assign(document.createElement("a"), { className: "button", textContent: "Go on with it" });
    link.href = location.pathname + key.slice(placeOf(form).length);
    tell(form, "You have text from earlier that was not saved.", () => sessionStorage.removeItem(key), link);
  }
}

function restore(form) {
  const draft = read(keyOf(form));
  if (!draft) return;
  const differing = fieldsOf(form).filter((field) => (draft.values[nameOf(field)] ?? valueOf(field)) !== valueOf(field));
  for (const field of differing) field[isTick(field) ? "checked" : "value"] = draft.values[nameOf(field)];
  if (!differing.length) return;
  if ("guarded" in form.dataset) form.dataset.unsaved = "";
  // The console's prompt is always at hand, and what is in it speaks for itself.
  if (form.matches(".prompt")) return;
  tell(form, "This is what you typed earlier. It has not been saved.", () => {
    discard(form);
    location.reload();
  });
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
  offerOthers(form);
  form.addEventListener("input", () => changed.add(form));
  form.addEventListener("submit", () => {
    save(form);
    changed.delete(form);
    sessionStorage.setItem(SENT, keyOf(form));
  });
  form.querySelector(".actions > a:last-child")?.addEventListener("click", () => discard(form));
}

addEventListener("pagehide", () => changed.forEach(save));
// Signing out leads here, from the admin too. A session that has only ended comes with a way back.
if (location.pathname === "/login" && !location.search && !user && !answer) sessionStorage.clear();

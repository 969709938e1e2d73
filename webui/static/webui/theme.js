// Runs before the page is drawn. The admin keeps its theme under the same key.
try {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "auto";
} catch {
  // Storage is off, so the system's theme stands.
}

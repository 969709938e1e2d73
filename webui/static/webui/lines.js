// Links to a line or, with Shift, to a range: #L10-L20.

const range = () => location.hash.match(/^#L(\d+)(?:-L(\d+))?$/)?.slice(1).filter(Boolean).map(Number);

function mark() {
  const ends = range() ?? [];
  for (const row of document.querySelectorAll("#lines tr[id]")) {
    const line = Number(row.id.slice(1));
    row.classList.toggle("chosen", line >= Math.min(...ends) && line <= Math.max(...ends));
  }
}

document.getElementById("lines")?.addEventListener("click", (event) => {
  const link = event.target.closest("td.line a");
  if (!link) return;
  event.preventDefault();
  const start = event.shiftKey && range()?.[0];
  history.replaceState(null, "", start ? `#L${start}-${link.hash.slice(1)}` : link.hash);
  mark();
});

function showRange() {
  const first = range() && Math.min(...range());
  if (!first) return;
  const [row, address] = [document.getElementById(`L${first}`), new URL(location)];
  if (row) {
    mark();
    row.scrollIntoView();
  } else if (!address.searchParams.has("line")) {
    address.searchParams.set("line", Math.max(first - 20, 1)); // It lies in another part of the file.
    location.replace(address);
  }
}

addEventListener("hashchange", showRange);
showRange();

// The member list. Users' text only ever goes into text nodes.
const PAGE = 20;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("member-data").textContent);
const rows = data.ids.map((id, i) => [
  id,
  data.clusters[i],
  data.confidence[i] / 100,
  data.scores[i],
  ...data.columns.map((column) => column.values[column.codes[i]] ?? ""),
]);
const texts = rows.map((row) => [row[0], data.names[row[1]], ...row.slice(4)].join("\n").toLowerCase());
const collator = new Intl.Collator(undefined, { numeric: true });
const headings = [...document.querySelectorAll("#member-list th")];
let sortedBy = -1, direction = 1, shown = PAGE;

function compare(first, second) {
  const a = first[sortedBy], b = second[sortedBy];
  if (a === "" || b === "") return (a === "") - (b === "");
  return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
}

function draw() {
  const words = byId("search").value.toLowerCase().split(/\s+/), cluster = byId("filter").value;
  const found = rows.filter(
    (row, i) => (cluster === "" || row[1] === +cluster) && words.every((word) => texts[i].includes(word)),
  );
  if (sortedBy >= 0) found.sort(compare);
  const body = byId("member-list").tBodies[0];
  body.replaceChildren();
  for (const row of found.slice(0, shown)) {
    const line = body.insertRow(), dot = document.createElement("span");
    row.forEach((value, j) => {
      const cell = line.insertCell();
      cell.className = headings[j].className;
      cell.textContent = j === 2 ? value.toFixed(2) : value;
    });
    dot.className = "dot";
    dot.style.background = data.colors[row[1]];
    line.cells[1].prepend(dot);
    if (data.names[row[1]]) line.cells[1].append(`: ${data.names[row[1]]}`);
  }
  const counts = [Math.min(shown, found.length), found.length].map((n) => n.toLocaleString("en"));
  byId("count").textContent = counts.join(" of ");
  byId("more").hidden = found.length <= shown;
}

function restart() {
  shown = PAGE;
  draw();
}

headings.forEach((heading, j) => heading.addEventListener("click", () => {
  direction = sortedBy === j ? -direction : 1;
  sortedBy = j;
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  restart();
}));
document.querySelectorAll('a[href="#members"]').forEach((link) => link.addEventListener("click", () => {
  byId("filter").value = link.dataset.cluster ?? "";
  byId("search").value = link.dataset.search ?? "";
  restart();
}));
byId("search").addEventListener("input", restart);
byId("filter").addEventListener("change", restart);
byId("more").addEventListener("click", () => {
  shown *= 5;
  draw();
});
draw();

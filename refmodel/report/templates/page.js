// Wiring the page. The filters live in the address, so a view can be bookmarked or sent, and Back undoes a step.

function readAddress() {
  return location.hash.includes("=") ? Object.fromEntries(new URLSearchParams(location.hash.slice(1))) : {};
}

function addressOf(filters) {
  const query = String(new URLSearchParams(Object.entries(filters).filter(([, value]) => value !== "")));
  return `#${query || "cases"}`;
}

function wireFilters(list) {
  const heading = document.querySelector("#cases h2");
  const follow = () => {
    const filters = readAddress();
    for (const field of form.querySelectorAll("[name]")) field.value = filters[field.name] ?? "";
    list.show(filters);
    if (Object.keys(filters).length) {
      heading.scrollIntoView();
      heading.focus({ preventScroll: true });
    }
  };
  const apply = () => {
    const filters = Object.fromEntries(new FormData(form));
    history.replaceState(null, "", addressOf(filters));
    list.show(filters);
  };
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  document.getElementById("clear").addEventListener("click", () => {
    form.reset();
    apply();
  });
  for (const link of document.querySelectorAll("[data-filter]")) link.href = addressOf(JSON.parse(link.dataset.filter));
  // A link to the view already shown changes no address, so the browser would ignore it.
  document.addEventListener("click", (event) => {
    if (event.target.closest("[data-filter]")?.hash === location.hash) follow();
  });
  addEventListener("hashchange", follow);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    form.elements.search.focus();
  });
  follow();
}

// Tab stops once in the matrix and the arrow keys move within it, or getting past it would take hundreds of presses.
function wireMatrix(table) {
  const grid = [...table.rows].map((row) => [row.querySelector("th a:only-child"), ...[...row.querySelectorAll("td")].map((cell) => cell.firstElementChild)]);
  grid[0] = [null, ...table.tHead.querySelectorAll("a")];
  const links = grid.flat().filter(Boolean);
  const rest = (chosen) => links.forEach((link) => (link.tabIndex = link === chosen ? 0 : -1));
  rest(table.querySelector(".cell"));
  table.addEventListener("focusin", (event) => rest(event.target));
  table.addEventListener("keydown", (event) => {
    const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    let row = grid.findIndex((cells) => cells.includes(event.target));
    let column = grid[row].indexOf(event.target);
    do [row, column] = [row + move[0], column + move[1]];
    while (grid[row]?.[column] === null);
    grid[row]?.[column]?.focus();
  });
}

function wireExamples(rows) {
  const byName = new Map(rows.map((row) => [row.id, row]));
  for (const example of document.querySelectorAll(".example:not(.further)")) {
    const result = byName.get(example.dataset.case)?.results[example.dataset.run];
    if (result) example.lastElementChild.replaceChildren(caseDetail(result));
  }
  // On paper nothing can be unfolded, so each cause's example is opened for it.
  let opened = [];
  addEventListener("beforeprint", () => {
    opened = [...document.querySelectorAll("#failures .example:not(.further, [open]), .names:not([open])")];
    opened.forEach((element) => (element.open = true));
  });
  addEventListener("afterprint", () => opened.forEach((element) => (element.open = false)));
}

const rows = await readRows();
document.documentElement.classList.add("ready");
wireExamples(rows);
document.querySelectorAll("#matrix table").forEach(wireMatrix);
wireFilters(new CaseList(rows));

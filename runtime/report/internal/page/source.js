// Quotes of the source, and the tables whose rows open them.

const excerpts = new Map(data.excerpts.map((excerpt) => [excerpt.where, excerpt]));

/** @type {(where: string) => HTMLElement|undefined} */
function quote(where) {
  const excerpt = excerpts.get(where);
  if (!excerpt) return undefined;
  const lines = excerpt.lines.map((text, i) => {
    const number = excerpt.first + i;
    const line = el(number === excerpt.line ? "mark" : "span", text);
    line.dataset.line = number;
    return line;
  });
  return el("pre.source", ...lines);
}

/**
 * Returns a cell that names a place. If its source is known, it is a button that quotes it below the row.
 * @type {(where: string) => HTMLElement}
 */
function placeCell(where) {
  if (!excerpts.has(where)) return el("td.place", where);
  const button = el("button.place", where);
  button.ariaExpanded = "false";
  button.onclick = () => {
    const row = button.closest("tr");
    const opening = button.ariaExpanded === "false";
    button.ariaExpanded = String(opening);
    if (opening) {
      const cell = el("td", quote(where));
      cell.colSpan = row.cells.length;
      row.after(el("tr.quote", cell));
    } else {
      row.nextElementSibling.remove();
    }
  };
  return el("td", button);
}

const shownRows = 12;

/**
 * Makes a table of the first items, with a button for the rest.
 * @param {string[]} headings
 * @param {Object[]} items
 * @param {(item: Object, index: number) => HTMLElement[]} cellsOf
 */
function table(headings, items, cellsOf) {
  const body = el("tbody");
  function addRows(from, to) {
    for (let i = from; i < Math.min(to, items.length); i++) body.append(el("tr", ...cellsOf(items[i], i)));
  }
  addRows(0, shownRows);
  const holdsNumbers = (column) => body.rows[0].cells[column].matches(".number");
  const head = headings.map((text, column) => el(holdsNumbers(column) ? "th.number" : "th", text));
  const more = items.length > shownRows && el("button.more", `Show all ${count(items.length)}`);
  if (more) {
    more.onclick = () => {
      const last = body.lastElementChild;
      addRows(shownRows, items.length);
      more.remove();
      last.nextElementSibling.querySelector("button")?.focus();
    };
  }
  return el("div", el("div.scroll", el("table", el("thead", el("tr", ...head)), body)), more);
}

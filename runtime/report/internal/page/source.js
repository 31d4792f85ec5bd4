// Quotes of the source, and the tables whose rows open them.

const excerpts = new Map(data.excerpts.map((excerpt) => [excerpt.where, excerpt]));

/** @type {(where: string) => HTMLElement|undefined} */
function quote(where) {
  const excerpt = excerpts.get(where);
  return excerpt && el("pre.source", ...excerpt.lines.map((text, i) => {
    const line = el(excerpt.first + i === excerpt.line ? "mark" : "span", text);
    line.dataset.line = excerpt.first + i;
    return line;
  }));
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
    if (opening) row.after(el("tr.quote", Object.assign(el("td", quote(where)), { colSpan: row.cells.length })));
    else row.nextElementSibling.remove();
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
  const add = (from, to) => items.slice(from, to).forEach((item, i) => body.append(el("tr", ...cellsOf(item, from + i))));
  add(0, shownRows);
  const head = headings.map((text, i) => el(body.rows[0].cells[i].matches(".number") ? "th.number" : "th", text));
  const more = items.length > shownRows && el("button.more", `Show all ${count(items.length)}`);
  if (more) {
    more.onclick = () => {
      const last = body.lastElementChild;
      add(shownRows);
      more.remove();
      last.nextElementSibling.querySelector("button")?.focus();
    };
  }
  return el("div", el("div.scroll", el("table", el("thead", el("tr", ...head)), body)), more);
}

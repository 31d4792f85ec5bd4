// Tables. In a narrow window the style stacks the cells of a row, each after its heading.

const shownRows = 12;

/**
 * Makes a table of the first items, with a button for the rest.
 * @param {string[]} headings
 * @param {Object[]} items There must be at least one.
 * @param {(item: Object, index: number) => HTMLElement[]} cellsOf
 */
function table(headings, items, cellsOf) {
  const body = el("tbody");
  function addRows(from, to) {
    for (let i = from; i < Math.min(to, items.length); i++) {
      const cells = cellsOf(items[i], i);
      cells.forEach((cell, column) => { cell.dataset.heading = headings[column]; });
      body.append(el("tr", ...cells));
    }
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

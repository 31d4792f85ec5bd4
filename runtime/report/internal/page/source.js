// Quotes of the source, and the cells of tables that open them.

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
 * Names a place. If its source is known, it is a button that quotes it below its row.
 * @type {(where: string) => HTMLElement}
 */
function placeLink(where) {
  if (!excerpts.has(where)) return el("span.place", where);
  const button = el("button.place", where);
  const quoteRow = el("tr.quote");
  button.ariaExpanded = "false";
  button.onclick = () => {
    const opening = button.ariaExpanded === "false";
    button.ariaExpanded = String(opening);
    if (!opening) return quoteRow.remove();
    const row = button.closest("tr");
    const cell = el("td", quote(where));
    cell.colSpan = row.cells.length;
    quoteRow.replaceChildren(cell);
    row.after(quoteRow);
  };
  return button;
}

/** @type {(row: {scope: string, where: string}) => HTMLElement} A cell with the name of a block, and then its line. */
const placeCell = ({ scope, where }) => el("td.where", scope && el("b", scope), scope && " ", where && placeLink(where));

// What takes the time and the memory, by block and by script line.

/** @type {(blocks: {scope: string, seconds: number}[], whole: number) => HTMLElement} A bar for each block. */
function blockBars(blocks, whole) {
  const bars = blocks.map(({ scope, seconds: own }) => el("li",
    el("span", scope || "unnamed"),
    el("span.bar", styled(el("span"), { width: percent(shareOf(own, blocks[0].seconds), 3) })),
    el("span.number", `${seconds(own)} (${percent(shareOf(own, whole))})`)));
  return el("ul.blocks", ...bars);
}

/** @type {(line: Object) => HTMLElement} A kernel's ops, and the other lines that are fused into it. */
function whatCell({ what, fused }) {
  const others = fused && el("p.muted", "fused with ", ...fused.flatMap((where) => [placeLink(where), " "]));
  return el("td.prose", what, others);
}

/**
 * @param {string} title
 * @param {string} timeHeading It says whether the times are predicted or measured.
 * @param {{blocks: Object[], lines: Object[]}} ranking
 */
function showRanking(title, timeHeading, { blocks, lines }) {
  byId("ranking").hidden = lines.length === 0;
  if (lines.length === 0) return;
  const whole = blocks.reduce((sum, block) => sum + block.seconds, 0);
  const columns = [
    [timeHeading, "seconds", seconds],
    ["Share", "seconds", (own) => percent(shareOf(own, whole))],
    ["Backward", "backward_seconds", seconds],
    ["Recomputed", "recomputed_seconds", seconds],
    ["Kernels", "count", count],
    ["Allocated", "allocated_bytes", bytes],
  ].filter(([, field]) => lines.some((line) => line[field] > 0));
  const figuresOf = (line) => columns.map(([, field, format]) => el("td.number", line[field] && format(line[field])));
  const headings = ["Where", "What", ...columns.map(([heading]) => heading)];
  const lineTable = table(headings, lines, (line) => [placeCell(line), whatCell(line), ...figuresOf(line)]);
  const hasNames = blocks.some((block) => block.scope !== "");
  byId("ranking").append(el("h2", title), el("div.ranking", hasNames && blockBars(blocks, whole), lineTable));
}

/** @type {(device: string, owners: Object[]) => void} */
function showOwners(device, owners) {
  byId("owners").hidden = owners.length === 0;
  if (owners.length === 0) return;
  const cellsOf = (owner) => [placeCell(owner), el("td.prose", owner.what), el("td.number", bytes(owner.bytes))];
  const title = el("h2", `Largest at the peak of memory of ${device}`);
  byId("owners").replaceChildren(title, table(["Where", "What", "Bytes"], owners, cellsOf));
}

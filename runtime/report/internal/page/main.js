// The cards at the top and the tables, and then the code that fills the page.

/** @typedef {{name: string, amount: number, colour: string}} Share */

/**
 * Makes a card: a large figure, a bar of shares, and their legend.
 * @param {string} title
 * @param {(Node|string)[]} figure
 * @param {Share[]} shares
 * @param {number} whole What the shares are of. If they come to more, the bar marks it.
 * @param {(amount: number) => string} format
 */
function card(title, figure, shares, whole, format) {
  shares = shares.filter((share) => share.amount > 0);
  const total = Math.max(whole, shares.reduce((sum, share) => sum + share.amount, 0));
  const segments = shares.map(({ amount, colour }) =>
    styled(el("span"), { width: percent(amount / total, 3), background: colour }));
  const limit = total > 1.001 * whole && styled(el("span.limit"), { left: percent(whole / total, 3) });
  const legend = shares.map(({ name, amount, colour }) =>
    el("li", styled(el("i"), { background: colour }), `${name} `, el("b", format(amount))));
  const bar = el("div.bar", ...segments, limit);
  return el("section", el("h2", title), el("p.figure", ...figure), bar, el("ul.legend", ...legend));
}

function timeCard() {
  const colours = ["var(--forward)", "var(--communication)", "var(--merged)"];
  const shares = data.time.map((share, i) => ({ ...share, colour: colours[i] }));
  const format = (amount) => `${seconds(amount)} (${percent(amount / report.step_seconds)})`;
  return card("Predicted step time", [el("b", seconds(report.step_seconds))], shares, report.step_seconds, format);
}

function memoryCard() {
  const { peak_bytes: peak, capacity_bytes: capacity } = report;
  const verdict = report.fits ? el("strong.good", "fits") : el("strong.bad", "does not fit");
  const times = capacityIsFar && ` ${count(Math.floor(capacity / peak))} times`;
  const figure = [el("b", bytes(peak)), verdict, times, ` in ${bytes(capacity)}`];
  const shares = data.memory.map((share, i) => ({ ...share, colour: hue(i) }));
  return card("Peak memory of a device", figure, shares, capacityIsFar ? peak : capacity, bytes);
}

function throughputCard() {
  const rate = report.tokens_per_second;
  const figure = [el("b", `${percent(report.mfu, 1)} MFU`), rate && `${count(rate)} tokens/s`];
  const shares = [{ name: "", amount: report.mfu, colour: "var(--forward)" }];
  const section = card("Predicted throughput", figure, shares, 1, percent);
  const facts = [
    rate && [count(rate / report.devices), "tokens/s a device"],
    [flops(report.flops), "a step"],
    report.comm_bytes && [bytes(report.comm_bytes), "received by the busiest device"],
  ].filter(Boolean);
  const legend = facts.map(([amount, what]) => el("li", el("b", amount), ` ${what}`));
  section.querySelector(".legend").replaceChildren(...legend);
  return section;
}

function showOwners() {
  byId("owners").append(table(["Bytes", "What", "Where"], report.largest,
    (owner) => [el("td.number", bytes(owner.bytes)), el("td.prose", owner.what), placeCell(owner.where)]));
}

function showCollectives() {
  const headings = ["Kind", "Axes", "Count", "Bytes", "Predicted time", "Where", "Why"];
  const cellsOf = (row, i) => [
    el("td", row.kind),
    el("td", row.axes.join("*")),
    el("td.number", count(row.count)),
    el("td.number", bytes(row.bytes)),
    el("td.number", seconds(row.seconds)),
    placeCell(row.where),
    el("td.prose", row.why, data.advice[i] && el("p.advice", data.advice[i])),
  ];
  byId("collectives").append(table(headings, report.collectives, cellsOf));
  // The first row starts open, which shows that rows can be opened.
  byId("collectives").querySelector("button.place")?.click();
}

/** @type {(dark: boolean) => void} */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  byId("theme").textContent = dark ? "Light theme" : "Dark theme";
  byId("theme").onclick = () => setTheme(!dark);
  if (lanes.length > 0) drawTimeline();
}

document.querySelector("main").hidden = false;
document.querySelector("h1").textContent = `Prediction for ${report.backend}, on ${devices(report.devices)}`;
byId("caveat").textContent = report.caveat;
byId("settings").append(...data.settings.map((setting) => el("li", setting)));
byId("notes").append(...report.notes.map((note) => el("li", `Note: ${note}`)));
byId("cards").append(timeCard(), memoryCard(), throughputCard());
for (const [id, items, show] of [
  ["owners", report.largest, showOwners], ["meshes", report.meshes, showMeshes],
  ["collectives", report.collectives, showCollectives], ["timeline", lanes, showTimeline],
]) {
  byId(id).hidden = items.length === 0;
  if (items.length > 0) show();
}
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
setTheme(prefersDark.matches);

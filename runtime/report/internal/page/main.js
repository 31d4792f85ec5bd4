// The figures at the top, the tables, and the start of it all.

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
  return el("section", el("h2", title), el("p.figure", ...figure),
    el("div.bar", ...shares.map(({ amount, colour }) => styled(el("span"), { width: percent(amount / total, 3), background: colour })),
      total > 1.001 * whole && styled(el("span.limit"), { left: percent(whole / total, 3) })),
    el("ul.legend", ...shares.map(({ name, amount, colour }) => el("li", styled(el("i"), { background: colour }), `${name} `, el("b", format(amount))))));
}

function showCards() {
  const colours = ["var(--forward)", "var(--communication)", "var(--merged)"];
  const time = card("Predicted step time", [el("b", seconds(report.step_seconds))],
    data.time.map((share, i) => ({ ...share, colour: colours[i] })), report.step_seconds,
    (amount) => `${seconds(amount)} (${percent(amount / report.step_seconds)})`);

  const verdict = report.fits ? el("strong.good", "fits") : el("strong.bad", "does not fit");
  const times = roomy && ` ${count(Math.floor(report.capacity_bytes / report.peak_bytes))} times`;
  const memory = card("Peak memory of a device", [el("b", bytes(report.peak_bytes)), verdict, times, ` in ${bytes(report.capacity_bytes)}`],
    data.memory.map((share, i) => ({ ...share, colour: hue(i) })), roomy ? report.peak_bytes : report.capacity_bytes, bytes);

  const rate = report.tokens_per_second;
  const throughput = card("Predicted throughput", [el("b", `${percent(report.mfu, 1)} MFU`), rate && `${count(rate)} tokens/s`],
    [{ name: "", amount: report.mfu, colour: "var(--forward)" }], 1, percent);
  throughput.querySelector(".legend").replaceChildren(...[
    rate && [count(rate / report.devices), "tokens/s a device"],
    [flops(report.flops), "a step"],
    report.comm_bytes && [bytes(report.comm_bytes), "received by the busiest device"],
  ].filter(Boolean).map(([amount, what]) => el("li", el("b", amount), ` ${what}`)));

  byId("cards").append(time, memory, throughput);
}

function showOwners() {
  byId("owners").append(table(["Bytes", "What", "Where"], report.largest,
    (owner) => [el("td.number", bytes(owner.bytes)), el("td.prose", owner.what), placeCell(owner.where)]));
}

function showCollectives() {
  byId("collectives").append(table(["Kind", "Axes", "Count", "Bytes", "Predicted time", "Where", "Why"], report.collectives, (row, i) => [
    el("td", row.kind), el("td", row.axes.join("*")), el("td.number", count(row.count)), el("td.number", bytes(row.bytes)),
    el("td.number", seconds(row.seconds)), placeCell(row.where), el("td.prose", row.why, data.advice[i] && el("p.advice", data.advice[i])),
  ]));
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
showCards();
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

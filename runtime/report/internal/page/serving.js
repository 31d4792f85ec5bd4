// The page of a prediction of serving: its cards, and the curve with its table.

const report = data.report;

function problemCard() {
  const verdict = report.fits ? "Cannot sustain the rate" : "Does not fit";
  return el("section", el("h2", "Problem"), el("p.figure", el("b.bad", verdict)), el("p", report.problem));
}

function throughputCard() {
  return factsCard("Predicted throughput", [el("b", count(report.tokens_per_second)), "tokens/s of output"], [
    [count(report.tokens_per_second / report.devices), "tokens/s a device"],
    [count(report.requests_per_second), "requests/s"],
    report.concurrency && [count(report.concurrency), "clients"],
    report.max_rate && [count(report.max_rate), "requests/s at most"],
  ]);
}

/** @type {(title: string, mean: number, percentiles: Object<string, number>) => HTMLElement} */
function latencyCard(title, mean, percentiles) {
  const facts = Object.entries(percentiles).map(([name, time]) => [seconds(time), name]);
  return factsCard(title, [el("b", seconds(mean)), "on average"], facts);
}

function costCard() {
  const hours = [count(report.device_hours_per_million), "device-hours"];
  const title = "A million tokens of output";
  if (!report.cost_per_million) return factsCard(title, [el("b", hours[0]), hours[1]], []);
  return factsCard(title, [el("b", `$${count(report.cost_per_million)}`)], [hours]);
}

function bottleneckCard() {
  const figure = [el("b", report.bottleneck)];
  return sharesCard("Bottleneck, and a replica's time", figure, data.time, 1, (share) => percent(share));
}

function memoryCard() {
  const figure = report.fits
    ? [el("b", count(report.cache_tokens)), `tokens in ${count(report.cache_sequences)} requests`]
    : [el("b", bytes(report.memory.capacity_bytes)), "in all"];
  const title = report.fits ? "A replica's cache, and a device's memory" : "A device's memory";
  return sharesCard(title, figure, data.memory, report.memory.capacity_bytes, bytes);
}

function showCurve() {
  const hasTPOT = report.curve[0].tpot_seconds > 0;
  byId("by-tpot").parentElement.hidden = !hasTPOT;
  function draw() {
    const asked = report.sustainable && report;
    if (hasTPOT) drawCurve(byId("by-tpot"), report.curve, asked, "tpot_seconds");
    drawCurve(byId("by-ttft"), report.curve, asked, "ttft_seconds");
  }
  const cellsOf = (point) => [
    count(point.concurrency), count(point.tokens_per_second), seconds(point.ttft_seconds), seconds(point.tpot_seconds),
  ].map((text) => el("td.number", text));
  byId("curve").append(table(["Clients", "Tokens/s", "Mean TTFT", "Mean TPOT"], report.curve, cellsOf));
  draw();
  addEventListener("resize", draw);
  addEventListener("themechange", draw);
}

const cards = [
  report.sustainable ? throughputCard() : problemCard(),
  report.ttft && latencyCard("Time to first token (TTFT)", report.ttft_seconds, report.ttft),
  report.tpot && latencyCard("Time per output token (TPOT)", report.tpot_seconds, report.tpot),
  report.sustainable && costCard(),
  report.sustainable && bottleneckCard(),
  memoryCard(),
];
byId("cards").append(...cards.filter(Boolean));
byId("curve").hidden = report.curve.length === 0;
if (report.curve.length > 0) showCurve();

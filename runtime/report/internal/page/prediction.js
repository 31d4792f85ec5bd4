// The page of a prediction.

const report = data.report;

function memoryCard() {
  const needed = data.needed_bytes;
  const hasMuchRoom = needed > 0 && capacity > 8 * needed;
  const times = hasMuchRoom && ` ${count(Math.floor(capacity / needed))} times`;
  const verdict = report.fits ? el("strong.good", "fits") : el("strong.bad", "does not fit");
  const figure = [el("b", bytes(needed)), verdict, times, ` in ${bytes(capacity)}`];
  const card = sharesCard("Peak memory of a device", figure, data.memory, hasMuchRoom ? needed : capacity, bytes);
  if (!report.fits) card.append(el("p.overflow", el("strong.bad", `${bytes(needed - capacity)} too much`), data.full));
  return card;
}

function throughputCard() {
  const rate = report.tokens_per_second;
  const figure = [el("b", `${percent(report.mfu, 1)} MFU`), rate && `${count(rate)} tokens/s`];
  const card = factsCard("Predicted throughput", figure, [
    rate && [count(rate / report.devices), "tokens/s a device"],
    [flops(report.flops), "a step"],
    report.comm_bytes && [bytes(report.comm_bytes), "received by the busiest device"],
  ]);
  for (const phrases of [data.model, data.training]) {
    if (phrases) card.append(el("p.fact", phrases.join(", ")));
  }
  return card;
}

function showAdvice() {
  byId("advice").hidden = report.advice.length === 0;
  for (const advice of report.advice) {
    const constraints = (advice.constraints ?? []).map((c) => el("p.advice", `${c.where}: ${c.spec} on ${c.what}`));
    byId("advice").append(el("p", advice.cause), el("p.advice", advice.try), ...constraints);
  }
}

function showCollectives() {
  byId("collectives").hidden = report.collectives.length === 0;
  if (report.collectives.length === 0) return;
  const headings = ["Where", "Kind", "Axes", "Count", "Bytes", "Predicted time", "Why"];
  const cellsOf = (row, i) => [
    placeCell(row),
    el("td", row.kind),
    el("td", row.axes.join("*")),
    el("td.number", count(row.count)),
    el("td.number", bytes(row.bytes)),
    el("td.number", seconds(row.seconds)),
    el("td.prose", row.why, data.remedies[i] && el("p.advice", data.remedies[i])),
  ];
  byId("collectives").append(table(headings, report.collectives, cellsOf));
  // The first row starts open, which shows that rows can be opened.
  byId("collectives").querySelector("button.place")?.click();
}

byId("cards").append(timeCard("Predicted step time", report.step_seconds, data.time), memoryCard(), throughputCard());
showAdvice();
showTimeline("One device stands for all that do the same. Only the first iterations of a loop, and the first "
  + "micro-batch, show their kernels and collectives.");
showRanking("Compute of the busiest device, by block and line", "Predicted time", report);
showOwners(report.fullest_device || "the fullest device", report.largest);
showMeshes();
showCollectives();

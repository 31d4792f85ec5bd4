// The page of a profile.

const report = data.report;

function memoryCard() {
  return factsCard("Peak memory of a program", [el("b", bytes(report.peak_bytes))], [
    [bytes(report.allocated_bytes), "allocated in all"],
    [bytes(report.heap_bytes), "on the heap at most"],
  ]);
}

/**
 * Fills a section with a table, or hides it.
 * @type {(id: string, headings: string[], items: Object[], cellsOf: (item: Object) => HTMLElement[]) => void}
 */
function showTable(id, headings, items, cellsOf) {
  byId(id).hidden = items.length === 0;
  if (items.length > 0) byId(id).append(table(headings, items, cellsOf));
}

const numberCells = (...texts) => texts.map((text) => el("td.number", text));

byId("cards").append(timeCard("Measured time", report.seconds, data.time), memoryCard());
showTimeline("Each further block of a sharded value has a stream of its own.");
showRanking("Kernels and collectives, by block and line", "Time", report);
showOwners(lanes[0].device, report.largest);
showTable("kernels", ["What", "Time", "Count", "Allocated"], report.kernels, (kernel) => [
  el("td.prose", kernel.what),
  ...numberCells(seconds(kernel.seconds), count(kernel.count), bytes(kernel.allocated_bytes)),
]);
showTable("calls", ["Where", "Tracing", "Compiling", "Dispatch", "Traces", "Runs"], report.calls, (call) => [
  placeCell(call),
  ...numberCells(seconds(call.tracing_seconds), seconds(call.compiling_seconds), seconds(call.dispatch_seconds)),
  ...numberCells(count(call.traces), count(call.runs)),
]);

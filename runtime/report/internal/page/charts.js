// The charts of the timeline: all lanes at a glance, the streams of one, and its memory.

/** @typedef {{start: number, end: number, name: string, category: string, where: string}} Span */
/** @typedef {{stream: string, depth: number, events: Span[]}} Row */
/** @typedef {{device: string, rows: Row[], memory: {seconds: number, bytes: number}[], peak_bytes: number}} Lane */
/** @typedef {{lane: Lane, row: Row, top: number, height: number}} Strip A row's place in a chart. */

/** @type {Lane[]} */
const lanes = data.lanes;
for (const row of lanes.flatMap((lane) => lane.rows)) {
  row.events = row.events.map(([start, end, ...texts]) => {
    const [name, category, where] = texts.map((index) => data.texts[index]);
    return { start, end, name, category, where };
  });
}

const laneHeight = clamp(Math.floor(340 / lanes.length), 7, 30);
const rowHeight = 19;
const levelsHeight = 130;

/** @type {Strip[]} Each lane's outermost work, over a thin strip for all its communication. */
const overviewStrips = lanes.flatMap((lane, i) => {
  const thin = Math.floor(laneHeight / 6);
  const thick = laneHeight - thin - Math.ceil(laneHeight / 12);
  return lane.rows.filter((row) => row.depth === 0).map((row) =>
    row.stream === "compute" ? { lane, row, top: i * laneHeight, height: thick } : { lane, row, top: i * laneHeight + thick, height: thin });
});

/** @type {(lane: Lane) => Strip[]} */
const streamStrips = (lane) => lane.rows.map((row, i) => ({ lane, row, top: i * rowHeight, height: rowHeight - 2 }));

function drawRuler() {
  const paint = new Painter(byId("ruler"), 22);
  for (const time of ticks(view.start, view.end, (view.span * 90) / view.width)) {
    paint.box("line", Math.round(view.x(time)), 4, 1, 18);
    if (view.x(time) + 50 < gutter + view.width) paint.text("muted", seconds(time / 1e9, 12), view.x(time) + 4, 11);
  }
}

/**
 * Draws the visible events of a strip. Of those within one pixel it draws the first, so its cost is bounded by the width.
 * @type {(paint: Painter, strip: Strip, selected?: Span) => void}
 */
function drawStrip(paint, { row: { events }, top, height }, selected) {
  const edges = (event) => [view.x(Math.max(event.start, view.start)), view.x(Math.min(event.end, view.end))];
  for (let i = search(events, (event) => event.end >= view.start); i < events.length && events[i].start <= view.end;) {
    const [left, right] = edges(events[i]);
    paint.box(events[i].category, left, top, right - left > 4 ? right - left - 1 : Math.max(right - left, 0.7), height);
    if (right - left > 36 && height > 12) paint.text("on-event", events[i].name, left + 4, top + height / 2 + 0.5, right - left - 7);
    const covered = view.time(left + 0.7);
    i = right - left < 0.7 ? Math.max(i + 1, search(events, (event) => event.end > covered)) : i + 1;
  }
  if (selected && selected.end >= view.start && selected.start <= view.end && events.includes(selected)) {
    const [left, right] = edges(selected);
    paint.outline("text", left, top + 0.75, Math.max(right - left - 1, 1), height - 1.5);
  }
}

/** @type {(chosen: Lane, selected?: Span) => void} */
function drawOverview(chosen, selected) {
  const paint = new Painter(byId("overview"), lanes.length * laneHeight);
  const labelEvery = Math.ceil(12 / laneHeight);
  lanes.forEach((lane, i) => {
    paint.box("waiting", gutter, i * laneHeight, view.width, laneHeight - Math.ceil(laneHeight / 12));
    if (lane === chosen) paint.box("link", gutter - 4, i * laneHeight, 3, laneHeight - 1);
    if (i % labelEvery === 0) paint.label(lane === chosen ? "text" : "muted", lane.device, Math.max((i + 0.5) * laneHeight, 6));
  });
  for (const strip of overviewStrips) drawStrip(paint, strip, selected);
}

/** @type {(lane: Lane, selected?: Span) => void} */
function drawStreams(lane, selected) {
  const paint = new Painter(byId("streams"), Math.max(lane.rows.length, 1) * rowHeight);
  for (const strip of streamStrips(lane)) {
    if (strip.row.depth === 0) {
      paint.label("muted", strip.row.stream, strip.top + strip.height / 2);
      paint.box("waiting", gutter, strip.top, view.width, strip.height);
    }
    drawStrip(paint, strip, selected);
  }
}

/** @type {(lane: Lane, time: number) => number} The index of the level that holds at a time. */
const levelAt = (lane, time) => Math.max(search(lane.memory, (level) => level.seconds * 1e9 > time) - 1, 0);

/** A capacity far above the peak is only named, since it would flatten any picture. */
const roomy = report.peak_bytes > 0 && report.capacity_bytes > 8 * report.peak_bytes;

/** @type {(lane: Lane) => void} */
function drawLevels(lane) {
  const paint = new Painter(byId("levels"), levelsHeight);
  const peak = Math.max(...lanes.map((other) => other.peak_bytes), 1);
  const capacity = report.capacity_bytes;
  const highest = 1.12 * (roomy ? peak : Math.max(capacity, peak));
  const y = (amount) => (levelsHeight - 7) * (1 - amount / highest);
  for (const amount of ticks(0, highest / 1.06, Math.max(highest / 6, 1))) {
    paint.label("muted", bytes(amount), y(amount));
    paint.box("line", gutter, Math.round(y(amount)), view.width, 1);
  }
  paint.clip();

  const path = new Path2D();
  const x = (level) => view.x(level ? clamp(level.seconds * 1e9, view.start, view.end) : view.end);
  path.moveTo(gutter, y(0));
  for (let i = levelAt(lane, view.start); i < lane.memory.length && lane.memory[i].seconds * 1e9 <= view.end; i++) {
    path.lineTo(x(lane.memory[i]), y(lane.memory[i].bytes));
    path.lineTo(x(lane.memory[i + 1]), y(lane.memory[i].bytes));
  }
  Object.assign(paint.context, { strokeStyle: paint.colour("hue-2"), fillStyle: paint.colour("hue-2"), lineWidth: 1.5 }).stroke(path);
  path.lineTo(view.x(view.end), y(0));
  paint.context.globalAlpha = 0.25;
  paint.context.fill(path);
  paint.context.globalAlpha = 1;

  const colour = lane.peak_bytes > capacity ? "bad" : "muted";
  if (capacity < highest) {
    for (let left = gutter; left < gutter + view.width; left += 9) paint.box(colour, left, Math.round(y(capacity)), 5, 1.5);
  }
  const name = `capacity ${bytes(capacity)}${capacity < highest ? "" : " ↑"}`;
  paint.text(colour, name, gutter + view.width - 4, Math.max(y(capacity) - 7, 6), Infinity, "right");
}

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
  const top = i * laneHeight;
  const computeStrip = { top, height: thick };
  const communicationStrip = { top: top + thick, height: thin };
  const outermost = lane.rows.filter((row) => row.depth === 0);
  return outermost.map((row) => ({ lane, row, ...(row.stream === "compute" ? computeStrip : communicationStrip) }));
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

/** The width in pixels of the thinnest event that is drawn. */
const thinnest = 0.7;

/** @type {(event: Span) => {left: number, width: number}} The part of an event that is in the view. */
function extentOf(event) {
  const left = view.x(Math.max(event.start, view.start));
  return { left, width: view.x(Math.min(event.end, view.end)) - left };
}

/**
 * Draws the visible events of a strip. Of those within one pixel it draws the first, so the width bounds its cost.
 * @type {(paint: Painter, strip: Strip, selected?: Span) => void}
 */
function drawStrip(paint, { row: { events }, top, height }, selected) {
  let i = search(events, (event) => event.end >= view.start);
  while (i < events.length && events[i].start <= view.end) {
    const { left, width } = extentOf(events[i]);
    const hasRoomForGap = width > 4;
    const hasRoomForName = width > 36 && height > 12;
    paint.box(events[i].category, left, top, hasRoomForGap ? width - 1 : Math.max(width, thinnest), height);
    if (hasRoomForName) paint.text("on-event", events[i].name, left + 4, top + height / 2 + 0.5, width - 7);
    i++;
    if (width < thinnest) {
      const covered = view.time(left + thinnest);
      i = Math.max(i, search(events, (event) => event.end > covered));
    }
  }
  const selectionInView = selected && selected.end >= view.start && selected.start <= view.end;
  if (selectionInView && events.includes(selected)) {
    const { left, width } = extentOf(selected);
    paint.outline("text", left, top + 0.75, Math.max(width - 1, 1), height - 1.5);
  }
}

/** @type {(chosen: Lane, selected?: Span) => void} */
function drawOverview(chosen, selected) {
  const paint = new Painter(byId("overview"), lanes.length * laneHeight);
  const labelEvery = Math.ceil(12 / laneHeight);
  lanes.forEach((lane, i) => {
    paint.box("waiting", gutter, i * laneHeight, view.width, laneHeight - Math.ceil(laneHeight / 12));
    if (lane === chosen) paint.box("link", gutter - 4, i * laneHeight, 3, laneHeight - 1);
    const middle = Math.max((i + 0.5) * laneHeight, 6);
    if (i % labelEvery === 0) paint.label(lane === chosen ? "text" : "muted", lane.device, middle);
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
const capacityIsFar = report.peak_bytes > 0 && report.capacity_bytes > 8 * report.peak_bytes;

/** @type {(lane: Lane) => void} */
function drawLevels(lane) {
  const paint = new Painter(byId("levels"), levelsHeight);
  const peak = Math.max(...lanes.map((other) => other.peak_bytes), 1);
  const capacity = report.capacity_bytes;
  const highest = 1.12 * (capacityIsFar ? peak : Math.max(capacity, peak));
  const y = (amount) => (levelsHeight - 7) * (1 - amount / highest);
  for (const amount of ticks(0, highest / 1.06, Math.max(highest / 6, 1))) {
    paint.label("muted", bytes(amount), y(amount));
    paint.box("line", gutter, Math.round(y(amount)), view.width, 1);
  }
  paint.clip();
  drawMemoryCurve(paint, lane, y);

  const colour = lane.peak_bytes > capacity ? "bad" : "muted";
  const capacityIsShown = capacity < highest;
  if (capacityIsShown) {
    const dashY = Math.round(y(capacity));
    for (let left = gutter; left < gutter + view.width; left += 9) paint.box(colour, left, dashY, 5, 1.5);
  }
  const name = `capacity ${bytes(capacity)}${capacityIsShown ? "" : " ↑"}`;
  paint.text(colour, name, gutter + view.width - 4, Math.max(y(capacity) - 7, 6), Infinity, "right");
}

/** @type {(paint: Painter, lane: Lane, y: (bytes: number) => number) => void} */
function drawMemoryCurve(paint, lane, y) {
  const path = new Path2D();
  const x = (level) => view.x(level ? clamp(level.seconds * 1e9, view.start, view.end) : view.end);
  path.moveTo(gutter, y(0));
  for (let i = levelAt(lane, view.start); i < lane.memory.length && lane.memory[i].seconds * 1e9 <= view.end; i++) {
    path.lineTo(x(lane.memory[i]), y(lane.memory[i].bytes));
    path.lineTo(x(lane.memory[i + 1]), y(lane.memory[i].bytes));
  }
  const colour = paint.colour("hue-2");
  Object.assign(paint.context, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.5 });
  paint.context.stroke(path);
  path.lineTo(view.x(view.end), y(0));
  paint.context.globalAlpha = 0.25;
  paint.context.fill(path);
  paint.context.globalAlpha = 1;
}

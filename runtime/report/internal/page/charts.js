// The charts of events: all lanes at a glance, and the streams of one.

/** @typedef {{lane: Lane, row: Row, top: number, height: number}} Strip A row's place in a chart. */

const laneHeight = clamp(Math.floor(340 / lanes.length), 7, 30);
const rowHeight = 19;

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
  const paint = painterOf("ruler", 22);
  for (const time of ticks(view.start, view.end, (view.span * 90) / view.width)) {
    paint.box("line", Math.round(view.x(time)), 4, 1, 18);
    if (view.x(time) + 50 < gutter + view.width) paint.text("muted", seconds(time / 1e9, 12), view.x(time) + 4, 11);
  }
}

/** @type {(event: Span) => string} */
const titleOf = ({ scope, name }) => (scope ? `${scope}: ${name}` : name);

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
    if (hasRoomForName) paint.text("on-event", titleOf(events[i]), left + 4, top + height / 2 + 0.5, width - 7);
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
  const paint = painterOf("overview", lanes.length * laneHeight);
  const labelEvery = Math.ceil(12 / laneHeight);
  lanes.forEach((lane, i) => {
    paint.box("waiting", gutter, i * laneHeight, view.width, laneHeight - Math.ceil(laneHeight / 12));
    if (lane === chosen) paint.box("link", gutter - 4, i * laneHeight, 3, laneHeight - 1);
    const middle = Math.max((i + 0.5) * laneHeight, 6);
    const colour = lane === chosen ? "text" : "muted";
    if (i % labelEvery === 0) paint.label(overflowOf(lane) > 0 ? "bad" : colour, lane.device, middle);
  });
  for (const strip of overviewStrips) drawStrip(paint, strip, selected);
}

/** @type {(lane: Lane, selected?: Span) => void} */
function drawStreams(lane, selected) {
  const paint = painterOf("streams", Math.max(lane.rows.length, 1) * rowHeight);
  for (const strip of streamStrips(lane)) {
    if (strip.row.depth === 0) {
      paint.label("muted", strip.row.stream, strip.top + strip.height / 2);
      paint.box("waiting", gutter, strip.top, view.width, strip.height);
    }
    drawStrip(paint, strip, selected);
  }
}

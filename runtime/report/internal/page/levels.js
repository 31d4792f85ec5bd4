// The chart of a lane's memory over time.

const levelsHeight = 130;

/** It is 0 in a profile, which has none. */
const capacity = data.timeline.capacity_bytes;
const mostNeeded = Math.max(...lanes.map((lane) => lane.needed_bytes), 1);
/** A capacity far above the need is only named, since it would flatten any picture. */
const capacityIsFar = capacity > 8 * mostNeeded;

/** @type {(lane: Lane) => number} The bytes by which a lane's devices are too small, or 0. */
const overflowOf = (lane) => (capacity > 0 ? Math.max(lane.needed_bytes - capacity, 0) : 0);

/** @type {(lane: Lane, time: number) => number} The index of the level that holds at a time. */
const levelAt = (lane, time) => Math.max(search(lane.memory, (level) => level.seconds * 1e9 > time) - 1, 0);

/** @type {(lane: Lane) => (Node|string)[]} */
function levelsTitle(lane) {
  const hasOverheads = lane.needed_bytes > lane.peak_bytes;
  const overflow = overflowOf(lane);
  return [
    `Memory of ${lane.device}: ${bytes(lane.peak_bytes)} of tensors at its peak`,
    hasOverheads ? `, ${bytes(lane.needed_bytes)} in all` : "",
    overflow > 0 ? el("span.bad", `, ${bytes(overflow)} too much`) : "",
  ];
}

/** @type {(lane: Lane) => void} */
function drawLevels(lane) {
  const paint = painterOf("levels", levelsHeight);
  const highest = 1.15 * (capacityIsFar ? mostNeeded : Math.max(capacity, mostNeeded));
  const y = (amount) => (levelsHeight - 7) * (1 - amount / highest);
  for (const amount of ticks(0, highest / 1.06, Math.max(highest / 6, 1))) {
    paint.label("muted", bytes(amount), y(amount));
    paint.box("line", gutter, Math.round(y(amount)), view.width, 1);
  }
  paint.clip();
  const overflow = overflowOf(lane);
  if (overflow > 0) {
    const top = y(lane.needed_bytes);
    paint.box("overflow", gutter, top, view.width, y(capacity) - top);
    paint.text("bad", `${bytes(overflow)} too much`, gutter + 4, top - 7);
  }
  drawMemoryCurve(paint, lane, y);
  if (capacity > 0) drawCapacity(paint, overflow > 0 ? "bad" : "muted", y(capacity));
}

/** @type {(paint: Painter, colour: string, y: number) => void} */
function drawCapacity(paint, colour, y) {
  const right = gutter + view.width;
  for (let left = gutter; left < right; left += 9) paint.box(colour, left, Math.round(y), 5, 1.5);
  const name = `capacity ${bytes(capacity)}${y < 0 ? " ↑" : ""}`;
  paint.text(colour, name, right - 4, Math.max(y - 7, 6), Infinity, "right");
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

// The chart of a deployment's throughput against one of its latencies.

/** @typedef {{concurrency?: number, tokens_per_second: number, ttft_seconds: number, tpot_seconds: number}} Point */

const curveRoom = { gutter: 84, height: 260, ruler: 20, margin: 14 };

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Point[]} curve
 * @param {Point|false} asked The result for the load of the report.
 * @param {"ttft_seconds"|"tpot_seconds"} latency
 */
function drawCurve(canvas, curve, asked, latency) {
  const { gutter, height, ruler, margin } = curveRoom;
  const width = Math.max(canvas.clientWidth - gutter, 1);
  const paint = new Painter(canvas, { gutter, width, height });
  const shown = [...curve, asked].filter(Boolean);
  const slowest = 1.05 * Math.max(...shown.map((point) => point[latency]));
  const highest = 1.1 * Math.max(...shown.map((point) => point.tokens_per_second));
  const x = (time) => gutter + (width - margin) * (time / slowest);
  const y = (rate) => (height - ruler) * (1 - rate / highest);

  for (const rate of ticks(0, highest / 1.03, highest / 6)) {
    paint.label("muted", scaled(rate, "tok/s", 0, 8), y(rate));
    paint.box("line", gutter, Math.round(y(rate)), width, 1);
  }
  for (const time of ticks(0, slowest, (slowest * 70) / width)) {
    paint.text("muted", seconds(time), x(time), height - ruler / 2, Infinity, "center");
    paint.box("line", Math.round(x(time)), 0, 1, height - ruler);
  }
  const placeOf = (point) => [x(point[latency]), y(point.tokens_per_second)];
  drawPoints(paint, curve, placeOf);
  if (asked) {
    paint.context.strokeStyle = paint.colour("hue-3");
    paint.context.stroke(circle(placeOf(asked), 7));
  }
}

/** @type {(centre: number[], radius: number) => Path2D} */
function circle(centre, radius) {
  const path = new Path2D();
  path.arc(...centre, radius, 0, 2 * Math.PI);
  return path;
}

/**
 * Joins the points, and writes its number of clients beside each that is clear of the one after it.
 * @type {(paint: Painter, curve: Point[], placeOf: (point: Point) => number[]) => void}
 */
function drawPoints(paint, curve, placeOf) {
  const line = new Path2D();
  const places = curve.map(placeOf);
  for (const place of places) line.lineTo(...place);
  Object.assign(paint.context, { strokeStyle: paint.colour("hue-0"), lineWidth: 2 });
  paint.context.stroke(line);
  places.forEach(([left, top], i) => {
    paint.context.fillStyle = paint.colour("hue-0");
    paint.context.fill(circle([left, top], 3.5));
    const [nextLeft, nextTop] = places[i + 1] ?? [Infinity, Infinity];
    const isClear = Math.abs(nextLeft - left) > 30 || Math.abs(nextTop - top) > 11;
    if (isClear) paint.text("text", count(curve[i].concurrency), left - 8, top - 8, Infinity, "right");
  });
}

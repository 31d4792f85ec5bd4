// What the pointer does on the timeline: hover, click, drag and wheel.

/** @typedef {{x: number, y: number, chart?: string}} Place A point within a chart, which is named by its id. */

/** @type {(pointer: MouseEvent) => Place} */
function locate({ clientX, clientY }) {
  const canvas = [...charts.querySelectorAll("canvas")].find((each) => {
    const { top, bottom } = each.getBoundingClientRect();
    return top <= clientY && clientY < bottom;
  });
  const { left, top } = (canvas ?? charts).getBoundingClientRect();
  return { x: clientX - left, y: clientY - top, chart: canvas?.id };
}

/** @type {(place: Place) => Hit|undefined} */
function hitAt({ x, y, chart }) {
  const reach = 2; // Pixels beside an event that still count, or a thin one could not be hit.
  const strips = { overview: overviewStrips, streams: streamStrips(chosen) }[chart] ?? [];
  return strips.filter(({ top, height }) => x >= gutter && top <= y && y < top + height)
    .map(({ lane, row }) => ({ lane, row, event: nearest(row, view.time(x)) }))
    .find(({ event }) => view.x(event.start) - reach <= x && x <= view.x(event.end) + reach);
}

/** @type {(place: Place) => (Node|string)[]} Nothing, where there is neither an event nor a level of memory. */
function tooltipAt(place) {
  const hit = hitAt(place);
  if (hit) return describe(hit);
  const time = view.time(place.x);
  const level = place.chart === "levels" && place.x >= gutter && chosen.memory[levelAt(chosen, time)];
  return level ? [el("b", bytes(level.bytes)), ` in use at ${seconds(time / 1e9, 5)}`] : [];
}

/** @type {(pointer: MouseEvent) => void} */
function hover(pointer) {
  const tooltip = byId("tooltip");
  const contents = tooltipAt(locate(pointer));
  tooltip.hidden = contents.length === 0;
  if (tooltip.hidden) return;
  tooltip.replaceChildren(...contents);
  tooltip.style.left = "0"; // So that it is measured at its full width.
  const fitsBelow = pointer.clientY + 16 + tooltip.offsetHeight < innerHeight;
  const rightmost = document.documentElement.clientWidth - tooltip.offsetWidth - 4;
  styled(tooltip, {
    left: `${clamp(pointer.clientX + 12, 0, rightmost)}px`,
    top: `${pointer.clientY + (fitsBelow ? 16 : -8 - tooltip.offsetHeight)}px`,
  });
}

/** @type {(pointer: MouseEvent) => void} */
function click(pointer) {
  const place = locate(pointer);
  if (place.chart === "overview") chooseLane(lanes[Math.floor(place.y / laneHeight)] ?? chosen);
  select(hitAt(place));
  drawTimeline();
}

/** @type {(wheel: WheelEvent) => void} */
function turnWheel(wheel) {
  const pixels = wheel.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  if (wheel.ctrlKey || wheel.metaKey) {
    const factor = Math.exp(clamp(wheel.deltaY * pixels, -50, 50) / 100);
    view.zoom(factor, view.time(Math.max(locate(wheel).x, gutter)));
  } else if (Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY)) {
    view.pan((wheel.deltaX * pixels) / view.width);
  } else {
    return; // It scrolls the page.
  }
  wheel.preventDefault();
  drawTimeline();
}

function followPointer() {
  const clickSlack = 3; // Pixels that a press may move and still be a click.
  /** @type {{x: number, time: number, moved: boolean}|undefined} */
  let drag;
  charts.onpointerdown = (pointer) => {
    const { x } = locate(pointer);
    if (pointer.button === 0) drag = { x, time: view.time(x), moved: false };
  };
  charts.onpointerleave = () => { byId("tooltip").hidden = true; };
  charts.onpointermove = (pointer) => { if (!drag) hover(pointer); };
  addEventListener("pointermove", (pointer) => {
    if (!drag) return;
    const { x } = locate(pointer);
    drag.moved ||= Math.abs(x - drag.x) > clickSlack;
    if (!drag.moved) return;
    byId("tooltip").hidden = true;
    view.show(view.span, drag.time, (x - gutter) / view.width);
    drawTimeline();
  });
  addEventListener("pointercancel", () => { drag = undefined; });
  addEventListener("pointerup", (pointer) => {
    if (drag && !drag.moved) click(pointer);
    drag = undefined;
  });
  on(charts, "dblclick", zoomToSelection);
  charts.addEventListener("wheel", turnWheel, { passive: false });
}

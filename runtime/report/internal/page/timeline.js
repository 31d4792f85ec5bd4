// The timeline's state, and the pointer and the keys that change it.

/** @typedef {{lane: Lane, row: Row, event: Span}} Hit */

const charts = byId("charts");
let chosen = lanes.find((lane) => lane.peak_bytes === report.peak_bytes) ?? lanes[0];
/** @type {Hit|undefined} */
let selection;

function drawTimeline() {
  view.width = Math.max(charts.clientWidth - gutter, 1);
  drawRuler();
  if (lanes.length > 1) drawOverview(chosen, selection?.event);
  drawStreams(chosen, selection?.event);
  drawLevels(chosen);
}

/** @type {(lane: Lane) => void} */
function chooseLane(lane) {
  if (lane !== chosen) select(undefined);
  chosen = lane;
  byId("lane").selectedIndex = lanes.indexOf(lane);
  byId("streams-title").textContent = `Streams of ${lane.device}`;
  byId("levels-title").textContent = `Memory of ${lane.device}: ${bytes(lane.peak_bytes)} at its peak`;
}

/** @type {(hit: Hit) => HTMLElement[]} */
function describe({ lane, row, event }) {
  return [
    el("p", el("b", event.name), `${event.category === "backward" ? " (backward)" : ""}: ${seconds((event.end - event.start) / 1e9)}`,
      el("span.muted", ` from ${seconds(event.start / 1e9, 5)}, on ${lane.device}, ${row.stream}`)),
    el("p.place", event.where),
  ];
}

/** @type {(hit?: Hit) => void} */
function select(hit) {
  if (hit) chooseLane(hit.lane);
  selection = hit;
  byId("selection").replaceChildren(...(hit ? [...describe(hit), quote(hit.event.where) ?? ""] : []));
}

/** @type {(row: Row, time: number) => Span} */
function nearest({ events }, time) {
  const next = search(events, (event) => event.end > time);
  const [before, after] = [events[next - 1], events[next]];
  return !after || (before && time - before.end < after.start - time) ? before : after;
}

/** @type {(pointer: MouseEvent) => {x: number, y: number, chart?: string}} */
function locate({ clientX, clientY }) {
  const canvas = [...charts.querySelectorAll("canvas")].find((each) => {
    const { top, bottom } = each.getBoundingClientRect();
    return top <= clientY && clientY < bottom;
  });
  const { left, top } = (canvas ?? charts).getBoundingClientRect();
  return { x: clientX - left, y: clientY - top, chart: canvas?.id };
}

/** @type {(place: {x: number, y: number, chart?: string}) => Hit|undefined} */
function hitAt({ x, y, chart }) {
  const reach = 2; // pixels, for events that are thinner than the pointer is steady
  const strips = { overview: overviewStrips, streams: streamStrips(chosen) }[chart] ?? [];
  return strips.filter(({ top, height }) => x >= gutter && top <= y && y < top + height)
    .map(({ lane, row }) => ({ lane, row, event: nearest(row, view.time(x)) }))
    .find(({ event }) => view.x(event.start) - reach <= x && x <= view.x(event.end) + reach);
}

/** @type {(pointer: MouseEvent) => void} */
function hover(pointer) {
  const [place, tooltip] = [locate(pointer), byId("tooltip")];
  const [hit, time] = [hitAt(place), view.time(place.x)];
  const level = place.chart === "levels" && place.x >= gutter && chosen.memory[levelAt(chosen, time)];
  tooltip.hidden = !hit && !level;
  if (tooltip.hidden) return;
  tooltip.replaceChildren(...(hit ? describe(hit) : [el("b", bytes(level.bytes)), ` in use at ${seconds(time / 1e9, 5)}`]));
  tooltip.style.left = "0";
  const below = pointer.clientY + 16 + tooltip.offsetHeight < innerHeight;
  styled(tooltip, {
    left: `${clamp(pointer.clientX + 12, 0, document.documentElement.clientWidth - tooltip.offsetWidth - 4)}px`,
    top: `${pointer.clientY + (below ? 16 : -8 - tooltip.offsetHeight)}px`,
  });
}

const middleOf = (event) => (event.start + event.end) / 2;

function zoomToSelection() {
  if (selection) view.show(1.2 * (selection.event.end - selection.event.start), middleOf(selection.event), 0.5);
}

/** Zooms about the selection if it is in sight. */
function zoomBy(factor) {
  const time = selection && middleOf(selection.event);
  view.zoom(factor, time >= view.start && time <= view.end ? time : view.start + view.span / 2);
}

/** Selects a neighbour, some events along or some rows down, and brings it into sight. */
function moveSelection(along, down) {
  if (chosen.rows.length === 0) return;
  const at = (items, item, offset) => items[clamp(items.indexOf(item) + offset, 0, items.length - 1)];
  const row = selection ? at(chosen.rows, selection.row, down) : chosen.rows[0];
  const event = row === selection?.row ? at(row.events, selection.event, along) : nearest(row, selection?.event.start ?? view.start);
  select({ lane: chosen, row, event });
  if (event.end <= view.start || event.start >= view.end) view.show(view.span, event.start, 0.25);
}

const moveLane = (offset) => chooseLane(lanes[clamp(lanes.indexOf(chosen) + offset, 0, lanes.length - 1)]);

const keys = new Map(Object.entries({
  arrowleft: () => moveSelection(-1, 0),
  arrowright: () => moveSelection(1, 0),
  arrowup: () => moveSelection(0, -1),
  arrowdown: () => moveSelection(0, 1),
  enter: zoomToSelection,
  escape: () => select(undefined),
  w: () => zoomBy(0.5),
  s: () => zoomBy(2),
  a: () => view.pan(-0.2),
  d: () => view.pan(0.2),
  n: () => moveLane(1),
  p: () => moveLane(-1),
  0: () => view.show(step, 0, 0),
}));

/** Listens for something that changes what the charts show. */
function on(target, type, change) {
  target.addEventListener(type, (event) => {
    change(event);
    drawTimeline();
  }, { passive: false });
}

function followPointer() {
  /** @type {{x: number, time: number, moved: boolean}|undefined} */
  let drag;
  charts.onpointerdown = (pointer) => {
    const { x } = locate(pointer);
    if (pointer.button === 0) drag = { x, time: view.time(x), moved: false };
  };
  charts.onpointerleave = () => { byId("tooltip").hidden = true; };
  charts.onpointermove = (pointer) => { if (!drag) hover(pointer); };
  addEventListener("pointermove", (pointer) => {
    const x = drag && locate(pointer).x;
    if (!drag || !(drag.moved ||= Math.abs(x - drag.x) > 3)) return;
    byId("tooltip").hidden = true;
    view.show(view.span, drag.time, (x - gutter) / view.width);
    drawTimeline();
  });
  addEventListener("pointercancel", () => { drag = undefined; });
  addEventListener("pointerup", (pointer) => {
    if (drag && !drag.moved) {
      const place = locate(pointer);
      if (place.chart === "overview") chooseLane(lanes[Math.floor(place.y / laneHeight)] ?? chosen);
      select(hitAt(place));
      drawTimeline();
    }
    drag = undefined;
  });
  on(charts, "dblclick", zoomToSelection);
  charts.addEventListener("wheel", (wheel) => {
    const pixels = wheel.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (wheel.ctrlKey || wheel.metaKey) view.zoom(Math.exp(clamp(wheel.deltaY * pixels, -50, 50) / 100), view.time(Math.max(locate(wheel).x, gutter)));
    else if (Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY)) view.pan((wheel.deltaX * pixels) / view.width);
    else return; // It scrolls the page.
    wheel.preventDefault();
    drawTimeline();
  }, { passive: false });
}

function showTimeline() {
  byId("overview").hidden = byId("lane-choice").hidden = lanes.length === 1;
  byId("merged").hidden = !lanes.flatMap((lane) => lane.rows).some((row) => row.events.some((event) => event.category === "merged"));
  byId("lane").append(...lanes.map((lane) => el("option", lane.device)));
  on(byId("lane"), "change", ({ target }) => chooseLane(lanes[target.selectedIndex]));
  on(byId("zoom-in"), "click", keys.get("w"));
  on(byId("zoom-out"), "click", keys.get("s"));
  on(byId("reset"), "click", keys.get("0"));
  on(charts, "keydown", (press) => {
    const action = keys.get(press.key.toLowerCase());
    if (!action || press.ctrlKey || press.metaKey || press.altKey) return;
    press.preventDefault();
    action();
  });
  followPointer();
  chooseLane(chosen);
  drawTimeline();
  new ResizeObserver(() => { if (charts.clientWidth !== gutter + view.width) requestAnimationFrame(drawTimeline); }).observe(charts);
}

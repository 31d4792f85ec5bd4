// The timeline's state, and the keys and buttons that change it.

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
  const direction = event.category === "backward" ? " (backward)" : "";
  const duration = seconds((event.end - event.start) / 1e9);
  const start = el("span.muted", ` from ${seconds(event.start / 1e9, 5)}, on ${lane.device}, ${row.stream}`);
  return [el("p", el("b", event.name), `${direction}: ${duration}`, start), el("p.place", event.where)];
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
  if (!before || !after) return before ?? after;
  return time - before.end < after.start - time ? before : after;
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
  const time = selection?.event.start ?? view.start;
  const event = row === selection?.row ? at(row.events, selection.event, along) : nearest(row, time);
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

function showTimeline() {
  byId("overview").hidden = byId("lane-choice").hidden = lanes.length === 1;
  const hasMergedEvents = (row) => row.events.some((event) => event.category === "merged");
  byId("merged").hidden = !lanes.flatMap((lane) => lane.rows).some(hasMergedEvents);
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
  const redrawIfResized = () => {
    if (charts.clientWidth !== gutter + view.width) requestAnimationFrame(drawTimeline);
  };
  new ResizeObserver(redrawIfResized).observe(charts);
}

// The timeline's state, and the keys and buttons that change it.

const charts = byId("charts");
let chosen = lanes.find((lane) => lane.needed_bytes === mostNeeded) ?? lanes[0];

function drawTimeline() {
  view.width = Math.max(charts.clientWidth - gutter, 1);
  drawRuler();
  if (lanes.length > 1) drawOverview(chosen, selection?.event);
  drawStreams(chosen, selection?.event);
  drawLevels(chosen);
}

/** @type {(lane: Lane) => void} */
function chooseLane(lane) {
  if (lane === chosen) return;
  select(undefined);
  chosen = lane;
  nameChosenLane();
  showOwners(lane.device, lane.largest);
}

function nameChosenLane() {
  byId("lane").selectedIndex = lanes.indexOf(chosen);
  const others = chosen.represents && el("span.muted", `, for ${chosen.represents}`);
  byId("streams-title").replaceChildren(`Streams of ${chosen.device}`, others);
  byId("levels-title").replaceChildren(...levelsTitle(chosen));
}

function zoomToSelection() {
  if (selection) view.show(1.2 * (selection.event.end - selection.event.start), middleOf(selection.event), 0.5);
}

/** Zooms about the selection if it is in sight. */
function zoomBy(factor) {
  const time = selection && middleOf(selection.event);
  view.zoom(factor, time >= view.start && time <= view.end ? time : view.start + view.span / 2);
}

const moveLane = (offset) => chooseLane(lanes[clamp(lanes.indexOf(chosen) + offset, 0, lanes.length - 1)]);

const keys = new Map(Object.entries({
  arrowleft: () => moveAlong(-1),
  arrowright: () => moveAlong(1),
  arrowup: () => moveAcross(-1),
  arrowdown: () => moveAcross(1),
  enter: zoomToSelection,
  escape: () => select(undefined),
  w: () => zoomBy(0.5),
  s: () => zoomBy(2),
  a: () => view.pan(-0.2),
  d: () => view.pan(0.2),
  n: () => moveLane(1),
  p: () => moveLane(-1),
  0: () => view.show(duration, 0, 0),
}));

/** Listens for something that changes what the charts show. */
function on(target, type, change) {
  target.addEventListener(type, (event) => {
    change(event);
    drawTimeline();
  }, { passive: false });
}

/** What each colour of the timeline stands for. */
const categoryNames = {
  forward: "compute",
  backward: "backward",
  "weight-gradient": "weight gradients",
  communication: "communication",
  merged: "many in one",
  bubble: "pipeline bubble",
  tracing: "tracing",
  compiling: "compiling",
  dispatch: "dispatch",
  lua: "Lua",
};

function showLegend() {
  const events = lanes.flatMap((lane) => lane.rows).flatMap((row) => row.events);
  const used = new Set(events.map((event) => event.category));
  const entries = Object.entries(categoryNames).filter(([category]) => used.has(category));
  const items = entries.map(([category, name]) => el("li", swatch(category), name));
  byId("timeline").querySelector(".legend").append(...items);
}

/** @param {string} omissions A sentence on what the timeline leaves out. */
function showTimeline(omissions) {
  byId("timeline").hidden = lanes.length === 0;
  if (lanes.length === 0) return;
  byId("omissions").textContent = omissions;
  showLegend();
  byId("overview").hidden = byId("lane-choice").hidden = lanes.length === 1;
  byId("lane").append(...lanes.map((lane) => el("option", lane.device, overflowOf(lane) > 0 && " (does not fit)")));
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
  nameChosenLane();
  drawTimeline();
  addEventListener("themechange", drawTimeline);
  const redrawIfResized = () => {
    if (charts.clientWidth !== gutter + view.width) requestAnimationFrame(drawTimeline);
  };
  new ResizeObserver(redrawIfResized).observe(charts);
}

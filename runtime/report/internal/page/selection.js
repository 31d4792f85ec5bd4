// The selected event: its description, and how the arrow keys move it.

/** @typedef {{lane: Lane, row: Row, event: Span}} Hit */

/** @type {Hit|undefined} */
let selection;

const directions = new Map([["backward", " (backward)"], ["weight-gradient", " (weight gradients)"]]);

/** @type {(hit: Hit) => HTMLElement[]} */
function describe({ lane, row, event }) {
  const duration = seconds((event.end - event.start) / 1e9);
  const sizes = ["received", "allocated"].map((kind) => event[kind] > 0 && `, ${bytes(event[kind])} ${kind}`);
  const start = el("span.muted", ` from ${seconds(event.start / 1e9, 5)}, on ${lane.device}, ${row.stream}`);
  return [
    el("p", el("b", titleOf(event)), directions.get(event.category), `: ${duration}`, ...sizes, start),
    el("p.detail", event.detail),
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
  if (!before || !after) return before ?? after;
  return time - before.end < after.start - time ? before : after;
}

const middleOf = (event) => (event.start + event.end) / 2;

/** @type {(a: Span, b: Span) => boolean} */
const overlap = (a, b) => a.start < b.end && b.start < a.end;

/**
 * Returns the event of another row that goes with the selection, if any does. In the same stream that is a part of it,
 * or what it is a part of. In another it is the nearest, unless that belongs to another pass of a pipeline.
 * @type {(row: Row) => Span|undefined}
 */
function counterpartIn(row) {
  const { lane, event } = selection;
  const first = row.events[search(row.events, (other) => other.end > event.start)];
  if (first && overlap(first, event)) return first;
  if (row.stream === selection.row.stream) return undefined;
  const closest = nearest(row, event.start);
  const passOf = (span) => nearest(lane.rows[0], middleOf(span));
  const touches = closest.end >= event.start && closest.start <= event.end;
  return !lane.pipelined || touches || passOf(closest) === passOf(event) ? closest : undefined;
}

/** Selects the next event of the row, or with -1 the one before. The first press selects one in sight. */
function moveAlong(offset) {
  const row = selection?.row ?? chosen.rows[0];
  if (!row) return;
  const last = row.events.length - 1;
  const neighbour = selection && row.events[clamp(row.events.indexOf(selection.event) + offset, 0, last)];
  reveal({ lane: chosen, row, event: neighbour ?? nearest(row, view.start) });
}

/** Selects the counterpart in the nearest row below that has one, or with -1 above. */
function moveAcross(offset) {
  if (!selection) return moveAlong(0);
  for (let i = chosen.rows.indexOf(selection.row) + offset; chosen.rows[i]; i += offset) {
    const event = counterpartIn(chosen.rows[i]);
    if (event) return reveal({ lane: chosen, row: chosen.rows[i], event });
  }
}

/**
 * Selects an event, and pans and scrolls until it is in sight. The ruler sticks to the top of the window and the
 * description to its bottom, so it must lie between them.
 * @type {(hit: Hit) => void}
 */
function reveal(hit) {
  select(hit);
  if (hit.event.end <= view.start || hit.event.start >= view.end) view.show(view.span, hit.event.start, 0.25);
  const top = byId("streams").getBoundingClientRect().top + chosen.rows.indexOf(hit.row) * rowHeight;
  const highest = byId("ruler").offsetHeight + rowHeight;
  const lowest = innerHeight - byId("selection").offsetHeight - 2 * rowHeight;
  scrollBy(0, top - clamp(top, highest, lowest));
}

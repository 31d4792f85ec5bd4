// What the charts of the timeline share: their lanes, and a window of time.

/**
 * @typedef {Object} Span An event, in nanoseconds.
 * @property {number} start
 * @property {number} end
 * @property {number} received In bytes.
 * @property {number} allocated
 * @property {string} name
 * @property {string} category It names a colour of the style.
 * @property {string} scope
 * @property {string} where
 * @property {string} detail
 */
/** @typedef {{stream: string, depth: number, events: Span[]}} Row */
/**
 * @typedef {Object} Lane
 * @property {string} device
 * @property {string} represents
 * @property {Row[]} rows
 * @property {{seconds: number, bytes: number}[]} memory
 * @property {number} peak_bytes
 * @property {number} needed_bytes With the allocator's and the runtime's shares.
 * @property {Object[]} largest
 * @property {boolean} pipelined Its outermost events are passes of a pipeline.
 */

/** @type {Lane[]} */
const lanes = data.timeline.lanes;
for (const row of lanes.flatMap((lane) => lane.rows)) {
  row.events = row.events.map(([start, end, received, allocated, ...texts]) => {
    const [name, category, scope, where, detail] = texts.map((index) => data.timeline.texts[index]);
    return { start, end, received, allocated, name, category, scope, where, detail };
  });
}

/** The width of the labels on the left of each chart. */
const gutter = innerWidth < 600 ? 76 : 124;
/** The length of the whole timeline, in nanoseconds. */
const duration = Math.max(data.timeline.seconds * 1e9, 1);

/** The window of time that is shown, in nanoseconds, over a width in pixels. */
const view = {
  start: 0,
  span: duration,
  width: 1,
  x(time) { return gutter + ((time - this.start) / this.span) * this.width; },
  time(x) { return this.start + ((x - gutter) / this.width) * this.span; },
  get end() { return this.start + this.span; },
  /** Shows a span, with a time at some share of the width: 0 is the left edge, and 0.5 the middle. */
  show(span, time, share) {
    this.span = clamp(span, Math.min(100, duration), duration);
    this.start = clamp(time - share * this.span, 0, duration - this.span);
  },
  zoom(factor, time) { this.show(this.span * factor, time, (time - this.start) / this.span); },
  pan(share) { this.show(this.span, this.start, -share); },
};

/** @type {(id: string, height: number) => Painter} */
const painterOf = (id, height) => new Painter(byId(id), { gutter, width: view.width, height });

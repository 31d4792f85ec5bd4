// A way to paint a chart, and to find its ticks.

/** A cleared canvas, in the colours of the page's style. */
class Painter {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {{gutter: number, width: number, height: number}} room The labels take the gutter, left of the width.
   */
  constructor(canvas, { gutter, width, height }) {
    canvas.style.height = `${height}px`;
    const inPixels = (length) => Math.round(length * devicePixelRatio);
    const size = { width: inPixels(gutter + width), height: inPixels(height) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    Object.assign(this, { gutter, width, height });
    this.style = getComputedStyle(canvas);
    this.colours = new Map();
    this.context = canvas.getContext("2d");
    this.context.reset();
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = "11px system-ui, sans-serif";
    this.context.textBaseline = "middle";
  }

  colour(name) {
    if (!this.colours.has(name)) this.colours.set(name, this.style.getPropertyValue(`--${name}`));
    return this.colours.get(name);
  }

  box(colour, x, y, width, height) {
    this.context.fillStyle = this.colour(colour);
    this.context.fillRect(x, y, width, height);
  }

  outline(colour, x, y, width, height) {
    Object.assign(this.context, { strokeStyle: this.colour(colour), lineWidth: 1.5 });
    this.context.strokeRect(x, y, width, height);
  }

  /** Writes as much of a text as has room. */
  text(colour, text, x, y, room = Infinity, align = "left") {
    const width = this.context.measureText(text).width;
    if (width > room) {
      const fitting = Math.floor((text.length * room) / width);
      text = `${text.slice(0, Math.max(fitting - 2, 0))}…`;
    }
    Object.assign(this.context, { fillStyle: this.colour(colour), textAlign: align });
    this.context.fillText(text, x, y);
  }

  label(colour, text, y) { this.text(colour, text, this.gutter - 8, y, this.gutter - 8, "right"); }

  /** Keeps what follows out of the labels. */
  clip() {
    this.context.rect(this.gutter, 0, this.width, this.height);
    this.context.clip();
  }
}

/**
 * Returns the index of the first item that passes a test which, once true, stays so.
 * @type {(items: Object[], passes: (item: Object) => boolean) => number}
 */
function search(items, passes) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Returns round numbers within a range, at least `least` apart: ticks(3, 17, 4) is [5, 10, 15]. */
function ticks(from, to, least) {
  const power = 10 ** Math.floor(Math.log10(least));
  const interval = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const first = Math.ceil(from / interval);
  return Array.from({ length: Math.floor(to / interval) - first + 1 }, (_, i) => (first + i) * interval);
}

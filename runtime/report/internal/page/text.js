// The page's data, and how elements and amounts are written.

const byId = (id) => document.getElementById(id);
const { header, data } = JSON.parse(byId("data").textContent);

/**
 * Makes an element. Strings become text nodes, and this is the only way that the page makes markup.
 * @param {string} selector A tag and any classes, like "p.muted".
 * @param {...(Node|string|false|undefined)} children
 * @returns {HTMLElement}
 */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

/** @type {(element: HTMLElement, style: Object<string, string>) => HTMLElement} */
function styled(element, style) {
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  return element;
}

const prefixes = ["n", "µ", "m", "", "k", "M", "G", "T", "P", "E", "Z", "Y"];
const unprefixed = prefixes.indexOf("");

/**
 * Writes an amount with a decimal prefix, whose power of 1000 is from `lowest` to `highest`.
 * scaled(0.0123, "s", -3, 0) is "12.3 ms", and scaled(4500, "s", -3, 0) is "4500 s".
 * @type {(amount: number, unit: string, lowest: number, highest: number, digits?: number) => string}
 */
function scaled(amount, unit, lowest, highest, digits = 3) {
  const rounded = Number(amount.toPrecision(digits));
  const power = rounded > 0 ? clamp(Math.floor(Math.log10(rounded) / 3), lowest, highest) : 0;
  const figure = Number((rounded / 1000 ** power).toPrecision(digits));
  return `${figure} ${prefixes[unprefixed + power]}${unit}`;
}

/** Writes a whole number, unless that would lose most of the amount. */
function count(amount) {
  const digits = amount < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
  return amount.toLocaleString("en-US", digits);
}

const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const bytes = (amount) => scaled(amount, "B", 0, 8);
const flops = (amount) => scaled(amount, "FLOP", 0, 8);
const seconds = (amount, digits) => scaled(amount, "s", -3, 0, digits);
const percent = (share, decimals = 0) => `${(100 * share).toFixed(decimals)}%`;
const shareOf = (part, whole) => (whole > 0 ? part / whole : 0);
const devices = (amount) => `${count(amount)} ${amount === 1 ? "device" : "devices"}`;
const hue = (index) => `var(--hue-${index % 7})`;

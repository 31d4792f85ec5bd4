// The cards at the top of a page, each with one large figure.

/** @typedef {{name: string, amount: number, colour: string}} Share Its colour is a variable of the style. */

/** @type {(colour: string) => HTMLElement} */
const swatch = (colour) => styled(el("i"), { background: `var(--${colour})` });

/**
 * Makes a card: a large figure, a bar of shares, and their legend.
 * @param {string} title
 * @param {(Node|string)[]} figure
 * @param {Share[]} shares
 * @param {number} whole What the shares are of. If they come to more, the bar marks it.
 * @param {(amount: number) => string} format
 */
function sharesCard(title, figure, shares, whole, format) {
  shares = shares.filter((share) => share.amount > 0);
  const total = Math.max(whole, shares.reduce((sum, share) => sum + share.amount, 0));
  const segments = shares.map(({ amount, colour }) =>
    styled(el("span"), { width: percent(amount / total, 3), background: `var(--${colour})` }));
  const limit = total > 1.001 * whole && styled(el("span.limit"), { left: percent(whole / total, 3) });
  const legend = shares.map(({ name, amount, colour }) =>
    el("li", swatch(colour), `${name} `, el("b", format(amount))));
  const bar = el("div.bar", ...segments, limit);
  return el("section", el("h2", title), el("p.figure", ...figure), bar, el("ul.legend", ...legend));
}

/** @type {(title: string, whole: number, shares: Share[]) => HTMLElement} A card of some seconds and their parts. */
function timeCard(title, whole, shares) {
  const format = (amount) => `${seconds(amount)} (${percent(amount / whole)})`;
  return sharesCard(title, [el("b", seconds(whole))], shares, whole, format);
}

/**
 * Makes a card of a large figure and some facts, such as ["788", "tokens/s a device"]. A falsy fact is left out.
 * @type {(title: string, figure: (Node|string)[], facts: [string, string][]) => HTMLElement}
 */
function factsCard(title, figure, facts) {
  const items = facts.filter(Boolean).map(([amount, what]) => el("li", el("b", amount), ` ${what}`));
  return el("section", el("h2", title), el("p.figure", ...figure), el("ul.legend", ...items));
}

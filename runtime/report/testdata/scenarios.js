// What browser_test.go does to a report, as a user would. A failed check throws, and so reaches the console.

let page;
const one = (selector) => page.document.querySelector(selector);
const all = (selector) => [...page.document.querySelectorAll(selector)];

function equal(got, want) {
  if (got !== want) throw new Error(`got ${JSON.stringify(got)}, want ${JSON.stringify(want)}`);
}

function shows(selector, text) {
  const element = one(selector);
  if (!element.checkVisibility() || !element.textContent.includes(text)) {
    throw new Error(`${selector} does not show ${JSON.stringify(text)}: ${JSON.stringify(element.textContent)}`);
  }
}

function press(...keys) {
  for (const key of keys) one("#charts").dispatchEvent(new page.KeyboardEvent("keydown", { key, bubbles: true }));
}

/** Sends an event to a point of a chart, in shares of its size. */
function point(type, selector, x, y, more) {
  const { left, top, width, height } = one(selector).getBoundingClientRect();
  const Kind = type === "wheel" ? page.WheelEvent : page.PointerEvent;
  const position = { clientX: left + x * width, clientY: top + y * height };
  one(selector).dispatchEvent(new Kind(type, { ...position, bubbles: true, ...more }));
}

/** Names the colour of the page's style that a chart has at a point. */
function colourAt(selector, x, y) {
  const canvas = one(selector);
  const copy = new OffscreenCanvas(1, 1).getContext("2d");
  copy.drawImage(canvas, -Math.floor(x * canvas.width), -Math.floor(y * canvas.height));
  const rgb = [...copy.getImageData(0, 0, 1, 1).data.slice(0, 3)];
  const hex = "#" + rgb.map((byte) => byte.toString(16).padStart(2, "0")).join("");
  const style = page.getComputedStyle(canvas);
  return ["forward", "backward", "waiting"].find((name) => style.getPropertyValue(`--${name}`) === hex);
}

const scenarios = {
  collectives() {
    shows("h1", "Prediction for h100_16, on 16 devices");
    shows("#caveat", "Times are predictions");
    shows("#cards", "times in 85.9 GB");
    shows("#cards .good", "fits");
    shows("#meshes", "dp: 2 blocks of 8 devices, over network");
    shows("#meshes", "tp: 8 devices, over nvlink");
    one("#collectives [aria-expanded=true]").click();
    for (const [kind, line, text] of [
      ["all_reduce", "4", '  local y = tl.matmul(x, w):shard(mesh:spec("dp,-"))'],
      ["all_gather", "5", '  return y:shard(mesh:spec("-,-"))'],
    ]) {
      equal(one("#collectives mark"), null);
      const link = all("#collectives tr").find((row) => row.cells[0].textContent === kind).querySelector("button");
      equal(link.textContent.endsWith(`step.lua:${line}`), true);
      link.click();
      shows("#collectives mark", text);
      equal(one("#collectives mark").dataset.line, line);
      link.click();
    }
  },

  pointer() {
    // The labels take a ninth of the width, and so does each second. The four lanes make a V around the bubble.
    const second = (time) => (time + 1.5) / 9;
    const [first, last] = [0.03, 0.78];
    const backgrounds = new Set();
    for (let themes = 0; themes < 2; themes++, one("#theme").click()) {
      const times = [0, 1, 2, 3, 4, 5, 6, 7];
      const picture = (y) => times.map((time) => colourAt("#overview", second(time), y)?.[0]).join("");
      equal(picture(first), "fwwwwwwb");
      equal(picture(last), "wwwfbwww");
      backgrounds.add(page.getComputedStyle(page.document.body).backgroundColor);
    }
    equal(backgrounds.size, 2);

    point("pointermove", "#overview", second(7), first);
    shows("#tooltip", "stage 0 (backward): 1 s from 7 s, on gpu:0");
    point("pointermove", "#overview", second(3), first);
    equal(one("#tooltip").hidden, true);
    point("pointermove", "#levels", second(3), 0.5);
    shows("#tooltip", "4 GB in use at");
    point("pointerdown", "#overview", second(3), last);
    point("pointerup", "#overview", second(3), last);
    shows("#streams-title", "gpu:3");
    shows("#selection", "stage 3: 1 s from 3 s");

    const ruler = () => one("#ruler").toDataURL();
    const whole = ruler();
    const dragEvents = [["pointerdown", 0.6], ["pointermove", 0.5], ["pointerup", 0.5]];
    const drag = () => dragEvents.forEach(([type, x]) => point(type, "#streams", x, 0.1));
    const seen = new Set([whole]);
    for (const change of [
      () => point("wheel", "#streams", 0.5, 0.1, { deltaY: -50, ctrlKey: true }), drag,
      () => press("w"), () => press("a"), () => press("Enter"), () => one("#zoom-in").click(),
    ]) {
      change();
      if (seen.has(ruler())) throw new Error(`${change} did not move the view`);
      seen.add(ruler());
    }
    press("0");
    equal(ruler(), whole);
  },

  keys() {
    shows("#settings", "pp=4");
    shows("#cards", "tokens/s");
    press("n", "n", "n");
    shows("#levels-title", "Memory of gpu:3");
    press("p", "p", "p");
    shows("#levels-title", "Memory of gpu:0");
    for (let i = 0; i < 200 && !one("#selection").textContent.includes("micro-batch 0"); i++) press("ArrowRight");
    shows("#selection", "micro-batch 0");
    press("ArrowDown");
    shows("#selection .place", "[tl]/");
    equal(one("#selection mark").textContent.trim().length > 0, true);
  },

  names(names) {
    press("ArrowRight");
    point("pointermove", "#streams", 0.5, 0.5);
    for (const name of names) shows("main", name);
    shows("#tooltip", names.find((name) => name.startsWith("op")));
    equal(page.document.title.includes(names[0]), true);
    equal(all("img").length, 0);
    equal(all("script").length, 2);
    equal(window.pwned, undefined);
  },

  manyRows(count) {
    equal(all("#collectives tbody tr").length < count, true);
    one("#collectives .more").click();
    equal(all("#collectives tbody tr").length, count);
  },

  empty() {
    press("ArrowRight", "w", "n");
    point("pointermove", "#levels", 0.5, 0.5);
    shows("#cards", "0 s");
    equal(one("#collectives").hidden, true);
    equal(/NaN|undefined/.test(one("main").textContent), false);
  },

  /** Returns the milliseconds of some redraws. Reading a pixel makes the browser paint. */
  redraw(times) {
    const start = performance.now();
    for (let i = 0; i < times; i++) {
      press("0");
      for (const chart of ["#ruler", "#overview", "#streams", "#levels"]) colourAt(chart, 0.5, 0.5);
    }
    return performance.now() - start;
  },
};

function run(report) {
  page = report;
  document.getElementById("outcome").textContent = JSON.stringify(scenarios[task.scenario](task.given) ?? true);
}

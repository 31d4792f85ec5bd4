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

const hexOf = (rgb) => "#" + [...rgb].map((byte) => byte.toString(16).padStart(2, "0")).join("");

/** Names the colour of the page's style that a chart has at a point. */
function colourAt(selector, x, y) {
  const canvas = one(selector);
  const copy = new OffscreenCanvas(1, 1).getContext("2d");
  copy.drawImage(canvas, -Math.floor(x * canvas.width), -Math.floor(y * canvas.height));
  const hex = hexOf(copy.getImageData(0, 0, 1, 1).data.slice(0, 3));
  const style = page.getComputedStyle(canvas);
  const names = ["forward", "backward", "waiting", "bubble", "weight-gradient"];
  return names.find((name) => style.getPropertyValue(`--${name}`) === hex);
}

/** Finds the box of the pixels of a chart that have a colour of the page's style. */
function boundsOfColour(selector, name) {
  const canvas = one(selector);
  const wanted = page.getComputedStyle(canvas).getPropertyValue(`--${name}`);
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
  const [xs, ys] = [[], []];
  for (let pixel = 0; 4 * pixel < data.length; pixel++) {
    if (hexOf(data.subarray(4 * pixel, 4 * pixel + 3)) !== wanted) continue;
    xs.push(pixel % canvas.width);
    ys.push(Math.floor(pixel / canvas.width));
  }
  return { left: Math.min(...xs), right: Math.max(...xs), top: Math.min(...ys), bottom: Math.max(...ys) };
}

/** Presses a key until the selection's description matches. */
function pressUntil(key, pattern) {
  for (let i = 0; i < 500; i++) {
    if (pattern.test(one("#selection").textContent)) return;
    press(key);
  }
  throw new Error(`${key} never led to ${pattern}`);
}

function resize(width, height) {
  Object.assign(document.querySelector("iframe"), { width, height });
  equal(page.innerWidth, width);
}

function isInWindow(element) {
  const { left, top, right, bottom } = element.getBoundingClientRect();
  return left >= 0 && top >= 0 && right <= page.innerWidth && bottom <= page.innerHeight + 0.5;
}

/** Checks that no table, cell or card is cut off, or needs scrolling sideways. */
function fitsItsWidth() {
  const width = page.document.documentElement.clientWidth;
  equal(page.document.documentElement.scrollWidth, width);
  for (const box of all(".scroll")) equal(box.scrollWidth, box.clientWidth);
  for (const cell of all("td, .blocks span, #cards li").filter((each) => each.checkVisibility())) {
    if (cell.getBoundingClientRect().right > width) throw new Error(`${cell.textContent} is cut off`);
  }
}

const scenarios = {
  collectives() {
    shows("h1", "Prediction for h100_16, on 16 devices");
    shows("#caveat", "Times are predictions");
    shows("#cards", " times in ");
    shows("#cards .good", "fits");
    shows("#meshes", "dp: 2 blocks of 8 devices, over network");
    shows("#meshes", "tp: 8 devices, over nvlink");
    one("#collectives [aria-expanded=true]").click();
    for (const [kind, line, text] of [
      ["all_reduce", "4", '  local y = tl.matmul(x, w):shard(mesh:spec("dp,-"))'],
      ["all_gather", "5", '  return y:shard(mesh:spec("-,-"))'],
    ]) {
      equal(one("#collectives mark"), null);
      const link = all("#collectives tr").find((row) => row.cells[1].textContent === kind).querySelector("button");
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
    resize(1200, 600); // The streams begin below this window.
    shows("#settings", "pp=4");
    shows("#cards", "tokens/s");
    press("n", "n", "n");
    shows("#levels-title", "Memory of gpu:6");
    press("p", "p", "p");
    shows("#streams-title", "gpu:0, for the 2 devices of stage 0");

    pressUntil("ArrowRight", /micro-batch 2/);
    equal(isInWindow(one("#selection")), true);
    const streamsTop = one("#streams").getBoundingClientRect().top;
    equal(streamsTop > 0 && streamsTop + 19 < one("#selection").getBoundingClientRect().top, true);
    const later = one("#selection").textContent;
    press("ArrowDown"); // Only micro-batch 0 shows its kernels.
    equal(one("#selection").textContent, later);

    pressUntil("ArrowLeft", /micro-batch 0/);
    press("ArrowDown");
    pressUntil("ArrowRight", /^MLP: einsum/);
    shows("#selection .detail", "bf16[1,1024,4096], bf16[4096,7168] → bf16[1,1024,7168]");
    shows("#selection .place", "[tl]/models/blocks/mlp.lua");
    equal(one("#selection mark").textContent.trim().length > 0, true);
    equal(isInWindow(one("#selection")), true);
    press("ArrowUp");
    shows("#selection", "micro-batch 0");

    pressUntil("ArrowDown", /nvlink/);
    pressUntil("ArrowRight", /^MLP: reduce_scatter/);
    shows("#selection", "4.19 MB received"); // half of bf16[1024,4096]
    shows("#selection .detail", "along tp, for einsum: ");
    shows("#selection .detail", "pending sum over tp");

    shows("#ranking .blocks span", "MLP");
    shows("#ranking .blocks", "logits");
    for (const width of [1200, 870, 600, 390]) {
      resize(width, 700);
      fitsItsWidth();
    }
    for (const table of ["#ranking", "#owners", "#collectives"]) shows(`${table} td.prose`, "");
  },

  overflow() {
    shows("#cards .overflow", "3 GB too much on gpu:0 (stage 0), and also on gpu:1");
    shows("#levels-title", "gpu:0: 9 GB of tensors at its peak, 11 GB in all, 3 GB too much");
    shows("#owners", "of gpu:0");
    shows("#owners", "held by stage 0");
    press("n");
    shows("#levels-title", "1 GB too much");
    shows("#owners", "of gpu:1");
    shows("#owners", "held by stage 1");
    press("n");
    equal(one("#levels-title").textContent.includes("too much"), false);
    equal(all("#lane option").map((option) => option.textContent).join(), "gpu:0 (does not fit),gpu:1 (does not fit),gpu:2");

    const second = (time) => (time + 1.5) / 9; // as in pointer
    const picture = [0, 1, 2, 3, 4, 5, 6, 7].map((time) => colourAt("#overview", second(time), 0.03));
    equal(picture.join(" "), "forward bubble bubble bubble bubble backward weight-gradient waiting");
    point("pointermove", "#overview", second(2), 0.03);
    shows("#tooltip", "pipeline bubble: 4 s from 1 s");
    shows("#cards", "pipeline bubble 4 s (50%)");
    for (let themes = 0; themes < 2; themes++, one("#theme").click()) {
      const colourOf = (item) => page.getComputedStyle(item.querySelector("i")).backgroundColor;
      const items = [...all("#cards section:first-child li"), ...all("#timeline .legend li")];
      const nameOf = (item) => item.textContent.replace(/^exposed | \d.*/g, "");
      equal(new Set(items.map(colourOf)).size, new Set(items.map(nameOf)).size); // Each colour has one meaning.
      equal(items.map(nameOf).includes("idle") && items.map(nameOf).includes("many in one"), true);
    }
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

  profile() {
    shows("#caveat", "Times are measured");
    for (const phase of ["kernels", "tracing", "compiling", "Lua"]) shows("#cards", phase);
    shows("#ranking .blocks", "layer");
    shows("#kernels", "mul+tanh");
    shows("#owners", "the arguments of jit");
    shows("#calls", "step.lua:6");
    pressUntil("ArrowRight", /^layer: matmul/);
    shows("#selection", "65.5 kB allocated");
    shows("#selection .detail", "f32[128,128], f32[128,128] → f32[128,128]");
    shows("#selection mark", "local scaled");
    one("#ranking td.prose button").click(); // The line that tanh is fused with.
    shows("#ranking mark", "local scaled");
    equal(/NaN|undefined|redicted/.test(one("main").textContent), false);
    resize(390, 700);
    fitsItsWidth();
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

  curve() {
    for (const text of ["800tokens/s", "900 ms p99", "$5", "prefill 60"]) shows("#cards", text);
    equal(all("#curve tbody tr").length, 2);
    shows("#curve tbody tr:last-child", "1,000");
    for (const chart of ["#by-tpot", "#by-ttft"]) {
      const line = boundsOfColour(chart, "hue-0");
      const ring = boundsOfColour(chart, "hue-3");
      equal(line.left < ring.left && ring.right < line.right, true);
      // The ring's 800 tokens/s lie three quarters of the way from the curve's 200 to its 1,000.
      const height = (line.bottom - (ring.top + ring.bottom) / 2) / (line.bottom - line.top);
      equal(Math.abs(height - 0.75) < 0.03, true);
    }
    resize(400, 900);
    page.dispatchEvent(new page.Event("resize"));
    fitsItsWidth();
  },

  problem(text) {
    for (const selector of ["h1", "#settings", "#cards"]) shows(selector, text);
    shows("#cards .bad", "Does not fit");
    equal(one("#curve").hidden, true);
    equal(/NaN|undefined/.test(one("main").textContent), false);
    equal(window.pwned, undefined);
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

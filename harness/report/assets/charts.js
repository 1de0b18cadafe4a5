// Charts: drawing on sight, isolating, zooming and saving.

const FONT = 12;
const SAVED_WIDTH = 560;
const MIN_DRAG = 8; // pixels: less is a click, or leaves that axis alone
const MIN_ZOOM = 1e-3; // of an axis: the numbers are not kept finer
const isolated = new Set();

// Compiling Vega takes longer than all the rest of the page, so the text and tables come first.
function embed(box, given, zoom) {
  if (!window.vegaEmbed) document.head.append(element("script", {}, document.getElementById("vega").textContent));
  const spec = structuredClone(SHARED.vega);
  const values = { given, zoom, isolated: [...isolated] };
  for (const signal of spec.signals) if (signal.name in values) signal.value = values[signal.name];
  // `ast` interprets Vega's expressions, since the page forbids `eval`.
  return vegaEmbed(box, spec, { actions: false, ast: true, renderer: "svg", defaultStyle: false });
}

function swatch({ colour, dash, symbol }) {
  const line = dash ? `<path d="M-13,0H13" stroke="${colour}" stroke-width="2" stroke-dasharray="${dash}"/>` : "";
  const marker = symbol ? `<use href="#${symbol}" fill="${colour}" transform="scale(4.5)"/>` : "";
  return element("span", { innerHTML: `<svg viewBox="-13 -7 26 14" aria-hidden="true">${line}${marker}</svg>` });
}

class Figure {
  zoom = {};

  constructor(box) {
    this.box = box;
    this.plot = box.querySelector(".plot");
    this.menu = box.querySelector("select");
    this.title = box.querySelector("h4").textContent;
    this.menu?.addEventListener("change", () => this.turn());
    box.querySelector(".save").addEventListener("click", () => this.save());
    box.querySelector(".reset").addEventListener("click", () => (this.setZoom({}), this.plot.focus()));
    this.plot.addEventListener("dblclick", () => this.setZoom({}));
    this.plot.addEventListener("pointerdown", (event) => this.drag(event));
    this.plot.addEventListener("keydown", (event) => this.press(event));
  }

  get chart() {
    return (this.parsed ??= JSON.parse(this.box.querySelector("script").textContent));
  }

  get shown() {
    return this.chart.views[this.menu?.selectedIndex ?? 0];
  }

  given(more) {
    const view = this.menu?.selectedIndex ?? 0;
    return { chart: structuredClone(this.chart), view, font: FONT, heading: [], legend: false, ...more };
  }

  refresh() {
    if (this.plot.clientWidth && this.width !== this.plot.clientWidth) this.draw();
  }

  async draw() {
    if (!this.width) this.follow();
    this.width = this.plot.clientWidth || SAVED_WIDTH;
    const holder = (this.holder = element("div"));
    const { view } = await embed(holder, this.given({ width: this.width }), this.zoom);
    if (holder !== this.holder) return view.finalize(); // a later drawing has begun
    this.view?.finalize();
    this.view = view;
    this.plot.replaceChildren(holder);
    if (this.listed !== this.shown) this.list();
  }

  turn() {
    this.setZoom({});
    this.draw();
  }

  // The legend, and the chart in words.
  list() {
    this.listed = this.shown;
    const entries = this.shown.legend.map((entry) => {
      if (!entry.method) return element("span", {}, swatch(entry), entry.text);
      const title = `Isolate ${entry.label} in every chart`;
      const button = element("button", { type: "button", value: entry.label, title }, swatch(entry), entry.text);
      button.ariaPressed = isolated.has(entry.label);
      button.onclick = () => isolate(entry.label);
      button.onpointerenter = ({ pointerType }) => pointerType === "mouse" && this.stress([...isolated, entry.label]);
      button.onpointerleave = () => this.stress([...isolated]);
      return button;
    });
    this.box.querySelector(".legend").replaceChildren(...entries);
    const sentences = this.sentences();
    this.box.querySelector(".words ul").replaceChildren(...sentences.map((text) => element("li", {}, text)));
    this.plot.ariaLabel = [`${this.title}.`, ...sentences.slice(0, 20)].join(" ");
  }

  sentences() {
    const { x, y, name, marks } = this.shown;
    const said = (axis, at) => axis.names[Math.round(at)] ?? +(axis.log ? 10 ** at : at).toPrecision(axis.log ? 2 : 5);
    const titled = (axis) => `${axis.names.length ? "names" : axis.title}${axis.log ? " (log scale)" : ""}`;
    const sentences = [name && `${name}.`, !x.hidden && `It shows ${titled(y)} against ${titled(x)}.`];
    for (const mark of [...this.chart.marks, ...marks]) {
      const known = [...mark.x.keys()].filter((i) => mark.x[i] !== null && mark.y[i] !== null);
      const point = (i) => `${said(y, mark.y[i])} at ${said(x, mark.x[i])}`;
      if (mark.tips) sentences.push(`${mark.tips.join("; ")}.`);
      else if (!mark.listed || !known.length) continue;
      else if (x.hidden) sentences.push(`${mark.label}: ${known.length} variables.`);
      else if (mark.method || !y.names.length) sentences.push(`${mark.label}: from ${point(known[0])} to ${point(known.at(-1))}.`);
    }
    return sentences.filter(Boolean);
  }

  stress(methods) {
    this.view?.signal("isolated", methods).runAsync();
  }

  // A chart of one method at a time turns to an isolated one. Says whether it did.
  follow() {
    if (!this.menu || !isolated.size || isolated.has(this.shown.method)) return false;
    const index = this.chart.views.findIndex((view) => isolated.has(view.method));
    if (index >= 0) this.menu.selectedIndex = index;
    return index >= 0;
  }

  setZoom(zoom) {
    this.zoom = zoom;
    this.box.querySelector(".reset").hidden = !zoom.x && !zoom.y;
    this.view?.signal("zoom", zoom).runAsync();
  }

  // `change` gives an axis's new ends from its present ones, or nothing to leave it.
  rescale(change) {
    const zoom = { ...this.zoom };
    for (const letter of "xy") {
      const { ends, names, hidden } = this.shown[letter];
      const [low, high] = change(letter, ...(zoom[letter] ?? ends)) ?? [];
      const share = (high - low) / (ends[1] - ends[0]);
      if (share > MIN_ZOOM && share < 4 && !names.length && !(hidden && this.chart.aspect)) zoom[letter] = [low, high];
    }
    this.setZoom(zoom);
  }

  press(event) {
    const [grow, x, y] = {
      "+": [-0.2, 0, 0], "=": [-0.2, 0, 0], "-": [1 / 3, 0, 0],
      ArrowLeft: [0, -0.2, 0], ArrowRight: [0, 0.2, 0], ArrowDown: [0, 0, -0.2], ArrowUp: [0, 0, 0.2],
    }[event.key] ?? [];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "0") return this.setZoom({});
    // Until a chart is zoomed, the arrows scroll the page.
    if (grow === undefined || !(grow || this.zoom.x || this.zoom.y)) return;
    event.preventDefault();
    this.rescale((letter, low, high) => {
      const [span, shift] = [high - low, { x, y }[letter]];
      return [low + span * (shift - grow), high + span * (shift + grow)];
    });
  }

  drag(start) {
    if (start.pointerType !== "mouse" || start.button || !this.view) return;
    const { view, plot } = this;
    const frame = plot.getBoundingClientRect();
    const brush = plot.appendChild(element("div", { className: "brush" }));
    const sorted = (a, b, origin) => [Math.min(a, b) - origin, Math.max(a, b) - origin];
    const covered = (end) => ({ x: sorted(start.x, end.x, frame.x), y: sorted(start.y, end.y, frame.y) });
    const move = (event) => {
      const { x, y } = covered(event);
      brush.style.cssText = `left: ${x[0]}px; top: ${y[0]}px; width: ${x[1] - x[0]}px; height: ${y[1] - y[0]}px`;
    };
    const finish = (end) => {
      removeEventListener("pointermove", move);
      brush.remove();
      this.rescale((letter) => {
        const pixels = covered(end)[letter];
        const origin = view.signal(letter === "x" ? "left" : "top");
        if (pixels[1] - pixels[0] < MIN_DRAG) return undefined;
        return pixels.map((pixel) => view.scale(letter).invert(pixel - origin)).sort((a, b) => a - b);
      });
    };
    addEventListener("pointermove", move);
    addEventListener("pointerup", finish, { once: true });
  }

  async save() {
    const problem = this.box.closest(".problem")?.querySelector("h3").textContent;
    const heading = [problem, this.title, this.shown.name].filter(Boolean);
    const { view } = await embed(element("div"), this.given({ width: SAVED_WIDTH, heading, legend: true }), this.zoom);
    const only = this.shown.method ? [] : [...isolated];
    download([...heading, ...only], "svg", "image/svg+xml", await view.toSVG());
    view.finalize();
  }
}

const figures = new Map([...document.querySelectorAll("figure")].map((box) => [box, new Figure(box)]));

// Adds the method to those isolated, or takes it out. With none named, all are shown again.
function isolate(method) {
  if (method === undefined) isolated.clear();
  else if (!isolated.delete(method)) isolated.add(method);
  const bar = document.getElementById("isolated");
  bar.hidden = !isolated.size;
  bar.firstElementChild.textContent = `The charts show only ${[...isolated].join(", ")}.`;
  for (const button of document.querySelectorAll(".legend button")) button.ariaPressed = isolated.has(button.value);
  for (const figure of figures.values()) {
    if (figure.width && figure.follow()) figure.turn();
    else figure.stress([...isolated]);
  }
}

function drawAllOpen(isWanted = () => true) {
  for (const [box, figure] of figures) {
    if (!figure.width && !box.closest("details:not([open])") && isWanted(box)) figure.draw();
  }
}

// Printing does not wait for an image to load, so the charts that hold any are drawn ahead.
const holdsImage = (box) => box.querySelector("script").textContent.includes('"image":');
const drawAhead = () => setTimeout(drawAllOpen, 300, holdsImage);
addEventListener("load", drawAhead);
addEventListener("toggle", drawAhead, { capture: true });

// A figure is drawn when it comes near the window, and again there if its width has changed.
const near = new Set();
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      const figure = figures.get(target);
      if (isIntersecting) {
        near.add(figure);
        setTimeout(() => figure.refresh());
      } else near.delete(figure);
    }
  },
  { rootMargin: "400px" },
);
for (const box of figures.keys()) watcher.observe(box);
// The watcher waits for a frame, which a headless screenshot may never give it.
addEventListener("load", () => drawAllOpen((box) => box.getBoundingClientRect().top < innerHeight));
addEventListener("resize", () => matchMedia("screen").matches && near.forEach((figure) => figure.refresh()));
addEventListener("keydown", ({ key }) => key === "Escape" && isolated.size && isolate());
document.querySelector("#isolated button").addEventListener("click", () => isolate());

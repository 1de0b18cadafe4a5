"use strict";

const FONT = { family: "system-ui, Helvetica, Arial, sans-serif", size: 12, color: "#1c2430" };
const AXIS = { automargin: true, gridcolor: "#e9edf2", zeroline: false, tickfont: { size: 11 } };
const TITLE = { title: { font: { size: 12 }, standoff: 8 } };
const PLOT_HEIGHT = 300;
const LEGEND_ROW = 19;

// The legend stands under the axes, so the figure grows by the rows that it will need.
function legendHeight(data, width) {
  const names = data.filter((trace) => trace.name && trace.showlegend !== false);
  const widest = Math.max(0, ...names.map((trace) => 48 + 6.2 * trace.name.length));
  return LEGEND_ROW * Math.ceil(names.length / Math.max(1, Math.floor((width - 20) / widest)));
}

// Ticks at 2 and 5 help over a short range, and crowd a long one.
function logTicks(data, letter) {
  const logs = data.flatMap((trace) => trace[letter] ?? []).filter((v) => v > 0).map(Math.log10);
  const decades = Math.max(...logs) - Math.min(...logs);
  if (decades > 1.7) return { dtick: Math.ceil(decades / 7) };
  return { dtick: decades > 0.7 ? "D2" : undefined, minorloglabels: "complete", tickformat: "~g", nticks: 5 };
}

// Compiling Plotly takes longer than all the rest of the page, so the text and tables come first.
function startPlotly() {
  const script = document.createElement("script");
  script.textContent = document.getElementById("plotly").textContent;
  document.head.append(script);
}

function draw(figure) {
  if (!window.Plotly) startPlotly();
  const spec = JSON.parse(figure.querySelector("script").textContent);
  const view = spec.views[figure.querySelector("select")?.selectedIndex] ?? { data: [] };
  const plot = figure.querySelector(".plot");
  const data = [...spec.data, ...view.data];
  const layout = { showlegend: true, ...spec.layout, ...view.layout };
  for (const letter of "xy") {
    const axis = layout[`${letter}axis`];
    layout[`${letter}axis`] = { ...AXIS, ...(axis?.type === "log" && logTicks(data, letter)), ...axis };
  }
  const legend = layout.showlegend ? legendHeight(data, plot.clientWidth) : 0;
  return Plotly.newPlot(
    plot,
    data,
    {
      ...layout,
      font: FONT,
      template: { layout: { xaxis: TITLE, yaxis: TITLE } },
      width: plot.clientWidth,
      height: (layout.height ?? PLOT_HEIGHT) + legend,
      margin: { l: 50, r: 12, t: 14, b: 46, ...layout.margin },
      legend: {
        orientation: "h", xref: "container", x: 0, yref: "container", y: 0, yanchor: "bottom",
        font: { size: 11 }, tracegroupgap: 0, traceorder: "normal", maxheight: 0.8,
      },
      hovermode: "closest",
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    },
    { displayModeBar: false },
  );
}

async function save(figure) {
  const plot = figure.querySelector(".plot");
  if (!plot.data) await draw(figure);
  const parts = [figure.closest(".problem")?.querySelector("h3"), figure.querySelector("h4")];
  const name = parts.map((part) => part?.textContent ?? "").join(" ").trim();
  const { width, height } = plot.layout;
  const filename = name.replace(/[^\p{L}\p{N}]+/gu, "-").toLowerCase();
  await Plotly.downloadImage(plot, { format: "svg", filename, width, height });
}

// A figure is drawn when it comes near the window, and again there if its width has changed.
const near = new Set();

function refresh(figure) {
  const plot = figure.querySelector(".plot");
  if (plot.clientWidth && plot.layout?.width !== plot.clientWidth) draw(figure);
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) {
        near.add(target);
        setTimeout(refresh, 0, target);
      } else near.delete(target);
    }
  },
  { rootMargin: "400px" },
);
addEventListener("load", () => {
  // So that the first scroll does not wait for Plotly.
  const first = document.querySelector("figure");
  if (first) setTimeout(refresh, 100, first);
});
addEventListener("resize", () => near.forEach(refresh));
addEventListener("beforeprint", () => document.querySelectorAll("figure").forEach(refresh));

for (const figure of document.querySelectorAll("figure")) {
  watcher.observe(figure);
  figure.querySelector("select")?.addEventListener("change", () => draw(figure));
  figure.querySelector(".save").addEventListener("click", () => save(figure));
}

function sortKey(cell, isText) {
  if (isText) return cell.textContent.trim() || null;
  const number = parseFloat(cell.dataset.sort?.replace("inf", "Infinity"));
  return Number.isNaN(number) ? null : number;
}

// Empty cells go last in either direction.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const isText = heading.classList.contains("text");
  const compare = isText ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b || 0;
  const keyed = [...body.rows].map((row) => [sortKey(row.cells[heading.cellIndex], isText), row]);
  keyed.sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b)));
  for (const [, row] of keyed) body.append(row);
}

function filterBy(box) {
  const words = box.value.toLowerCase().split(/\s+/);
  for (const row of box.parentElement.querySelector("tbody").rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
}

function openProblem(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target?.matches("details")) target.open = true;
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("th")) sortBy(target.closest("th"));
  if (target.matches("a")) openProblem(target.hash);
});
document.addEventListener("input", ({ target }) => target.matches("input") && filterBy(target));
openProblem(location.hash);

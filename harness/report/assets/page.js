// Tables: sorting, filtering, saving and printing.

const PRINTED_COLUMNS = 8; // beside those that name a row: what fits across an upright page

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function download(names, ending, type, content) {
  const name = names.join(" ").replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "").toLowerCase();
  const href = URL.createObjectURL(new Blob([content], { type }));
  element("a", { href, download: `${name.slice(0, 150)}.${ending}` }).click();
}

function sortKey(cell, isText) {
  if (isText) return (cell.dataset.text ?? cell.textContent.trim()) || null;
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

const NUMBER = /(?<![\d.])\d+(\.\d+)?(e[+-]?\d+)?/g;
const simplified = (text) => text.toLowerCase().replace(/(?<=\d),(?=\d{3}(?!\d))/g, "");

// A word must begin a word, so "agrees" leaves out "disagrees". A number must equal a number.
function testOf(word) {
  if (word.match(NUMBER)?.[0] === word) return (text) => text.match(NUMBER)?.some((n) => +n === +word);
  const start = new RegExp(`${/^[a-z]/.test(word) ? "(?<![a-z])" : ""}${word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}`);
  return (text) => start.test(text);
}

function filterBy(box) {
  const tests = simplified(box.value).split(/\s+/).filter(Boolean).map(testOf);
  const rows = [...box.closest(".table").querySelector("tbody").rows];
  for (const row of rows) {
    const cells = [...row.cells].filter((cell) => !cell.matches(".unseen"));
    const text = simplified(cells.map((cell) => cell.textContent).join(" "));
    row.hidden = !tests.every((test) => test(text));
  }
  const count = rows.filter((row) => !row.hidden).length;
  box.nextElementSibling.value = tests.length ? `${count} of ${rows.length} rows` : "";
}

// As in the study's own CSV files, an apostrophe keeps a spreadsheet from running a name.
const FORMULA = new RegExp(`^(?:${SHARED.formula})`);
const HARMLESS = new RegExp(`^(?:${SHARED.harmless})$`);

function field(cell) {
  let text = cell.dataset.text ?? cell.dataset.sort?.replace("nan", "") ?? cell.textContent;
  if (FORMULA.test(text) && !HARMLESS.test(text)) text = `'${text}`;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function saveTable(box) {
  const rows = [...box.querySelector("table").rows].filter((row) => !row.hidden);
  const lines = rows.map((row) => `${[...row.cells].map(field).join(",")}\r\n`);
  download([document.querySelector("h1").textContent, box.dataset.name], "csv", "text/csv", lines.join(""));
}

// Paper cannot scroll, so a table is printed in parts, each with the columns that name a row.
function printedParts(table) {
  const headings = [...table.rows[0].cells].filter((cell) => !cell.matches(".unseen"));
  const naming = headings.filter((cell) => cell.matches(".fixed, .repeated"));
  const rest = headings.filter((cell) => !naming.includes(cell));
  const size = Math.ceil(rest.length / Math.ceil(rest.length / PRINTED_COLUMNS));
  const parts = [];
  for (let first = 0; first < rest.length; first += size) {
    const columns = [...naming, ...rest.slice(first, first + size)].map((cell) => cell.cellIndex);
    const copy = (row) => element("tr", {}, ...columns.map((at) => row.cells[at].cloneNode(true)));
    const [head, ...rows] = [...table.rows].filter((row) => !row.hidden).map(copy);
    // Chromium leaves a button blank where it repeats a heading on a later page.
    for (const button of head.querySelectorAll("button")) button.replaceWith(...button.childNodes);
    const className = `${table.className} printed`;
    parts.push(element("table", { className }, element("thead", {}, head), element("tbody", {}, ...rows)));
  }
  return parts;
}

let unfolded = [];

function setPrinting(isPrinting) {
  for (const part of document.querySelectorAll(".printed")) part.remove();
  for (const details of unfolded) details.open = false;
  unfolded = isPrinting ? [...document.querySelectorAll(":is(.finding details, .budget, .remarks, #all .glossary):not([open])")] : [];
  for (const details of unfolded) details.open = true;
  if (!isPrinting) return;
  for (const table of document.querySelectorAll("table:not(.problem:not([open]) *)")) {
    table.parentElement.after(...printedParts(table));
  }
  drawAllOpen();
}

addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").addEventListener("change", ({ matches }) => setPrinting(matches));

function openProblem(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target?.matches("details")) target.open = true;
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("th")) sortBy(target.closest("th"));
  if (target.matches(".csv")) saveTable(target.closest(".table"));
  if (target.matches("a")) openProblem(target.hash);
});
document.addEventListener("input", ({ target }) => target.matches("input") && filterBy(target));
openProblem(location.hash);

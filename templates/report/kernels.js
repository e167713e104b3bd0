// Kernels as tables of coloured symbols.

const COMPACT_FROM = 17;
const MOST_DIMMED = 2500; // fading more entries than this would lag behind the pointer
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const termsOf = (sum) => sum.map((term) => (Array.isArray(term) ? term : [term, ""]));
const sumText = (terms) => terms.map(([weight, prefix]) => `${typeset(prefix)}w${weight}`).join("");

function chip([weight, prefix]) {
  const colour = data.palette[weight % data.palette.length];
  const kind = `chip w${weight}${prefix.startsWith("-") ? " negative" : ""}`;
  const symbol = [html("i", {}, "w"), html("sub", {}, String(weight))];
  return html("span", { class: kind, style: `background:${colour}` }, typeset(prefix), symbol);
}

// The summand that each row or column starts, if it starts one.
function partStarts([labels, parts]) {
  const starts = labels.map(() => null);
  let start = 0;
  for (const [name, size] of parts) {
    starts[start] = name;
    start += size;
  }
  return starts;
}

function entryCell(kernel, row, column, constants) {
  const terms = termsOf(kernel.sums[kernel.cells[row * kernel.columns[0].length + column]]);
  const content = terms.length ? html("div", {}, terms.map(chip)) : "0";
  return pointable(html("td", { tabindex: row + column ? -1 : 0 }, content), () => {
    const text = sumText(terms);
    const names = text.match(/c\d+/g) ?? [];
    const used = constants.filter((line) => names.includes(line.split(" ")[0]));
    const entry = `K[${kernel.rows[0][row]}, ${kernel.columns[0][column]}] = ${text || "0"}`;
    return lightUp(terms.map(([weight]) => weight), [entry, ...used].join(",  "));
  });
}

// A kernel is one stop for the tab key, and the arrow keys move within it.
function moveFocus(event, cells) {
  const row = cells.findIndex((line) => line.includes(event.target));
  if (!STEPS[event.key] || row < 0) return;
  const [down, right] = STEPS[event.key];
  cells[row + down]?.[cells[row].indexOf(event.target) + right]?.focus();
  event.preventDefault();
}

function kernelTable(kernel, name, constants, withLabels = true) {
  const [rows, columns] = [kernel.rows[0], kernel.columns[0]];
  const [rowStarts, columnStarts] = [kernel.rows, kernel.columns].map(partStarts);
  const heading = (scope) => (label) => html("th", { scope }, label);
  const heads = { rows: rows.map(heading("row")), columns: columns.map(heading("col")) };
  const cells = rows.map((_, i) => columns.map((_, j) => entryCell(kernel, i, j, constants)));
  cells.forEach((line, i) =>
    line.forEach((cell, j) => {
      cell.classList.toggle("below", i > 0 && rowStarts[i] !== null);
      cell.classList.toggle("beside", j > 0 && columnStarts[j] !== null);
    }),
  );
  const node = html(
    "table",
    {
      class: "kernel",
      role: "grid",
      "aria-label": name,
      keydown: (event) => moveFocus(event, cells),
    },
    withLabels && html("tr", {}, html("th"), heads.columns),
    cells.map((line, i) => html("tr", {}, withLabels && heads.rows[i], line)),
  );
  node.classList.toggle("compact", columns.length >= COMPACT_FROM);
  node.classList.toggle("huge", kernel.cells.length > MOST_DIMMED);
  node.classList.toggle("sums", kernel.sums.some((sum) => sum.length > 1));
  return { node, heads };
}

function kernelFigure(kernel, name, constants) {
  const { node, heads } = kernelTable(kernel, name, constants);
  const feature = ([, parts]) => parts.map(([part]) => part).join(" + ") || "nothing";
  const axes = `rows: ${feature(kernel.rows)}; columns: ${feature(kernel.columns)}`;
  const caption = html("figcaption", {}, html("b", {}, name), html("br"), axes);
  const cut = kernel.cut && html("p", { class: "note" }, `${kernel.cut}.`);
  return { heads, node: html("figure", {}, caption, html("div", { class: "scroll" }, node), cut) };
}

function stencilPanel(layer) {
  const tiles = layer.stencil.map(({ x, y, number, kernel }) => {
    const name = `Class ${layer.index.rows[number][0]}`;
    const style = `grid-area: ${Math.round(y) + 1} / ${Math.round(2 * x) + 1} / span 1 / span 2`;
    return html("div", { style, title: name }, kernelTable(kernel, name, layer.constants, false).node);
  });
  const stencil = html("div", { class: "stencil" }, tiles);
  return panel("Each tap's kernel, laid out as the stencil", html("div", { class: "scroll" }, stencil));
}

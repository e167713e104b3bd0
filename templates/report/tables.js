// Sortable tables. Only one page of rows is ever in the document, however many there are.

const PAGE = 10;
const collator = new Intl.Collator("en", { numeric: true });

// Compare numbers by their logarithms, since a group's order may not fit in a float.
function magnitude(text) {
  const [digits, exponent = 0] = text.replaceAll(",", "").split("e");
  const size = Math.log10(parseFloat(digits)) + Number(exponent);
  return Number.isNaN(size) ? -Infinity : size;
}

// With `choose`, each row's first cell is a button that calls it with the row's number.
function tablePanel(table, choose = null, chosen = -1) {
  let order = table.rows.map((_, n) => n);
  let page = 0;
  let filter = "";
  const [body, position] = [html("tbody"), html("span")];
  const kind = (column) => (column < table.labels ? null : "number");

  function firstCell(n) {
    const [text, weight] = [table.rows[n][0], table.weights[n]];
    if (weight !== undefined) {
      const cell = html("td", { tabindex: 0 }, chip([weight, ""]));
      return pointable(cell, () => lightUp([weight], table.rows[n].join("; ")));
    }
    return html("td", {}, choose ? html("button", {}, text) : text);
  }

  function row(n) {
    const click = (event) => {
      chosen = n;
      for (const other of body.rows) other.setAttribute("aria-current", other === event.currentTarget);
      choose(n);
    };
    const cells = table.rows[n].slice(1).map((text, i) => html("td", { class: kind(i + 1) }, text));
    return html("tr", choose ? { click, "aria-current": n === chosen } : {}, firstCell(n), cells);
  }

  function draw(step = 0) {
    const found = order.filter((n) => !filter || table.rows[n].join(" ").toLowerCase().includes(filter));
    page = Math.max(0, Math.min(page + step, Math.ceil(found.length / PAGE) - 1));
    const shown = found.slice(page * PAGE, (page + 1) * PAGE);
    body.replaceChildren(...shown.map(row));
    const span = shown.length ? `${page * PAGE + 1}–${page * PAGE + shown.length}` : "0";
    position.textContent = `${span} of ${found.length.toLocaleString("en")}`;
  }

  function sort(column) {
    const was = heads[column].getAttribute("aria-sort");
    const falls = was ? was === "ascending" : Boolean(kind(column));
    const keys = table.rows.map((cells) => (kind(column) ? magnitude(cells[column]) : cells[column]));
    const compare = kind(column) ? (a, b) => (a > b) - (a < b) : collator.compare;
    order = order.sort((a, b) => (falls ? -1 : 1) * compare(keys[a], keys[b]) || a - b);
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[column].setAttribute("aria-sort", falls ? "descending" : "ascending");
    draw(-Infinity);
  }

  const heads = table.headings.map((text, column) =>
    html("th", { class: kind(column), scope: "col" }, text && html("button", { click: () => sort(column) }, text)),
  );
  const input = (event) => {
    filter = event.target.value.toLowerCase();
    draw(-Infinity);
  };
  const controls = html(
    "div",
    { class: "controls" },
    html("input", { type: "search", placeholder: "Filter", "aria-label": "Filter the rows", input }),
    html("button", { click: () => draw(-1) }, "Previous"),
    html("button", { click: () => draw(1) }, "Next"),
    position,
  );
  draw();
  const listing = html("table", { class: "listing" }, html("thead", {}, html("tr", {}, heads)), body);
  return panel(table.title, html("div", { class: "scroll" }, listing), order.length > PAGE && controls);
}

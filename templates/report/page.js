// The page: an overview, and one layer at a time.

const MOST_CARDS = 8;

function generatorButton(generator, drawing, figures) {
  const heads = (axis) =>
    figures.flatMap((figure) => Object.keys(generator[axis]).flatMap((n) => figure.heads[axis][n] ?? []));
  const words = (axis) => {
    const labels = figures[0].heads[axis];
    const moves = Object.entries(generator[axis]).filter(([n]) => labels[n]);
    const texts = moves.slice(0, 12).map(([n, image]) => `${labels[n].textContent}→${typeset(image)}`);
    return moves.length ? `${axis} ${texts.join(", ")}${moves.length > 12 ? ", …" : ""}` : `${axis} stay`;
  };
  return pointable(html("button", { class: "generator" }, generator.name), () => {
    const unmark = marked([...heads("rows"), ...heads("columns")], "moved");
    drawing?.show(generator.points);
    const back = () => {
      unmark();
      drawing?.show({});
    };
    return [`${generator.name}: ${words("rows")}; ${words("columns")}`, back];
  });
}

function classCard(layer, number) {
  const view = layer.classes[number];
  if (!view) {
    const advice = `Add --class ${number} to the command to see it.`;
    return panel(`Class ${layer.index.rows[number][0]}`, `The page has no room for its kernel. ${advice}`);
  }
  const drawing = view.drawing && neighbourhood(view.drawing);
  const figures = [kernelFigure(view.kernel, view.shared ? "Its own kernel" : "K[out, in]", layer.constants)];
  if (view.shared) figures.push(kernelFigure(view.shared, "+ the shared kernel", layer.constants));
  const buttons = view.generators.map((generator) => generatorButton(generator, drawing, figures));
  const unlisted = view.constrained ? "" : "No symmetry constrains it.";
  const card = panel(
    [`Class ${view.name} `, html("small", {}, view.facts)],
    html("p", { class: "generators" }, buttons.length ? ["Generators ", buttons] : unlisted),
    html("div", { class: "figures" }, drawing?.node, figures.map((figure) => figure.node)),
    view.notes.map((note) => html("p", { class: "forbidden" }, note)),
  );
  card.classList.add("card");
  return card;
}

function savingsPanel(savings) {
  const bars = savings.map(([what, count, dense, text]) => [
    html("p", {}, html("b", {}, `${what}: `), text),
    html("div", { class: "bar" }, html("div", { style: `width:${(100 * count) / (dense || 1)}%` })),
  ]);
  return panel("What the symmetry saves", bars);
}

function showLayer(layer) {
  const count = layer.index.rows.length;
  const showsAll = count <= MOST_CARDS;
  const first = layer.featured[0] ?? 0;
  const numbers = showsAll ? [...layer.index.rows.keys()] : [first];
  const cards = html("div", { class: "row" }, numbers.map((number) => classCard(layer, number)));
  const choose = (number) => {
    if (!showsAll) cards.replaceChildren(classCard(layer, number));
    cards.children[showsAll ? number : 0].scrollIntoView({ block: "nearest" });
  };
  const index = count > 1 && tablePanel(layer.index, choose, showsAll ? -1 : first);
  const tables = (ofWeights) =>
    layer.tables.filter((table) => table.weights.length > 0 === ofWeights).map((table) => tablePanel(table));
  const constants = layer.constants.map((line) => html("p", {}, html("code", {}, line)));
  const content = html(
    "div",
    {},
    html("h2", {}, `${layer.name} `, html("small", {}, layer.summary.replace("->", "→"))),
    html("div", { class: "row" }, layer.savings.length > 0 && savingsPanel(layer.savings), tables(false)),
    showsAll ? [cards, index] : [index, cards],
    layer.stencil.length > 0 && stencilPanel(layer),
    constants.length > 0 && panel("Coefficients", constants),
    tables(true),
  );
  document.getElementById("layer").replaceChildren(content);
  tabs.forEach((tab, n) => tab.setAttribute("aria-pressed", data.layers[n] === layer));
  pointAt(null);
}

const tabs = data.layers.map((layer) => html("button", { click: () => showLayer(layer) }, layer.name));
filled(document.getElementById("layers"), {}, tabs.length > 1 ? tabs : []);
filled(document.getElementById("overview"), {}, [
  data.curves.length > 0 && coveragePanel(data.curves),
  data.tables.length > 0 && html("div", {}, data.tables.map((table) => tablePanel(table))),
]);
showLayer(data.layers[0]);

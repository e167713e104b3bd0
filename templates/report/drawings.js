// Neighbourhoods, and the curve of coverage.

const SCALE = 100;

// An arrow between the rims of two circles. A bend keeps it apart from the one that comes back.
function arrow([x1, y1], [x2, y2], gap, kind, bend = 0) {
  const [mx, my] = [(x1 + x2) / 2 - bend * (y2 - y1), (y1 + y2) / 2 + bend * (x2 - x1)];
  const [from, to] = [Math.atan2(my - y1, mx - x1), Math.atan2(my - y2, mx - x2)];
  const step = ([x, y], angle, length) => [x + length * Math.cos(angle), y + length * Math.sin(angle)];
  const [start, tip] = [step([x1, y1], from, gap), step([x2, y2], to, gap)];
  const size = Math.min(9, Math.max(3, gap * 0.7));
  const barbs = `M${step(tip, to - 0.45, size)}L${tip}L${step(tip, to + 0.45, size)}`;
  return svg("path", { class: kind, d: `M${start}Q${mx},${my} ${tip}${barbs}` });
}

// A target is a square and a source a filled disc, so that neither depends on its colour.
function mark([x, y], radius, roles) {
  const side = 2.3 * radius;
  const frame = { class: "target", x: x - side / 2, y: y - side / 2, width: side, height: side, rx: 2 };
  const kind = roles.source ? "source" : roles.peer ? "peer" : "member";
  return [
    roles.target && svg("rect", frame),
    (roles.source || !roles.target) && svg("circle", { class: kind, cx: x, cy: y, r: radius }),
  ];
}

function key(roles, text) {
  const icon = svg("svg", { viewBox: "-12 -12 24 24", "aria-hidden": true }, mark([0, 0], 8, roles));
  return html("span", { class: "key" }, icon, text);
}

function neighbourhood({ place, source, target, peers, caption }) {
  const { points, links, radius } = data.places[place];
  const at = points.map(([x, y]) => [x * SCALE, y * SCALE]);
  const r = radius * SCALE;
  const label = ([x, y], text, kind) =>
    text && svg("text", { x, y, class: kind }, text.length > 12 ? `${text.slice(0, 11)}…` : text);
  const lines = links.map(([i, j, directed, text]) => [
    directed ? arrow(at[i], at[j], r, "link", 0.1) : svg("path", { class: "link", d: `M${at[i]}L${at[j]}` }),
    label([0, 1].map((axis) => 0.55 * at[i][axis] + 0.45 * at[j][axis] - 8 * axis), text, "label"),
  ]);
  const nodes = points.map(([, , name, text], n) =>
    svg(
      "g",
      {},
      text && svg("title", {}, text),
      mark(at[n], r, { source: n === source, target: n === target, peer: peers.includes(n) }),
      r > 5 && label(at[n], name, n === source ? "on-source" : ""),
      label([at[n][0], at[n][1] - 1.15 * r - 8], text, "label"),
    ),
  );
  const height = Math.max(...at.map(([, y]) => Math.abs(y))) + 38;
  const overlay = svg("g");
  const picture = svg(
    "svg",
    {
      class: "neighbourhood",
      viewBox: `-138 ${-height} 276 ${2 * height}`,
      style: `font-size:${Math.min(14, 1.2 * r)}px`,
      role: "img",
      "aria-label": caption || "The stencil",
    },
    lines,
    source !== target && arrow(at[source], at[target], 1.3 * r, "message"),
    nodes,
    overlay,
  );
  const keys = [
    key({ source: true }, "source"),
    key({ target: true }, "target"),
    peers.length > 0 && key({ peer: true }, "same class"),
    points.some((point) => point[3]) && "Labels stand above their nodes.",
  ];
  const show = (moves) => {
    const arrows = Object.entries(moves).map(([i, j]) => arrow(at[i], at[j], r, "move", 0.22));
    overlay.replaceChildren(...arrows);
  };
  const words = html("figcaption", {}, keys, html("br"), caption);
  return { show, node: html("figure", { class: "drawing" }, picture, words) };
}

function coveragePanel(curves) {
  const most = Math.max(10, ...curves.map(({ points }) => points.at(-1)?.[0] ?? 1));
  const x = (count) => 44 + (330 * Math.log(count)) / Math.log(most);
  const y = (share) => 160 - 148 * share;
  const powers = Array.from({ length: Math.floor(Math.log10(most)) + 1 }, (_, n) => 10 ** n);
  const rules = [0, 0.5, 1].map((share) => [
    svg("path", { class: "rule", d: `M44,${y(share)}H374` }),
    svg("text", { x: 20, y: y(share) }, `${100 * share}%`),
  ]);
  const ticks = powers.map((count) => svg("text", { x: x(count), y: 174 }, count.toLocaleString("en")));
  const lines = curves.map(({ points, kept }, n) => {
    const cut = points.find(([count]) => count === kept);
    return [
      svg("polyline", { class: `curve curve${n}`, points: points.map(([c, s]) => [x(c), y(s)]).join(" ") }),
      cut && svg("circle", { class: `cut curve${n}`, cx: x(cut[0]), cy: y(cut[1]), r: 4 }),
    ];
  });
  const keys = curves.map(({ name }, n) => {
    const line = svg("path", { class: `curve curve${n}`, d: "M0,12H24" });
    return html("span", { class: "key" }, svg("svg", { viewBox: "0 0 24 24" }, line), name);
  });
  const title = "Share covered by the most frequent classes";
  const chart = { class: "chart", viewBox: "0 0 400 184", role: "img", "aria-label": title };
  const words = html("p", { class: "note" }, keys, "A dot marks the last class with a kernel.");
  return panel(title, svg("svg", chart, rules, ticks, lines), words);
}

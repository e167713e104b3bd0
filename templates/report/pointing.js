// Pointing, keyboard focus and touch all choose one element, which then shows what it relates to.

const HINT = "Point at, tap or tab to an entry or a generator. Arrow keys move within a kernel.";
const reactions = new WeakMap();
let undo = null;

// `react` shows something, and returns the text for the readout and a function that takes it back.
function pointable(node, react) {
  reactions.set(node, react);
  return node;
}

function reacting(node) {
  while (node && !reactions.has(node)) node = node.parentNode;
  return node;
}

function pointAt(node) {
  undo?.();
  const [text, back] = node ? reactions.get(node)() : [HINT, null];
  document.getElementById("readout").textContent = text;
  undo = back;
}

const pointOrRest = (node) => pointAt(reacting(node) ?? reacting(document.activeElement));
document.addEventListener("pointerover", (event) => pointOrRest(event.target));
document.addEventListener("focusin", (event) => pointOrRest(event.target));
document.addEventListener("click", (event) => {
  reacting(event.target)?.focus({ preventScroll: true });
  pointOrRest(event.target);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  document.activeElement.blur();
  pointAt(null);
});

function marked(nodes, name) {
  for (const node of nodes) node.classList.add(name);
  return () => nodes.forEach((node) => node.classList.remove(name));
}

// Light up everything that holds one of these weights.
function lightUp(weights, text) {
  const layer = document.getElementById("layer");
  const lit = weights.flatMap((weight) => [...layer.querySelectorAll(`.w${weight}`)]);
  const undos = [marked(lit, "lit"), marked(lit.length ? [layer] : [], "pointing")];
  return [text, () => undos.forEach((back) => back())];
}

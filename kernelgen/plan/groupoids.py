"""Plan a written groupoid's layers: each class as a linear layer of its automorphisms."""

import hashlib
from collections import Counter
from collections.abc import Hashable
from functools import cache
from math import sqrt

from ..algebra import exact, groupoids
from ..algebra.representations import Representation
from ..domains import Layer
from ..domains.groupoid import GroupoidModel
from ..domains.groupoid.classes import Automorphisms, Node
from ..domains.stencils import stencil_groupoid
from ..runtime.groupoid.plan import Classes, EdgeClass, GroupoidPlan, NodeClass, Term
from ..runtime.plan import Feature, LayerPlan
from ..solver import Entry, Solution
from .layers import plan_feature, plan_layer
from .numbers import dense, spelled


class GroupoidPlanner:
    """Classes and layers that pose the same problem share one plan, and so their kernels."""

    def __init__(self, model: GroupoidModel) -> None:
        self._model = model
        self._plans: dict[Hashable, LayerPlan] = {}
        self._feature = cache(_feature)
        nodes = tuple(
            NodeClass(
                name,
                node.group.letters,
                tuple(map(tuple, node.group.steps)),
                tuple(map(dense, node.group.elements)),
            )
            for name, node in model.nodes.items()
        )
        edges = tuple(
            EdgeClass(c.name, c.source.name, c.target.name, *zip(*group.pairs, strict=True))
            for c, group in model.classes.items()
            if c.kind == "edge"
        )
        self._classes = Classes(nodes, edges)

    def plan(self, solution: Solution) -> GroupoidPlan:
        """Plan a solved layer. A class with no weights gets no term."""
        layer, nodes, terms = solution.layer, self._model.nodes.values(), []
        for c, deviations in _deviations(solution).items():
            group = self._model.classes[c]
            key = group.ends, group.pairs, layer.source.summands[c.source]
            if (problem := (key, layer.target.summands[c.target])) not in self._plans:
                self._plans[problem] = plan_layer(_as_linear(solution, c, group))
            ends = c.source.name, c.target.name
            terms.append(Term(c.name, *ends, group.degree, deviations, self._plans[problem]))
        source, target = (
            tuple(self._feature(node, end.summands[node.kind]) for node in nodes)
            for end in (layer.source, layer.target)
        )
        fingerprint = _fingerprint(solution)
        return GroupoidPlan(layer.name, self._classes, source, target, fingerprint, tuple(terms))


def _feature(node: Node, parts: tuple[Representation, ...]) -> Feature | None:
    star = groupoids.Star(node.kind, (), node.group, (), ())
    return plan_feature(groupoids.Feature("", {node.kind: parts}), star) if parts else None


def _as_linear(solution: Solution, c: groupoids.EdgeClass, group: Automorphisms) -> Solution:
    """Restate a class's solution as that of a group with no space. The basis is the same."""
    layer, basis, node = solution.layer, solution.bases[c], group.symmetry.node
    ends = []
    for side, parts in enumerate(
        (layer.source.summands[c.source], layer.target.summands[c.target])
    ):
        pulled = {part: group.pulled_back(part, side) for part in parts}
        ends.append(groupoids.Feature("", {node: tuple(pulled[part] for part in parts)}))
    point = stencil_groupoid([()], group.symmetry, is_hexagonal=False)
    width = ends[0].at(node).dimension
    kernel: dict[Entry, dict[int, exact.Number]] = {}
    for (weight, at), value in sorted(exact.entries(basis).items()):
        kernel.setdefault(Entry(0, *divmod(at, width)), {})[weight] = value
    linear = Layer(f"{layer.name}.{c.name}", layer.place, point, ends[0], ends[1], ())
    return Solution(linear, {point.classes[0]: basis}, kernel)


def _deviations(solution: Solution) -> dict[groupoids.EdgeClass, tuple[float, ...]]:
    """Give every basis kernel, of whichever class, an equal share of its summand's variance."""
    layer, found = solution.layer, {}
    for c, basis in solution.bases.items():
        parts, width = layer.target.summands[c.target], layer.source.at(c.source).dimension
        rows = [(i, part.dimension) for i, part in enumerate(parts) for _ in range(part.dimension)]
        found[c] = [
            (*rows[min(kernel) // width], sum(exact.to_float(x) ** 2 for x in kernel.values()))
            for _, kernel in sorted(basis.to_dod().items())
        ]
    counts = Counter((c.target, owner) for c, kernels in found.items() for owner, *_ in kernels)
    return {
        c: tuple(sqrt(size / (counts[c.target, owner] * square)) for owner, size, square in kernels)
        for c, kernels in found.items()
        if kernels
    }


def _fingerprint(solution: Solution) -> str:
    """Hash what the weights mean. Data finds its class by name, so those names are part of it."""
    layer, lines = solution.layer, []
    for c, basis in solution.bases.items():
        matrices = [basis] if basis.shape[0] else []
        ends = [end.at(c.target) for end in (layer.source, layer.target) if c.kind == "node"]
        if ends := [end for end in ends if end.dimension]:
            matrices += [end.matrix(g) for end in ends for g in c.target.automorphisms]
        if matrices or ends:
            lines.append(" ".join([c.name, c.source.name, c.target.name]))
            lines += [str(end.dimension) for end in ends]
        for matrix in matrices:
            entries = sorted(exact.entries(matrix).items())
            lines.append(" ".join(f"{i},{j},{spelled(x)}" for (i, j), x in entries))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]

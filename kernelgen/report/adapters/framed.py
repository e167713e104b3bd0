"""The view of a layer of points or of a mesh: an edge in its own frame, and a node."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, product

from sympy import QQ, Rational

from ...algebra.exact import Matrix, block_diagonal, from_entries
from ...domains.framed import FramedModel
from ...runtime.framed.plan import FramedPlan, Irrep
from ...solver.framed import BasisKernel, FramedSolution
from ..view import Axis, ClassView, Combination, Drawing, Generator, Group, Kernel, Point
from .solutions import component_moves

_LARGEST_DENOMINATOR = 1000


class Framed:
    """A solved layer. On a mesh, a node has weights of its own, before the edge's."""

    def __init__(self, model: FramedModel, solution: FramedSolution, plan: FramedPlan) -> None:
        self.model, self.solution, self.plan, self.layer = model, solution, plan, solution.layer
        self.has_own = model.domain != "points"
        self.in_space, self._has_mirrors = model.group.dimension == 3, model.group.has_mirrors
        self._rows, self._columns = map(self._axis, (self.layer.target, self.layer.source))

    @property
    def paths(self) -> list[tuple[int, int, int]]:
        """The sizes of source, filter and target in each path of a tensor product, in space."""
        return [
            (a.size, 2 * degree + 1, b.size)
            for a, b in product(self.layer.source, self.layer.target)
            for degree in range(abs(a.degree - b.degree), a.degree + b.degree + 1)
            if not self._has_mirrors
            or (a.degree + b.degree + degree + a.is_pseudo + b.is_pseudo) % 2 == 0
        ]

    def edge(self) -> ClassView:
        """Describe the kernel of an edge that lies along its frame's axis."""
        basis = self.solution.edge
        if self.in_space:
            turns = {"any turn about the edge": _turn(0, 2, 3)}
            group = self._group("O(2)" if self._has_mirrors else "SO(2)", "infinite", turns)
        else:
            group = self._group(*(("D1", 2) if self._has_mirrors else ("C1", 1)), {})
        along = int(self.in_space)
        points = [Point((1 - along, along)), Point((0, 0))]
        drawing = Drawing(points, [], 0, 1, caption=f"along axis {along}")
        first = len(self.solution.node) * self.has_own
        kernel = self._kernel(basis, [((first + n, 1),) for n in range(len(basis))])
        return ClassView("edge", "edge", group, kernel, drawing, notes=[*self._edge_zeros()])

    def node(self) -> ClassView:
        """Describe a mesh's self kernel, or what is left of the edge's when it has no length."""
        edge, node, axes = self.solution.edge, self.solution.node, self.model.group.dimension
        notes = ["no map between different irreps commutes with the whole group (Schur's lemma)."]
        if self.has_own:
            name = "self"
            kernel = self._kernel(node, [((n, 1),) for n in range(len(node))])
        else:
            name, (_, rows, columns, values) = "no length", self.plan.projection
            means: list[Combination] = [() for _ in edge]
            for row, column, value in sorted(zip(rows, columns, values, strict=True)):
                means[row] += ((column, Rational(value).limit_denominator(_LARGEST_DENOMINATOR)),)
            kernel = self._kernel(edge, means)
            notes.append("the kernel is the edge's, averaged over all directions.")
            if self.kept < len(node):
                notes.append("a block whose mean max_m would cut is zero.")
        turns = {
            f"any turn from axis {i} to axis {i + 1}": _turn(i, i + 1, axes)
            for i in range(axes - 1)
        }
        group = self._group(f"{self.model.group.name[:-1]}({axes})", "infinite", turns)
        return ClassView(
            name, "node", group, kernel, Drawing([Point((0, 0))], [], 0, 0), None, notes
        )

    @property
    def kept(self) -> int:
        """The dimension of the kernels that an edge of no length can have: a projection's trace."""
        entries = zip(*self.plan.projection[1:], strict=True)
        return round(sum(value for row, column, value in entries if row == column))

    def _axis(self, irreps: Sequence[Irrep]) -> Axis:
        labels = [label for irrep in irreps for label in _components(irrep, self.in_space)]
        return Axis([(irrep.name, irrep.size) for irrep in irreps], labels)

    def _kernel(self, basis: Sequence[BasisKernel], factors: Sequence[Combination]) -> Kernel:
        tops, lefts = (
            [*accumulate((size for _, size in axis.parts), initial=0)]
            for axis in (self._rows, self._columns)
        )
        sums: dict[tuple[int, int], Combination] = defaultdict(tuple)
        for kernel, terms in zip(basis, factors, strict=True):
            for (row, column), sign in kernel.entries.items():
                at = tops[kernel.target] + row, lefts[kernel.source] + column
                sums[at] += tuple((weight, sign * value) for weight, value in terms)
        return Kernel.of(self._rows, self._columns, sums)

    def _group(self, name: str, order: int | str, turns: dict[str, Matrix]) -> Group:
        last = self.model.group.dimension - 1
        elements = turns | {f"mirror of axis {last}": g for g in self.model.group.generators}

        def moves(irreps: Sequence[Irrep], axis: Axis, g: Matrix) -> dict[int, str]:
            blocks = (self.model.representation(irrep).matrix(g) for irrep in irreps)
            return component_moves(block_diagonal(blocks), axis)

        sides = (self.layer.target, self._rows), (self.layer.source, self._columns)
        generators = [
            Generator(text, {}, moves(*sides[0], g), moves(*sides[1], g))
            for text, g in elements.items()
        ]
        return Group(name, order, generators)

    def _edge_zeros(self) -> Iterator[str]:
        layer = self.layer
        if self.in_space and any(irrep.degree for irrep in (*layer.source, *layer.target)):
            yield "components of different |m| turn at different rates, so nothing joins them."
        if self._has_mirrors:
            yield "nothing joins a component that the mirror negates to one that it keeps."
        if layer.max_m is not None:
            yield f"max_m leaves out the components with |m| over {layer.max_m}."
        joined = {(layer.source[k.source], layer.target[k.target]) for k in self.solution.edge}
        for a, b in dict.fromkeys(product(layer.source, layer.target)):
            if (a, b) not in joined:
                yield (
                    f"{a.name} -> {b.name} is zero: the mirror negates one side's "
                    f"{'m = 0' if self.in_space else 'component'} and keeps the other's."
                )


def _components(irrep: Irrep, in_space: bool) -> list[str]:
    if not irrep.degree:
        return [irrep.name]
    orders = [f"{m:+}" if m else "0" for m in range(-irrep.degree, irrep.degree + 1)]
    return [f"{irrep.name}:{order}" for order in (orders if in_space else ("cos", "sin"))]


def _turn(i: int, j: int, axes: int) -> Matrix:
    """Return an exact turn whose powers come close to every turn in its plane."""
    cos, sin = QQ(3, 5), QQ(4, 5)
    turn = {(i, i): cos, (i, j): -sin, (j, i): sin, (j, j): cos}
    return from_entries({(k, k): 1 for k in range(axes)} | turn, axes, axes)

"""Plan the layers of points and meshes, and the polynomials that give an edge's frame."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, product

from sympy import QQ

from ..algebra.continuous import Rotations, harmonic, orthonormal
from ..algebra.exact import Matrix, from_entries, identity, scaled
from ..domains.framed import FramedModel
from ..runtime.framed.plan import FramedPlan, Irrep, Kernel, Pair, Side, Space, Term, table_width
from ..runtime.plan import Sparse
from ..solver.framed import BasisKernel, FramedSolution

Irreps = tuple[Irrep, ...]


def plan_space(model: FramedModel) -> Space:
    """Describe the frames that a package's layers need."""
    group = model.group
    degree = max(i.degree for layer in model.layers for i in (*layer.source, *layer.target))
    if group.dimension == 2:
        return Space(group.name, degree)
    found = []
    signs: list[int] = []
    half_turn = from_entries({(0, 0): 1, (1, 1): -1, (2, 2): -1}, 3, 3)
    for each in range(degree + 1):
        irrep = harmonic(3, each)
        for monomial, matrix in enumerate(_rotation_series(group, each, degree)):
            values = enumerate(orthonormal(irrep, matrix).ravel().tolist(), len(signs))
            found += [(monomial, column, value) for column, value in values if value]
        signs += [int(sign) for sign in irrep.matrix(half_turn).diagonal()] * irrep.dimension
    shape = (2 * degree + 1) * (degree + 1), table_width(3, degree)
    return Space(group.name, degree, Sparse.of(found, shape), tuple(signs))


def _rotation_series(group: Rotations, degree: int, power: int) -> Iterator[Matrix]:
    """Yield the factors of w^(2 power - n) a^(n - j) b^j in the quaternion (w, a, 0, b)'s turn.

    With r^2 = a^2 + b^2 and A the turn's generator, the sum is (1 + r^2)^power exp(2 A atan(r) / r)
    at w = 1. Its differential equation gives the terms of degree n + 1 from the two before.
    """
    irrep = harmonic(3, degree)
    about_2, _, about_0 = map(irrep.derivative, group.infinitesimal)
    zero = from_entries({}, irrep.dimension, irrep.dimension)
    before: list[Matrix] = []
    terms = [identity(irrep.dimension)]
    for n in range(2 * power + 1):
        yield from terms
        turned = zip(
            [*(about_0 * m for m in terms), zero],
            [zero, *(about_2 * m for m in terms)],
            strict=True,
        )
        squared = zip([*before, zero, zero], [zero, zero, *before], strict=True)
        before, terms = (
            terms,
            [
                scaled(a + b, QQ(2, n + 1)) + scaled(c + d, QQ(2 * power - n + 1, n + 1))
                for (a, b), (c, d) in zip(turned, squared, strict=True)
            ],
        )


def plan_framed(model: FramedModel, space: Space, solution: FramedSolution) -> FramedPlan:
    """Plan a solved layer."""
    layer, edge, node = solution.layer, solution.edge, solution.node
    source, target, axes = layer.source, layer.target, space.axes
    flip = Rotations(axes, True).generators[0]
    irreps = [model.representation(irrep) for irrep in target]
    mirror = tuple(int(sign) for irrep in irreps for sign in irrep.matrix(flip).diagonal())
    is_turned = [
        any(row in irrep.derivative(x).to_dod() for x in model.edge_turns)
        for irrep in irreps
        for row in range(irrep.dimension)
    ]
    ones = [
        BasisKernel(number, number, {(i, i): 1 for i in range(irrep.size)})
        for number, irrep in enumerate(target)
    ]
    carry = _kernel(f"{layer.name}.carry", target, target, ones, axes)
    return FramedPlan(
        name=layer.name,
        space=space,
        fingerprint=_fingerprint(model, solution),
        kernel=_kernel(layer.name, source, target, edge, axes),
        pairs=tuple(Pair(k.source, k.target) for k in edge),
        own=tuple((Pair(k.source, k.target), _dense(k, source, target)) for k in node),
        projection=_projection(edge, node),
        carry=Kernel(
            carry.name, *carry.sides, tuple(t._replace(weight=0) for t in carry.terms), carry.blocks
        ),
        mirror=mirror,
        steady=tuple(
            at
            for at, (sign, turns) in enumerate(zip(mirror, is_turned, strict=True))
            if not turns and (sign > 0 or not space.has_mirrors)
        ),
    )


def _kernel(
    name: str, source: Irreps, target: Irreps, basis: Sequence[BasisKernel], axes: int
) -> Kernel:
    """Order the slots so that those which the kernel joins lie side by side."""
    lefts, tops = ([*accumulate((i.size for i in end), initial=0)] for end in (source, target))
    places = [
        (weight, lefts[kernel.source] + column, tops[kernel.target] + row, value)
        for weight, kernel in enumerate(basis)
        for (row, column), value in kernel.entries.items()
    ]
    blocks: list[tuple[set[int], set[int]]] = []
    for _, column, row, _ in places:
        met = [block for block in blocks if column in block[0] or row in block[1]]
        merged = {column}.union(*(b[0] for b in met)), {row}.union(*(b[1] for b in met))
        blocks = [*(block for block in blocks if block not in met), merged]
    blocks.sort(key=lambda block: min(block[1]))
    columns, rows = (tuple(at for block in blocks for at in sorted(block[end])) for end in range(2))
    return Kernel(
        name,
        Side(source, columns, axes),
        Side(target, rows, axes),
        tuple(Term(w, columns.index(column), rows.index(row), x) for w, column, row, x in places),
        tuple((len(block[0]), len(block[1])) for block in blocks),
    )


def _dense(kernel: BasisKernel, source: Irreps, target: Irreps) -> tuple[tuple[int, ...], ...]:
    columns, rows = range(source[kernel.source].size), range(target[kernel.target].size)
    return tuple(tuple(kernel.entries.get((i, j), 0) for j in columns) for i in rows)


def _projection(edge: Sequence[BasisKernel], node: Sequence[BasisKernel]) -> Sparse:
    """Project on the node's kernels that the edge's span. Each basis has orthogonal members."""
    between = defaultdict(list)
    for weight, kernel in enumerate(edge):
        between[kernel.source, kernel.target].append((weight, kernel))
    found = []
    for whole in node:
        shares = {
            weight: share
            for weight, kernel in between[whole.source, whole.target]
            if (share := sum(x * whole.entries.get(at, 0) for at, x in kernel.entries.items()))
        }
        # Under max_m, the edge's kernels may not span it. Then nothing that they span is invariant.
        if sum(map(abs, shares.values())) == len(whole.entries):
            found += [
                (i, j, shares[i] * shares[j] / (len(edge[i].entries) * len(whole.entries)))
                for i, j in product(shares, repeat=2)
            ]
    return Sparse.of(found, (len(edge), len(edge)))


def _fingerprint(model: FramedModel, solution: FramedSolution) -> str:
    """Hash what the weights mean, and nothing else: no names, no versions. Checkpoints hold it."""
    layer = solution.layer
    lines = [
        model.domain,
        *(" ".join(str(i.size) for i in end) for end in (layer.source, layer.target)),
    ]
    lines += [" ".join(str(i.degree) for i in (*layer.source, *layer.target))]
    lines += [
        f"{kind} {weight} {kernel.source} {kernel.target} {row} {column} {value}"
        for kind, basis in (("edge", solution.edge), ("node", solution.node))
        for weight, kernel in enumerate(basis)
        for (row, column), value in kernel.entries.items()
    ]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]

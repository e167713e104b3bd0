import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import kernelgen
from kernelgen.algebra import exact, intertwiners, representations
from kernelgen.algebra.groupoids import EdgeClass, Feature, Isomorphism, NodeClass
from kernelgen.algebra.groups import FiniteGroup
from kernelgen.algebra.irreps import irreps
from kernelgen.pipeline import compile_spec
from kernelgen.solver import solve_class

from . import oracle
from .helpers import grid_spec

PAIRS = [
    ("trivial", "trivial"),
    ("trivial", "regular"),
    ("regular", "regular"),
    ("trivial", "vector"),
    ("vector", "vector"),
    ("trivial", "pseudoscalar"),
]
HEXAGON = [[[0, -1], [1, 1]], [[0, 1], [1, 0]]]
CUBE = [[[0, -1, 0], [1, 0, 0], [0, 0, 1]], [[0, 0, 1], [1, 0, 0], [0, 1, 0]]]


def dimension(group, source, target, size):
    try:
        return kernelgen.inspect(grid_spec(group, L=(source, target, size)))["layers"]["L"][
            "dimension"
        ]
    except kernelgen.SpecError as error:
        if "no possible weights" not in str(error):
            raise
        return 0


@pytest.mark.parametrize(
    ("group", "size", "expected"),
    [
        ("D4", 1, [1, 1, 8, 0, 1, 0]),
        ("D4", 2, [1, 4, 32, 1, 2, 0]),
        ("D4", 3, [3, 9, 72, 2, 5, 0]),
        ("C4", 3, [3, 9, 36, 4, 10, 3]),
        ("D1", [1, 5], [3, 5, 10, 5, 10, 2]),
    ],
)
def test_known_dimensions(group, size, expected):
    assert [dimension(group, *pair, size) for pair in PAIRS] == expected


@st.composite
def layers(draw):
    group = draw(st.sampled_from(list(oracle.GROUPS)))
    names = ["trivial", "regular", "vector", "pseudoscalar", *oracle.irrep_names(group)]
    features = st.lists(st.sampled_from(names), min_size=1, max_size=3).map(" + ".join)
    return group, draw(features), draw(features), (draw(st.integers(1, 6)),) * 2


@given(layers())
def test_the_basis_is_complete_and_is_the_documented_one(kind):
    count = oracle.dimension(*kind)
    assert dimension(*kind) == count
    if count:
        (plan,) = compile_spec(grid_spec(kind[0], L=kind[1:])).plans
        basis = torch.zeros(plan.basis.shape, dtype=torch.float64)
        basis[list(plan.basis.rows), list(plan.basis.columns)] = torch.tensor(
            plan.basis.values
        ).double()
        assert torch.equal(basis.T, oracle.basis(*kind).flatten(1))


@pytest.mark.parametrize(
    ("generators", "order", "dimensions"),
    [
        (HEXAGON[:1], 6, [1, 1, 2, 2]),
        (HEXAGON, 12, [1, 1, 1, 1, 2, 2]),
        (CUBE, 24, [1, 1, 2, 3, 3]),
        ([*CUBE, [[-1, 0, 0], [0, -1, 0], [0, 0, -1]]], 48, [1] * 4 + [2] * 2 + [3] * 4),
    ],
)
def test_irreps_are_derived_for_any_group(generators, order, dimensions):
    group = FiniteGroup([exact.from_rows(g) for g in generators], len(generators[0]))
    found = irreps(group)
    assert len(group) == order
    assert sorted(irrep.dimension for irrep in found) == dimensions
    for irrep in found:
        for g in group.generators:
            assert all(
                irrep.matrix(g * h) == irrep.matrix(g) * irrep.matrix(h) for h in group.elements
            )


def test_a_class_is_solved_from_generators_of_a_huge_group():
    """An edge from the hub of a star with 40 leaves to a leaf: 39! automorphisms, unequal ends."""

    def permutation(images):
        return exact.from_entries({(i, j): 1 for j, i in enumerate(images)}, 41, 41)

    moves = permutation([0, 1, 3, 2, *range(4, 41)]), permutation([0, 1, *range(3, 41), 2])
    hub, leaf = NodeClass("hub", moves), NodeClass("leaf", ())
    feature = Feature(
        "neighbours", {hub: (representations.vector(41),), leaf: (representations.vector(2),)}
    )
    automorphisms = tuple(Isomorphism(g, exact.identity(2)) for g in moves)
    edge = EdgeClass("outward", "edge", hub, leaf, automorphisms, order=0)
    assert solve_class(edge, feature, feature, {}).shape == (6, 82)


def test_infinitesimal_generators_are_solved_too():
    def frequency(n):
        return exact.from_rows([[0, -n], [n, 0]])

    assert intertwiners.intertwiners([(frequency(2), frequency(2))], 2, 2).shape[0] == 2
    assert intertwiners.intertwiners([(frequency(1), frequency(2))], 2, 2).shape[0] == 0


def test_substitution_catches_a_wrong_solution(monkeypatch):
    monkeypatch.setattr(intertwiners, "null_space", lambda _: exact.from_rows([[1, 0, 0, 0]]))
    turn = exact.from_rows([[0, -1], [1, 0]])
    with pytest.raises(ArithmeticError, match="substitution"):
        intertwiners.intertwiners([(turn, turn)], 2, 2)

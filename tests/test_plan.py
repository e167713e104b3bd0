import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgen.pipeline import compile_spec
from kernelgen.plan import circuit

from .helpers import grid_spec
from .test_solver import layers


def times(sparse, vector):
    result = np.zeros(sparse.shape[0])
    np.add.at(result, list(sparse.rows), np.array(sparse.values) * vector[list(sparse.columns)])
    return result


def dense_kernel(program, weights):
    """Multiply out a program into [target component, tap, source component]."""
    entries = times(program.coefficients, weights)
    ends = np.cumsum([block.rows * block.columns for block in program.blocks])

    def mix(butterflies, size, number, copy, count):
        matrix = np.zeros((count, size))
        for butterfly in butterflies:
            for use, members in enumerate(butterfly.uses):
                for slot, row in zip(butterfly.slots, butterfly.matrix, strict=True):
                    if (slot.block, slot.copy) == (number, copy):
                        matrix[slot.first + use * slot.step, list(members)] = row
        return matrix

    kernel = sum(
        mix(program.target, program.target_dimension, number, copy, block.columns).T
        @ np.split(entries, ends)[number].reshape(block.rows, block.columns).T
        @ mix(program.patch, program.taps * program.source_dimension, number, copy, block.rows)
        for number, block in enumerate(program.blocks)
        for copy in range(block.copies)
    )
    return kernel.reshape(program.target_dimension, program.taps, -1)


def assert_programs_equal_the_basis(plan):
    weights = np.random.default_rng(0).normal(size=plan.dimension)
    expected = times(plan.basis, weights).reshape(plan.target.dimension, -1, plan.taps)
    assert np.abs(dense_kernel(plan.forward, weights) - expected.transpose(0, 2, 1)).max() < 1e-12
    assert np.abs(dense_kernel(plan.adjoint, weights) - expected.transpose(1, 2, 0)).max() < 1e-12


@given(layers().filter(lambda kind: kind[3] > (1, 1)))
def test_both_programs_are_the_kernel_in_another_basis(kind):
    spec = grid_spec(kind[0], L=(kind[1] + " + regular", *kind[2:]))
    assert_programs_equal_the_basis(compile_spec(spec).plans[0])


@pytest.mark.parametrize(("group", "products", "additions"), [("D4", 108, 20), ("C4", 54, 6)])
def test_the_irrep_basis_saves_arithmetic(group, products, additions):
    (plan,) = compile_spec(grid_spec(group, L=("regular", "regular", 3))).plans
    assert plan.forward.products == plan.adjoint.products == products
    assert [circuit(butterfly.matrix).additions for butterfly in plan.forward.patch] == [additions]


@pytest.mark.parametrize(
    ("domain", "layer", "dimension", "products"),
    [
        ({"group": "O", "dims": 3}, ("regular", "regular", 3), 648, 1728),
        ({"group": "O", "dims": 3}, ("vector", "vector", 3), 12, 36),
        # Axial coordinates: the matrices are not orthogonal, and C6 has complex irreps.
        ({"group": "C6", "lattice": "hexagonal"}, ("regular", "regular", 3), 42, 70),
        ({"group": "D6", "lattice": "hexagonal"}, ("vector", "regular", 1), 2, 4),
    ],
)
def test_nothing_is_special_to_the_square(domain, layer, dimension, products):
    (plan,) = compile_spec(grid_spec(None, L=layer) | {"domain": {"type": "grid", **domain}}).plans
    assert (plan.dimension, plan.forward.products) == (dimension, products)
    assert_programs_equal_the_basis(plan)


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, -1, 2, -0.5])] * 6), min_size=1, max_size=8))
def test_a_circuit_computes_its_matrix(rows):
    steps = circuit(tuple(rows))
    values = list(np.eye(6))
    for terms in steps.shared + steps.outputs:
        values.append(sum((factor * values[i] for i, factor in terms), np.zeros(6)))
    assert np.array_equal(values[-len(rows) :], rows)

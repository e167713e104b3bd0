"""Everything that back ends know about the map between two graph features.

The map is a sum of products by *matrices*, each a sum of a few weights: a class's own, and the
shared ones under it. Products come in *groups*, named by their first matrix. A group is either one
matrix, or all those of an unrolled class.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from .arrays import Array, Bags, starts_of
from .catalogue import Catalogue
from .shared_kernel import ADJACENT, BLOCK, DIAGONAL, SharedKernel
from .terms import Circuit, Kernel, kernel_between, pivots

FEATURES = ("trivial", "neighbours")


def feature_pairs(source: Sequence[str], target: Sequence[str]) -> tuple[tuple[bool, bool], ...]:
    """Say of each pair of summands, target by target, whether its two sides are "neighbours"."""
    return tuple((s != "trivial", t != "trivial") for t, s in product(target, source))


def plan_name(features: tuple[bool, bool]) -> str:
    """Name the map between two features."""
    return "_to_".join(FEATURES[is_rows] for is_rows in features)


def dimensions(catalogue: Catalogue, features: tuple[bool, bool]) -> tuple[list[int], int]:
    """Count the weights of each class, and the shared ones."""
    settings = catalogue.settings
    own = [kernel_between(kept, settings, features).dimension for kept in catalogue.classes]
    return own, SharedKernel(settings, features).dimension


def unrolled_circuits(catalogue: Catalogue, features: tuple[bool, bool]) -> dict[int, Circuit]:
    """Return the classes that have generated kernels. One with a single product needs none."""
    kernels = {
        n: kernel_between(catalogue.classes[n], catalogue.settings, features)
        for n in catalogue.unrolled
    }
    return {n: Circuit.of(k.pattern, signed=True) for n, k in kernels.items() if k.dimension > 1}


class Recipes(NamedTuple):
    """How to turn a message into products.

    Class c has `picks[pick_starts[c]:pick_starts[c + 1]]`: places in the message's `order`, with
    those at the target inverted (~place). Its `products`, from `product_starts[c]` on, are rows
    (group, first source pick, sources, first target pick, targets).

    For an unseen class, `shared[target role, source role] + variant * variant_step` is the first
    of that pair's matrices. They are ordered by part, then by the set of directions in which the
    edges are so dense that it is shorter to list those that are missing.
    """

    pick_starts: Array
    picks: Array
    product_starts: Array
    products: Array
    shared: Array
    variants: int
    variant_step: int
    directions: int


class Plan:
    """`matrices` sums weights: the kept classes' own, class by class, and then the shared ones.

    `circuits` describes the unrolled classes by their groups.
    """

    def __init__(self, catalogue: Catalogue, features: tuple[bool, bool], unroll: bool) -> None:
        self.catalogue, self.features = catalogue, features
        self.name = plan_name(features)
        self.circuits: dict[int, Circuit] = {}
        self._shared = shared = SharedKernel(catalogue.settings, features)
        self._entries: list[tuple[Array, Array, Array]] = []
        self._count = 0
        kernels = [kernel_between(kept, catalogue.settings, features) for kept in catalogue.classes]
        firsts = starts_of(np.array([kernel.dimension for kernel in kernels], np.int64))
        self._first_shared = int(firsts[-1])
        self.dimension = self._first_shared + shared.dimension
        unrolled = unrolled_circuits(catalogue, features) if unroll else {}
        recipes = [
            self._add_class(number, kernel, firsts[number], unrolled.get(number))
            for number, kernel in enumerate(kernels)
        ]
        first_matrices, variant_step = self._add_shared()
        picks, products = ([recipe[part] for recipe in recipes] for part in range(2))
        self.recipes = Recipes(
            starts_of(np.array([*map(len, picks)], np.int64)),
            np.concatenate([np.empty(0, int), *picks], dtype=np.int32),
            starts_of(np.array([*map(len, products)], np.int64)),
            np.concatenate([np.empty((0, 5), int), *products], dtype=np.int32),
            first_matrices,
            shared.variants,
            variant_step,
            shared.directions,
        )
        self.matrices = self._summed()
        self.group_sizes, self.kinds = np.ones(self._count, int), np.zeros(self._count, int)
        for kind, (group, circuit) in enumerate(self.circuits.items(), 1):
            self.group_sizes[group], self.kinds[group] = len(circuit.pairs), kind

    def _add_class(
        self, number: int, kernel: Kernel, first_weight: int, unrolled: Circuit | None
    ) -> tuple[Array, Array]:
        """Define a class's matrices, and return its picks and its products."""
        kept = self.catalogue.classes[number]
        circuit = unrolled or Circuit.of(kernel.pattern, signed=False)
        keys = [term[:2] for term in circuit.terms]
        distinct = keys if unrolled else list(dict.fromkeys(keys))
        rows, columns = np.divmod(pivots(kernel.pattern), kernel.pattern.shape[1])
        under = self._shared.at(kept.shape, kernel.targets[rows], kernel.sources[columns])
        sums = np.c_[np.arange(len(rows)) + first_weight, self._placed(under)]
        weights, factors = map(np.array, zip(*distinct, strict=True))
        first = self._define(sums[weights], factors[..., None])
        if unrolled:
            self.circuits[first] = circuit
            height, width = kernel.pattern.shape
            return np.r_[:width, ~np.arange(height)], np.array([[first, 0, width, width, height]])
        numbers = {key: first + offset for offset, key in enumerate(distinct)}
        picks = [[member for slot in slots for member in slot] for slots in circuit.slots]
        counts = np.array([len(slot) for slots in circuit.slots for slot in slots])
        spans = np.c_[starts_of(counts)[:-1], counts]
        pairs = np.array(circuit.pairs) + np.array([0, len(circuit.slots[0])])
        groups = [numbers[key] for key in keys]
        return np.r_[picks[0], ~np.array(picks[1])], np.c_[groups, spans[pairs].reshape(-1, 4)]

    def _add_shared(self) -> tuple[Array, int]:
        """Define the matrices of unseen classes. Return `Recipes.shared` and `variant_step`."""
        weights, directions = self._placed(self._shared.weights), self._shared.directions
        parts = ADJACENT + directions
        factors = np.zeros((parts, 1 << directions, parts))
        factors += np.eye(parts)[:, None]
        for dense, direction in product(range(1 << directions), range(directions)):
            if dense >> direction & 1:  # adjacency = all - diagonal - the pairs without an edge
                adjacent = ADJACENT + direction
                factors[[BLOCK, DIAGONAL, adjacent], dense, adjacent] = 1, -1, -1
        joined = weights[0, :, :, BLOCK] >= 0
        base, starts = weights[0, joined], []
        for variant, own in enumerate(weights[:, joined]):
            both = np.stack([base, own] if variant else [base], 1).repeat(parts << directions, 0)
            starts.append(
                self._define(both, np.tile(factors.reshape(-1, 1, parts), (len(own), 1, 1)))
            )
        step = parts << directions
        firsts = starts[0] + step * (joined.cumsum().reshape(joined.shape) - 1)
        return np.where(joined, firsts, -1).astype(np.int32), step * len(base)

    def _placed(self, shared_weights: Array) -> Array:
        return np.where(shared_weights < 0, -1, shared_weights + self._first_shared)

    def _define(self, weights: Array, factors: Array) -> int:
        """Add a matrix for each row of `weights` [matrix, ..., ...], and return the first."""
        first, self._count = self._count, self._count + len(weights)
        factors = factors * (weights >= 0)
        used = factors.nonzero()
        self._entries.append((first + used[0], weights[used], factors[used]))
        return first

    def _summed(self) -> Bags:
        """Collect the matrices. A shared weight under both sides of a difference cancels."""
        matrices, weights, factors = map(np.concatenate, zip(*self._entries, strict=True))
        keys, which = np.unique(matrices * self.dimension + weights, return_inverse=True)
        totals = np.bincount(which, factors)
        matrices, weights = np.divmod(keys[totals != 0], self.dimension)
        return Bags.of(matrices, weights, self._count, totals[totals != 0])

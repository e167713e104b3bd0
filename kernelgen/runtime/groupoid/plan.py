"""A written groupoid and its layers, as plain numbers. An element is its place in its group."""

from dataclasses import dataclass
from typing import NamedTuple

from ..plan import Feature, LayerPlan, Matrix


class NodeClass(NamedTuple):
    """`steps[k][h]` is the generator `letters[k]` times the element h."""

    name: str
    letters: tuple[str, ...]
    steps: tuple[tuple[int, ...], ...]
    elements: tuple[Matrix, ...]


class EdgeClass(NamedTuple):
    """Automorphism i is `at_source[i]` at the source, and `at_target[i]` at the target."""

    name: str
    source: str
    target: str
    at_source: tuple[int, ...]
    at_target: tuple[int, ...]


class Classes(NamedTuple):
    """A groupoid."""

    nodes: tuple[NodeClass, ...]
    edges: tuple[EdgeClass, ...]


class Term(NamedTuple):
    """A class that has weights: a linear layer of the group of its automorphisms.

    A self term has its node's name. `deviations` keep the variance for one edge and input field.
    `degree` counts the edges of one orbit at a target.
    """

    name: str
    source: str
    target: str
    degree: int
    deviations: tuple[float, ...]
    plan: LayerPlan


@dataclass(frozen=True, eq=False)
class GroupoidPlan:
    """`source` and `target` have a feature for each class of nodes, or None."""

    name: str
    classes: Classes
    source: tuple[Feature | None, ...]
    target: tuple[Feature | None, ...]
    fingerprint: str
    terms: tuple[Term, ...]

    @property
    def dimension(self) -> int:
        """The number of weights for each pair of fields."""
        return sum([term.plan.dimension for term in self.terms])
